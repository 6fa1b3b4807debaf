"""Replies as a person wants to read them in a terminal."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from bpserve.service.cli.shared import printable

Document = dict[str, Any]

_MOST_CLASSES_IN_A_MATRIX = 12


def _say(*parts: Any, style: str | None = None) -> None:
    Console(markup=False, emoji=False, highlight=False, soft_wrap=True).print(*parts, style=style)


def _table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(
            Text(printable(title)), justify="right" if index else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    Console(width=console.width if console.is_terminal else 200).print(table)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Document], None]]:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}"),
    )
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("uploading", total=1, detail="")

        def show(job: Document) -> None:
            progress = job["progress"] or {}
            detail = (
                f"epoch {progress['epoch']:.0f}, loss {progress['loss']:.4f}"
                if "loss" in progress
                else ""
            )
            stage = progress.get("stage", job["status"])
            bar.update(
                task,
                description=stage,
                completed=progress.get("overall", 0),
                detail=detail,
            )

        yield show


def print_version(version: Document) -> None:
    state = "live" if version["promoted"] else "not live"
    _say(f"{version['model']} version {version['version']} ({state})", style="bold")
    _say(f"Trained on {version['rows']:,} rows in {version['training']['seconds']:.1f} s.")
    _print_metrics(version["metrics"])
    if (comparison := version.get("comparison")) and comparison["rows"]:
        _say(
            f"On the same {comparison['rows']:,} held-out rows: "
            f"{comparison['candidate']['accuracy']:.1%}, against "
            f"{comparison['live']['accuracy']:.1%} for version {comparison['version']}."
        )
    if sure := version.get("sure"):
        _say(
            f"Answers with a probability of {sure['min_confidence']:.3f} or more are sure: "
            f"at least {sure['accuracy']:.1%} right, and {sure['coverage']:.0%} of all."
        )
    if leading := [
        f"{printable(one['field'])} {one['importance']:.0%}" for one in version["importance"][:5]
    ]:
        _say(f"Weightiest fields: {', '.join(leading)}")
    if pruning := version.get("pruning"):
        _say(f"Pruned from {pruning['before']['links']:,} links to {pruning['after']['links']:,}.")
    if rules := version.get("rules"):
        _say(
            f"{rules['count']} rule(s) agree with the network on {rules['fidelity']:.1%} of rows. "
            f"See them with: bpserve rules {version['model']} --version {version['version']}"
        )
    for field in version["fields"]:
        if field["kind"] == "ignored":
            _say(f"Ignored {printable(field['name'])}: {printable(field['reason'])}")
    _print_warnings(version)


def print_evaluation(evaluation: Document) -> None:
    _say(
        f"{evaluation['model']} version {evaluation['version']} on {evaluation['rows']:,} rows",
        style="bold",
    )
    if "metrics" in evaluation:
        _print_metrics(evaluation["metrics"])
    _table(
        ["field", "drift (PSI)", "drifted", "missing", "in training", "new categories"],
        (
            [
                one["field"],
                f"{one['psi']:.3f}",
                "yes" if one["drifted"] else "",
                f"{one['missing_rate']:.1%}",
                f"{one['training_missing_rate']:.1%}",
                ", ".join(map(str, one.get("new_categories", [])[:3])),
            ]
            for one in sorted(evaluation["drift"], key=lambda one: -one["psi"])
        ),
    )
    _print_warnings(evaluation)


def _print_metrics(metrics: Document) -> None:
    rows = {"held_out": "held-out", "training": "training"}.get(metrics["evaluated_on"], "labelled")
    margin = f" ± {metrics['accuracy_margin']:.1%}" if "accuracy_margin" in metrics else ""
    _say(
        f"Accuracy {metrics['accuracy']:.1%}{margin} on {metrics['rows']:,} {rows} rows; the "
        f"baseline, always the commonest class, gets {metrics['baseline_accuracy']:.1%}."
    )
    if rows == "held-out" and "split" in metrics:
        _say(f"Held out: {printable(metrics['split'])}")
    labels = [one["label"] for one in metrics["per_class"]]
    shown = len(labels) if len(labels) <= _MOST_CLASSES_IN_A_MATRIX else 0
    _table(
        ["actual \\ predicted" if shown else "class", *labels[:shown], "precision", "recall"],
        (
            [one["label"], *counts[:shown], f"{one['precision']:.1%}", f"{one['recall']:.1%}"]
            for one, counts in zip(metrics["per_class"], metrics["confusion"], strict=True)
        ),
    )


def _print_warnings(document: Document) -> None:
    for warning in document["warnings"]:
        _say(f"Warning: {printable(warning['message'])}", style="yellow")


def print_models(models: list[Document]) -> None:
    if not models:
        _say("No models yet. Try: bpserve train FILE --target COLUMN")
        return
    rows = (
        [one["name"], one["version_count"], one["latest_version"], one["aliases"].get("live", "")]
        for one in models
    )
    _table(["model", "versions", "latest", "live"], rows)


def print_model(model: Document) -> None:
    _table(
        ["version", "created", "recipe", "rows", "accuracy", "aliases"],
        (
            [
                *(one[key] for key in ("version", "created_at", "recipe", "rows")),
                f"{one['accuracy']:.1%}",
                ", ".join(
                    name for name, number in model["aliases"].items() if number == one["version"]
                ),
            ]
            for one in model["versions"]
        ),
    )


def print_performance(performance: Document) -> None:
    if not (periods := performance["periods"]):
        _say("No predictions are remembered. A model keeps them if it was trained with --remember.")
        return
    counts = ["version", "predictions", "outcomes"]
    _table(
        [performance["by"], *counts, "accuracy", "from", "promised", "status", "drifted"],
        (
            [
                *(one[key] for key in ("start", *counts)),
                "{accuracy:.1%} ± {margin:.1%}".format(**one["estimate"])
                if one["estimate"]
                else "",
                one["estimate"]["basis"] if one["estimate"] else "",
                f"{one['promised']['accuracy']:.1%}",
                one["status"],
                ", ".join(field["field"] for field in one["drift"] if field["drifted"]),
            ]
            for one in periods
        ),
    )
    if any(one["outcomes_biased"] for one in periods):
        _say("Some outcomes are not a fair sample, so the model's confidence was used instead.")


def print_replay(replay: Document) -> None:
    if not replay["records"]:
        _say("There are no remembered predictions to replay.")
    else:
        agreement = (
            "Versions {version} and {against} agree on {agreement:.1%} of {records:,} records."
        )
        _say(agreement.format(**replay))
    if changes := replay["changes"][:20]:
        header = [f"version {replay['against']}", f"version {replay['version']}", "records"]
        _table(header, ([one["from"], one["to"], one["count"]] for one in changes))
    if accuracy := replay["accuracy"]:
        _say(
            f"On {replay['outcomes']:,} outcomes that neither learnt from, version "
            f"{replay['version']} is {accuracy['version']:.1%} right and version "
            f"{replay['against']} {accuracy['against']:.1%}. A difference under "
            f"{accuracy['margin']:.1%} may be chance."
        )
    else:
        _say("Accuracy cannot be compared: there are no outcomes that neither version learnt from.")
    _print_warnings(replay)
