import os

import numpy as np
import pytest

from bpserve.models.targets.target import Target
from bpserve.models.training.examples import Examples
from bpserve.models.training.member import Member, new_backprop
from bpserve.models.training.plan import Plan
from tests.support import XOR, accuracy, customers, fit, labels, probabilities


def textbook(**settings):
    return Plan(
        activation="logistic", output="logistic", optimiser="descent", weight_range=1, **settings
    )


@pytest.mark.parametrize("momentum", [0, 0.5])
@pytest.mark.parametrize("batch_size", [1, 10], ids=["online", "batch"])
def test_matches_the_textbook_equations(batch_size, momentum):
    rng = np.random.default_rng(0)
    inputs, classes = (
        np.hstack([np.ones((10, 1)), rng.normal(size=(10, 4))]),
        rng.integers(3, size=10),
    )
    epochs, rate = 10 * batch_size, 0.3
    plan = textbook(
        hidden_layers=[5],
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=rate,
        momentum=momentum,
    )
    examples = Examples(inputs, Target([0, 1, 2], classes))
    backprop = new_backprop(plan, examples, rng)
    v, w = (layer.copy() for layer in backprop.layers)
    member = Member(plan, backprop, examples, np.random.default_rng(1))
    member.advance(1, lambda: None)

    order, last_v, last_w = np.random.default_rng(1), 0, 0
    for _ in range(epochs):
        for batch in order.permutation(10).reshape(-1, batch_size):
            change_v, change_w = momentum * last_v, momentum * last_w
            for row in batch:
                x, t = inputs[row], np.eye(3)[classes[row]]
                h = 1 / (1 + np.exp(-v @ x))
                o = 1 / (1 + np.exp(-w @ [1, *h]))
                output_delta = (t - o) * o * (1 - o)
                hidden_delta = h * (1 - h) * (output_delta @ w[:, 1:])
                change_w = change_w + rate * np.outer(output_delta, [1, *h])
                change_v = change_v + rate * np.outer(hidden_delta, x)
            v, w, last_v, last_w = v + change_v, w + change_w, change_v, change_w
    assert member.steps == 100
    np.testing.assert_allclose(backprop.layers[0], v, rtol=0, atol=1e-9)
    np.testing.assert_allclose(backprop.layers[1], w, rtol=0, atol=1e-9)


def test_xor_is_solved_from_nearly_every_start():
    params = {"hidden_layers": [4], "learning_rate": 0.11, "epochs": 10_000, "updates": "batch"}
    starts, errors = int(os.environ.get("XOR_STARTS", 20)), []
    for seed in range(starts):
        model = fit(XOR, recipe="classic", params=params, seed=seed)
        errors.append(np.abs(probabilities(model, XOR)[:, 1] - [0, 1, 1, 0]))
    assert sum(error.max() < 0.5 for error in errors) >= 0.95 * starts
    assert np.median(np.mean(errors, axis=1)) < 0.06


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"target_error": 0.01}, "error target"),
        ({"tolerance": 0.001}, "converged"),
        ({}, "epoch limit"),
    ],
)
def test_stop_rules(rule, reason):
    params = {"hidden_layers": [4], "epochs": 3000, "learning_rate": 1, "updates": "batch", **rule}
    training = fit(XOR, recipe="classic", params=params).report["training"]
    assert reason in training["stopped_because"]
    assert (training["epochs"] == 3000) == (not rule)


def test_the_hidden_layer_grows_only_while_that_helps():
    parity = [
        {**{f"b{i}": n >> i & 1 for i in range(4)}, "label": n.bit_count() % 2} for n in range(16)
    ]
    hard = fit(
        parity, recipe="classic", params={"updates": "batch", "learning_rate": 0.5, "epochs": 3000}
    )
    easy = fit([{**row, "label": row["b0"]} for row in parity], recipe="classic")
    assert easy.network.hidden_layers == [2]
    assert hard.network.hidden_layers[0] > 2
    assert labels(hard, parity) == [row["label"] for row in parity]


def test_learns_a_mixed_table():
    model = fit(customers(), recipe="classic", params={"hidden_layers": [6]})
    assert accuracy(model, customers(seed=1)) > 0.93
