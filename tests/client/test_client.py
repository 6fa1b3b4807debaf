import contextlib
import gzip
import io
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
import requests

from bpserve.client import BpserveError, Client, StatusError, TransportError, splitting
from tests.support import ENDLESS, QUICK, XOR, as_csv, customers, free_port, unique_name


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


def labels(reply):
    return [prediction["label"] for prediction in reply["predictions"]]


def test_it_imports_neither_flask_nor_numpy():
    code = "import sys, bpserve.client; print({'flask', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_records_frames_and_paths_give_the_same_model(client, tmp_path):
    records = customers()
    (path := tmp_path / "rows.csv").write_text(as_csv(records))
    with_numpy = ({**one, "age": np.int64(one["age"])} for one in records)
    sources = [
        records,
        with_numpy,
        pd.DataFrame(records),
        pd.DataFrame(records).convert_dtypes(),
        path,
    ]
    versions = [
        client.train(data, model=unique_name(), params={"hidden_layers": [8]}, **QUICK)
        for data in sources
    ]
    assert all(version["metrics"] == versions[0]["metrics"] for version in versions)


def test_every_route(client):
    model, seen = unique_name(), []
    assert (
        client.train(XOR, model=model, rules=True, on_progress=seen.append, **QUICK)["version"] == 1
    )
    assert seen[-1]["status"] == client.job(seen[-1]["id"])["status"] == "succeeded"
    assert next(client.jobs())["id"] == seen[-1]["id"]
    assert client.evaluate(XOR, model)["metrics"]["accuracy"] == 1
    sql = client.rules(model, format="sql", dialect="sqlite")
    assert sql.count("WHEN") == len(client.rules(model)["rules"])
    for promote in (False, True, True):
        client.import_bundle(client.export(model), model, promote=promote)
    assert [client.rollback(model)["version"] for _ in range(2)] == [3, 1]
    with pytest.raises(BpserveError, match="No earlier version"):
        client.rollback(model)
    client.set_alias(model, "canary", 2)
    assert client.version(model, "canary")["version"] == 2
    client.delete_alias(model, "canary")
    client.delete_version(model, 2)
    assert len(client.model(model)["versions"]) == 3
    with pytest.raises(BpserveError, match="not a name"):
        client.delete_version(model, "..")
    client.delete_model(model)
    assert model not in [entry["name"] for entry in client.models()]
    assert client.is_alive() is client.is_ready() is True
    assert "bpserve_requests_total" in client.metrics()
    assert "/train" in client.openapi()["paths"]


def test_errors_carry_the_servers_message(client):
    with pytest.raises(StatusError, match="two classes") as raised:
        client.train([{"x": 1, "label": 1}])
    assert (raised.value.status, raised.value.code) == (422, "one_class")
    with pytest.raises(StatusError, match="infinite"):
        client.train([*XOR, {**XOR[0], "a": np.inf}])
    with Client(f"127.0.0.1:{free_port()}", retries=1) as lost, pytest.raises(TransportError):
        lost.models()


def test_an_interrupt_cancels_the_job(client):
    def interrupt(_job):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.train(XOR, on_progress=interrupt, **ENDLESS)
    assert next(client.jobs())["status"] == "cancelled"


@pytest.mark.parametrize("form", ["records", "csv", "gzip", "lines"])
def test_batches_join_up_and_errors_count_from_the_start(client, churn, monkeypatch, form):
    monkeypatch.setattr(splitting, "PART_BYTES", 2000)

    def data(records):
        noted = [
            {
                **one,
                "note": '"two\nlines, ""quoted"""'
                if at % 5 == 0
                else 'a 5" nail'
                if at == 3
                else None,
            }
            for at, one in enumerate(records)
        ]
        text = ("A title\n" + as_csv(noted)).encode()
        forms = {
            "csv": text,
            "gzip": gzip.compress(text),
            "lines": "\n".join(map(json.dumps, records)).encode(),
        }
        return records if form == "records" else io.BytesIO(forms[form])

    records = customers(500, seed=1)
    expected = labels(client.predict(records, model=churn))
    replies = list(client.predict_batches(data(records), model=churn, batch_size=70))
    assert len(replies) > 3
    assert [label for reply in replies for label in labels(reply)] == expected
    client.predict_csv(data(records), output := io.BytesIO(), model=churn, batch_size=70)
    assert pd.read_csv(io.BytesIO(output.getvalue()))["label"].tolist() == expected

    records[401]["age"] = "old"
    with pytest.raises(StatusError) as raised:
        client.predict(data(records), model=churn, batch_size=70)
    assert raised.value.errors[0]["record"] == 401
    assert raised.value.errors[0].get("line") == {"records": None, "lines": 402}.get(form, 485)


def test_a_lost_reply_does_not_train_twice(server, client):
    class DropsTheFirstReply(BaseHTTPRequestHandler):
        has_dropped = False

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            reply = requests.request(
                self.command, server.url + self.path, data=body, headers=dict(self.headers)
            )
            if not DropsTheFirstReply.has_dropped:
                DropsTheFirstReply.has_dropped = True
                return
            self.send_response_only(reply.status_code)
            self.send_header("X-Job-ID", reply.headers.get("X-Job-ID", ""))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = forward  # noqa: N815

    model = unique_name()
    with HTTPServer(("127.0.0.1", 0), DropsTheFirstReply) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        with Client(f"127.0.0.1:{proxy.server_port}") as through_proxy:
            through_proxy.train(io.BytesIO(as_csv(XOR).encode()), model=model)
        proxy.shutdown()
    assert DropsTheFirstReply.has_dropped
    assert client.train(XOR, model=model)["version"] == 2


@contextlib.contextmanager
def proxy(answer):
    """A client of a server that calls `answer(method, headers, body)` for a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer(self.command, dict(self.headers), sent)
            self.send_response(status)
            self.send_header("Location", "/sign-in")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_DELETE = reply  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        with Client(f"127.0.0.1:{listener.server_port}") as opened:
            yield opened
        listener.shutdown()


@pytest.mark.parametrize("status", [200, 302, 307])
def test_a_write_that_a_proxy_turns_away_is_an_error(status):
    with proxy(lambda method, *_: (200 if method == "GET" else status, b"Sign in")) as client:
        for write in (client.erase_records, client.delete_model, lambda m: client.promote(m, 1)):
            with pytest.raises(BpserveError, match="redirected" if status > 200 else "bpserve"):
                write("m")


def test_a_retried_prediction_is_remembered_once(local):
    local.train(customers(100), model="m", remember=True)
    statuses = [200, 502]

    def lose_the_first_reply(_, headers, body):
        return statuses.pop(), local.post("/predict", data=body, headers=headers).content

    with proxy(lose_the_first_reply) as client:
        ids = [one["id"] for one in client.predict(customers(3), model="m")["predictions"]]
    listed = local.get("/models/m/records?order=unsure").json()["records"]
    assert (sorted(one["id"] for one in listed), statuses) == (ids, [])
