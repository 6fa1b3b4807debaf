"""Rules and pruning, beside CART and RIPPER fitted to the same network's answers.

python -m benchmarks.rules [--seeds 10] [--no-peers] [--method clusters|search] [TABLE ...]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from benchmarks import report, tables
from bpserve.models.errors import Diagnostics
from bpserve.models.limits import Limits
from bpserve.models.options import RuleOptions, TrainOptions
from bpserve.models.pipeline import train
from bpserve.models.table.columns import Table
from bpserve.models.training.loop import Runtime

KNOWN = ["xor", "monks1", "monks2", "monks3", *(f"agrawal{number}" for number in range(1, 6))]
KNOWN += ["mushroom", "tic_tac_toe", "breast_cancer_wisconsin", "iris"]
NOISY = ["telco_churn", "adult", "bank_marketing", "magic", "phoneme", "segment"]


def agrawal(function: int, rng: np.random.Generator, rows: int = 5000) -> pd.DataFrame:
    """The test functions of Agrawal, Imielinski and Swami (1993), with five irrelevant fields."""
    salary, loan = rng.uniform(20, 150, rows), rng.uniform(0, 500, rows)
    age, level = rng.integers(20, 81, rows), rng.integers(0, 5, rows)
    band = np.digitize(age, [40, 60])

    def within(values, lows, width):
        return (values >= np.take(lows, band)) & (values <= np.take(lows, band) + width)

    second = within(salary, [50, 75, 25], 50)
    third = within(level, [-1, 1, 2], 2)
    fourth = np.where(third, within(salary, [25, 50, 50], 50), second)
    loans = within(loan, [100, 200, 300], 200), within(loan, [200, 300, 100], 200)
    is_a = [band != 1, second, third, fourth, np.where(second, *loans)][function - 1]
    frame = pd.DataFrame({"salary": salary, "age": age, "elevel": level, "loan": loan})
    for index, top in enumerate((20, 9, 30)):
        frame[f"irrelevant{index}"] = rng.integers(0, top, rows)
    frame[["irrelevant3", "irrelevant4"]] = rng.uniform(0, 100, (rows, 2))
    return frame.assign(**{"class": np.where(is_a, "A", "B")})


def parts(name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    if name == "xor":
        frame = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "class": [0, 1, 1, 0]})
        return frame, frame, "class"
    if name.startswith("monks"):
        return tables.load(f"{name}_train")[0], tables.load(f"{name}_test")[0], "class"
    if name.startswith("agrawal"):
        frame, target = agrawal(int(name[-1]), np.random.default_rng(seed)), "class"
    else:
        frame, target = tables.load(name)
    return *tables.split_frame(frame, target, seed), target


def read(model, frame):
    table = Table.from_records(tables.records(frame), Limits())
    return model.schema.read(table, Diagnostics(), Limits())


def answers(model, frame) -> np.ndarray:
    return model.answers(read(model, frame))


def cart_conditions(inputs, said, wanted: float) -> int:
    """Conditions outside the default class in the smallest tree as faithful as `wanted`, or else
    in the most faithful one. The tree is chosen on the test rows, which favours it."""
    best = (-1.0, 0)
    for leaves in np.unique(np.geomspace(2, 600, 45).round().astype(int)):
        tree = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(inputs[0], said[0])
        is_leaf = tree.tree_.children_left < 0
        depths = tree.tree_.compute_node_depths()[is_leaf] - 1
        by_class = np.bincount(tree.tree_.value[is_leaf, 0].argmax(axis=1), depths)
        fidelity = tree.score(inputs[1], said[1])
        best = max(best, (fidelity, -int(by_class.sum() - by_class.max())))
        if fidelity >= wanted or tree.get_n_leaves() < leaves:
            break
    return -best[1]


def ripper(frames, said) -> tuple[float, float]:
    import wittgenstein

    if len(np.unique(said[0])) != 2 or len(said[0]) < 20:
        return np.nan, np.nan
    positive = np.bincount(said[0]).argmin()
    learner = wittgenstein.RIPPER(random_state=0)
    with warnings.catch_warnings(action="ignore"):
        learner.fit(frames[0][:3000], said[0][:3000] == positive, pos_class=True)  # it is slow
        fidelity = np.mean(np.array(learner.predict(frames[1])) == (said[1] == positive))
    return learner.ruleset_.count_conds(), fidelity


def measure(name: str, seed: int, with_peers: bool, method: str | None) -> dict:
    training, test, target = parts(name, seed)
    table = Table.from_records(tables.records(training), Limits())
    options = TrainOptions(target=target, rules=RuleOptions(method=method), seed=seed)
    model = train(table, options, Limits(), Runtime()).model
    truth = np.array([model.classes.index(label) for label in test[target]])
    by_rules = model.rules.answers(model.rules.first_match(model.schema, read(model, test)))[0]
    said = answers(model, training), answers(model, test)
    agreed = by_rules == said[1]
    named = [item["field"] for rule in model.rules.rules for item in rule.conditions]
    result = {
        "rules": len(model.rules.rules),
        "conditions": len(named),
        "accuracy": np.mean(by_rules == truth),
        "fidelity": agreed.mean(),
        "balanced": np.mean([agreed[said[1] == one].mean() for one in np.unique(said[1])]),
        "irrelevant": sum(field.startswith("irrelevant") for field in named),
        "pruned": np.mean(said[1] == truth),
        "seconds": model.report["training"]["seconds"],
    }
    if derivation := model.rules.derivation:
        layer = model.activations(read(model, test))[derivation.layer]
        clusters = [
            np.searchsorted(unit["edges"], layer[:, unit["unit"]], "right")
            for unit in derivation.units
        ]
        result["table"] = np.mean(derivation.table.answers(np.column_stack(clusters)) == said[1])
        result["units"] = len(clusters)
    result["derived"] = float(model.rules.method == "clusters")
    whole = train(table, TrainOptions(target=target, seed=seed), Limits(), Runtime()).model
    result["unpruned"] = np.mean(answers(whole, test) == truth)
    result["links"] = model.network.links * whole.network.members / whole.network.links
    both = pd.concat([training, test])[[field.name for field in whole.schema.used_fields]]
    numbers = pd.get_dummies(both).astype(float).to_numpy()
    inputs = numbers[: len(training)], numbers[len(training) :]
    result["cart"] = cart_conditions(inputs, said, result["fidelity"])
    if with_peers and seed == 0:
        both = both.fillna(both.mode().iloc[0]).reset_index(drop=True)
        both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), object))
        frames = both[: len(training)], both[len(training) :]
        result["ripper"], result["ripper_fidelity"] = ripper(frames, said)
    return result


COLUMNS = {
    "rules": ("Rules", ".1f"),
    "conditions": ("Conditions", ".1f"),
    "accuracy": ("Rule accuracy", ".1%"),
    "fidelity": ("Fidelity", ".1%"),
    "balanced": ("Over classes", ".1%"),
    "derived": ("By `clusters`", ".0%"),
    "units": ("Units", ".1f"),
    "table": ("Class table", ".1%"),
    "cart": ("CART conditions", ".1f"),
    "ripper": ("RIPPER conditions", ".0f"),
    "ripper_fidelity": ("RIPPER fidelity", ".1%"),
    "links": ("Links left", ".1%"),
    "pruned": ("Pruned", ".1%"),
    "unpruned": ("Unpruned", ".1%"),
    "seconds": ("Seconds", ".0f"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=KNOWN + NOISY)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--no-peers", action="store_true", help="skip RIPPER")
    parser.add_argument("--method", choices=["clusters", "search"], help="one of them alone")
    arguments = parser.parse_args()
    runs = {
        name: pd.DataFrame(
            measure(name, seed, not arguments.no_peers, arguments.method)
            for seed in range(arguments.seeds)
        )
        for name in arguments.tables
    }
    means = pd.DataFrame({name: run.mean() for name, run in runs.items()}).T
    means = means.reindex(columns=[*COLUMNS, "irrelevant"])
    rows = [
        [
            name,
            *(
                format(row[key], style).replace("nan%", "nan").replace("nan", "")
                for key, (_, style) in COLUMNS.items()
            ),
        ]
        for name, row in means.iterrows()
    ]
    report.table(["Table", *(title for title, _ in COLUMNS.values())], rows)
    print(f"Conditions on irrelevant fields, per run: {means['irrelevant'].max():.1f} at most")
    if noisy := [run for name, run in runs.items() if name in NOISY]:
        every = pd.concat(noisy)
        ratio = report.geometric_mean((every["conditions"] + 1) / (every["cart"] + 1))
        print(f"Conditions against CART on the noisy tables: {ratio:.2f}")


if __name__ == "__main__":
    main()
