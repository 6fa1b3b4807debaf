import json
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton

from tests.support import ROOT, as_csv

RECORDS = [{"age": 25, "plan": "free", "spend": None}, {"age": 70, "plan": "pro", "spend": 10.5}]


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(server.url.removeprefix("http://"))) as opened:
        yield opened


@pytest.fixture(scope="module")
def numeric(server):
    rows = np.random.default_rng(0).normal(size=(200, 2)).tolist()
    return server.train(
        [{"z": z, "fixed": 1, "a": a, "label": "up" if z > 0 else "down"} for z, a in rows]
    )["model"]


def tensor(name, array, datatype, binary=True):
    made = triton.InferInput(name, array.shape, datatype)
    made.set_data_from_numpy(array, binary)
    return made


def probabilities(server, model, records):
    return [
        list(one["probabilities"].values()) for one in server.predict(model, records)["predictions"]
    ]


def test_health_and_metadata(client, churn):
    assert all(
        [client.is_server_live(), client.is_server_ready(), client.is_model_ready(churn, "1")]
    )
    assert not client.is_model_ready("nobody")
    assert client.get_server_metadata()["name"] == "bpserve"
    metadata = client.get_model_metadata(churn)
    assert [(one["name"], one["datatype"]) for one in metadata["inputs"]] == [
        ("age", "FP64"),
        ("plan", "BYTES"),
        ("spend", "FP64"),
    ]
    assert metadata["versions"] == ["1"]


def test_tritonclient_with_an_input_for_each_field(server, client, churn):
    inputs = [
        tensor("age", np.array([[25], [70]]), "INT64"),
        tensor("plan", np.array([["free"], ["pro"]], object), "BYTES"),
        tensor("spend", np.array([np.nan, 10.5], np.float32), "FP32"),
    ]
    result = client.infer(churn, inputs, request_id="r1")
    assert result.as_numpy("predict").tolist() == [[True], [False]]
    np.testing.assert_allclose(
        result.as_numpy("predict_proba"), probabilities(server, churn, RECORDS)
    )
    assert result.get_response()["id"] == "r1"
    with pytest.raises(triton.InferenceServerException, match="age"):
        client.infer(churn, inputs[1:])


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rows", [[[2, 1, -2], [-2, 1, 2]], [[2, -2], [-2, 2]]])
def test_one_tensor_follows_the_order_of_fields(client, numeric, rows, binary):
    result = client.infer(numeric, [tensor("anything", np.array(rows, np.float32), "FP32", binary)])
    assert result.as_numpy("predict").tolist() == [[b"up"], [b"down"]]


def test_a_request_from_mlservers_pandas_codec(server, churn):
    """The fixture is PandasCodec.encode_request(DataFrame(RECORDS), use_bytes=False) of 1.7.1."""
    request = (ROOT / "tests/fixtures/mlserver_pandas_request.json").read_bytes()
    outputs = server.post(f"/v2/models/{churn}/infer", data=request).json()["outputs"]
    assert [output["data"] for output in outputs] == [[True, False]]
    asking = json.loads(request) | {"outputs": [{"name": "predict_proba"}]}
    outputs = server.post(f"/v2/models/{churn}/infer", asking).json()["outputs"]
    assert outputs[0]["data"] == pytest.approx(np.ravel(probabilities(server, churn, RECORDS)))


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [3, 2]},
        {"shape": [1, 4]},
        {"datatype": "FP8"},
        {"data": [1, 2, 3, "x"]},
        {"parameters": {"binary_data_size": 99}},
    ],
)
def test_a_bad_tensor_gets_the_protocols_error(server, numeric, change):
    good = {"name": "x", "shape": [2, 2], "datatype": "FP32", "data": [[1, 2], [3, 4]]}
    assert server.post(f"/v2/models/{numeric}/infer", {"inputs": [good]}).ok
    reply = server.post(f"/v2/models/{numeric}/infer", {"inputs": [good | change]})
    assert (reply.status_code, list(reply.json())) == (400, ["error"])


@pytest.mark.parametrize(
    "document",
    [
        {"dataframe_records": RECORDS},
        {
            "dataframe_split": {
                "columns": ["spend", "age", "plan"],
                "data": [[None, 25, "free"], [10.5, 70, "pro"]],
                "index": [0, 1],
            }
        },
        {"instances": RECORDS},
        {"inputs": {name: [one[name] for one in RECORDS] for name in RECORDS[0]}},
        {"inputs": [list(one.values()) for one in RECORDS]},
    ],
)
def test_mlflow_formats(server, churn, document):
    assert server.post(f"/invocations?model={churn}", document).json() == {
        "predictions": [True, False]
    }


def test_mlflow_csv_warnings_and_errors(server, churn):
    path = f"/invocations?model={churn}"
    reply = server.post(
        path,
        data=as_csv(RECORDS).replace("pro", "金").encode(),
        headers={"Content-Type": "text/csv"},
    )
    assert reply.json() == {"predictions": [True, False]}
    assert "金" in json.loads(reply.headers["X-Warnings"])[0]["message"]
    refused = server.post(path, {"rows": []})
    assert (refused.status_code, refused.json()["error_code"]) == (400, "BAD_REQUEST")
    assert server.get("/ping").ok
    assert server.get("/health").ok
    assert server.get("/version").text == server.get("/v2").json()["version"]


def test_a_request_from_mlservers_codecs_gets_one_column_and_base64_is_decoded(server, churn):
    def infer(plan, **more):
        inputs = [
            {"name": "age", "datatype": "INT64", "shape": [1, 1], "data": [25]},
            {"name": "plan", "datatype": "BYTES", "shape": [1, 1], **plan},
        ]
        return server.post(f"/v2/models/{churn}/infer", {"inputs": inputs, **more})

    plain, base64 = infer({"data": ["free"]}).json(), {"parameters": {"content_type": "base64"}}
    assert infer({"data": ["ZnJlZQ=="], **base64}).json() == plain
    assert "base64" in infer({"data": ["free!"], **base64}).json()["error"]
    marked = infer({"data": ["free"]}, parameters={"content_type": "pd"}).json()
    assert marked["outputs"] == plain["outputs"][:1]
