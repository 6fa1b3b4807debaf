from functools import partial

import numpy as np
import pytest
from scipy.sparse import csr_array

from bpserve.models.network.backprop import Backprop
from bpserve.models.network.losses import LOSSES
from bpserve.models.network.network import Inputs, softmax
from bpserve.models.network.sparse import SparseLayer


def loss_of(backprop, labels, row_weights=None):
    return partial(LOSSES[backprop.output], labels, row_weights)


def random_case(sizes, activation, output):
    rng = np.random.default_rng(0)
    backprop = Backprop(sizes, activation, output, np.float64)
    backprop.weights[:] = rng.normal(size=backprop.weights.size)
    inputs = np.hstack([np.ones((7, 1)), rng.normal(size=(7, sizes[0]))])
    return rng, backprop, inputs, rng.integers(max(sizes[-1], 2), size=7)


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
@pytest.mark.parametrize(("output", "outputs"), [("softmax", 3), ("logistic", 3), ("logistic", 1)])
@pytest.mark.parametrize("hidden", [[], [5], [5, 4, 3]])
@pytest.mark.parametrize("extras", [False, True])
def test_gradient_matches_finite_differences(activation, output, outputs, hidden, extras):
    rng, backprop, inputs, labels = random_case([4, *hidden, outputs], activation, output)
    row_weights = rng.uniform(0.5, 2, 7) if extras else None
    dropout = [(rng.random((units, 7)) > 0.3) / 0.7 for units in hidden] if extras else []

    def loss(index, shift):
        backprop.weights[index] += shift
        result = backprop.run(inputs, loss_of(backprop, labels, row_weights), dropout)
        backprop.weights[index] -= shift
        return result

    numeric = [(loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6 for at in range(backprop.weights.size)]
    backprop.run(inputs, loss_of(backprop, labels, row_weights), dropout)
    np.testing.assert_allclose(backprop.gradient, numeric, atol=1e-6)


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_the_served_network_is_the_trained_one(activation):
    _, backprop, inputs, labels = random_case([4, 5, 4, 3], activation, "softmax")
    network = backprop.network(backprop.weights)
    served = softmax(network.scores(Inputs(inputs[:, 1:])))[np.arange(7), labels]
    assert -np.log(served).sum() == pytest.approx(backprop.run(inputs, loss_of(backprop, labels)))
    np.testing.assert_array_equal(Backprop.of(network).weights, backprop.weights)


@pytest.mark.parametrize(("hidden", "width"), [([], 3), ([5], 5), ([5], 8), ([5, 4], 8)])
def test_sparse_inputs_beside_dense_ones(hidden, width):
    rng, backprop, inputs, labels = random_case([4, *hidden, 3], "tanh", "softmax")
    sparse = csr_array(rng.normal(size=(7, 20)) * (rng.random((7, 20)) < 0.15))
    backprop.sparse = layer = SparseLayer(rng.normal(size=(20, width)))

    def loss(place, shift):
        layer.weights[place] += shift
        result = backprop.run(inputs, loss_of(backprop, labels), sparse=sparse)
        layer.weights[place] -= shift
        return result

    numeric = [(loss(at, 1e-6) - loss(at, -1e-6)) / 2e-6 for at in np.ndindex(20, width)]
    trained_loss, gradient = (
        backprop.run(inputs, loss_of(backprop, labels), sparse=sparse),
        np.zeros((20, width)),
    )
    gradient[layer.touched] = layer.gradient
    np.testing.assert_allclose(gradient.ravel(), numeric, atol=1e-6)

    network, both = backprop.network(backprop.weights), Inputs(inputs[:, 1:], sparse)
    served = softmax(network.scores(both))[np.arange(7), labels]
    assert -np.log(served).sum() == pytest.approx(trained_loss)
    np.testing.assert_allclose(network.tempered(2).scores(both), network.scores(both) / 2)

    before = layer.weights.copy()
    layer.step(0.01)
    assert set(np.flatnonzero((layer.weights != before).any(axis=1))) == set(sparse.indices)
    assert backprop.run(inputs, loss_of(backprop, labels), sparse=sparse) < trained_loss
