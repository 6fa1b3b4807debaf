"""Training rows as the network sees them."""

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.encoder import Encoder
from bpserve.models.fields.schema import Values

_MOST_CACHED_CELLS = 64_000_000
_BLOCK_CELLS = 250_000


class Examples:
    """Inputs with a leading 1 for the bias, labels, and class weights."""

    def __init__(self, inputs: Floats, labels: Ints, class_weights: Floats | None = None) -> None:
        self._inputs = inputs
        self.labels = labels
        self.class_weights = class_weights
        self.width: int = inputs.shape[1] - 1
        self.owners: Ints = np.arange(self.width)
        """The field of each input."""
        self.first_ramp = self.width

    @property
    def block_rows(self) -> int:
        """How many rows to fetch at a time so that they stay in the processor's cache."""
        return max(32, _BLOCK_CELLS // (1 + self.width))

    def blocks(self, rows: Ints) -> list[Ints]:
        return np.split(rows, range(self.block_rows, len(rows), self.block_rows))

    def inputs(self, rows: Ints) -> Floats:
        return self._inputs.take(rows, axis=0)

    def row_weights(self, rows: Ints) -> Floats | None:
        return None if self.class_weights is None else self.class_weights[self.labels[rows]]


class EncodedExamples(Examples):
    """Encodes a table once if the result is small enough to keep, and otherwise on each use."""

    def __init__(
        self,
        encoder: Encoder,
        values: Values,
        row_rates: Floats,
        labels: Ints,
        class_weights: Floats | None,
    ) -> None:
        self._cached = len(labels) * encoder.width <= _MOST_CACHED_CELLS
        shape = (len(labels) * self._cached, 1 + encoder.width)
        super().__init__(np.empty(shape, np.float32), labels, class_weights)
        self._encoder, self._values, self._row_rates = encoder, values, row_rates
        self.owners, self.first_ramp = encoder.owners, encoder.blocks["ramps"].start
        if self._cached:
            for rows in self.blocks(np.arange(len(labels))):
                self._inputs[rows] = self._encode(rows)
        else:  # rows are fetched in random order, so each should lie in one piece
            self._values = Values(values.numbers.copy("C"), values.codes.copy("C"), values.vectors)

    def inputs(self, rows: Ints) -> Floats:
        return super().inputs(rows) if self._cached else self._encode(rows)

    def _encode(self, rows: Ints) -> Floats:
        inputs = np.ones((len(rows), 1 + self.width), np.float32)
        inputs[:, 1:] = self._encoder.encode(self._values.take(rows))
        inputs[:, 1:][:, self._encoder.blocks["rates"]] = self._row_rates[rows]
        return inputs
