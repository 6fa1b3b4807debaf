"""From typed values to probabilities and classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.encoder import Encoder
from bpserve.models.encoding.values import Values
from bpserve.models.fields.schema import Schema
from bpserve.models.network.network import Network, softmax
from bpserve.models.table.cells import Label
from bpserve.models.targets.labels import label_text
from bpserve.models.targets.metrics import Cutoff

_BLOCK_CELLS = 200_000


@dataclass(frozen=True, kw_only=True)
class Classifier:
    classes: list[Label]
    schema: Schema
    encoder: Encoder
    network: Network
    cutoff: Cutoff

    @cached_property
    def class_names(self) -> list[str]:
        return list(map(label_text, self.classes))

    @cached_property
    def label_type(self) -> type:
        """For formats that need one type for all labels."""
        kinds = set(map(type, self.classes))
        if kinds == {int, float}:
            return float
        return kinds.pop() if len(kinds) == 1 else str

    @cached_property
    def typed_labels(self) -> np.ndarray:
        is_text = self.label_type is str
        return np.array(self.class_names, object) if is_text else np.array(self.classes)

    @cached_property
    def block_rows(self) -> int:
        """How many rows keep the widest layer in the processor's cache."""
        widest = max(layer.shape[0] * layer.shape[2] for layer in self.network.weights)
        return max(64, _BLOCK_CELLS // max(widest, self.encoder.width))

    def probabilities(self, values: Values) -> Floats:
        rows, block = len(values), self.block_rows
        if rows <= block:
            return softmax(self.network.scores(self.encoder.encode(values)))
        starts = range(0, rows, block)
        return np.vstack([self.probabilities(values.take(slice(at, at + block))) for at in starts])

    def answers(self, values: Values) -> Ints:
        return self.decide(self.probabilities(values))

    def activations(self, values: Values) -> list[Floats]:
        """[rows, units] for each hidden layer of the first member."""
        starts = range(0, max(len(values), 1), self.block_rows)
        blocks = (values.take(slice(at, at + self.block_rows)) for at in starts)
        outputs = [self.network.layer_outputs(self.encoder.encode(block))[:-1] for block in blocks]
        return [np.vstack([part[0] for part in parts]) for parts in zip(*outputs, strict=True)]

    def decide(self, probabilities: Floats) -> Ints:
        return self.cutoff.decide(probabilities)
