"""Access rules, limits and telemetry."""

import gzip
import json
import re
import subprocess
import sys

import pytest
import requests

from tests.support import BPSERVE, XOR, clean_environment, problem


def test_the_predict_key_learns_nothing_of_others(start):
    server = start(api_key="admin", predict_key="reader")
    firms = ["acme", "birch", "cedar", "delta"]
    records = [{"firm": {"name": firms[at % 4]}, "label": at % 4 < 2} for at in range(200)]
    server.train(records, model="secret-plans", rules=True)

    def reply(key, model, firm="acme"):
        body = {"model": model, "explain": True, "records": [{"firm": {"name": firm}}]}
        headers = {"Authorization": f"Bearer {key}"}
        return requests.post(f"{server.url}/predict", json=body, headers=headers).text

    assert "secret-plans" in reply("admin", "secret-plan")
    assert "secret-plans" not in reply("reader", "secret-plan")
    for key, most in (("admin", 2), ("reader", 1)):
        texts = [reply(key, "secret-plans", firm) for firm in firms]
        assert max(sum(firm in text for firm in firms) for text in texts) == most


def test_keys(start):
    server = start(api_key="admin", predict_key="reader")
    model = server.train(XOR)["model"]
    body = {"model": model, "records": XOR}

    def status(method, path, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return requests.request(method, server.url + path, json=body, headers=headers).status_code

    for path in ("/healthz", "/readyz", "/ping", "/v2/health/ready"):
        assert status("GET", path) == 200
    for method, path in (
        ("POST", "/train"),
        ("GET", "/models"),
        ("DELETE", f"/models/{model}"),
        ("GET", "/metrics"),
        ("GET", "/"),
    ):
        assert [status(method, path, key) for key in (None, "wrong", "é", "reader")] == [
            401,
            401,
            401,
            403,
        ]
    assert [status("POST", "/predict", key) for key in (None, "reader", "admin")] == [401, 200, 200]
    assert requests.post(f"{server.url}/train", data=bytes(5 << 20)).status_code == 401


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://example.org"}, {"Origin": "null"}, {"Host": "example.org"}]
)
def test_a_foreign_page_is_refused(server, headers):
    for path in ("/train", "/predict"):
        problem(server.post(path, {"records": XOR}, headers=headers), 403, "foreign_origin")
    assert server.get("/models", headers={"Origin": server.url}).ok


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"host": "0.0.0.0"}, "BPSERVE_ALLOW_ANONYMOUS"),
        ({"port": "x"}, "BPSERVE_PORT"),
        ({"database_url": "mysql://db", "trainers": 0}, "postgresql://"),
    ],
)
def test_bad_settings_end_with_a_message(tmp_path, settings, words):
    ended = subprocess.run(
        [BPSERVE, "serve"],
        cwd=tmp_path,
        env=clean_environment(**settings),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert ended.returncode == 1
    assert words in ended.stderr
    assert "Traceback" not in ended.stderr


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.slow
def test_limits_under_a_memory_cap(start):
    server = start(
        prefix=["prlimit", f"--data={900 << 20}"], max_train_bytes=3 << 20, max_body_bytes=2 << 20
    )
    bomb = gzip.compress(bytes(10 << 20)) * 150
    for path, size in (("/train", 3 << 20), ("/predict", 2 << 20)):
        for data in (bytes(size + 1), bytes(10 * size), iter([bytes(size), b"1"]), bomb):
            problem(server.post(path, data=data), 413, "body_too_large")
    problem(server.post("/train", files={"file": ("a.csv.gz", bomb)}), 413, "body_too_large")
    too_much = {
        "FIELDS": {"records": [{f"f{at}": 1 for at in range(5001)}]},
        "VECTOR_LENGTH": {"records": [{"v": [at] * 10_001, "label": at} for at in (0, 1)]},
        "CLASSES": {"records": [{"x": at % 7, "label": f"c{at}"} for at in range(1001)]},
        "NESTING": {"records": [{**one, "deep": nested(16)} for one in XOR]},
        "WEIGHTS": {"records": XOR, "params": {"hidden_layers": [100_000, 100_000]}},
        "CELLS": {
            "records": [
                {"v": [at] * 4000 if at < 2 else None, "label": at % 2} for at in range(40_000)
            ],
            "fields": {"v": "vector"},
        },
    }
    for limit, document in too_much.items():
        assert (
            f"BPSERVE_MAX_{limit}"
            in problem(server.post("/train", document), 422, "limit_exceeded")["detail"]
        )
    assert server.train([{**one, "deep": nested(15)} for one in XOR])["version"] == 1


def test_metrics_add_up_across_workers(server):
    model = server.train(XOR)["model"]
    for _ in range(25):
        server.predict(model, XOR[:3])
    text = server.get("/metrics").text
    counts = dict(
        re.findall(rf'bpserve_predictions_total{{class="(\w+)",model="{model}"}} (.*)', text)
    )
    assert counts == {"false": "25.0", "true": "50.0"}
    for name in ("queue_depth", "training_seconds_sum", 'request_seconds_count{route="/predict"}'):
        assert f"\nbpserve_{name} " in text


def test_the_log_is_json_with_request_ids(server):
    assert (
        server.get("/nowhere", headers={"X-Request-ID": "abc-1"}).headers["X-Request-ID"] == "abc-1"
    )
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert [line["status"] for line in lines if line.get("request_id") == "abc-1"] == [404]


def test_a_small_cache_still_serves_every_model(start):
    server = start(cache_bytes=1)
    models = [
        server.train([{**one, "label": f"{one['label']}{at}"} for one in XOR])["model"]
        for at in range(3)
    ]
    for at, model in [*enumerate(models)] * 2:
        assert server.predict(model, XOR)["predictions"][0]["label"] == f"False{at}"
