"""One member in training: its weights, its rows and its way through them."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from bpserve.models.arrays import Floats, Ints, Sparse
from bpserve.models.errors import InputError
from bpserve.models.network.backprop import Backprop
from bpserve.models.network.network import Network
from bpserve.models.network.optimisers import new_optimiser
from bpserve.models.network.sparse import SparseLayer
from bpserve.models.targets.target import Target
from bpserve.models.training.examples import Examples
from bpserve.models.training.penalties import Penalties
from bpserve.models.training.plan import Plan

_ABSURD_LOSS = 1_000  # a row; guessing costs under 7
_ABSURD_WEIGHT = 1e6
_WARM_UP = 0.05  # of the steps; without it, the first large updates kill units
_SLOW_STEPS = 4  # between doses of decay and averaging, which cost as much as a step
_AVERAGED_SHARE = 0.1  # of the steps so far: more is smoother, but lags
_SPARSE_REACH = 0.02  # a rare input keeps its first weights, so they must say almost nothing


def layer_sizes(plan: Plan, inputs: int, target: Target) -> list[int]:
    return [inputs, *plan.hidden_layers, target.output_units(plan.output)]


def new_backprop(plan: Plan, examples: Examples, rng: np.random.Generator) -> Backprop:
    """A network of the plan's shape, with random weights."""
    dtype = np.float64 if plan.output == "logistic" else np.float32
    sizes = layer_sizes(plan, examples.width, examples.target)
    backprop = Backprop(sizes, plan.activation, plan.output, dtype)
    for layer in backprop.layers:
        reach = plan.weight_range or math.sqrt(3 / layer.shape[1])
        layer[:] = rng.uniform(-reach, reach, layer.shape)
    if examples.sparse_width:
        direct = sizes[-1] * (plan.has_direct_path and len(sizes) > 2)
        weights = rng.random((examples.sparse_width, sizes[1] + direct), np.float32)
        weights -= 0.5
        weights *= 2 * _SPARSE_REACH
        backprop.sparse = SparseLayer(weights.astype(dtype, copy=False))
    return backprop


