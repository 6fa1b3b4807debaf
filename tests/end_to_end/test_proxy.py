"""Behind a proxy."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from bpserve.client import BpserveError, Client
from tests.proxy import nginx
from tests.support import XOR, customers, eventually, problem, with_ids

pytestmark = pytest.mark.slow


def test_a_rolling_restart_fails_no_request(start, tmp_path):
    first = start(drain_seconds=1, workers=2)
    second = start(data_dir=first.folder / "bpserve-data", trainers=0, drain_seconds=1)
    body, done = {"model": first.train(XOR)["model"], "records": XOR}, threading.Event()

    def keep_calling(url):
        statuses = Counter()
        with requests.Session() as session:
            while not done.is_set():
                statuses[session.post(f"{url}/predict", json=body).status_code] += 1
        return statuses

    with nginx(tmp_path, first, second) as url, ThreadPoolExecutor(8) as pool:
        callers = [pool.submit(keep_calling, url) for _ in range(8)]
        try:
            for server in (first, second):
                time.sleep(0.3)
                server.process.terminate()
                eventually(lambda server=server: server.get("/readyz").status_code == 503)
                assert server.process.wait(30) == 0
                if server is first:
                    server.start()
                    time.sleep(2)  # for nginx to try it again
        finally:
            done.set()
    assert set(sum((caller.result() for caller in callers), Counter())) == {200}
    assert '"error"' not in first.log.read_text()


def test_links_keep_a_forwarded_prefix(server, tmp_path):
    with nginx(tmp_path, server) as url:
        reply = requests.post(f"{url}/train", json={"model": "proxied", "records": XOR})
        assert reply.headers["Location"].startswith("/ml/models/proxied/")
        assert requests.get(f"{url}/openapi.json").json()["servers"] == [{"url": "/ml"}]
        assert '"/ml/openapi.json"' in requests.get(f"{url}/docs").text
        assert 'href="/console' not in requests.get(f"{url}/").text


def test_a_set_prefix_and_a_public_host(start):
    server = start(path_prefix="ml/", allowed_hosts="models.example.org", trainers=0)
    for path in ("/ml/models", "/models"):
        assert server.get(path, headers={"Host": "models.example.org:8443"}).ok
    assert 'href="/ml/console' in server.get("/ml").text
    refused = server.get("/models", headers={"Host": "example.org"})
    assert "BPSERVE_ALLOWED_HOSTS" in problem(refused, 403, "foreign_origin")["detail"]


def test_no_id_or_name_can_reach_another_path(server, tmp_path):
    ids = ["42", "/42", "../records", "../../other", "a//b", "?x=1&id=42", "null", "[1]", "%2F #"]
    server.train(XOR, model="other")
    model = server.train(with_ids(customers(40)), remember={"id_field": "ref"})["model"]
    with nginx(tmp_path, server) as url, Client(url) as client:
        client.predict([{"ref": one, "age": 30, "plan": "pro"} for one in ids], model=model)
        for count, one in enumerate(reversed(ids), 1):
            assert client.record(model, one)["id"] == one
            client.erase_record(model, one)
            assert len(list(client.records(model))) == 40 + len(ids) - count
        with pytest.raises(BpserveError, match="not a name"):
            client.delete_alias(model, "../../other")
        assert client.model("other")
