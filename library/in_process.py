"""Training, loading and predicting without a server."""

import copy
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

from bpserve.data import Data, is_file, open_body, read
from bpserve.models import model as core
from bpserve.models.answers.documents import as_document
from bpserve.models.answers.kept import Kept, kept_cells
from bpserve.models.answers.predicting import Predictions, predict
from bpserve.models.errors import InputError
from bpserve.models.export import bundle
from bpserve.models.fields.sentences import SentenceEncoder
from bpserve.models.formats.parsed import Expected
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions, PredictOptions, TrainOptions
from bpserve.models.table.cells import plain
from bpserve.models.targets.labels import label_text

Location = str | os.PathLike[str]
Kind = TypeVar("Kind", bound=FileOptions)


@dataclass(frozen=True, kw_only=True)
class _Training(FileOptions, TrainOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class _Predicting(FileOptions, PredictOptions):
    pass


_PLAIN = _Predicting()
_SHAPES = ("fields", "vector_length", "classes", "nesting", "weights")


def _limits() -> Limits:
    """A server's limits on a model's shape. Those on a request's size have nobody to protect."""
    shapes: dict[str, Any] = {
        name: int(os.environ.get(f"BPSERVE_MAX_{name.upper()}") or getattr(Limits, name))
        for name in _SHAPES
    }
    sizes = ("cells", "records", "answers", "reply_bytes", "unpacked_bytes")
    unlimited: dict[str, Any] = dict.fromkeys(sizes, sys.maxsize >> 8)
    return Limits(**shapes | unlimited)


def _sentence_encoder() -> SentenceEncoder:
    from bpserve.models.pretrained.encoder import load_sentence_encoder
    from bpserve.models.pretrained.files import DEFAULT_ENCODER

    return load_sentence_encoder(os.environ.get("BPSERVE_TEXT_ENCODER") or DEFAULT_ENCODER)


def _checked(kind: type[Kind], given: dict[str, Any]) -> Kind:
    from bpserve.models.validation import validate, without_nulls  # pydantic is slow to import

    # JSON has only text for keys, but a program's labels and column names may be numbers.
    given = {
        name: {label_text(plain(key)): item for key, item in one.items()}
        if isinstance(one, dict)
        else one
        for name, one in given.items()
    }
    return validate(kind, without_nulls(kind, given))


class Model:
    """A trained classifier, from `train` or `load`. Any number of threads may share one."""

    def __init__(self, model: core.Model) -> None:
        self._model, self._limits = model, _limits()

    def __repr__(self) -> str:
        model = self._model
        return f"<bpserve.Model of {model.target!r}, with {len(model.classes)} classes>"

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self.to_bytes(),)  # a bundle opens in later releases too

    @cached_property
    def report(self) -> dict[str, Any]:
        """What `/train` answers, less what only a server knows."""
        return copy.deepcopy(dict(self._model.report))

    @cached_property
    def _expected(self) -> Expected:
        return Expected.for_schema(self._model.schema, self._model.target)

    def predict(self, data: Data, **options: Any) -> dict[str, Any]:
        """What `/predict` answers, for the same options."""
        predictions, kept, asked = self._predict(data, options)
        return as_document(predictions, kept, None, asked.top_k)

    def predict_csv(self, data: Data, output: Location | IO[bytes], **options: Any) -> list[Any]:
        """Write the predictions as CSV to a path or a binary file, and return the warnings."""
        from bpserve.models.answers.sheets import as_csv

        predictions, kept, asked = self._predict(data, options)
        write = Path(output).write_bytes if isinstance(output, str | os.PathLike) else output.write
        write(as_csv(predictions, kept, asked.on_error == "record", asked.top_k))
        return predictions.diagnostics.warnings

    def _predict(self, data: Data, given: dict[str, Any]) -> tuple[Predictions, Kept, _Predicting]:
        options, limits = _checked(_Predicting, given) if given else _PLAIN, self._limits
        if type(data) is not list and is_file(data):
            data = open_body(data, options.charset, limits)
        parsed = read(data, options, self._expected.keeping(options.keep), limits)
        kept = kept_cells(parsed, options.keep, limits) if options.keep else {}
        with parsed:
            predictions = predict(self._model, parsed.table, options, limits, _sentence_encoder)
        predictions.diagnostics.warnings += parsed.notes
        return predictions, kept, options

    def rules(self) -> str:
        """The IF-THEN rules as text, for a model that was trained with `rules=True`."""
        from bpserve.models.rules.rendering import as_text

        if self._model.rules is None:
            raise InputError("no_rules", "This model has no rules. Train it with rules=True.")
        return as_text(self._model.rules, self._model.classes)

    def to_bytes(self) -> bytes:
        """The bundle, which `load` opens and a server imports."""
        return bundle.dumps(self._model)

    def save(self, path: Location) -> None:
        """A reader of `path` finds the old bundle or the new one, never a part."""
        path = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, path.name)).write_bytes(self.to_bytes())
            draft.replace(path)


def train(data: Data, **options: Any) -> Model:
    """Train on labelled records, with the options of `/train`."""
    from threadpoolctl import threadpool_limits

    from bpserve.models import pipeline
    from bpserve.models.training.loop import Runtime

    limits = _limits()
    if is_file(data):
        data = open_body(data, options.get("charset"), limits)
        # A JSON file may be a whole request, of which only the model's name means nothing here.
        options = {key: one for key, one in data.options.items() if key != "model"} | options
    checked = _checked(_Training, options)
    parsed = read(data, checked, Expected.for_training(checked), limits)
    runtime = Runtime(sentence_encoder=_sentence_encoder)
    with parsed, threadpool_limits(1):  # more threads are slower here, and change the result
        return Model(pipeline.train(parsed.table, checked, limits, runtime, parsed.notes).model)


def load(source: Location | IO[bytes] | bytes) -> Model:
    """Open a bundle of any release, from a path, a file or bytes. Nothing in it is executed."""
    if isinstance(source, str | os.PathLike):
        source = Path(source).read_bytes()
    packed = bytes(source.read() if hasattr(source, "read") else source)
    return Model(bundle.loads_untrusted(packed, _limits()))
