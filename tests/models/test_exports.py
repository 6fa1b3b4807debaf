import hashlib
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpserve.models.errors import InputError
from bpserve.models.export import bundle
from bpserve.models.export.onnx_graph import to_onnx
from bpserve.models.limits import Limits
from tests.support import QUICK, customers, fit, labels, probabilities

TINY = {"params": {"hidden_layers": [2], "members": 1, "epochs": 2, "numeric_bins": 2}}


@pytest.fixture(scope="module")
def model():
    return fit(customers(60), **TINY)


def test_a_bundle_round_trips(model):
    loaded = bundle.loads_untrusted(bundle.dumps(model), Limits())
    np.testing.assert_array_equal(
        probabilities(loaded, customers()), probabilities(model, customers())
    )
    assert loaded.report == model.report


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: data[:-1], "checksum"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum"),
        (lambda data: data[:11] + b"\x09" + data[12:], "format is 9"),
        (lambda data: b"\x80\x04a pickle" * 9, "not a bpserve bundle"),
    ],
)
def test_damage_is_named(model, harm, cause):
    with pytest.raises(InputError, match=cause):
        bundle.loads(harm(bundle.dumps(model)))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: w * np.nan, "not finite"),
        (lambda w: w[:, 1:], "shapes"),
        (lambda w: w * 1e37, "overflow"),
    ],
)
def test_a_forged_network_is_refused(model, change, cause):
    first, last = model.network.weights
    forged = replace(model, network=replace(model.network, weights=[change(first), last]))
    with pytest.raises(InputError, match=cause):
        bundle.loads_untrusted(bundle.dumps(forged), Limits())


def test_limits_apply_to_imports(model):
    with pytest.raises(InputError, match="Too many weights"):
        bundle.loads_untrusted(bundle.dumps(model), Limits(weights=5))


@settings(max_examples=400)
@given(st.integers(0, 2000), st.integers(0, 255))
def test_a_forged_byte_is_refused_or_harmless(model, place, byte):
    data = bundle.dumps(model)
    payload = bytearray(data[44:])
    payload[place % len(payload)] = byte
    try:
        loaded = bundle.loads_untrusted(
            data[:12] + hashlib.sha256(payload).digest() + payload, Limits()
        )
        assert np.isfinite(probabilities(loaded, customers(5))).all()
    except InputError:
        return


def every_kind(rows, seed, classes):
    rng = np.random.default_rng(seed)
    return [
        {
            **one,
            "shop": None if at % 9 == 0 else f"s{rng.integers(90 + 9 * seed)}",
            "vip": at % 3 == 0,
            "stamp": 1.7e9 + rng.uniform(0, 100),
            "v": None if at % 7 == 0 else rng.normal(size=3).tolist(),
            "label": classes[(one["label"] + (one["age"] > 60)) % len(classes)],
        }
        for at, one in enumerate(customers(rows, seed))
    ]


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (["a", "b", "c"], QUICK),
        ([False, True], {**QUICK, "decision": {"positive": True, "threshold": 0.1}}),
        ([3, 7], {**QUICK, "prune": True}),
        ([3, 7], {"recipe": "classic", "params": {"hidden_layers": [3], "epochs": 3}}),
        ([1, 2, 3], {"recipe": "classic", "params": {"hidden_layers": [3], "epochs": 3}}),
    ],
)
def test_onnx_runtime_agrees(classes, options):
    trained, records = fit(every_kind(600, 0, classes), **options), every_kind(200, 1, classes)
    graph = to_onnx(trained)
    onnx.checker.check_model(graph, full_check=True)
    feed = {}
    for field in trained.schema.used_fields:
        cells = [record[field.name] for record in records]
        if field.kind == "categorical":
            feed[field.name] = np.array([["" if cell is None else str(cell)] for cell in cells])
        elif field.kind == "vector":
            feed[field.name] = np.array([cell or [np.nan] * 3 for cell in cells], np.float32)
        else:
            feed[field.name] = np.array(cells, float)[:, None]
    label, answers = onnxruntime.InferenceSession(graph).run(["label", "probabilities"], feed)
    np.testing.assert_allclose(answers, probabilities(trained, records), atol=1e-4)
    assert repr(label.tolist()) == repr(labels(trained, records))


def test_onnx_refuses_dates():
    dated = [{**one, "on": f"2024-01-{1 + at % 28:02}"} for at, one in enumerate(customers(60))]
    with pytest.raises(InputError, match="'on' is a date field"):
        to_onnx(fit(dated, **TINY))
