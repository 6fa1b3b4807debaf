"""Models, their immutable versions, and the aliases that point at them."""

import json
import time
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, NotRequired, cast

import sqlalchemy as sa
from typing_extensions import TypedDict

from bpserve.models.errors import InputError, NoSuchModelError, quote
from bpserve.models.evaluation.comparison import Comparison, Verdict
from bpserve.models.report import Report
from bpserve.service.options import DEFAULT_MODEL, LIVE
from bpserve.service.store import tables
from bpserve.service.store.database import Database, iso_time
from bpserve.service.store.job_endings import forget_model, forget_version
from bpserve.service.store.prediction_log import erasure, renames, training_sets
from bpserve.service.store.prediction_log.renames import Renames
from bpserve.service.store.promotion import Objection, objection, objections
from bpserve.service.store.tables import alias_moves, aliases, counters, models, versions

Promote = bool | Literal["auto"]


class Version(Report):
    model: str
    version: int
    promoted: bool
    created_at: str
    held_back: NotRequired[list[Objection]]
    comparison: NotRequired[Comparison]


class Candidate(NamedTuple):
    """A version that is about to be stored."""

    name: str
    report: Report
    bundle: bytes
    promote: Promote
    allow: Sequence[str] = ()
    verdict: Verdict | None = None
    turned_off: Sequence[str] = ()
    """The options that its request declined."""
    job: str | None = None


class Move(TypedDict):
    alias: str
    version: int | None
    previous: int | None
    at: str


class VersionSummary(TypedDict):
    version: int
    created_at: str
    recipe: str
    rows: int
    target: str
    accuracy: float
    baseline_accuracy: float
    has_rules: bool


class ModelSummary(TypedDict):
    name: str
    latest_version: int
    version_count: int
    aliases: dict[str, int]


class ModelPage(TypedDict):
    models: list[ModelSummary]
    next: str | None


class ModelDetail(TypedDict):
    name: str
    versions: list[VersionSummary]
    aliases: dict[str, int]
    previous_live: int | None
    history: list[Move]


