"""Removing links, hidden units and inputs for as long as held-out accuracy holds."""

import bisect
import math
import sys
from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Bools, Floats
from bpserve.models.pruning.fields import without_unread_fields
from bpserve.models.pruning.links import cut, spread_of, without_idle_links
from bpserve.models.training.calibration import Calibrated, calibrated
from bpserve.models.training.examples import Examples
from bpserve.models.training.loop import Fit, scores_of
from bpserve.models.training.out_of_fold import OutOfFold, nested_scores
from bpserve.models.training.plan import Plan
from bpserve.models.training.setup import Setup
from bpserve.models.training.trainer import Trainer

_KEPT_EACH_ROUND = 0.6  # more keeps accuracy a little better, in more rounds
_GOAL = 0.1  # the share of links that is worth giving up some accuracy to reach
_PENALTIES = (0.12, 0.05, 0.02, 0.008)
_CLEARLY_LESS = 0.955  # short of this, the stronger penalty wins: its network is simpler
_FEWEST_LINKS = 6
_ENOUGH_HELD_OUT_ROWS = 4_000  # fewer need more members pruned in step, which takes longer
_MOST_MEMBERS = 4
_SAMPLE_ROWS = 4_000
_SPARSE_RATE = 0.02  # a higher one mends a cut sooner, and memorises


@dataclass(frozen=True)
class _Round:
    """A fit, as judged on some of its held-out rows."""

    fit: Fit
    scores: Floats
    """For all the held-out rows."""
    accuracy: float
    loss: float
    temperature: float
    rows: int


@dataclass(frozen=True)
class _Judge:
    examples: Examples
    held_out: OutOfFold
    heeded: Bools

    def __call__(self, result: Fit, scores: Floats | None = None) -> _Round:
        scores = result.out_of_fold(is_nested=False).scores if scores is None else scores
        target, own = self.held_out.target.take(self.heeded), scores[self.heeded]
        temperature, loss = target.fit_temperature(own)
        accuracy = target.accuracy(own, is_weighted=True)
        return _Round(result, scores, accuracy, loss, temperature, len(target))


def prune(setup: Setup, trained: Fit) -> Calibrated:
    """Several members are pruned in step, so that all their held-out rows judge when to stop. The
    one that then does best is kept, and trained a little on all rows."""
    trainer, whole = setup.trainer, setup.encoding.whole()
    held_out_rows = max(len(trained.examples[0].fold.held_out), 1)
    count = min(math.ceil(_ENOUGH_HELD_OUT_ROWS / held_out_rows), _MOST_MEMBERS)
    first = replace(trained, networks=trained.networks[:count], examples=trained.examples[:count])
    sample = trainer.rng.permutation(len(whole.target))[:_SAMPLE_ROWS]
    inputs = whole.inputs(sample)
    mean, spread = inputs.dense.mean(axis=0), spread_of(inputs)
    held_out = first.out_of_fold(is_nested=False)
    judge = _Judge(whole, held_out, np.ones(len(held_out.rows), bool))
    goal, unpruned = int(_GOAL * first.networks[0].links), judge(first, held_out.scores)
    retraining, rounds = _rounds(trainer, setup.recipe.plans[0], unpruned, judge, goal, spread)
    choices: list[_Round] = []

    def choose(heeded: Bools) -> tuple[Floats, float]:
        own = replace(judge, heeded=heeded)
        judged = [own(one.fit, one.scores) for one in rounds]
        choices.append(_drop_fields(own, _choose(judged, goal), mean, spread))
        return choices[-1].scores, choices[-1].temperature

    held_out = replace(held_out, scores=nested_scores(held_out.parts, choose))
    target, networks = whole.target.take(sample), choices[0].fit.networks
    best = min(
        networks, key=lambda one: target.fit_temperature(scores_of([one], [whole], [sample]))[1]
    )
    gentle = replace(retraining, learning_rate=retraining.learning_rate / 2)
    finished = trainer.fit_further(gentle, [best], [whole], "finishing").networks[0]
    network = without_idle_links(finished, inputs, spread)
    return without_unread_fields(calibrated(setup, network, held_out))


def _rounds(
    trainer: Trainer, plan: Plan, unpruned: _Round, judge: _Judge, goal: int, spread: Floats
) -> tuple[Plan, list[_Round]]:
    """The plan for retraining, and ever smaller networks until they have clearly failed."""
    retraining, penalised = _find_penalty(trainer, plan, unpruned, judge)
    rounds, links = [unpruned, penalised], min(unpruned.fit.networks[0].links, 4 * goal)
    while True:
        has_failed = not any(_holds(latest, rounds) for latest in rounds[-3:])
        if links <= _FEWEST_LINKS or (links <= goal / 3 and has_failed):
            break
        fewer, last = int(links * _KEPT_EACH_ROUND), rounds[-1].fit
        links = max(goal if fewer < goal < links else fewer, _FEWEST_LINKS)
        networks = [cut(network, links, spread) for network in last.networks]
        if not all(network.links for network in networks):
            break
        stage = f"pruning: {links} links"
        rounds.append(judge(trainer.fit_further(retraining, networks, last.examples, stage)))
    return retraining, rounds


def _find_penalty(
    trainer: Trainer, plan: Plan, unpruned: _Round, judge: _Judge
) -> tuple[Plan, _Round]:
    """Retrain under ever weaker penalties until that stops helping. Noisy tables need a strong one,
    and exact ones a weak one."""
    best: tuple[Plan, _Round] | None = None
    networks, views = unpruned.fit.networks, unpruned.fit.examples
    for strength in _PENALTIES:
        retraining = _retraining(plan, len(views[0].target), strength)
        result = judge(trainer.fit_further(retraining, networks, views, "pruning: penalty"))
        if best is None or result.loss < _CLEARLY_LESS * best[1].loss - 0.002:
            best = retraining, result
        elif best[1].loss < 1.5 * unpruned.loss + 0.02:
            break
    assert best is not None
    return best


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
        sparse_rate=_SPARSE_RATE,
        sparse_dropout=plan.sparse_dropout * 0.7,
        checks=1,
    )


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


def _drop_fields(judge: _Judge, chosen: _Round, mean: Floats, spread: Floats) -> _Round:
    """Remove as many of the weakest fields as make no difference on the held-out rows."""
    examples, networks = judge.examples, chosen.fit.networks
    owners = np.append(examples.owners, examples.sparse_owners)
    strengths = sum(network.input_strengths() for network in networks) * spread
    weakest = np.argsort(np.bincount(owners, strengths))

    def without(count: int) -> Fit:
        gone, sparse_gone = np.split(np.isin(owners, weakest[:count]), [examples.width])
        reduced = []
        for network in networks:
            first, *later = network.weights
            biases = [network.biases[0] + (mean * gone @ first)[:, None], *network.biases[1:]]
            blind = replace(network, weights=[first * ~gone[:, None], *later], biases=biases)
            if network.sparse_weights is not None:
                blind = replace(
                    blind, sparse_weights=network.sparse_weights * ~sparse_gone[:, None, None]
                )
            reduced.append(cut(blind, sys.maxsize, spread))
        return replace(chosen.fit, networks=reduced)

    def hurts(count: int) -> bool:
        result = without(count)
        if not all(network.links for network in result.networks):
            return True
        after = judge(result)
        return after.loss > 1.005 * chosen.loss + 0.001 or after.accuracy < chosen.accuracy - 0.001

    count = bisect.bisect(range(1, len(weakest)), False, key=hurts)
    return judge(without(count)) if count else chosen
