"""The training loop: members advance side by side, and are scored together on held-out rows."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.network.network import Network
from bpserve.models.report import Check
from bpserve.models.training.examples import Examples
from bpserve.models.training.member import Member
from bpserve.models.training.out_of_fold import OutOfFold, nested_scores
from bpserve.models.training.parallel import in_parallel

_MONITORED_ROWS = 8_000  # enough to see the loss turn; more would slow each check
_PROGRESS_SECONDS = 0.1
_FAIR_TRY = 0.3  # of the steps: some tables, such as parity, show no progress at first


class Progress(TypedDict, total=False):
    stage: str
    done: float
    epoch: float
    loss: float


@dataclass(frozen=True)
class Runtime:
    """What a run may use. `report` is called several times a second, and may raise to end it."""

    report: Callable[[Progress], None] = lambda progress: None
    cores: int = 1
    sentence_encoder: Callable[[], SentenceEncoder] = no_sentence_encoder


@dataclass(frozen=True)
class Fit:
    networks: list[Network]
    examples: list[Examples]
    """As each network saw them."""
    history: list[Check]
    epochs: float
    stopped_because: str
    monitored_scores: list[Floats] | None = None
    """Where the best check was kept: for each member's first held-out rows, their scores at the
    check that the other rows would have kept."""

    @property
    def is_held_out(self) -> bool:
        return bool(len(self.examples[0].fold.held_out))

    def out_of_fold(self, is_nested: bool = True) -> OutOfFold:
        """If `is_nested`, no row had a say in when the training that scores it stopped."""
        folds, first = [view.fold for view in self.examples], self.examples[0]
        judged = [fold.held_out if self.is_held_out else fold.training for fold in folds]
        known = self.monitored_scores or [] if is_nested else []
        sizes = list(map(len, known)) or [0] * len(judged)
        rest = [rows[count:] for rows, count in zip(judged, sizes, strict=True)]
        scores = np.concatenate([*known, scores_of(self.networks, self.examples, rest)])
        scored = [rows[:count] for rows, count in zip(judged, sizes, strict=True)] + rest
        rows, place, counts = np.unique(
            np.concatenate(scored), return_inverse=True, return_counts=True
        )
        means = np.zeros((len(rows), scores.shape[1]))
        np.add.at(means, place, scores / counts[place, None])
        own = first.target.take(rows), first.groups[rows], first.parts[rows]
        return OutOfFold(rows, means, *own, self.is_held_out)


def fit(members: Sequence[Member], runtime: Runtime, stage: str = "training") -> Fit:
    plan, views = members[0].plan, [member.examples for member in members]
    monitored = [view.fold.held_out[: _MONITORED_ROWS // len(members)] for view in views]
    rows = np.concatenate(monitored)
    target = views[0].target.take(rows)
    history: list[Check] = []
    best_loss, waited = math.inf, 0
    checked: list[tuple[Floats, float]] = []
    kept: list[Network] = []
    stopped_because = "reached the epoch limit"
    on_progress = _ProgressReporter(members, runtime, stage)
    with in_parallel(members, runtime.cores) as advance:
        for check in range(1, plan.checks + 1):
            # Checks are densest at the start, where a small noisy table has its best weights.
            share = (check / plan.checks) ** 1.6
            steps = sum(member.steps for member in members)
            networks = advance(share, on_progress)
            if steps == sum(member.steps for member in members):
                continue
            loss = None
            if len(rows):
                scores = scores_of(networks, views, monitored, on_progress)
                temperature, loss = target.fit_temperature(scores)
                checked.append((scores, temperature))
            epochs = max(member.epochs for member in members)
            mean_loss = float(np.mean([member.loss for member in members]))
            history.append({"epoch": round(epochs, 2), "loss": mean_loss, "held_out_loss": loss})
            waited += 1
            if loss is None or plan.patience is None:
                kept, waited = networks, 0
            elif loss < best_loss:
                kept, best_loss, waited = networks, loss, 0
            if all(member.stopped_because for member in members):
                stopped_because = str(members[0].stopped_because)
                break
            if plan.patience and waited >= plan.patience and _FAIR_TRY <= share < 1:
                stopped_because = "the held-out loss stopped improving"
                break
    result = Fit(kept, views, history, epochs, stopped_because)
    if not checked or plan.patience is None:
        return result
    losses = np.array([target.row_losses(scores / temperature) for scores, temperature in checked])

    def best_check(heeded: Bools) -> tuple[Floats, float]:
        return checked[int((losses @ heeded).argmin())]

    scores = nested_scores(views[0].parts[rows], best_check)
    starts = np.cumsum(list(map(len, monitored)))[:-1]
    return replace(result, monitored_scores=np.split(scores, starts))


def scores_of(
    networks: Sequence[Network],
    views: Sequence[Examples],
    rows: Sequence[Ints],
    on_progress: Callable[[], None] = lambda: None,
) -> Floats:
    """Each network's scores for its own rows, one network after another."""
    scores = []
    for network, examples, own_rows in zip(networks, views, rows, strict=True):
        for block in examples.blocks(own_rows):
            scores.append(network.scores(examples.inputs(block)))
            on_progress()
    return np.concatenate(scores)


class _ProgressReporter:
    """Called on every step; reports now and then."""

    def __init__(self, members: Sequence[Member], runtime: Runtime, stage: str) -> None:
        self._members, self._report, self._stage = members, runtime.report, stage
        self._due = 0.0
        self._totals = 0.0, 0

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _PROGRESS_SECONDS
        members = self._members
        done = sum(member.steps / member.total_steps for member in members) / len(members)
        epoch = round(done * members[0].plan.epochs, 2)
        progress: Progress = {"stage": self._stage, "done": round(done, 4), "epoch": epoch}
        losses, counts = zip(*(member.totals for member in members), strict=True)
        (loss_before, rows_before), self._totals = self._totals, (sum(losses), sum(counts))
        if sum(counts) > rows_before:
            progress["loss"] = (sum(losses) - loss_before) / (sum(counts) - rows_before)
        self._report(progress)
