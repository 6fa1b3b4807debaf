"""Several machines that share only PostgreSQL."""

import contextlib
import json
import signal
import socket
import threading
import time

import pytest
import sqlalchemy as sa

from tests.support import XOR, customers, eventually, free_port, problem, unlabelled, with_ids

pytestmark = pytest.mark.slow


def test_replicas_start_together_and_share_everything(postgres_url, start):
    first, second = (
        start(wait=False, database_url=postgres_url, trainers=count) for count in (0, 1)
    )
    worker = start(command="worker", database_url=postgres_url)
    for replica in (first, second):
        replica.wait_until_ready()
    eventually(lambda: all("trainer ready" in one.log.read_text() for one in (second, worker)))
    for job in [first.submit(XOR, model="m", params={"epochs": 2000}) for _ in range(6)]:
        second.job(job, "succeeded")
    assert all("job succeeded" in one.log.read_text() for one in (second, worker))
    assert second.predict("m", XOR)["version"] > 1
    first.point("m", 1)
    eventually(lambda: second.predict("m", XOR)["version"] == 1)
    assert not any('"error"' in one.log.read_text() for one in (first, second, worker))


class Cable:
    """A TCP relay to the database that can be unplugged."""

    def __init__(self, host, port):
        self.port, self._target, self._sockets = free_port(), (host, port), []

    def plug_in(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def unplug(self):
        while self._sockets:
            with self._sockets.pop(0) as one, contextlib.suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(self._target)
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)


def test_a_database_outage(postgres_url, start):
    url = sa.make_url(postgres_url)
    cable = Cable(url.host, url.port)
    cable.plug_in()
    server = start(database_url=url.set(port=cable.port).render_as_string(False))
    model = server.train(XOR)["model"]
    server.predict(model, XOR)
    deleted, rolled_back = (server.train(XOR)["model"] for _ in range(2))
    server.train(XOR, model=rolled_back, promote=True)
    for name in (deleted, rolled_back):
        server.predict(name, XOR)
    server.request("DELETE", f"/models/{deleted}")
    server.point(rolled_back, 1)
    time.sleep(1)  # for the worker to confirm the model that has not changed
    job = server.submit(XOR, model=model, params={"epochs": 5000})
    server.job(job, "running")

    cable.unplug()
    for reply in (
        server.get("/readyz"),
        server.get("/models"),
        server.post("/train", {"records": XOR}),
        server.post("/predict", {"model": deleted, "records": XOR}),
        server.post("/predict", {"model": rolled_back, "records": XOR}),
    ):
        problem(reply, 503, "database_unavailable")
    assert server.predict(model, XOR)["version"] == 1
    assert server.get("/healthz").ok
    assert "bpserve_database_up 0" in server.get("/metrics").text

    cable.plug_in()
    assert server.job(job, "succeeded")["result"]["version"] == 2
    assert server.train(XOR, model=model)["version"] == server.predict(model, XOR)["version"] == 3
    server.kill()
    cable.unplug()


@pytest.fixture
def outage(postgres_url, start):
    """A replica that can be cut off, one that cannot, and a model that both have loaded."""
    url = sa.make_url(postgres_url)
    cable = Cable(url.host, url.port)
    cable.plug_in()
    cut_off = url.set(port=cable.port).render_as_string(False)
    first = start(False, database_url=cut_off, trainers=0, remember_buffer_bytes=30_000_000)
    second = start(database_url=postgres_url)
    second.train(with_ids(customers()), model="m", remember={"id_field": "ref"})
    first.wait_until_ready().predict("m", [])
    time.sleep(1)  # for the worker to confirm the model
    yield cable, first, second
    first.kill()
    cable.unplug()


def predictions(server):
    return sum(one["predictions"] for one in server.get("/models/m/performance").json()["periods"])


def reported_lost(server):
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    return sum(one["count"] for one in lines if one["message"] == "predictions were not kept")


def test_what_happens_during_an_outage_holds_for_the_predictions_that_come_late(outage):
    cable, first, second = outage
    cable.unplug()
    first.predict("m", with_ids(customers(50, seed=3), 1000))
    assert second.request("DELETE", "/models/m/records").status_code == 204
    second.train(with_ids(customers()), model="m", promote=False)
    second.point("m", 2)
    late = [{"ref": ref, "age": 99, "plan": "pro"} for ref in ("r/0", "early", "erased", "twice")]
    first.predict("m", late[:3])
    for server in (first, second):  # as a retry through a load balancer would
        body = {"model": "m", "records": late[3:]}
        assert server.post("/predict", body, headers={"Idempotency-Key": "once"}).ok
    label = not customers()[0]["label"]
    outcomes = [{"id": ref, "label": label} for ref in ("r/0", "early")]
    assert second.post("/models/m/outcomes", {"outcomes": outcomes}).json()["unknown_ids"] == [
        "early"
    ]
    second.request("DELETE", "/models/m/record?id=erased")

    cable.plug_in()
    eventually(lambda: first.get("/readyz").ok and predictions(first) == 4)
    listed = second.get("/models/m/records?limit=1000").json()["records"]
    scored = {one["id"]: one["outcome"] for one in listed if one["version"]}
    assert (scored, len(listed)) == ({"r/0": label, "early": label, "twice": None}, 403)
    trained, _ = second.get("/models/m/record?id=r/0").json()["events"]
    assert trained["outcome"] is not label  # the outcome had gone to it, for want of the other


def test_every_prediction_is_stored_or_reported_through_an_outage_and_sigterm(outage):
    cable, first, second = outage
    batch = unlabelled(customers(2000))
    first.predict("m", batch * 4)  # large enough for a scoring process
    sent = predictions(first)
    assert sent == 8000
    cable.unplug()
    while "dropped_total{" not in (metrics := first.get("/metrics").text):
        for records in (batch * 4, batch, batch, batch):
            sent += len(first.predict("m", records)["predictions"])
    for scorer in first.children(trainers=False)[0].children():
        scorer.kill()
    cable.plug_in()
    first.process.send_signal(signal.SIGTERM)
    assert first.process.wait(40) == 0
    dropped = float(metrics.split('dropped_total{model="m"} ')[1].split()[0])
    assert (predictions(second), reported_lost(first)) == (sent - dropped, dropped)
    assert predictions(second) > 50_000


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stop_during_an_outage_reports_what_it_loses(outage, number):
    cable, first, _ = outage
    cable.unplug()
    first.predict("m", customers(7))
    first.children(trainers=False)[0].send_signal(number)
    assert eventually(lambda: reported_lost(first)) == 7
