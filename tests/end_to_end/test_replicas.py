"""Several machines that share only PostgreSQL."""

import contextlib
import socket
import threading
import time

import sqlalchemy as sa

from tests.support import XOR, eventually, free_port, problem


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


def test_remembering_through_an_outage_and_across_replicas(postgres_url, start):
    url = sa.make_url(postgres_url)
    cable = Cable(url.host, url.port)
    cable.plug_in()
    cut_off = url.set(port=cable.port).render_as_string(False)
    first = start(database_url=cut_off, trainers=0, remember_buffer_bytes=20_000)
    second = start(database_url=postgres_url)
    path = f"/models/{(model := second.train(XOR, remember=True)['model'])}"
    first.predict(model, [])
    time.sleep(1)  # for the worker to confirm the model

    cable.unplug()
    early = first.predict(model, XOR)["predictions"][0]["id"]
    eventually(lambda: first.predict(model, XOR) and "dropped_total{" in first.get("/metrics").text)
    receipt = second.post(f"{path}/outcomes", {"outcomes": [{"id": early, "label": False}]})
    assert receipt.json()["unknown_ids"] == [early]
    cable.plug_in()
    eventually(lambda: second.get(f"{path}/records/{early}").ok)
    assert second.get(f"{path}/performance").json()["periods"][0]["outcomes"] == 1
    first.kill()
    cable.unplug()
