"""Text, alone and beside other fields."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpserve.models.encoding.ngrams import count_ngrams
from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.evaluation.explanations import explain
from bpserve.models.export import bundle
from bpserve.models.export.onnx_graph import to_onnx
from bpserve.models.fields.text import LONGEST_TEXT, prepared
from bpserve.models.limits import Limits
from bpserve.models.rules.rendering import as_text
from bpserve.models.rules.sql import as_sql
from bpserve.models.training import examples
from tests.support import (
    QUICK,
    accuracy,
    codes,
    customers,
    drifted,
    fit,
    labels,
    probabilities,
    read,
)

FILLER = [
    "please",
    "hello",
    "my",
    "the",
    "order",
    "account",
    "today",
    "again",
    "still",
    "very",
    "about",
    "with",
    "for",
    "when",
]
TOPICS = {"billing": ["refund", "invoice"], "access": ["password", "locked"], "post": ["parcel"]}


def tickets(rows, seed=0, topics=TOPICS, filler=FILLER, between=" "):
    rng, records = np.random.default_rng(seed), []
    for _ in range(rows):
        topic = str(rng.choice(list(topics)))
        words = [*rng.choice(filler, rng.integers(3, 7)), rng.choice(topics[topic])]
        records.append({"message": between.join(rng.permutation(words)), "label": topic})
    return records


@pytest.fixture(scope="module")
def model():
    return bundle.loads_untrusted(bundle.dumps(fit(tickets(400))), Limits())


def test_text_is_learnt_with_no_option(model):
    assert model.report["fields"] == [{"name": "message", "kind": "text", "required": False}]
    assert accuracy(model, tickets(300, seed=1)) > 0.98
    assert labels(model, [{"message": "I want REFUNDS!"}, {"message": "pasword"}]) == [
        "billing",
        "access",
    ]


@pytest.mark.parametrize(
    ("topics", "filler", "between"),
    [
        (
            {"a": ["退款", "发票"], "b": ["密码", "登录"]},
            ["你好", "我的", "今天", "订单", "请问", "还是", "已经", "谢谢"],
            "",
        ),
        ({"a": ["वापसी"], "b": ["पासवर्ड"]}, ["नमस्ते", "मेरा", "आज", "खाता", "कृपया", "फिर"], " "),
        (
            {"a": ["возврат"], "b": ["пароль"]},
            ["привет", "мой", "заказ", "сегодня", "снова", "очень"],
            " ",
        ),
    ],
)
def test_in_any_script(topics, filler, between):
    trained = fit(tickets(300, 0, topics, filler, between), **QUICK)
    assert accuracy(trained, tickets(200, 1, topics, filler, between)) > 0.97


def test_a_version_holds_no_word(model):
    packed = bundle.dumps(model)
    assert [
        word for word in (*TOPICS["billing"], "password", "hello") if word.encode() in packed
    ] == []


@given(st.lists(st.text("ab .退款é😀\n", max_size=12).map(prepared), min_size=2, max_size=5))
def test_a_texts_ngrams_do_not_depend_on_its_neighbours(texts):
    hashes, rows, counts = count_ngrams(texts)
    for row, text in enumerate(texts):
        alone = count_ngrams([text])
        np.testing.assert_array_equal(hashes[rows == row], alone[0])
        np.testing.assert_array_equal(counts[rows == row], alone[2])


def test_the_hashes_are_those_that_versions_store():
    assert count_ngrams(["a 退"])[0].tolist() == [
        449183256,
        544540253,
        1677314088,
        2078525182,
        2971207127,
        3285786370,
        3329565507,
        3469435966,
        4177902422,
    ]


def test_an_absent_text_is_missing_with_a_warning_and_a_long_one_is_cut(model):
    diagnostics = Diagnostics()
    read(model, [{}], diagnostics)
    assert [warning["code"] for warning in diagnostics.warnings] == ["absent_field"]
    start = ("parcel " * LONGEST_TEXT)[:LONGEST_TEXT]
    cut, whole = probabilities(model, [{"message": start}, {"message": start + " refund" * 9999}])
    np.testing.assert_allclose(cut, whole)


def test_hashing_on_each_use_gives_the_same_model(monkeypatch, model):
    monkeypatch.setattr(examples, "_MOST_CACHED_CHARACTERS", 0)
    np.testing.assert_array_equal(
        fit(tickets(400)).network.sparse_weights, model.network.sparse_weights
    )


def test_explanations_name_the_words_that_decided(model):
    values = read(model, [{"message": "Hello, my REFUND is still about"}, {"message": None}])
    explanation = explain(model, values, np.array([model.classes.index("billing")] * 2))
    assert explanation.words[0]["message"][0]["word"] == "refund"
    assert explanation.words[0]["message"][0]["contribution"] > 1
    assert explanation.words[1] == {"message": []}
    change = explanation.scores - explanation.baseline_scores
    np.testing.assert_allclose(explanation.contributions.sum(axis=1), change, atol=1e-3)


def test_drift_notices_a_new_topic(model):
    assert drifted(model, tickets(500, seed=2)) == []
    strange = {"x": ["crypto wallet", "bitcoin mining"], **TOPICS}
    assert drifted(model, tickets(500, 2, strange)) == ["message"]


def test_drift_notices_a_new_topic_in_an_embedding():
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(5, 48))
    topics -= topics.mean(axis=1, keepdims=True)

    def embedded(used):
        chosen = rng.choice(used, 600)
        vectors = topics[chosen] + rng.normal(size=(600, 48)) / 2
        return [
            {"v": v, "label": int(one % 2)} for v, one in zip(vectors.tolist(), chosen, strict=True)
        ]

    trained = fit(embedded([0, 1, 2, 3]), params={"epochs": 1})
    assert drifted(trained, embedded([0, 1, 2, 3])) == []
    assert drifted(trained, embedded([0, 1, 2, 4])) == ["v"]


def test_text_that_says_nothing_changes_nothing():
    rng = np.random.default_rng(0)
    plain = customers(600)
    noted = fit(
        [{**one, "note": f"ref {rng.integers(10**8)} {rng.choice(FILLER)}"} for one in plain],
        **QUICK,
    )
    assert codes(noted.report) == ["ignored_field"]
    np.testing.assert_array_equal(noted.network.weights[0], fit(plain, **QUICK).network.weights[0])


def noted_customers(rows, seed):
    """The columns decide, unless the note says to cancel."""
    rng, records = np.random.default_rng(seed), []
    for one in customers(rows, seed):
        words = [*rng.choice(FILLER, 4), *["cancel"] * (cancels := rng.random() < 0.08)]
        records.append({**one, "note": " ".join(words), "label": one["label"] or cancels})
    return records


def test_text_adds_to_columns_that_lead():
    assert accuracy(fit(noted_customers(1500, 0), **QUICK), noted_customers(1000, 1)) > 0.965


def test_rules_test_words_that_are_not_rare():
    records = tickets(400) + [{"message": "hello from Quillfeather", "label": "post"}] * 9
    trained = bundle.loads_untrusted(bundle.dumps(fit(records, rules=True, **QUICK)), Limits())
    shown = as_text(trained.rules, trained.classes)
    assert 'message contains "' in shown
    assert "quill" not in shown.lower()
    assert trained.rules.fidelity > 0.95
    before, after = trained.report["pruning"].values()
    assert after["links"] < before["links"] / 10
    for export in (
        lambda: to_onnx(trained),
        lambda: as_sql(trained.rules, trained.schema, trained.classes),
    ):
        with pytest.raises(InputError, match='"portable": true'):
            export()
