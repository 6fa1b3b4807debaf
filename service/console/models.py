"""The list of models, a model's versions, and moving `live`."""

from flask import Response, request
from werkzeug.wrappers import Response as AnyResponse

from bpserve.models.validation import validate
from bpserve.service.console.common import MODEL, blueprint, form, go, page, was_live
from bpserve.service.operations.performance import performance
from bpserve.service.options import LIVE, AliasRequest, CompareQuery, PageQuery, PerformanceQuery
from bpserve.service.store.promotion import Objection, objections
from bpserve.service.store.registry import ModelDetail, Version
from bpserve.service.web.replies import current_service, query

_RECENT_JOBS = 15


@blueprint.get("/")
def home() -> Response:
    service, asked = current_service(), validate(PageQuery, {"after": request.args.get("after")})
    models = service.registry.page(asked.after, asked.limit)
    pages = (service.jobs.page(None, _RECENT_JOBS, status) for status in ("running", None))
    jobs = {job["id"]: job for one in pages for job in one["jobs"]}
    return page("home.html", models=models["models"], following=models["next"], jobs=jobs.values())


@blueprint.get(MODEL)
def model(name: str) -> Response:
    service, by = current_service(), query(PerformanceQuery).by
    detail = service.registry.detail(name)
    live = service.registry.version(name, LIVE) if LIVE in detail["aliases"] else None
    remembers = bool(live and live.get("options", {}).get("remember"))
    real = performance(service.prediction_log, name, by)
    return page("model.html", model=detail, performance=real, remembers=remembers)


def _risks(detail: ModelDetail, version: Version) -> list[Objection]:
    """Of making this version live in place of the one that is."""
    if detail["aliases"].get(LIVE, version["version"]) == version["version"]:
        return []
    found = objections(current_service().registry.version(detail["name"], LIVE), version)
    earlier = [] if was_live(detail, version["version"]) else version.get("held_back", [])
    return list({one["code"]: one for one in [*found, *earlier]}.values())


@blueprint.post(f"{MODEL}/promote")
def promote(name: str) -> AnyResponse:
    service, typed = current_service(), form()
    is_confirmed = typed.pop("confirmed", None)
    version = service.registry.version(name, validate(AliasRequest, typed).version)
    detail = service.registry.detail(name)
    if not is_confirmed and (risks := _risks(detail, version)):
        return page("confirm.html", model=detail, version=version, risks=risks)
    service.set_alias(name, LIVE, version["version"])
    return go("model", name=name)


@blueprint.get(f"{MODEL}/compare")
def compare(name: str) -> Response:
    registry, chosen = current_service().registry, query(CompareQuery)
    detail = registry.detail(name)
    pair = registry.version(name, chosen.first), registry.version(name, chosen.second)
    return page(
        "compare.html", model=detail, pair=pair, risks=[_risks(detail, one) for one in pair]
    )