class Registry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def page(self, after: str | None, limit: int) -> ModelPage:
        name = versions.c.model
        query = sa.select(name, sa.func.max(versions.c.number), sa.func.count()).group_by(name)
        if after is not None:
            query = query.where(name > after)
        with self._database.engine.connect() as connection:
            rows = connection.execute(query.order_by(name).limit(limit + 1)).all()
            pointers = _aliases(connection, [row[0] for row in rows])
        listed: list[ModelSummary] = [
            {
                "name": name,
                "latest_version": last,
                "version_count": count,
                "aliases": pointers[name],
            }
            for name, last, count in rows[:limit]
        ]
        return {"models": listed, "next": listed[-1]["name"] if len(rows) > limit else None}

    def names(self) -> list[str]:
        with self._database.engine.connect() as connection:
            return list(connection.scalars(sa.select(versions.c.model).distinct()))

    def detail(self, name: str) -> ModelDetail:
        query = sa.select(versions.c.number, versions.c.replaced, versions.c.summary)
        with self._database.engine.connect() as connection:
            rows = connection.execute(query.filter_by(model=name).order_by(versions.c.number)).all()
            if not rows:
                raise _not_found(connection, name, LIVE)
            pointers = _aliases(connection, [name])[name]
            moves = sa.select(alias_moves).filter_by(model=name).order_by(alias_moves.c.id)
            history = [
                Move(
                    alias=one.alias, version=one.version, previous=one.previous, at=iso_time(one.at)
                )
                for one in connection.execute(moves)
            ]
        replaced = {row.number: row.replaced for row in rows}
        previous = replaced.get(pointers.get(LIVE))
        return {
            "name": name,
            "versions": [row.summary for row in rows],
            "aliases": pointers,
            "previous_live": previous if previous in replaced else None,
            "history": history,
        }

    def number(self, name: str, reference: int | str) -> int:
        return int(self._read(name, reference, versions.c.number))

    def version(self, name: str, reference: int | str) -> Version:
        return cast(Version, self._read(name, reference, versions.c.document))

    def check_exists(self, name: str) -> None:
        with self._database.engine.connect() as connection:
            if (
                connection.scalar(sa.select(versions.c.number).filter_by(model=name).limit(1))
                is None
            ):
                raise _not_found(connection, name, LIVE)

    def bundle(self, name: str, reference: int | str) -> bytes:
        return bytes(self._read(name, reference, versions.c.bundle))

    def _read(self, name: str, reference: int | str, column: sa.Column[Any]) -> Any:
        with self._database.engine.connect() as connection:
            return _read(connection, name, reference, column)

    def add(self, candidate: Candidate) -> Version:
        with self._database.writing() as (connection, tick):
            return add_version(connection, candidate, tick)

    def set_alias(self, name: str, alias: str, reference: int | str) -> int:
        with self._database.writing() as (connection, tick):
            number: int = _read(connection, name, reference, versions.c.number)
            _point(connection, name, alias, number, tick)
            _announce(connection)
        return number

    def delete_alias(self, name: str, alias: str) -> None:
        with self._database.writing() as (connection, _):
            if _point(connection, name, alias, None, 0) is None:
                raise _not_found(connection, name, alias)
            _announce(connection)

    def delete_version(self, name: str, reference: int | str) -> None:
        with self._database.writing() as (connection, _):
            number = _read(connection, name, reference, versions.c.number)
            for alias, target in _aliases(connection, [name])[name].items():
                if target == number:
                    raise InputError(
                        "version_in_use",
                        f"The alias {quote(alias)} points to version {number}. "
                        "Move or delete the alias first.",
                    )
            connection.execute(sa.delete(versions).filter_by(model=name, number=number))
            forget_version(connection, name, number)
            _announce(connection)

    def delete_model(self, name: str) -> None:
        with self._database.writing() as (connection, tick):
            connection.execute(sa.delete(aliases).filter_by(model=name))
            connection.execute(sa.delete(alias_moves).filter_by(model=name))
            erasure.erase_all(connection, name)
            renames.save(connection, name, Renames())
            had_versions = connection.execute(sa.delete(versions).filter_by(model=name)).rowcount
            had_jobs = forget_model(connection, name, tick)
            if not (had_versions or had_jobs):
                raise _not_found(connection, name, LIVE)
            _announce(connection)


def add_version(connection: sa.Connection, candidate: Candidate, asked: int) -> Version:
    """Store a version and perhaps promote it. `asked` is the tick at which it was asked for."""
    name, report, bundle, promote, _, verdict, _, job = candidate
    advance = sa.update(models).filter_by(name=name).values(last_version=models.c.last_version + 1)
    number = connection.scalar(advance.returning(models.c.last_version))
    if number is None:
        number = 1
        connection.execute(sa.insert(models).values(name=name, last_version=number))
    warnings, held_back = list(report["warnings"]), []
    if promote == "auto":
        held_back = [] if name == DEFAULT_MODEL else _why_hold_back(connection, candidate, asked)
        promote = not held_back
    if held_back:
        message = (
            f"Version {number} was stored but is not live. "
            + "".join(f"{one['message']} " for one in held_back)
            + f'To promote it, send {{"version": {number}}} to PUT /models/{name}/aliases/live, or '
            f'retrain with "allow": {json.dumps([one["code"] for one in held_back])}.'
        )
        warnings.append({"code": "not_promoted", "message": message})
    created_at = iso_time(time.time())
    stored = {"model": name, "version": number, "promoted": promote, "created_at": created_at}
    document = cast(Version, {**stored, **report, "warnings": warnings, "held_back": held_back})
    if verdict is not None:
        document["comparison"] = verdict.comparison
    summary: VersionSummary = {
        "version": number,
        "created_at": created_at,
        "recipe": report["recipe"],
        "rows": report["rows"],
        "target": report["target"],
        "accuracy": report["metrics"]["accuracy"],
        "baseline_accuracy": report["metrics"]["baseline_accuracy"],
        "has_rules": "rules" in report,
    }
    row = {"model": name, "number": number, "summary": summary, "document": document}
    connection.execute(sa.insert(versions), {**row, "bundle": bundle})
    connection.execute(sa.update(tables.training_sets).filter_by(id=job).values(version=number))
    if promote:
        _point(connection, name, LIVE, number, asked)
    _announce(connection)
    return document


