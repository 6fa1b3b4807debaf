"""What the console's pages share."""

import re
from typing import Any

from flask import Blueprint, Response, redirect, render_template, request, url_for
from werkzeug.wrappers import Response as AnyResponse

from bpserve.models.rules.rendering import condition_text
from bpserve.models.targets.labels import label_text
from bpserve.service.console import charts
from bpserve.service.problems import Problem
from bpserve.service.store.registry import ModelDetail
from bpserve.service.web.bodies import receive_form
from bpserve.service.web.replies import current_service

blueprint = Blueprint(
    "console",
    __name__,
    template_folder="templates",
    static_folder="static",
    static_url_path="/console/static",
)
blueprint.add_app_template_filter(lambda share: f"{share:.1%}", "percent")
blueprint.add_app_template_filter(lambda count: f"{count:,}", "count")
blueprint.add_app_template_filter(label_text, "label")
blueprint.add_app_template_filter(condition_text, "condition")
blueprint.add_app_template_filter(lambda rows, x, y: [(row[x], row[y]) for row in rows], "pairs")
blueprint.add_app_template_filter(
    lambda numbers: sorted(numbers.items(), key=lambda pair: -abs(pair[1])), "weightiest"
)
blueprint.add_app_template_global(charts.plot)
blueprint.add_app_template_global(charts.most_confused)

MODEL = "/console/models/<name:name>"
VERSION = f"{MODEL}/versions/<version:version>"

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_CONTROLS = {
    "target": r"\btarget\b",
    "model": r"^model:",
    "fields": r'"fields"',
    "split": r"\bsplit\b",
    **{
        name: rf"(?<!\w )\b{name}\b|option {name}\b"
        for name in ("charset", "decimal", "columns", "sheet", "defaults")
    },
    **{name: name for name in ("date_order", "letter_case", "drop_unlabelled", "class_weight")},
}


def page(template: str, status: int = 200, **context: Any) -> Response:
    has_keys = current_service().settings.has_keys
    return Response(render_template(template, has_keys=has_keys, **context), status, _HEADERS)


def go(endpoint: str, **values: Any) -> AnyResponse:
    return redirect(url_for(f"console.{endpoint}", **values), 303)


def form() -> dict[str, str]:
    return receive_form(request.environ, current_service().settings)


@blueprint.app_template_filter()
def controls(problem: Problem) -> list[str]:
    """The options of the training form that an error speaks of."""
    return [name for name, words in _CONTROLS.items() if re.search(words, problem["detail"])]


@blueprint.app_template_global()
def was_live(model: ModelDetail, number: int) -> bool:
    moves = [move for move in model["history"] if move["alias"] == "live"]
    return number in (model["aliases"].get("live"), model["previous_live"]) or any(
        number in (move["version"], move["previous"]) for move in moves
    )
