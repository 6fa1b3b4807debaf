import csv
import gzip
import http.client
import io
import json
from contextlib import closing

import pytest

from bpserve.service.app import create_app
from bpserve.service.settings import Settings
from tests.support import as_csv, codes, customers, problem

RECORD = {"age": 25, "plan": "free", "spend": 10}
CSV = {"Content-Type": "text/csv"}


def chances(reply):
    return [prediction["probabilities"]["true"] for prediction in reply["predictions"]]


def test_the_reply(server, churn):
    reply = server.predict(churn, [RECORD, {**RECORD, "age": 70}])
    assert list(reply) == ["model", "version", "predictions", "warnings"]
    assert repr([prediction["label"] for prediction in reply["predictions"]]) == "[True, False]"
    assert sum(reply["predictions"][0]["probabilities"].values()) == pytest.approx(1)
    assert server.predict(churn, [])["predictions"] == []


def test_nan_in_a_request_is_missing_and_the_reply_is_strict(server, churn):
    reply = server.post(
        "/predict",
        {"model": churn, "records": [{**RECORD, "spend": float("nan")}, {**RECORD, "age": 1e308}]},
    )
    document = json.loads(reply.text, parse_constant=pytest.fail)
    assert chances(document)[0] == pytest.approx(
        chances(server.predict(churn, [{**RECORD, "spend": None}]))[0]
    )


