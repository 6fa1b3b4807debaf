"""Classes with too few rows to learn, or so rare that they are seldom the answer."""

from collections.abc import Iterator

from bpserve.models.checks.evidence import Evidence, Finding
from bpserve.models.errors import quote, quote_some

_FEWEST_ROWS = 5


def check(evidence: Evidence) -> Iterator[Finding]:
    data, metrics = evidence.setup.data, evidence.final.metrics
    pairs = zip(data.target.classes, data.target.counts, strict=True)
    scarce = [label for label, count in pairs if count < _FEWEST_ROWS]
    if scarce and evidence.final.out_of_fold.is_held_out:
        yield Finding(
            "scarce_class", f"Too few rows to learn or check the class {quote_some(scarce)}."
        )
    if data.options.is_reweighted:
        return
    for entry in metrics["per_class"]:
        share = entry["support"] / metrics["rows"]
        if entry["support"] and share < 0.2 / len(data.target.classes) and entry["recall"] < 0.5:
            yield Finding(
                "rare_class",
                f"The class {quote(entry['label'])} is {share:.1%} of the rows, and answering the "
                f"likeliest class catches {entry['recall']:.0%} of it. To catch more, set "
                '"class_weight": "balanced" or, for two classes, "decision" with a "flag_rate".',
            )
            return
