"""What callers do with a model's remembered records: look them up, list them and erase them."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any, NotRequired

import numpy as np
import sqlalchemy as sa
from typing_extensions import TypedDict

from bpserve.models.errors import InputError, quote
from bpserve.models.formats.escaping import unescaped
from bpserve.models.model import Model
from bpserve.models.table.cells import Label
from bpserve.models.targets.labels import label_text
from bpserve.service.operations.model_cache import ModelCache
from bpserve.service.operations.recorder import Recorder
from bpserve.service.options import LIVE
from bpserve.service.store.database import Database
from bpserve.service.store.prediction_log import clock, erasure, index, reading
from bpserve.service.store.prediction_log.feedback import LiveHistory
from bpserve.service.store.prediction_log.reading import Entry, Order, Place
from bpserve.service.store.registry import Registry

# Another machine's last predictions may still be on their way to a database server.
_PAUSES_FOR_REPLICAS = (0.02, 0.04, 0.08, 0.16)


class StoredRow(TypedDict):
    id: str
    created_at: str
    record: dict[str, Any]
    version: int | None
    label: Label | None
    probabilities: dict[str, float] | None
    outcome: Label | None
    sure: NotRequired[bool]


class StoredRecord(StoredRow):
    events: list[StoredRow]


class RecordPage(TypedDict):
    records: list[StoredRow]
    next: str | None


class PredictionLog:
    def __init__(
        self, database: Database, recorder: Recorder, registry: Registry, model_cache: ModelCache
    ) -> None:
        self.database, self._recorder = database, recorder
        self._registry, self._model_cache = registry, model_cache

    def settle(self, name: str) -> None:
        """Bring the store up to the predictions that this machine has answered."""
        self._registry.check_exists(name)
        self._recorder.start()
        self._recorder.backlogs.wait()

    def live(self, name: str) -> Model:
        model = self._model_cache.get(name, LIVE).model
        if model.remember is None:
            raise InputError(
                "not_remembering",
                f'The model {quote(name)} keeps no predictions. Retrain it with "remember": true.',
            )
        return model

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[sa.Connection]:
        self.settle(name)
        with self.database.engine.connect() as connection:
            yield connection

    def find(self, name: str, ids: Sequence[str]) -> tuple[list[int], list[int]]:
        """Each id's key, and the last block that has it, or else 0. An id that a CSV reply wrote
        with an apostrophe is found with it too."""
        self.settle(name)
        keys = index.keys_of(ids).tolist()
        escaped = {at: own for at, one in enumerate(ids) if (own := unescaped(one)) != one}
        others = dict(zip(escaped, index.keys_of(escaped.values()).tolist(), strict=True))
        block_of: dict[int, int] = {}
        missing = [*keys, *others.values()]
        for pause in (0, *(() if self.database.is_sqlite else _PAUSES_FOR_REPLICAS)):
            time.sleep(pause)
            with self.database.engine.connect() as connection:
                found, places = index.locate(connection, name, np.array(missing, np.int64))
            block_of |= zip(found.tolist(), places.tolist(), strict=True)
            wanted = [
                others[at] if at in others and key not in block_of else key
                for at, key in enumerate(keys)
            ]
            if not (missing := [key for key in wanted if key not in block_of]):
                break
        return wanted, [block_of.get(key, 0) for key in wanted]

    def record(self, name: str, record_id: str) -> StoredRecord:
        """The latest answer that a live version gave, or else the latest row."""
        (key,), _ = self.find(name, [record_id.strip()])
        with self.database.engine.connect() as connection:
            entries = reading.with_key(connection, name, key)
            history = LiveHistory.of(connection, name)
        if not entries:
            raise _not_found(name, record_id)
        shown = next(filter(history.was_live, reversed(entries)), entries[-1])
        return {**_document(shown), "events": list(map(_document, entries))}

    def page(self, name: str, order: Order, after: str | None, limit: int) -> RecordPage:
        cursor = None if after is None else Place(*map(int, after.split("_")))
        with self.reading(name) as connection:
            places = reading.first_places(connection, name, order, limit + 1, cursor)
            entries = reading.at_places(connection, name, places[:limit])
        following = "_".join(map(str, places[limit - 1])) if len(places) > limit else None
        return {"records": list(map(_document, entries)), "next": following}

    def erase(self, name: str, record_id: str) -> None:
        (key,), _ = self.find(name, [record_id.strip()])
        with self.database.writing() as (connection, _):
            was_stored = erasure.erase(connection, name, key)
        self.database.forget_deleted()
        if not was_stored:
            raise _not_found(name, record_id)

    def erase_all(self, name: str) -> None:
        self._registry.check_exists(name)
        with self.database.writing() as (connection, _):
            erasure.erase_all(connection, name)
        self.database.forget_deleted()


def _document(entry: Entry) -> StoredRow:
    document: StoredRow = {
        "id": entry.id,
        "created_at": clock.as_text(entry.at),
        "record": entry.record,
        "version": None,
        "label": None,
        "probabilities": None,
        "outcome": entry.outcome,
    }
    if (answer := entry.answer) is not None:
        pairs = zip(map(label_text, answer.classes), answer.probabilities.tolist(), strict=True)
        document["version"], document["label"] = answer.version, answer.label
        document["probabilities"] = dict(pairs)
        if answer.is_sure is not None:
            document["sure"] = answer.is_sure
    return document


def _not_found(name: str, record_id: str) -> InputError:
    return InputError(
        "record_not_found",
        f"The model {quote(name)} remembers no record {quote(record_id)}. Predictions without an "
        "outcome expire.",
    )