def test_every_kind_of_body_gives_the_same_answers(server, churn):
    records = customers(300, seed=1)
    expected = [chances(server.predict(churn, [record]))[0] for record in records[:20]]
    text, lines = as_csv(records).encode(), "\n".join(map(json.dumps, records))
    bodies = [
        {"data": json.dumps(records)},
        {
            "data": json.dumps({"records": records}),
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
        {
            "data": json.dumps(
                {"records": [{key.upper(): one[key] for key in one} for one in records]}
            )
        },
        {"data": lines, "headers": {"Content-Type": "application/x-ndjson"}},
        {"data": text, "headers": CSV},
        {"data": iter([text[:99], text[99:]]), "headers": CSV},
        {"data": gzip.compress(text), "headers": {**CSV, "Content-Encoding": "gzip"}},
        {
            "data": text.decode().encode("utf-16-le"),
            "headers": {"Content-Type": "text/csv; charset=utf-16-le"},
        },
        {
            "files": {
                "file": ("rows.csv.gz", gzip.compress(text)),
                "options": (None, '{"explain": true}'),
            }
        },
        {"files": {"file": ("rows", lines)}},
    ]
    for body in bodies:
        reply = server.post(f"/predict?model={churn}", **body)
        assert chances(reply.json())[:20] == pytest.approx(expected, abs=1e-5), reply.text


def test_a_batch_goes_to_the_model_that_it_names(server, churn):
    other = server.train([{"model": plan, "label": plan} for plan in (churn, "b") * 9])["model"]
    for _ in range(4):
        server.predict(churn, [RECORD])
        reply = server.post(
            "/predict", {"records": [{**RECORD, "model": churn}] * 300, "model": other}
        )
        assert reply.json()["predictions"][0]["label"] == churn


def test_a_kept_connection_survives_large_requests_back_to_back(server, churn):
    body = json.dumps({"model": churn, "records": customers(2000)}).encode()
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        for _ in range(100):
            connection.request("POST", "/predict", body)
            reply = connection.getresponse()
            assert (reply.status, reply.read()[:9]) == (200, b'{"model":')


def test_bad_records(server, churn):
    records = [RECORD, {**RECORD, "age": "old"}, {"plan": "gold"}, RECORD]
    refused = problem(
        server.post("/predict", {"model": churn, "records": records}), 422, "invalid_records"
    )
    assert [(error["record"], error["field"]) for error in refused["errors"]] == [
        (1, "age"),
        (2, "age"),
    ]
    reply = server.predict(churn, [*records, 5], on_error="record")
    assert ["error" in prediction for prediction in reply["predictions"]] == [
        False,
        True,
        True,
        False,
        True,
    ]
    assert codes(reply) == ["unseen_category"]


def test_rules_and_explanations(server, churn, churn_with_rules):
    path = f"/models/{churn_with_rules}/versions/live/rules"
    rules = server.get(path).json()
    (prediction,) = server.predict(churn_with_rules, [RECORD], using="rules", explain=True)[
        "predictions"
    ]
    assert prediction["rule"] in rules["rules"]
    assert prediction["label"] is prediction["rule"]["then"] is True
    assert sum(prediction["contributions"].values()) == pytest.approx(
        prediction["score"] - prediction["baseline_score"], abs=1e-3
    )
    assert "WHEN" in server.get(f"{path}?format=sql").text
    assert "THEN true" in server.get(f"{path}?format=text").text
    problem(server.get(f"/models/{churn}/versions/1/rules"), 404, "no_rules")
    problem(
        server.post("/predict", {"model": churn, "using": "rules", "records": []}),
        422,
        "invalid_option",
    )


def test_a_csv_answer_passes_columns_through_and_holds_no_formula(server):
    model = server.train(
        [{"x": at % 2, "label": ["=cmd()", 'say "a"'][at % 2]} for at in range(10)]
    )["model"]
    text = "id,x,note\n007,0,=1+1\n-5,1,@SUM(A1)\n1.50,oops,-x\n"
    reply = server.post(
        f"/predict?model={model}&keep=id,note&on_error=record",
        data=text.replace("oops", "no"),
        headers={**CSV, "Accept": "text/csv"},
    )
    rows = list(csv.reader(io.StringIO(reply.text)))
    assert rows[0] == ["id", "note", "label", "probability_=cmd()", 'probability_say "a"', "error"]
    assert [row[:3] for row in rows[1:]] == [
        ["007", "'=1+1", "'=cmd()"],
        ["-5", "'@SUM(A1)", 'say "a"'],
        ["1.50", "'-x", ""],
    ]
    assert "not a number" in rows[3][-1]
    assert server.predict(model, [{"x": 1}] * 20)["predictions"][0]["label"] == 'say "a"'


@pytest.mark.parametrize(
    ("arguments", "status", "code", "words"),
    [
        ({"data": "{"}, 400, "malformed_body", "not valid JSON"),
        ({"data": "a,b\n1,2"}, 400, "malformed_body", "text/csv"),
        ({"data": "[" * 100_000}, 422, "limit_exceeded", "nesting"),
        ({"data": b"\x1f\x8b123"}, 400, "malformed_body", "gzip"),
        (
            {"data": "<a/>", "headers": {"Content-Type": "text/xml"}},
            415,
            "unsupported_format",
            "text/csv",
        ),
        ({"document": {"record": []}}, 422, "unknown_key", "'records'"),
        ({"document": {"records": [], "modle": "x"}}, 422, "unknown_key", "'model'"),
        ({"document": {"records": {}}}, 422, "invalid_option", "list"),
        ({"document": {"records": [], "model": "../etc"}}, 422, "invalid_option", "letters"),
        ({"document": {"records": [], "model": "nobody"}}, 404, "model_not_found", "nobody"),
    ],
)
def test_bad_requests(server, arguments, status, code, words):
    assert words in problem(server.post("/predict", **arguments), status, code)["detail"]


def test_create_app_is_an_ordinary_wsgi_app(server, churn):
    app = create_app(Settings(data_dir=server.folder / "bpserve-data", max_body_bytes=500))
    client = app.test_client()
    assert client.post(
        "/predict", json={"model": churn, "records": [RECORD]}
    ).json == server.predict(churn, [RECORD])
    assert (
        client.post("/predict", json={"model": churn, "records": [RECORD] * 50}).status_code == 413
    )
    app.extensions["bpserve"].database.engine.dispose()