class Member:
    def __init__(
        self, plan: Plan, backprop: Backprop, examples: Examples, rng: np.random.Generator
    ) -> None:
        self.plan, self.backprop, self.examples, self.rng = plan, backprop, examples, rng
        self.rows = rows = examples.fold.training
        self.batch_size = min(plan.batch_size, len(rows))
        self.steps_per_epoch = math.ceil(len(rows) / self.batch_size)
        self.total_steps = math.ceil(plan.epochs * self.steps_per_epoch)
        self.steps = 0
        self.stopped_because: str | None = None
        self.loss = math.nan
        """The mean training loss over the latest `advance`."""
        self.totals = 0.0, 0
        """The loss summed over all steps so far, and the rows in them."""
        self._optimiser = new_optimiser(plan.optimiser, backprop, plan.momentum)
        self._penalties = Penalties(plan, backprop, examples, len(rows))
        self._is_plain = plan.optimiser == "descent"
        self._average = backprop.weights if self._is_plain else backprop.weights.copy()
        self._batches = self._draw_batches()
        self._epoch_loss = 0.0
        self._epoch_start = backprop.weights.copy()
        self._noise: Floats = np.zeros(0)
        if plan.dropout and len(backprop.sizes) > 2:
            # Drawing fresh random numbers would cost as much as the step; a random window won't.
            kept = rng.random(self.batch_size * max(backprop.sizes[1:-1]) + 4096, np.float32)
            self._noise = (kept >= plan.dropout) / backprop.weights.dtype.type(1 - plan.dropout)
            self._offsets = rng.integers(4096, size=1021).tolist()

    @property
    def epochs(self) -> float:
        return self.steps / self.steps_per_epoch

    def network(self) -> Network:
        """The running average of the weights, which is less noisy; under descent, the weights."""
        network = self.backprop.network(self._average)
        network.weights[0][:, self.examples.withheld] = 0
        return network

    def advance(self, share: float, on_progress: Callable[[], None]) -> None:
        """Train up to this share of the plan's steps, or until a stop rule is met."""
        backprop = self.backprop
        loss, seen = loss_before, seen_before = self.totals
        until = math.ceil(share * self.total_steps)
        with np.errstate(all="ignore"):
            while self.steps < until and self.stopped_because is None:
                inputs, sparse, loss_of = next(self._batches)
                dropout = self._dropout(len(inputs))
                batch_loss = backprop.run(inputs, loss_of, dropout, sparse)
                self.steps += 1
                rate = self._rate()
                self._penalties.add_to_gradient(len(inputs))
                self._optimiser.step(backprop.weights, backprop.gradient, rate)
                if backprop.sparse is not None:
                    backprop.sparse.step(self.plan.sparse_rate * rate / self.plan.learning_rate)
                self._decay_and_average(rate)
                loss += batch_loss
                seen += len(inputs)
                self._epoch_loss += batch_loss
                if self.steps % self.steps_per_epoch == 0:
                    self._end_epoch()
                if not math.isfinite(loss):
                    break
                self.totals = loss, seen
                on_progress()
        is_sane = loss - loss_before <= _ABSURD_LOSS * (seen - seen_before)
        if not (is_sane and np.abs(backprop.weights).max() < _ABSURD_WEIGHT):
            raise InputError(
                "diverged",
                f"Training diverged in epoch {math.ceil(self.epochs)}: the loss or the weights "
                f"grew past any bound. Lower learning_rate (it was {self.plan.learning_rate:g}).",
            )
        if seen > seen_before:
            self.loss = (loss - loss_before) / (seen - seen_before)

    def _draw_batches(self) -> Iterator[tuple[Floats, Sparse | None, Callable[[Floats], float]]]:
        examples, size = self.examples, self.batch_size
        block_rows = max(examples.block_rows // size, 1) * size
        while True:
            order = self.rng.permutation(self.rows)
            for first in range(0, len(order), block_rows):
                rows = order[first : first + block_rows]
                inputs = examples.for_learning(rows, self.rng).astype(
                    self.backprop.weights.dtype, copy=False
                )
                target = examples.target.take(rows)
                for start in range(0, len(rows), size):
                    batch = slice(start, start + size)
                    yield (
                        inputs[batch],
                        self._thinned(rows[batch]),
                        target.loss(self.plan.output, batch),
                    )

    def _thinned(self, rows: Ints) -> Sparse | None:
        sparse, dropped = self.examples.sparse(rows), self.plan.sparse_dropout
        if sparse is None or self.backprop.sparse is None:
            return None
        is_kept = np.frombuffer(self.rng.bytes(sparse.nnz), np.uint8) >= int(256 * dropped)
        is_tag = sparse.indices < self.examples.first_ngram  # unlike n-grams, no other stands in
        is_kept |= is_tag
        if self.backprop.sparse.alive is not None:
            is_kept &= self.backprop.sparse.alive.take(sparse.indices)
        kept = is_kept.nonzero()[0]
        values, starts = sparse.data.take(kept), kept.searchsorted(sparse.indptr)
        np.divide(values, 1 - dropped, out=values, where=~is_tag.take(kept))
        return type(sparse)(
            (values, sparse.indices.take(kept), starts.astype(np.int32)), sparse.shape
        )

    def _dropout(self, rows: int) -> list[Floats]:
        if not len(self._noise):
            return []
        factors = []
        for index, units in enumerate(self.backprop.sizes[1:-1]):
            start = self._offsets[(self.steps + 331 * index) % len(self._offsets)]
            factors.append(self._noise[start : start + units * rows].reshape(units, rows))
        return factors

    def _rate(self) -> float:
        if self._is_plain:
            return self.plan.learning_rate
        done = (self.steps - 0.5) / self.total_steps
        return self.plan.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    def _decay_and_average(self, rate: float) -> None:
        # These change the weights slowly, so a larger dose every few steps will do.
        steps = 1 if self._is_plain else _SLOW_STEPS
        if self.steps % steps and self.steps < self.total_steps:
            return
        self._penalties.shrink(rate * steps)
        if not self._is_plain:
            weights = self.backprop.weights
            self._average -= weights
            self._average *= max(0, 1 - steps / (1 + _AVERAGED_SHARE * self.steps))
            self._average += weights

    def _end_epoch(self) -> None:
        plan, weights = self.plan, self.backprop.weights
        if plan.target_error is not None and self._epoch_loss <= plan.target_error * len(self.rows):
            self.stopped_because = "reached the error target"
        elif plan.tolerance is not None:
            if np.abs(weights - self._epoch_start).max() <= plan.tolerance:
                self.stopped_because = "the weights converged"
            self._epoch_start[:] = weights
        self._epoch_loss = 0.0
