"""The library gives what the service gives, with no server."""

import gzip
import io
import json
import pickle
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import bpserve
from tests.support import BPSERVE, QUICK, ROOT, as_csv, clean_environment, customers, workbook

SERVERS_OWN = {"model", "version", "promoted", "created_at", "held_back"}


@pytest.fixture(scope="module")
def model():
    return bpserve.train(customers(), rules=True, target_accuracy=0.8, **QUICK)


def test_it_trains_and_answers_as_the_service_does(service, model):
    name = service.train(customers(), rules=True, target_accuracy=0.8)["model"]
    version = service.get(f"/models/{name}/versions/1").json()
    version["training"]["seconds"] = model.report["training"]["seconds"]
    assert model.report == {key: one for key, one in version.items() if key not in SERVERS_OWN}
    records = [*customers(12, seed=1), {"age": "old", "plan": "new"}]
    for options in ({}, {"explain": True, "top_k": 1}, {"using": "rules", "keep": ["plan"]}):
        served = service.predict(version["model"], records, on_error="record", **options)
        expected = {key: one for key, one in served.items() if key not in SERVERS_OWN}
        assert model.predict(records, on_error="record", **options) == expected
    path = f"/models/{version['model']}/versions/1/rules?format=text"
    assert model.rules() == service.get(path).text


def test_every_way_of_passing_data_gives_the_same_model(tmp_path):
    start = date(2024, 1, 1)
    records = [
        {**one, "on": start + timedelta(at * 37 % 300)} for at, one in enumerate(customers(200))
    ]
    frame = pd.DataFrame(records)
    (csv := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(as_csv(records, ";").encode()))
    frame.to_parquet(parquet := tmp_path / "rows")
    sources = [
        records,
        (
            {
                **one,
                "age": np.int16(one["age"]),
                "spend": one["spend"] and Decimal(str(one["spend"])),
            }
            for one in records
        ),
        frame.assign(on=pd.to_datetime(frame["on"]), plan=frame["plan"].astype("category")),
        frame.convert_dtypes(),
        csv,
        str(parquet),
        io.BytesIO(workbook([list(records[0]), *(list(one.values()) for one in records)])),
    ]
    first, *others = (bpserve.train(data, **QUICK) for data in sources)
    assert all(other.report["metrics"] == first.report["metrics"] for other in others)
    assert first.predict(frame) == first.predict(records) == first.predict(parquet)


def test_a_model_moves_between_files_processes_and_servers(service, model, tmp_path):
    records, path = customers(5, seed=2), tmp_path / "churn.bpserve"
    model.save(path)
    assert service.post("/models/saved/import", data=path.read_bytes()).ok
    exported = service.get("/models/saved/versions/1/export").content
    for copy in (bpserve.load(path), bpserve.load(exported), pickle.loads(pickle.dumps(model))):
        assert copy.predict(records) == model.predict(records)


@pytest.mark.parametrize("number", [1, 2])
def test_every_releases_bundle_loads(number):
    expected = json.loads((ROOT / f"tests/fixtures/format_{number}_predictions.json").read_text())
    then = expected["predictions"]["network"] if number == 1 else expected["predictions"]
    now = bpserve.load(ROOT / f"tests/fixtures/format_{number}.bpserve").predict(
        expected["records"]
    )
    assert [one["label"] for one in now["predictions"]] == [one["label"] for one in then]


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda _: bpserve.train(customers(), recipe="quick"), "invalid_option"),
        (lambda _: bpserve.train(customers(), epochs=3), "unknown_key"),
        (lambda _: bpserve.train(customers(), target="churn"), "unknown_field"),
        (lambda _: bpserve.train([]), "no_records"),
        (lambda _: bpserve.load(b"not a bundle"), "invalid_bundle"),
        (lambda model: model.predict(customers(1)[0]), "malformed_body"),
        (lambda model: model.predict([{"age": {1, 2}}]), "malformed_body"),
        (lambda model: model.predict(io.StringIO("age\n1")), "malformed_body"),
        (lambda model: model.predict([{"age": "old", "plan": "pro"}]), "invalid_records"),
        (lambda model: model.predict(customers(1), top_k=0), "invalid_option"),
    ],
)
def test_bad_input_has_the_apis_code(model, call, code):
    with pytest.raises(bpserve.InputError) as raised:
        call(model)
    copy = pickle.loads(pickle.dumps(raised.value))  # as from a pool of processes
    assert (copy.code, str(copy)) == (code, str(raised.value))


