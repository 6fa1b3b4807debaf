"""Real processes, killed, stopped and starved."""

import contextlib
import os
import random
import resource
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import requests

from tests.support import ENDLESS, XOR, customers, eventually, problem

pytestmark = pytest.mark.slow


def test_kill_9_loses_nothing_acknowledged(database_url, start):
    rounds = int(os.environ.get("KILL_ROUNDS", 6))
    server, chooser = start(database_url=database_url, max_job_tries=rounds + 1), random.Random(0)
    versions, jobs = {server.train(XOR, model="m")["version"]}, []

    def work():
        with contextlib.suppress(requests.RequestException):
            jobs.append(server.submit(XOR, model="m", params={"epochs": 300}))
            versions.add(number := server.train(XOR, model="m")["version"])
            server.point("m", number, "stable")

    for index in range(rounds):
        server.train(XOR)  # everything is up again
        worker = threading.Thread(target=work)
        worker.start()
        time.sleep(chooser.uniform(0, 0.25))
        if index % 3 == 2:
            server.kill()
            worker.join()
            server.start()
        else:
            server.children(trainers=bool(index % 3))[0].kill()
            worker.join()

    eventually(
        lambda: all(
            job["status"] == "succeeded" for job in server.get("/jobs?limit=1000").json()["jobs"]
        )
    )
    listed = server.get("/jobs?limit=1000").json()["jobs"]
    made = sorted(job["result"]["version"] for job in listed if job["model"] == "m")
    assert set(jobs) <= {job["id"] for job in listed}
    assert versions <= set(made)
    assert made == [entry["version"] for entry in server.get("/models/m").json()["versions"]]
    for version in [*made, "live"]:
        assert server.predict("m", XOR, version=version)["predictions"][1]["label"] is True


def test_a_job_that_keeps_killing_its_trainer_fails_and_blocks_nothing(start):
    server = start(max_job_tries=2)
    poison, innocent = server.submit(XOR, **ENDLESS), server.submit(XOR)
    for turn in range(2):
        eventually(lambda turn=turn: server.log.read_text().count("lost its trainer") == turn)
        server.job(poison, "running")
        server.children(trainers=True)[0].kill()
    assert "memory" in server.job(poison, "failed")["error"]["detail"]
    server.job(innocent, "succeeded")


def test_a_graceful_stop_keeps_the_job_and_answers_its_caller(start):
    server = start(max_job_tries=1)
    with ThreadPoolExecutor() as pool, requests.Session() as idle:
        idle.get(f"{server.url}/healthz")
        waiting = pool.submit(server.post, "/train", {"records": XOR, **ENDLESS})
        (job,) = eventually(lambda: server.get("/jobs?status=running").json()["jobs"])
        children = psutil.Process(server.process.pid).children()
        server.process.terminate()
        assert waiting.result().status_code == 202
        assert server.process.wait(20) == 0
    assert not any(child.is_running() for child in children)
    server.start().job(job["id"], "running")


def test_trainers_do_not_outlive_their_server(start):
    server = start()
    server.train(XOR)
    (trainer,) = server.children(trainers=True)
    server.process.kill()
    eventually(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_is_named_and_harms_nothing(start):
    server = start()
    model = server.train(XOR)["model"]

    def limit_files(size):
        for process in (*server.children(True), *server.children(False)):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(900_000)
    problem(server.post("/train", {"model": model, "records": XOR * 10_000}), 507, "storage_full")
    large = {"model": model, "records": XOR, "params": {"hidden_layers": [600, 600], "epochs": 1}}
    problem(server.post("/train", large), 507, "storage_full")
    assert server.predict(model, XOR)["version"] == 1
    limit_files(resource.RLIM_INFINITY)
    assert server.train(XOR, model=model)["version"] == 2


def test_waiting_and_stalled_callers_hold_up_nobody(start):
    server = start()
    model = server.train(XOR)["model"]
    blocker = server.submit(XOR, **ENDLESS)
    with ThreadPoolExecutor(40) as pool, contextlib.ExitStack() as sockets:
        waiting = [pool.submit(server.train, XOR, params={"epochs": 1}) for _ in range(40)]
        for _ in range(20):
            stalled = sockets.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            stalled.sendall(
                b"POST /train HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n["
            )
        eventually(lambda: len(server.get("/jobs?status=queued").json()["jobs"]) == 40)
        assert server.get("/readyz").ok
        assert server.predict(model, XOR)["version"] == 1
        assert not any(call.done() for call in waiting)
        server.request("DELETE", f"/jobs/{blocker}")
        assert all(call.result()["version"] == 1 for call in waiting)


def test_an_upload_that_is_cut_off_trains_nothing(server):
    before = server.get("/jobs?limit=1").json()
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(
            b"POST /train HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/csv\r\n"
            b"Content-Length: 99\r\n\r\nx,label\n1,a\n2,b\n"
        )
        connection.shutdown(socket.SHUT_WR)
        assert b" 20" not in connection.recv(20)
    assert server.get("/jobs?limit=1").json() == before


def test_retraining_and_rollback_fail_no_prediction(store):
    model, records, done = store.train(customers())["model"], customers(3), threading.Event()

    def keep_predicting():
        seen = set()
        while not done.is_set():
            seen.add(store.predict(model, records)["version"])
        return seen

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_predicting) for _ in range(2)]
        try:
            for _ in range(3):
                number = store.train(customers(), model=model)["version"]
                store.point(model, 1)
                assert store.request("DELETE", f"/models/{model}/versions/{number}").ok
        finally:
            done.set()
        assert all(1 in caller.result() for caller in callers)


def test_a_paused_trainer_loses_its_job_and_makes_no_second_version(postgres_url, start):
    shared = {"database_url": postgres_url, "job_lease_seconds": 2}
    server, first = start(trainers=0, **shared), start(command="worker", **shared)
    job = server.submit(XOR, model="m", params={"epochs": 8000})
    eventually(lambda: "epoch" in (server.get(f"/jobs/{job}").json()["progress"] or {}))
    first.signal_all(signal.SIGSTOP)
    start(command="worker", **shared)
    server.job(job, "succeeded")
    first.signal_all(signal.SIGCONT)
    eventually(lambda: "job abandoned" in first.log.read_text())
    assert len(server.get("/models/m").json()["versions"]) == 1
