"""Whether a new version may replace the live one without hurting its callers."""

from collections.abc import Callable, Collection, Iterator

from typing_extensions import TypedDict

from bpserve.models.errors import quote, quote_some
from bpserve.models.evaluation.comparison import Verdict
from bpserve.models.evaluation.differences import is_reweighted, lost_signal, worse_figures
from bpserve.models.fields.field import FieldReport
from bpserve.models.report import Report
from bpserve.models.table.cells import Label, loose_name
from bpserve.service.options import Check
from bpserve.service.store.field_order import rebinding

_FEATURES = (("sure", "target_accuracy", 'the mark "sure"'), ("rules", "rules", "the rules"))


class Objection(TypedDict):
    code: Check
    message: str


def objection(code: Check, reason: str) -> Objection:
    return {"code": code, "message": f"{reason[0].upper()}{reason[1:]}."}


def objections(
    live: Report,
    new: Report,
    verdict: Verdict | None = None,
    renamed: Callable[[Label], Label] = lambda label: label,
    turned_off: Collection[str] = (),
) -> list[Objection]:
    """Without a `verdict` from the same rows, each version's own figures have to do.
    `turned_off` has the options that the request declined."""
    reasons = [
        *_reasons(live, new, verdict, renamed),
        ("feature_lost", _lost(live, new, turned_off)),
    ]
    return [objection(code, reason) for code, reason in reasons if reason]


def _lost(live: Report, new: Report, turned_off: Collection[str]) -> str | None:
    lost = [
        what
        for key, option, what in _FEATURES
        if key in live and key not in new and option not in turned_off
    ]
    return f"it lacks {' and '.join(lost)}, which live has and callers may read" if lost else None


def _reasons(
    live: Report, new: Report, verdict: Verdict | None, renamed: Callable[[Label], Label]
) -> Iterator[tuple[Check, str | None]]:
    if loose_name(new["target"]) != loose_name(live["target"]):
        yield "target_changed", f"its target is {quote(new['target'])}, not {quote(live['target'])}"
        return  # nothing else can be compared
    yield "classes_changed", _class_changes(live, new, renamed)
    before = {loose_name(field["name"]): field for field in live["fields"]}
    changes = (
        _field_change(before.get(loose_name(field["name"])), field) for field in new["fields"]
    )
    yield (
        "fields_changed",
        next(filter(None, changes), None) or rebinding(live["fields"], new["fields"]),
    )
    if new["rows"] < live["rows"] / 2:
        # Too few rows to prove the version worse is what a truncated export looks like.
        yield (
            "too_few_rows",
            f"it was trained on {new['rows']:,} rows, under half of live's {live['rows']:,}",
        )
    used, still_used = _used(live), _used(new)
    if leaks := [name for name in new.get("leaks", []) if loose_name(name) not in used]:
        yield (
            "likely_leak",
            f"it leans on {quote_some(leaks)}, which live does not use, and which seems "
            "to give the label away",
        )
    if verdict is not None:
        yield "labels_disagree", verdict.disagreement
        yield "worse_than_live", verdict.worse
    elif still_used.issuperset(map(loose_name, live.get("leaks", []))):
        yield "labels_disagree", lost_signal(live["metrics"], new["metrics"])
        yield (
            "worse_than_live",
            worse_figures(live["metrics"], new["metrics"], is_reweighted(live, new)),
        )


def _used(report: Report) -> set[str]:
    return {loose_name(field["name"]) for field in report["fields"] if field["kind"] != "ignored"}


def _class_changes(live: Report, new: Report, renamed: Callable[[Label], Label]) -> str | None:
    before, after = ({repr(label): label for label in one["classes"]} for one in (live, new))
    expected = {*before, *(repr(renamed(label)) for label in before.values())}
    added = [label for key, label in after.items() if key not in expected]
    gone = [
        one for key, one in before.items() if after.keys().isdisjoint([key, repr(renamed(one))])
    ]
    changes = [
        f"{verb} {quote_some(some)}" for verb, some in (("adds", added), ("lacks", gone)) if some
    ]
    return f"its classes differ from live's: it {' and '.join(changes)}" if changes else None


def _field_change(old: FieldReport | None, new: FieldReport) -> str | None:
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
