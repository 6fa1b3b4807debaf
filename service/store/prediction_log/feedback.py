"""What a model's remembered rows say of their true classes: outcomes, renames and silence."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import sqlalchemy as sa

from bpserve.models.arrays import Bools
from bpserve.models.evaluation.daily_stats import DailyStats
from bpserve.models.evaluation.estimation import are_biased
from bpserve.models.options import Assume, remembering
from bpserve.models.table.cells import Label
from bpserve.service.options import LIVE
from bpserve.service.store.prediction_log import (
    clock,
    daily_stats,
    outcomes,
    renames,
    training_sets,
)
from bpserve.service.store.prediction_log.blocks import Block
from bpserve.service.store.prediction_log.daily_stats import Daily
from bpserve.service.store.prediction_log.reading import Entry
from bpserve.service.store.prediction_log.renames import Renames
from bpserve.service.store.tables import alias_moves, aliases, versions


@dataclass(frozen=True)
class LiveHistory:
    spans: list[tuple[int, int | None]]
    """From when each version was live, in order."""

    @classmethod
    def of(cls, connection: sa.Connection, model: str) -> Self:
        query = sa.select(alias_moves).filter_by(model=model, alias=LIVE)
        moves = connection.execute(query.order_by(alias_moves.c.id)).all()
        now = sa.select(aliases.c.version).filter_by(model=model, name=LIVE)
        first = moves[0].previous if moves else connection.scalar(now)  # 0.1.0 recorded no moves
        return cls([(0, first), *((int(one.at * clock.SECOND), one.version) for one in moves)])

    def was_live(self, entry: Entry) -> bool:
        """Whether its version was live when it answered."""
        version = next(number for start, number in reversed(self.spans) if start <= entry.at)
        return entry.answer is not None and entry.answer.version == version

    def includes(self, version: int) -> bool:
        return any(number == version for _, number in self.spans)


@dataclass(frozen=True)
class Feedback:
    model: str
    renamed: Renames
    history: LiveHistory
    assume: Assume | None
    due: int
    """Silence has its meaning for predictions up to this time."""

    @classmethod
    def of(cls, connection: sa.Connection, model: str, assume: Assume | None) -> Self:
        renamed = renames.load(connection, model)
        if assume is not None and assume.label is not None:
            assume = replace(assume, label=renamed(assume.label))
        due = 0 if assume is None else clock.now() - int(assume.after_days * clock.DAY)
        return cls(model, renamed, LiveHistory.of(connection, model), assume, due)

    @classmethod
    def under_live(cls, connection: sa.Connection, model: str) -> Self:
        """With the live version's assumption, or else the latest version's."""
        live = sa.select(aliases.c.version).filter_by(model=model, name=LIVE).scalar_subquery()
        number = sa.select(sa.func.coalesce(live, sa.func.max(versions.c.number))).filter_by(
            model=model
        )
        query = sa.select(versions.c.document).filter_by(
            model=model, number=connection.scalar(number)
        )
        options = (connection.scalar(query) or {}).get("options", {})
        remember = remembering(options.get("remember"))
        return cls.of(connection, model, remember.assume if remember else None)

    def _assumes_for(self, version: int) -> bool:
        """Nobody objects to an answer that they were never given."""
        if self.assume is None:
            return False
        return self.assume.label is not None or self.history.includes(version)

    def are_labelled(self, block: Block) -> Bools:
        if block.version is None or not self._assumes_for(block.version):
            return ~block.silent
        are_labelled: Bools = ~block.silent | (block.rows["at"] <= self.due)
        return are_labelled

    def are_settled(self, block: Block) -> Bools:
        """Labelled predictions, less any whose silent neighbours do not count yet."""
        is_due = self.assume is None or block.rows["at"] <= self.due
        are_settled: Bools = self.are_labelled(block) & block.predictions & is_due
        return are_settled

    def labelled_at(self, entry: Entry) -> int:
        return entry.outcome_at or entry.at + clock.now() - self.due

    def label(self, entry: Entry) -> Label | None:
        """Of a row that `are_labelled` chose."""
        if entry.outcome is not None or self.assume is None or entry.answer is None:
            return entry.outcome
        return self.renamed(entry.answer.label) if self.assume.correct else self.assume.label

    def totals(self, connection: sa.Connection, first_day: int = 0) -> list[Daily]:
        """With the assumed outcomes. Those are never stored, so a late one can replace them."""
        days = daily_stats.since(connection, self.model, first_day)
        for daily in days:
            if self.assume is not None and self._assumes_for(daily.version):
                silent = daily_stats.silent_before(connection, self.model, daily, self.due)
                daily.stats.count(silent.negated(), silent.assumed(self.assume))
        return days

    def biased_versions(self, connection: sa.Connection) -> set[int]:
        """Those whose outcomes are no fair sample, on the days that have any."""
        by_version = defaultdict(list)
        for _, version, stats in self.totals(connection):
            if stats.outcomes:
                by_version[version].append(stats)
        return {
            one for one, days in by_version.items() if are_biased(DailyStats.summed(days).cases())
        }

    def is_too_early(self, entry: Entry) -> bool:
        """Whether its neighbours of the assumed class do not count yet."""
        assumes_a_class = self.assume is not None and self.assume.label is not None
        return assumes_a_class and entry.answer is not None and entry.at > self.due

    def is_chosen(self, entry: Entry, biased_versions: set[int]) -> bool:
        """Whether this row has a label because of what the label or its answer is."""
        if entry.answer is None:
            return False
        # Before silence counts, only the exceptions are known.
        is_early = self.assume is not None and entry.at > self.due
        return is_early or entry.answer.version in biased_versions


def rename_classes(connection: sa.Connection, model: str, change: Renames) -> Renames:
    """Returns all the renames that are now in force."""
    in_force = renames.load(connection, model).followed_by(change)
    renames.save(connection, model, in_force)
    outcomes.rename(connection, model, change.new_names)
    training_sets.rename(connection, model, change)
    daily_stats.rename(connection, model, change)
    return in_force
