"""What a job does: from its upload and the live version to a new version, ready to store."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from bpserve.models.errors import InputError, quote
from bpserve.models.evaluation.comparison import Verdict, compare
from bpserve.models.export import bundle
from bpserve.models.fields.live_schema import LiveSchema
from bpserve.models.fields.schema import Schema
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.reading import Body
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.options import Remember, remembering
from bpserve.models.pipeline import Trained, train
from bpserve.models.table.cells import loose_name
from bpserve.models.training.dataset import History
from bpserve.models.training.loop import Runtime
from bpserve.service.jobs.inheritance import inherited, mention_inherited, without_departed_fields
from bpserve.service.jobs.training_set import Remembered, TrainingSet
from bpserve.service.options import DEFAULT_MODEL, LIVE, TrainRequest, validate_training
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.field_order import in_order_of
from bpserve.service.store.prediction_log import clock, renames, training_sets
from bpserve.service.store.prediction_log.renames import Renames
from bpserve.service.store.prediction_log.training_sets import StagedSet
from bpserve.service.store.registry import Candidate, Registry

Found = TypeVar("Found")


class Live(NamedTuple):
    number: int
    model: Model


@dataclass(frozen=True)
class Training:
    job: str
    settings: Settings
    database: Database
    runtime: Runtime
    persist: Callable[[Callable[[], Any]], Any]
    """Runs a step that needs the database, waiting out any outage."""

    @property
    def _limits(self) -> Limits:
        return self.settings.training_limits

    def _read(self, look: Callable[[sa.Connection], Found]) -> Found:
        def attempt() -> Found:
            with self.database.engine.connect() as connection:
                return look(connection)

        found: Found = self.persist(attempt)
        return found

    def candidate(self, name: str, body: Body) -> Candidate:
        live = self._live(name)
        renamed = self._read(lambda connection: renames.load(connection, name))
        taken = {} if live is None else inherited(live.model, body.options, renamed)
        try:
            request, trained = self._train(body, taken, live and live.model)
        except InputError as error:
            mention_inherited(error, taken, live.number if live else 0)
            raise
        model, verdict = trained.model, None
        if (live := self._live(name, live)) is not None:  # it may have moved during training
            model, verdict = in_order_of(live.model, model), self._verdict(live, trained, renamed)
        turned_off = [key for key in body.options if not getattr(request, key)]
        checks = request.promote, request.allow, verdict, turned_off
        return Candidate(name, model.report, bundle.dumps(model), *checks, self.job)

    def _live(self, name: str, known: Live | None = None) -> Live | None:
        """None also where it is damaged, since a retrain is the way to replace it."""
        with contextlib.suppress(InputError):
            if name != DEFAULT_MODEL:
                registry = Registry(self.database)
                number = self.persist(lambda: registry.number(name, LIVE))
                if known is not None and known.number == number:
                    return known
                return Live(
                    number, bundle.loads(self.persist(lambda: registry.bundle(name, number)))
                )
        return None

    def _train(
        self, body: Body, taken: dict[str, Any], live: Model | None
    ) -> tuple[TrainRequest, Trained]:
        request, live_schema = validate_training(taken | body.options), None
        if live is not None and loose_name(request.target) == loose_name(live.target):
            live_schema = LiveSchema.of(
                live.report["fields"], body.options.get("fields", {}) is not None
            )
        elif live is not None and request.add:
            raise InputError("invalid_option", f"add needs the target {quote(live.target)}.")
        if (remember := remembering(request.remember)) is None and request.add:
            raise InputError(
                "invalid_option", 'add needs a model that was trained with "remember".'
            )
        parsed = body.table(request, Expected.for_training(request, live_schema))
        with parsed:
            if remember is None:
                request = without_departed_fields(request, taken, parsed.table, self._limits)
                return request, train(
                    parsed.table,
                    request,
                    self._limits,
                    self.runtime,
                    parsed.notes,
                    History(live_schema),
                )
            training_set = TrainingSet.of(parsed.table, remember.id_field)
            if request.add:
                training_set = self._after_remembered(training_set, request, remember, live)
            request = without_departed_fields(request, taken, training_set.table, self._limits)
            with training_set.renumbering():
                notes = parsed.notes + training_set.notes
                history = History(live_schema, len(training_set.old_ids), training_set.chosen_rows)
                trained = train(
                    training_set.table, request, self._limits, self.runtime, notes, history
                )
        self._stage(request, training_set, trained, remember)
        return request, trained

    def _after_remembered(
        self,
        training_set: TrainingSet,
        request: TrainRequest,
        remember: Remember,
        live: Model | None,
    ) -> TrainingSet:
        schema, assume = Schema([]) if live is None else live.schema, remember.assume
        remembered = self._read(lambda connection: Remembered.of(connection, request.model, assume))
        return training_set.after_remembered(remembered, request, schema, self._limits)

    def _stage(
        self, request: TrainRequest, training_set: TrainingSet, trained: Trained, remember: Remember
    ) -> None:
        self.runtime.report({"stage": "remembering"})
        model, keep_for = trained.model, int(remember.days * clock.DAY)
        staged = StagedSet(
            self.job, request.model, model.target, model.classes, not request.add, keep_for
        )
        size = self.persist(
            lambda: training_sets.stage(self.database, staged, training_set.new_rows(trained))
        )
        size *= training_set.table.rows / max(len(training_set.new_ids), 1)  # with those that stay
        if size > (most := self.settings.max_remembered_bytes):
            raise InputError(
                "limit_exceeded",
                f"These records would take about {size:,.0f} bytes to remember, where the limit is "
                f"{most:,} (BPSERVE_MAX_REMEMBERED_BYTES).",
            )

    def _verdict(self, live: Live, trained: Trained, renamed: Renames) -> Verdict | None:
        if loose_name(live.model.target) != loose_name(trained.model.target):
            return None
        self.runtime.report({"stage": "comparing with live"})
        kept = trained.model.classes  # which may have been trained under the old names
        classes = [label if label in kept else renamed(label) for label in live.model.classes]
        try:
            return compare(
                replace(live.model, classes=classes),
                live.number,
                trained.model,
                trained.learnt,
                trained.out_of_fold,
                self._limits,
                self.runtime.sentence_encoder,
            )
        except InputError:  # live cannot read here, as without its sentence encoder
            return None
