"""The training loop: members advance side by side, and are scored together on held-out rows."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Floats, Ints
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.network.network import Network, softmax
from bpserve.models.training.calibration import fit_temperature
from bpserve.models.training.crews import crew
from bpserve.models.training.examples import Examples
from bpserve.models.training.member import Member

_MONITORED_ROWS = 8_000  # enough to see the loss turn; more would slow each check
_PULSE_SECONDS = 0.1
_FAIR_TRY = 0.3  # of the steps: some tables, such as parity, show no progress at first


class Progress(TypedDict, total=False):
    stage: str
    done: float
    epoch: float
    loss: float


class Check(TypedDict):
    epoch: float
    loss: float
    held_out_loss: float | None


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


def fit(members: Sequence[Member], runtime: Runtime, stage: str = "training") -> Fit:
    plan, views = members[0].plan, [member.examples for member in members]
    monitored = [view.fold.held_out[: _MONITORED_ROWS // len(members)] for view in views]
    rows = np.concatenate(monitored)
    labels, row_weights = views[0].labels[rows], views[0].row_weights(rows)
    history: list[Check] = []
    best_loss, waited = math.inf, 0
    checked: list[tuple[Floats, float]] = []
    kept: list[Network] = []
    stopped_because = "reached the epoch limit"
    pulse = _Pulse(members, runtime, stage)
    with crew(members, runtime.cores) as advance:
        for check in range(1, plan.checks + 1):
            # Checks are densest at the start, where a small noisy table has its best weights.
            share = (check / plan.checks) ** 1.6
            steps = sum(member.steps for member in members)
            networks = advance(share, pulse)
            if steps == sum(member.steps for member in members):
                continue
            loss = None
            if len(rows):
                scores = scores_of(networks, views, monitored, pulse)
                temperature, loss = fit_temperature(scores, labels, row_weights)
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
    scores = cross_chosen(checked, labels, row_weights, views[0].parts[rows])
    starts = np.cumsum(list(map(len, monitored)))[:-1]
    return replace(result, monitored_scores=np.split(scores, starts))


def cross_chosen(
    checked: list[tuple[Floats, float]], labels: Ints, row_weights: Floats | None, parts: Ints
) -> Floats:
    """The best of many checks is partly luck, which would flatter the rows that chose it."""
    losses = []
    for scores, temperature in checked:
        likelihood = softmax(scores / temperature)[np.arange(len(labels)), labels]
        own = -np.log(likelihood.clip(1e-15)) * (1 if row_weights is None else row_weights)
        losses.append(np.bincount(parts, own))
    totals = np.sum(losses, axis=1)
    kept_scores, kept_temperature = checked[int(totals.argmin())]
    chosen = kept_scores.copy()
    for part in np.unique(parts) if np.ptp(parts) else ():
        scores, temperature = checked[int((totals - np.array(losses)[:, part]).argmin())]
        chosen[parts == part] = scores[parts == part] * (kept_temperature / temperature)
    return chosen


def scores_of(
    networks: Sequence[Network],
    views: Sequence[Examples],
    rows: Sequence[Ints],
    pulse: Callable[[], None] = lambda: None,
) -> Floats:
    """Each network's scores for its own rows, one network after another."""
    scores = []
    for network, examples, own_rows in zip(networks, views, rows, strict=True):
        for block in examples.blocks(own_rows):
            scores.append(network.scores(examples.inputs(block)))
            pulse()
    return np.concatenate(scores)


def held_out_scores(result: Fit, known: Sequence[Floats] = ()) -> tuple[Floats, Ints]:
    """Scores from members that never saw the row, and those rows. With none held out, all rows.

    `known` holds each member's first scores, if they are in hand.
    """
    folds = [examples.fold for examples in result.examples]
    held_out = [fold.held_out if result.is_held_out else fold.training for fold in folds]
    sizes = list(map(len, known)) or [0] * len(held_out)
    rest = [rows[count:] for rows, count in zip(held_out, sizes, strict=True)]
    scores = np.concatenate([*known, scores_of(result.networks, result.examples, rest)])
    held_out = [rows[:count] for rows, count in zip(held_out, sizes, strict=True)] + rest
    rows, place, counts = np.unique(
        np.concatenate(held_out), return_inverse=True, return_counts=True
    )
    means = np.zeros((len(rows), scores.shape[1]))
    np.add.at(means, place, scores)
    return means / counts[:, None], rows


def fair_scores(result: Fit) -> tuple[Floats, Ints]:
    """As `held_out_scores`, but no row had a say in when the training that scores it stopped."""
    return held_out_scores(result, result.monitored_scores or ())


class _Pulse:
    """Called on every step; reports now and then."""

    def __init__(self, members: Sequence[Member], runtime: Runtime, stage: str) -> None:
        self._members, self._report, self._stage = members, runtime.report, stage
        self._due = 0.0
        self._totals = 0.0, 0

    def __call__(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _PULSE_SECONDS
        members = self._members
        done = sum(member.steps / member.total_steps for member in members) / len(members)
        epoch = round(done * members[0].plan.epochs, 2)
        progress: Progress = {"stage": self._stage, "done": round(done, 4), "epoch": epoch}
        losses, counts = zip(*(member.totals for member in members), strict=True)
        (loss_before, rows_before), self._totals = self._totals, (sum(losses), sum(counts))
        if sum(counts) > rows_before:
            progress["loss"] = (sum(losses) - loss_before) / (sum(counts) - rows_before)
        self._report(progress)
