"""The training loop alone, at equal network, batch and epochs, with Adam in float32.

python -m benchmarks.loop
"""

import time
import timeit
import warnings
from itertools import pairwise

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier

from benchmarks import report
from bpserve.models.targets.target import Target
from bpserve.models.training.examples import Examples
from bpserve.models.training.loop import Runtime, fit
from bpserve.models.training.member import Member, new_backprop
from bpserve.models.training.plan import Plan

ROWS, BATCH, EPOCHS = 20_480, 256, 5


def ours(sizes, inputs, labels):
    rng = np.random.default_rng(0)
    plan = Plan(
        hidden_layers=sizes[1:-1],
        activation="relu",
        output="softmax",
        optimiser="adam",
        epochs=EPOCHS,
        batch_size=BATCH,
        learning_rate=0.001,
        momentum=0.9,
    )
    target = Target(list(range(sizes[-1])), labels)
    examples = Examples(np.hstack([np.ones((ROWS, 1), np.float32), inputs]), target)
    backprop = new_backprop(plan, examples, rng)
    fit([Member(plan, backprop, examples, rng)], Runtime())


def scikit_learn(sizes, inputs, labels):
    with warnings.catch_warnings(action="ignore"):
        MLPClassifier(sizes[1:-1], batch_size=BATCH, max_iter=EPOCHS, tol=0).fit(inputs, labels)


def pytorch(sizes, inputs, labels):
    layers = [
        part for pair in pairwise(sizes) for part in (torch.nn.Linear(*pair), torch.nn.ReLU())
    ]
    network = torch.nn.Sequential(*layers[:-1])
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    inputs, labels = torch.from_numpy(inputs), torch.from_numpy(labels)
    for _ in range(EPOCHS):
        for rows in torch.randperm(ROWS).split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(inputs[rows]), labels[rows]).backward()
            optimiser.step()


def main() -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    square = rng.normal(size=(1024, 1024)).astype(np.float32)
    peak = 2 * 1024**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=20))
    rows = []
    for sizes in ([30, 64, 2], [30, 128, 128, 2], [784, 256, 128, 10]):
        inputs = rng.normal(size=(ROWS, sizes[0])).astype(np.float32)
        labels = inputs[:, : sizes[-1]].argmax(axis=1)
        seconds = [np.inf] * 3
        for _ in range(5):
            for index, contestant in enumerate((ours, scikit_learn, pytorch)):
                started = time.perf_counter()
                contestant(sizes, inputs, labels)
                seconds[index] = min(seconds[index], time.perf_counter() - started)
        links = [left * right for left, right in pairwise(sizes)]
        operations = 2 * (3 * sum(links) - links[0]) * ROWS * EPOCHS
        lead, share = min(seconds[1:]) / seconds[0], operations / seconds[0] / peak
        times = [f"{1000 * one:.0f}" for one in seconds]
        rows.append(["-".join(map(str, sizes)), *times, f"{lead:.1f}×", f"{share:.0%}"])
    header = ["Network", "bpserve (ms)", "scikit-learn (ms)", "PyTorch (ms)", "Lead"]
    report.table([*header, f"Share of {peak / 1e9:.0f} GFLOP/s"], rows)


if __name__ == "__main__":
    main()
