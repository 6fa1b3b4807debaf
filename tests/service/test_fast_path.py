"""The fast path in asgi_app of Flask gives Flask's replies, and keeps each request's own."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from flask import request
from hypothesis import given
from hypothesis import strategies as st

from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.formats.delimited import read_delimited
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.short_sheet import read_short_sheet
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions
from bpserve.service.app import create_app
from bpserve.service.server import fast_path
from bpserve.service.server.asgi import AsgiApp
from bpserve.service.settings import Settings
from tests.support import as_csv, customers, fit, rounded

CSV = {"Content-Type": "text/csv"}


@pytest.fixture
def app(server):
    opened = create_app(Settings(data_dir=server.folder / "bpserve-data"))
    yield opened
    opened.extensions["bpserve"].close()


def calls(model):
    records = customers(1500, seed=5)
    one = records[0]
    envelopes = [
        *({"records": [record]} for record in records[:8]),
        {"records": records[:3]},
        {"records": records},
        {"records": []},
        {"records": [{**one, "plan": "new"}]},
        {"records": [{**one, "age": "old"}]},
        {"records": [{**one, "age": "old"}, one], "on_error": "record"},
        {"records": [{"age": 30}]},
        {"records": [one], "keep": ["plan"]},
        {"records": [one], "explain": True},
        {"records": [one], "using": "rules"},
        {"records": [one], "version": 9},
    ]
    tensors = [{"name": "x", "datatype": "BYTES", "shape": [1, 3], "data": [30, "free", 5]}]
    return [
        *(("/predict", json.dumps({"model": model, **body}), {}) for body in envelopes),
        (f"/predict?model={model}", as_csv(records[:2]), CSV),
        (f"/predict?model={model}", as_csv(records[:2], ";"), CSV | {"Accept": "text/csv"}),
        (f"/invocations?model={model}", json.dumps({"instances": [{**one, "plan": "new"}]}), {}),
        *[(f"/v2/models/{model}/infer", json.dumps({"inputs": tensors}), {})] * 2,
    ]


def essence(status, headers, text):
    kept = {name: headers.get(name) for name in ("Content-Type", "X-Warnings", "X-Record-Count")}
    return status, kept, rounded(text)


def test_both_ways_give_the_same_replies(server, app, churn_with_rules):
    def through_fast_path(call):
        reply = server.post(call[0], data=call[1], headers=call[2])
        return essence(reply.status_code, reply.headers, reply.text)

    def through_flask(call):
        reply = app.test_client().post(call[0], data=call[1], headers=call[2])
        return essence(reply.status_code, reply.headers, reply.text)

    everything = calls(churn_with_rules)
    with ThreadPoolExecutor(12) as pool:
        assert (
            list(pool.map(through_fast_path, everything * 3))
            == [*map(through_flask, everything)] * 3
        )


async def post_through(asgi_app, model, record):
    body, sent = json.dumps({"model": model, "records": [record]}).encode(), []
    messages = asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": body, "more_body": False})

    async def send(message):
        sent.append(message)

    scope = {"method": "POST", "raw_path": b"/predict", "query_string": b"", "headers": []}
    await asgi_app(scope, messages.get, send)
    return json.loads(sent[1]["body"])


def test_requests_of_one_turn_are_scored_together_but_keep_their_own_warnings(
    app, churn, monkeypatch
):
    asgi_app, wholes = AsgiApp(app, app.extensions["bpserve"].settings), []
    together = fast_path.serve_together
    monkeypatch.setattr(
        fast_path, "serve_together", lambda *given: wholes.append(together(*given)) or wholes[-1]
    )

    post = partial(post_through, asgi_app, churn)

    async def post_all(records):
        return await asyncio.gather(*map(post, records))

    records = customers(6, seed=3)
    alone = [asyncio.run(post(record)) for record in records]
    assert rounded(json.dumps(asyncio.run(post_all(records)))) == rounded(json.dumps(alone))
    assert [len(whole.predictions.classes) for whole in wholes] == [6]
    good, new, bad = asyncio.run(
        post_all([records[0], {**records[1], "plan": "new"}, {**records[2], "age": "old"}])
    )
    assert (good, len(new["warnings"]), bad["errors"][0]["record"]) == (alone[0], 1, 0)


def test_flask_hooks_see_only_what_the_fast_path_leaves(app, churn):
    asgi_app, seen = AsgiApp(app, app.extensions["bpserve"].settings), []
    app.before_request(lambda: seen.append(request.path))
    good, model_cache = customers(1)[0], app.extensions["bpserve"].model_cache
    reply = app.test_client().post("/predict", json={"model": churn, "records": [good]})
    assert (reply.status_code, seen, type(app).__module__) == (200, ["/predict"], "flask.app")
    model_cache.close()  # whose polling could unsettle what it has loaded
    model_cache.get(churn, "live")
    assert (asyncio.run(post_through(asgi_app, churn, good)), len(seen)) == (reply.json, 1)
    refusal = asyncio.run(post_through(asgi_app, churn, good | {"age": "old"}))
    assert (refusal["code"], len(seen)) == ("invalid_records", 2)


@pytest.fixture(scope="module")
def schema():
    return fit(customers(), recipe="fast").schema


CELLS = st.sampled_from(
    [
        "1",
        "30",
        "-0.5",
        "1.234",
        "",
        " ",
        "007",
        "NA",
        "free",
        " pro",
        '"1,5"',
        '"a',
        "Total",
        "age",
    ]
)


@given(
    rows=st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=5), data=st.data()
)
def test_a_short_sheet_reads_as_the_full_reader_would(schema, rows, data):
    for row in rows:  # mostly plain, or the short reader would seldom accept
        if data.draw(st.integers(0, 5)):
            row[0], row[2] = "41", data.draw(st.sampled_from(["1.234", "", "7"]))
    text = "\r\n".join(map(",".join, [["age", "plan", "spend"], *rows])).encode()
    expected = Expected.for_schema(schema, "label")

    def values(parsed):
        diagnostics = Diagnostics()
        read = schema.read(parsed.table, diagnostics, Limits())
        return repr(read.numbers), read.codes.tolist(), diagnostics, list(parsed.lines)

    if short := read_short_sheet(text, FileOptions(), expected):
        assert values(short) == values(read_delimited(text, FileOptions(), expected, Limits()))


def test_the_short_reader_takes_a_plain_file_and_leaves_a_faulty_one(schema):
    expected = Expected.for_schema(schema, "label")
    assert read_short_sheet(b"age,plan,spend\n30,free,\n", FileOptions(), expected).table.rows == 1
    faulty = b"age,plan,spend\n30,free,1,2\n"
    assert read_short_sheet(faulty, FileOptions(), expected) is None
    with pytest.raises(InputError):
        read_delimited(faulty, FileOptions(), expected, Limits())
