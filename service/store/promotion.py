"""Whether a new version may replace the live one without hurting its callers."""

import math

from bpserve.models.errors import quote, quote_some
from bpserve.models.fields.field import FieldReport
from bpserve.models.report import Report
from bpserve.service.store.field_order import rebinding

_STANDARD_ERRORS = 2.5
_HARMLESS_DROP = 0.01


def harm(live: Report, new: Report) -> str | None:
    """Why `new` must not go live by itself, if there is a reason."""
    if new["target"] != live["target"]:
        return f"its target is {quote(new['target'])}, not {quote(live['target'])}"
    if list(map(repr, new["classes"])) != list(map(repr, live["classes"])):
        return f"its classes are {quote_some(new['classes'])}, not {quote_some(live['classes'])}"
    before = {field["name"]: field for field in live["fields"]}
    for field in new["fields"]:
        if reason := _field_harm(before.get(field["name"]), field):
            return reason
    if reason := rebinding(live["fields"], new["fields"]):
        return reason
    if new["rows"] < live["rows"] / 2:
        # Too few rows to prove the version worse is what a truncated export looks like.
        return f"it was trained on {new['rows']:,} rows, under half of live's {live['rows']:,}"
    return _quality_harm(live, new)


def _field_harm(old: FieldReport | None, new: FieldReport) -> str | None:
    name = quote(new["name"])
    if new["required"] and not (old and old["required"]):
        return f"it requires the field {name}, which today's callers need not send"
    if old is None or "ignored" in (old["kind"], new["kind"]):
        return None
    if old["kind"] != new["kind"]:
        return f"the field {name} is now {new['kind']}, not {old['kind']}"
    if old.get("length") != new.get("length"):
        return f"the vector {name} has another length"
    return None


def _quality_harm(live: Report, new: Report) -> str | None:
    old, now = live["metrics"], new["metrics"]
    if old["evaluated_on"] != "held_out":
        return None
    # `decision` and `class_weight` give up accuracy on purpose.
    reweighted = any(live.get(key) != new.get(key) for key in ("decision", "class_weight"))
    comparisons = []
    if not reweighted:
        comparisons.append(("accuracy", old["accuracy"], now["accuracy"], old["rows"], now["rows"]))
    if "roc_auc" in old and "roc_auc" in now:
        scarcest = [min(entry["support"] for entry in side["per_class"]) for side in (old, now)]
        comparisons.append(("ROC AUC", old["roc_auc"], now["roc_auc"], scarcest[0], scarcest[1]))
    elif reweighted:
        comparisons.append(("macro F1", old["macro_f1"], now["macro_f1"], old["rows"], now["rows"]))
    for name, before, after, rows_before, rows_after in comparisons:
        noise = math.sqrt(before * (1 - before) / rows_before + after * (1 - after) / rows_after)
        if before - after > max(_HARMLESS_DROP, _STANDARD_ERRORS * noise):
            return f"its held-out {name} is {after:.3f}, clearly worse than live's {before:.3f}"
    return None
