"""A model that has not been shown to beat a constant answer."""

from collections.abc import Iterator

from bpserve.models.checks.evidence import Evidence, Finding


def check(evidence: Evidence) -> Iterator[Finding]:
    metrics, is_held_out = evidence.final.metrics, evidence.final.out_of_fold.is_held_out
    if not is_held_out:
        yield Finding(
            "not_held_out",
            "No rows were held out, so the metrics are from training rows and flatter the model.",
        )
    accuracy, baseline = metrics["accuracy"], metrics["baseline_accuracy"]
    margin = metrics["accuracy_margin"] if is_held_out else 0
    if accuracy - margin <= baseline and not evidence.setup.data.options.is_reweighted:
        yield Finding(
            "no_better_than_baseline",
            f"The model's accuracy, {accuracy:.1%} ± {margin:.1%}, is not clearly above the "
            f"{baseline:.1%} of always answering the commonest class.",
        )
