import numpy as np

from bpserve.models.network.backprop import Backprop
from bpserve.models.network.optimisers import Adam, Muon


def test_adam_matches_its_published_form():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=70_000)
    expected, first, second = weights.copy(), 0, 0
    adam = Adam(weights, 0.9)
    for step in range(1, 70):
        gradient = rng.normal(size=weights.size) + 3
        first, second = 0.9 * first + 0.1 * gradient, 0.95 * second + 0.05 * gradient**2
        expected -= 0.01 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.95**step))
        adam.step(weights, gradient, 0.01)
    np.testing.assert_allclose(weights, expected, atol=1e-4)


def test_muon_evens_out_the_directions_of_an_update():
    backprop = Backprop([3, 4, 2], "relu", "softmax", np.float64)
    backprop.layer_gradients[0][:] = np.diag([10, 5, 2, 1])
    Muon(backprop, 0.9).step(backprop.weights, backprop.gradient, 0.1)
    moved = -np.diag(backprop.layers[0])
    assert moved.min() > 0
    assert moved.max() / moved.min() < 2
