"""Removing links, hidden units and inputs for as long as held-out accuracy holds."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.network.network import Network
from bpserve.models.pruning.links import cut, without_idle_links
from bpserve.models.training.calibration import fit_sharpness
from bpserve.models.training.loop import Fit, checked_scores, held_out_scores
from bpserve.models.training.plan import Plan
from bpserve.models.training.trainer import NO_ROWS, Workshop

_KEPT_EACH_ROUND = 0.6
_GOAL = 0.1
_PENALTIES = (0.12, 0.05, 0.02, 0.008)
_CLEARLY_LESS = 0.955  # short of this, the stronger penalty wins: its network is simpler
_FEWEST_LINKS = 6
_ENOUGH_HELD_OUT_ROWS = 4_000
_MOST_MEMBERS = 4
_SAMPLE_ROWS = 4_000


@dataclass(frozen=True)
class _Round:
    fit: Fit
    accuracy: float
    loss: float
    rows: int


def prune(workshop: Workshop, plan: Plan, trained: Fit) -> tuple[Network, Fit]:
    """One small network, and the fit whose held-out rows measure it.

    Several members are pruned in step, so that all their held-out rows judge when to stop. The one
    that then does best is kept, and trained a little on all rows.
    """
    examples = workshop.examples
    count = min(math.ceil(_ENOUGH_HELD_OUT_ROWS / max(len(trained.held_out[0]), 1)), _MOST_MEMBERS)
    current = replace(trained, networks=trained.networks[:count], held_out=trained.held_out[:count])
    sample = workshop.rng.permutation(len(examples.labels))[:_SAMPLE_ROWS]
    inputs = examples.inputs(sample)[:, 1:]
    spread = inputs.std(axis=0)
    links = current.networks[0].links
    goal = int(_GOAL * links)
    rounds = [_judge(workshop, current)]
    retraining, current = _find_penalty(workshop, plan, current)
    links = min(links, 4 * goal)
    while True:
        rounds.append(_judge(workshop, current))
        has_failed = not any(_holds(latest, rounds) for latest in rounds[-3:])
        if links <= _FEWEST_LINKS or (links <= goal / 3 and has_failed):
            break
        fewer = int(links * _KEPT_EACH_ROUND)
        links = max(goal if fewer < goal < links else fewer, _FEWEST_LINKS)
        networks = [cut(network, links, spread) for network in current.networks]
        if not all(network.links for network in networks):
            break
        current = workshop.fit_further(
            retraining, networks, current.held_out, f"pruning: {links} links"
        )

    chosen = _drop_fields(workshop, _choose(rounds, goal), inputs.mean(axis=0), spread)
    losses = [
        fit_sharpness(
            held_out_scores([network], [sample], examples), examples.labels[sample], None
        )[1]
        for network in chosen.networks
    ]
    best = chosen.networks[int(np.argmin(losses))]
    gentle = replace(retraining, learning_rate=retraining.learning_rate / 2)
    finished = workshop.fit_further(gentle, [best], [NO_ROWS], "finishing").networks[0]
    return without_idle_links(finished, inputs, spread), chosen


def _find_penalty(workshop: Workshop, plan: Plan, trained: Fit) -> tuple[Plan, Fit]:
    """Retrain under ever weaker penalties until that stops helping. Noisy tables need a strong one,
    and exact ones a weak one."""
    best: tuple[float, Plan, Fit] | None = None
    for strength in _PENALTIES:
        retraining = _retraining(plan, len(workshop.examples.labels), strength)
        result = workshop.fit_further(
            retraining, trained.networks, trained.held_out, "pruning: penalty"
        )
        loss = _judge(workshop, result).loss
        if best is None or loss < _CLEARLY_LESS * best[0] - 0.002:
            best = loss, retraining, result
        elif best[0] < 1.5 * _judge(workshop, trained).loss + 0.02:
            break
    assert best is not None
    return best[1:]


def _retraining(plan: Plan, rows: int, strength: float) -> Plan:
    batch_size = min(max(rows // 8, 32), 256)
    steps = min(max(rows // 6, 300), 1_000)
    # Squared error's gradient is several times smaller than log loss's.
    scale = 1 if plan.output == "softmax" else 0.1
    return Plan(
        hidden_layers=[],
        activation=plan.activation,
        output=plan.output,
        optimiser="adam",
        epochs=steps / math.ceil(rows / batch_size),
        batch_size=batch_size,
        learning_rate=0.02,
        momentum=0.9,
        link_penalty=strength * scale * math.sqrt(rows) * min(rows / 100, 1),
        checks=1,
    )


def _judge(workshop: Workshop, result: Fit) -> _Round:
    scores, rows = checked_scores(result, workshop.examples)
    labels, weights = workshop.examples.labels[rows], workshop.examples.row_weights(rows)
    accuracy = float(np.average(scores.argmax(axis=1) == labels, weights=weights))
    return _Round(result, accuracy, fit_sharpness(scores, labels, weights)[1], len(rows))


def _holds(candidate: _Round, rounds: list[_Round]) -> bool:
    """Log loss is judged too: it is less noisy, and sees a rare class being given up."""
    least_loss, accuracy = min(other.loss for other in rounds), rounds[0].accuracy
    # On few rows, a small drop is as likely to be chance, and then the smaller network wins.
    accuracy_slack = max(
        min(0.004, (1 - accuracy) / 10), 0.6 * math.sqrt((1 - accuracy) / candidate.rows)
    )
    loss_slack = 0.002 + max(0.04 * least_loss, math.sqrt(least_loss / candidate.rows))
    return (
        candidate.accuracy >= accuracy - accuracy_slack
        and candidate.loss <= least_loss + loss_slack
    )


def _choose(rounds: list[_Round], goal: int) -> _Round:
    """The smallest that holds. A tenth of the links is worth a little more accuracy than that."""
    small = [
        one
        for one in rounds[1:]
        if max(net.links for net in one.fit.networks) <= max(goal, _FEWEST_LINKS)
    ]
    if holding := [one for one in small if _holds(one, rounds)]:
        return holding[-1]
    pruned = rounds[1:]
    floor = min(rounds[0].accuracy, max(one.accuracy for one in pruned)) - 0.015
    if close := [one for one in small if one.accuracy >= floor]:
        least_loss = min(one.loss for one in close)
        return [one for one in close if one.loss <= 1.02 * least_loss][-1]
    return [one for one in pruned if one.accuracy >= floor][-1]


def _drop_fields(workshop: Workshop, chosen: _Round, mean: Floats, spread: Floats) -> Fit:
    """Remove as many of the weakest fields as make no difference on the held-out rows."""
    owners, networks = workshop.examples.owners, chosen.fit.networks
    strengths = sum(np.abs(network.weights[0][0]).sum(axis=1) for network in networks) * spread
    weakest = np.argsort(np.bincount(owners, strengths))

    def without(count: int) -> Fit:
        gone, reduced = np.isin(owners, weakest[:count]), []
        for network in networks:
            first, *later = network.weights
            biases = [network.biases[0] + (mean * gone @ first)[:, None], *network.biases[1:]]
            blind = replace(network, weights=[first * ~gone[:, None], *later], biases=biases)
            reduced.append(cut(blind, blind.size, spread))
        return replace(chosen.fit, networks=reduced)

    def hurts(count: int) -> bool:
        result = without(count)
        if not all(network.links for network in result.networks):
            return True
        after = _judge(workshop, result)
        return after.loss > 1.005 * chosen.loss + 0.001 or after.accuracy < chosen.accuracy - 0.001

    count = bisect.bisect(range(1, len(weakest)), False, key=hurts)
    return without(count) if count else chosen.fit
