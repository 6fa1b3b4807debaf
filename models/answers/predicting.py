"""The one predict function, behind the library and every route."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.encoding.values import Values
from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.evaluation.explanations import Explanation, explain
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.options import PredictOptions
from bpserve.models.table.cells import Label
from bpserve.models.table.columns import Table


@dataclass(slots=True)
class Predictions:
    model: Model
    classes: Ints
    probabilities: Floats
    diagnostics: Diagnostics
    table: Table
    values: Values
    sure: Bools | None = None
    ids: list[str] | None = None
    """A server gives them to the predictions that it remembers."""
    fired: Ints | None = None
    explanation: Explanation | None = None
    activations: list[Floats] | None = None

    def labels(self) -> list[Label]:
        return list(map(self.model.classes.__getitem__, self.classes.tolist()))

    def marks(self) -> dict[str, list[Any]]:
        """`sure` and `id` for each answer, where there are any."""
        marks: dict[str, list[Any]] = {} if self.sure is None else {"sure": self.sure.tolist()}
        return marks if self.ids is None else {**marks, "id": self.ids}

    def likeliest(self, count: int) -> tuple[Ints, Floats]:
        """Each row's likeliest classes, and their probabilities."""
        places = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :count]
        return places, np.take_along_axis(self.probabilities, places, axis=1)

    def take(self, rows: Ints) -> "Predictions":
        """The plain answers of these rows, with their records."""
        sure = None if self.sure is None else self.sure[rows]
        ids = self.ids and [self.ids[row] for row in rows.tolist()]
        answers = self.classes[rows], self.probabilities[rows], Diagnostics()
        return Predictions(
            self.model, *answers, self.table.take(rows), self.values.take(rows), sure, ids
        )

    def split(self, row_counts: list[int]) -> Iterator["Predictions"]:
        """Plain answers in parts, good only for writing replies from."""
        start = 0
        for count in row_counts:
            rows = slice(start, start := start + count)
            sure = None if self.sure is None else self.sure[rows]
            answers = self.classes[rows], self.probabilities[rows], Diagnostics()
            yield Predictions(
                self.model, *answers, self.table, self.values, sure, self.ids and self.ids[rows]
            )


def predict(
    model: Model,
    table: Table,
    options: PredictOptions,
    limits: Limits,
    sentence_encoder: Callable[[], SentenceEncoder] = no_sentence_encoder,
) -> Predictions:
    answers = len(model.classes) + options.explain * len(model.schema.used_fields)
    if options.activations:
        if model.network.members > 1:
            raise InputError(
                "invalid_option",
                f"'activations' needs a network of one member, not {model.network.members}. "
                'Train with "prune": true, or with "params": {"members": 1}.',
            )
        answers += sum(model.network.hidden_layers)
    limits.check("answers", table.rows * answers, "numbers in the reply; send smaller batches")
    diagnostics = Diagnostics(every_error=options.on_error == "record")
    values = model.schema.read(table, diagnostics, limits, sentence_encoder)
    if not diagnostics.every_error:
        diagnostics.raise_errors()

    if options.using == "rules":
        if model.rules is None:
            raise InputError(
                "invalid_option", 'This version has no rules to use. Train with "rules": true.'
            )
        fired = model.rules.first_match(model.schema, values)
        classes, probabilities = model.rules.answers(fired)
        made = Predictions(model, classes, probabilities, diagnostics, table, values, fired=fired)
    else:
        probabilities = model.probabilities(values)
        made = Predictions(
            model, model.decide(probabilities), probabilities, diagnostics, table, values
        )
    unusual = model.range_check.unusual(values, diagnostics)
    if "sure" in model.report:
        # A rule's answer is sure where it is also the network's, and that is sure.
        by_network = probabilities if options.using == "network" else model.probabilities(values)
        made.sure = model.are_sure(by_network, made.classes, unusual)
    if options.explain:
        made.explanation = explain(model, values, made.classes)
        if model.rules is not None:
            made.fired = model.rules.first_match(model.schema, values)
    if options.activations:
        made.activations = model.activations(values)
    return made
