"""No caller hurts another, and odd callers are answered."""

import json
import socket
import sys
import time

import psutil
import pytest

from tests import costly
from tests.support import XOR, customers, eventually, problem

pytestmark = pytest.mark.slow

RAW = {"Content-Type": "application/octet-stream"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_costly_body_is_cheap_or_refused(start):
    server = start(prefix=["prlimit", f"--data={900 << 20}"])
    model = server.train(customers())["model"]
    for make, (status, words) in costly.BODIES.items():
        query, body = make()
        reply = server.post(f"/predict?model={model}{query}", data=body, headers=RAW)
        assert (reply.status_code, words in reply.text) == (status, True), reply.text[:300]


def head(path, length, *more):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {length}", *more]
    return "\r\n".join([*lines, "", ""]).encode()


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=40)


def test_silent_stalled_and_departed_callers_are_dropped(start):
    server = start(stall_seconds=0.5, keep_alive_seconds=2)
    with connect(server) as idle:
        for pause in (0, 1):  # longer than a stall
            time.sleep(pause)
            idle.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert b'"ok"' in idle.recv(999)
        assert idle.recv(99) == b""
    with connect(server) as silent, connect(server) as mid_head, connect(server) as mid_body:
        mid_head.sendall(b"POST /train HTTP/1.1\r\nHo")
        mid_body.sendall(head("/train", 99) + b"[")
        assert silent.recv(99) == b""
        assert [one.recv(12) for one in (mid_head, mid_body)] == [b"HTTP/1.1 408"] * 2

    model = server.train(XOR, params={"hidden_layers": [2000, 2000], "epochs": 1})["model"]
    body = json.dumps({"model": model, "explain": True, "records": XOR * 100_000}).encode()
    (worker,) = server.children(trainers=False)
    with connect(server) as impatient:
        impatient.sendall(head("/predict", len(body)) + body)
        (scorer,) = eventually(worker.children)
        assert server.predict(model, XOR)["version"] == 1
        assert scorer.status() != psutil.STATUS_ZOMBIE
    eventually(lambda: not scorer.is_running(), seconds=10)
    assert len(server.predict(model, XOR * 1500)["predictions"]) == 6000


def test_an_offer_of_http_2_keeps_its_body(server, churn):
    body = json.dumps({"model": churn, "records": customers(1)}).encode()
    offer = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"
    with connect(server) as java:
        for _ in range(2):
            java.sendall(head("/predict", len(body), *offer) + body)
            assert b'"predictions"' in java.recv(9999)


def test_endless_headers_are_refused_and_head_is_answered(server):
    problem(server.get("/healthz", headers={"X-Long": "x" * 70_000}), 431, "headers_too_large")
    assert server.request("HEAD", "/healthz").status_code == 200