def _why_hold_back(connection: sa.Connection, candidate: Candidate, asked: int) -> list[Objection]:
    name, verdict = candidate.name, candidate.verdict
    live = connection.execute(sa.select(aliases).where(_is_alias(name, LIVE))).first()
    if live is None:
        return []
    if verdict is not None and verdict.comparison["version"] != live.version:
        verdict = None
    document, renamed = (
        _read(connection, name, LIVE, versions.c.document),
        renames.load(connection, name),
    )
    found = objections(document, candidate.report, verdict, renamed, candidate.turned_off)
    if live.tick > asked:
        found.append(objection("live_moved", "someone moved live after this job was submitted"))
    return [one for one in found if one["code"] not in candidate.allow]


def _is_alias(name: str, alias: str) -> sa.ColumnElement[bool]:
    return (aliases.c.model == name) & (aliases.c.name == alias)


def _point(
    connection: sa.Connection, name: str, alias: str, number: int | None, tick: int
) -> int | None:
    """With no `number`, delete the alias. Returns where it pointed before."""
    remove = sa.delete(aliases).where(_is_alias(name, alias)).returning(aliases.c.version)
    before: int | None = connection.scalar(remove)
    if before != number:
        move = {"model": name, "alias": alias, "version": number, "previous": before}
        connection.execute(sa.insert(alias_moves).values(**move, at=time.time()))
    if number is None:
        return before
    # Going back to an older version records nothing, so that each rollback goes further back.
    if alias == LIVE and before is not None and before < number:
        connection.execute(
            sa.update(versions).filter_by(model=name, number=number).values(replaced=before)
        )
    connection.execute(sa.insert(aliases).values(model=name, name=alias, version=number, tick=tick))
    training_sets.adopt_due(connection)
    return before


def _announce(connection: sa.Connection) -> None:
    connection.execute(sa.update(counters).values(revision=counters.c.revision + 1))


def _aliases(connection: sa.Connection, names: list[str]) -> dict[str, dict[str, int]]:
    pointers: dict[str, dict[str, int]] = {name: {} for name in names}
    query = sa.select(aliases).where(aliases.c.model.in_(names)).order_by(aliases.c.name)
    for row in connection.execute(query):
        pointers[row.model][row.name] = row.version
    return pointers


def _read(
    connection: sa.Connection, name: str, reference: int | str, column: sa.Column[Any]
) -> Any:
    number: Any = reference
    if isinstance(reference, str):
        number = sa.select(aliases.c.version).where(_is_alias(name, reference)).scalar_subquery()
    query = sa.select(column).where(versions.c.model == name, versions.c.number == number)
    found = connection.scalar(query)
    if found is None:
        raise _not_found(connection, name, reference)
    return found


def _not_found(connection: sa.Connection, name: str, reference: int | str) -> InputError:
    latest = connection.scalar(sa.select(sa.func.max(versions.c.number)).filter_by(model=name))
    if latest is None:
        names = connection.scalars(sa.select(versions.c.model).distinct().limit(1000))
        return NoSuchModelError(name, names)
    what = f"alias {quote(reference)}" if isinstance(reference, str) else f"version {reference}"
    return InputError(
        "version_not_found",
        f"The model {quote(name)} has no {what}. Its latest version is {latest}.",
    )
