"""Each web worker's cache of loaded versions, and how it learns that an alias has moved."""

import contextlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import msgspec
from cachetools import LRUCache

from bpserve.models.answers.predicting import Predictions, predict
from bpserve.models.errors import InputError, quote
from bpserve.models.export import bundle
from bpserve.models.fields.sentences import SentenceEncoder, no_sentence_encoder
from bpserve.models.formats.parsed import Expected
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.options import PredictOptions
from bpserve.models.table.columns import Table
from bpserve.service.change_marker import ChangeMarker
from bpserve.service.problems import DATABASE_FAULTS, surviving
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.registry import Registry

_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Loaded:
    name: str
    number: int
    model: Model
    size: int
    sentence_encoder: Callable[[], SentenceEncoder] = no_sentence_encoder

    def predict(self, table: Table, options: PredictOptions, limits: Limits) -> Predictions:
        return predict(self.model, table, options, limits, self.sentence_encoder)

    @cached_property
    def heading(self) -> dict[str, object]:
        return {"model": self.name, "version": self.number}

    @cached_property
    def expected(self) -> Expected:
        return Expected.for_schema(self.model.schema, self.model.target, bool(self.model.remember))

    @cached_property
    def class_bytes(self) -> int:
        """Of the classes' names in one prediction."""
        lengths = [len(name.encode()) for name in self.model.class_names]
        return sum(lengths) + max(lengths)

    @cached_property
    def rule_bytes(self) -> int:
        """Of the longest rule, in JSON."""
        rules = self.model.rules.documents(self.model.classes) if self.model.rules else []
        return max((len(msgspec.json.encode(rule)) for rule in rules), default=0)


class ModelCache:
    """An alias is looked up again when this machine's marker has changed. A worker changes it
    before it acknowledges a change, so that its siblings see that at once, and when it polls a
    change made on another machine."""

    def __init__(self, settings: Settings, database: Database, registry: Registry) -> None:
        self._settings, self._database, self._registry = settings, database, registry
        self._loaded: LRUCache[tuple[str, int], Loaded] = LRUCache(
            settings.cache_bytes, lambda loaded: min(loaded.size, settings.cache_bytes)
        )
        self._cache_lock = threading.Lock()
        self._last: Loaded | None = None
        self._pointers: dict[tuple[str, int | str], tuple[bytes, int]] = {}
        self._loading = threading.Lock()
        self._revision = -1
        self._poller_pid, self._closed = 0, threading.Event()
        self._marker = ChangeMarker(settings, "models")

    def at_hand(self, name: str, reference: int | str) -> Loaded:
        """Raises KeyError where the database would have to be asked."""
        known_at, number = self._pointers[name, reference]
        if known_at != self._marker.read():
            raise KeyError(name)
        if (last := self._last) is not None and last.number == number and last.name == name:
            return last  # it is already the most recently used
        with self._cache_lock:
            self._last = loaded = self._loaded[name, number]
        return loaded

    def get(self, name: str, reference: int | str) -> Loaded:
        with contextlib.suppress(KeyError):
            return self.at_hand(name, reference)
        marker = self._marker.read()
        self._start_polling()
        try:
            loaded = self._load(name, self._registry.number(name, reference))
        except InputError:
            self._pointers.pop((name, reference), None)
            raise
        self._pointers[name, reference] = marker, loaded.number
        return loaded

    def sync(self) -> None:
        """Tell this machine's workers about any change that the database holds."""
        revision = self._database.counters().revision
        if revision != self._revision:
            self._marker.change()
            self._revision = revision

    def _confirm_pointers(self) -> None:
        """Ahead of any request, so that what has not changed can still answer in an outage."""
        marker = self._marker.read()
        for key, (known_at, number) in list(self._pointers.items()):
            if known_at != marker:
                self._pointers.pop(key, None)
                with contextlib.suppress(InputError):
                    if self._registry.number(*key) == number:
                        self._pointers[key] = marker, number

    def _cached(self, name: str, number: int) -> Loaded | None:
        with self._cache_lock:
            return self._loaded.get((name, number))

    def _load(self, name: str, number: int) -> Loaded:
        if loaded := self._cached(name, number):
            return loaded
        with self._loading:
            if loaded := self._cached(name, number):
                return loaded
            packed = self._registry.bundle(name, number)
            try:
                model = bundle.loads(packed)
            except InputError as error:
                raise InputError(
                    "damaged_version",
                    f"Version {number} of {quote(name)} cannot be opened. {error.message} "
                    "Restore it from a backup, or retrain.",
                ) from error
            loaded = Loaded(
                name,
                number,
                model,
                bundle.size(model, packed),
                self._settings.sentence_encoder,
            )
            with self._cache_lock:
                self._loaded[name, number] = loaded
            return loaded

    def _start_polling(self) -> None:
        if self._poller_pid != os.getpid():  # threads do not survive gunicorn's fork
            self._poller_pid = os.getpid()
            self._poller = threading.Thread(target=self._poll, daemon=True)
            self._poller.start()

    def close(self) -> None:
        self._closed.set()
        if self._poller_pid == os.getpid():
            self._poller.join(2 * _POLL_SECONDS)

    def _poll(self) -> None:
        while not self._closed.is_set():
            with surviving("polling for changes"):
                try:
                    self.sync()
                    self._confirm_pointers()
                except DATABASE_FAULTS:
                    self._revision = -1
            self._closed.wait(_POLL_SECONDS)