def test_it_loads_no_server_code(model, tmp_path):
    model.save(path := tmp_path / "churn.bpserve")
    code = f"""import sys, bpserve
print("numpy" in sys.modules)
bpserve.load({str(path)!r}).predict([{{"age": 30, "plan": "pro"}}])
print({{"pydantic", "scipy", "bpserve.models.training"}} & set(sys.modules))
bpserve.train({str(ROOT / "examples/tickets.json")!r}, recipe="fast")
print({{"flask", "sqlalchemy", "bpserve.service"}} & set(sys.modules))"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert printed.split() == ["False", "set()", "set()"]


def test_the_command_predicts_from_a_bundle(model, tmp_path):
    model.save(path := tmp_path / "churn.bpserve")

    def run(text, *options):
        command = [BPSERVE, "predict", "-", "--bundle", path, *options]
        return subprocess.run(
            command, input=text, capture_output=True, text=True, env=clean_environment()
        )

    records = customers(4)
    assert json.loads(run(as_csv(records), "--json").stdout) == model.predict(records)
    assert run(as_csv(records), "--keep", "age").stdout.startswith("age,label,sure,probability_")
    refused = run("age,plan\nold,pro\n")
    assert (refused.returncode, refused.stderr[:26]) == (1, "Error: Line 2, field 'age'")


def test_the_sentence_encoder_works_in_process():
    tickets = json.loads((ROOT / "examples/tickets.json").read_text())
    try:
        model = bpserve.train(tickets["records"], target=tickets.get("target"), pretrained=True)
    except bpserve.InputError as error:
        if error.code != "encoder_unavailable":
            raise
        pytest.skip("the sentence encoder cannot be downloaded")
    reply = bpserve.load(model.to_bytes()).predict([{"message": "I want my money back"}])
    assert reply["predictions"][0]["label"] == "billing"


def test_objects_as_json_in_cells_read_as_the_objects_do():
    records = [{"meta": {"age": one.pop("age")}, **one} for one in customers(200)]
    records[3]["meta"] = None
    as_text = [{**one, "meta": one["meta"] and json.dumps(one["meta"])} for one in records]
    sheet = pd.DataFrame(as_text).to_csv(index=False).encode()
    model = bpserve.train(records, **QUICK)
    assert "meta.age" in str(model.report["fields"])
    for source in (lambda: as_text, lambda: io.BytesIO(sheet)):
        assert model.predict(source()) == model.predict(records)
        assert bpserve.train(source(), **QUICK).predict(records) == model.predict(records)
    with pytest.raises(bpserve.InputError, match=r"Name its keys, as 'meta\.age'"):
        model.predict(records, keep=["meta"])


def test_a_decimal_is_a_number_whatever_the_decimal_mark(model):
    record = customers(1)[0]
    typed, plain = ({**record, "spend": kind("1.250")} for kind in (Decimal, float))
    assert model.predict([typed], decimal="comma") == model.predict([plain])


def test_it_takes_what_a_pandas_program_holds(tmp_path):
    ages = np.random.default_rng(0).uniform(20, 80, 200)
    frame = pd.DataFrame({"band": pd.cut(ages, 4), "label": (ages > 50).astype(int)})
    model = bpserve.train(frame, class_weight={0: 1, 1: 3}, **QUICK | {"target": "label"})
    model.save(path := tmp_path / "model")
    with path.open("rb") as file:
        bpserve.load(file).predict_csv(frame, tmp_path / "answers.csv")
    assert len(pd.read_csv(tmp_path / "answers.csv")) == len(frame)
    with pytest.raises(bpserve.InputError, match="Column 'raw'"):
        model.predict(frame.assign(raw=object()))
    with pytest.raises(bpserve.InputError, match=r"not numpy\.ndarray"):
        model.predict(frame.to_numpy())
