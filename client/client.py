"""The client."""

import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, Literal, Self, overload
from urllib.parse import quote

import msgspec
import requests

from bpserve.client import payloads
from bpserve.client.errors import BpserveError, StatusError
from bpserve.client.payloads import Data, Payload
from bpserve.client.rows import without_header
from bpserve.client.splitting import PART_BYTES, split
from bpserve.client.transport import Transport

Document = dict[str, Any]
Reference = int | str

DEFAULT_URL = "http://127.0.0.1:8000"

_CANCELLED = {"status": 409, "code": "job_cancelled", "detail": "The job was cancelled."}
_OUTCOME_DELETED = {
    "status": 410,
    "code": "outcome_deleted",
    "detail": "The job has ended, but its model or version has since been deleted.",
}


class Client:
    """Options are those of the HTTP API, as keywords, and replies are its JSON, as dicts.

    `url` and `key` default to BPSERVE_URL, and BPSERVE_API_KEY or BPSERVE_PREDICT_KEY.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 3,
    ) -> None:
        url = url or os.environ.get("BPSERVE_URL") or DEFAULT_URL
        key = key or os.environ.get("BPSERVE_API_KEY") or os.environ.get("BPSERVE_PREDICT_KEY")
        self._transport = Transport(url, key, timeout, retries)
        self._longest_wait = min(20, timeout / 2)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def _json(
        self, method: str, path: str, payload: Payload | None = None, **params: Any
    ) -> Document:
        return _document(self._transport.request(method, path, payload, params))

    def train(
        self,
        data: Data = (),
        *,
        on_progress: Callable[[Document], None] | None = None,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Document:
        """Train a version and wait for it. Ctrl-C cancels the job."""
        job = self.submit(data, idempotency_key=idempotency_key, **options)
        try:
            return self.wait(job["id"], on_progress)
        except KeyboardInterrupt:
            with contextlib.suppress(BpserveError):
                self.cancel(job["id"])
            raise

    def submit(
        self, data: Data = (), *, idempotency_key: str | None = None, **options: Any
    ) -> Document:
        """Queue a training job and return it at once."""
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        with payloads.whole(data, options) as payload:
            response = self._transport.request("POST", "/train", payload, {"wait": 0}, headers)
        if response.status_code == 202:
            return _document(response)
        return self.job(response.headers["X-Job-ID"])

    def wait(self, job_id: str, on_progress: Callable[[Document], None] | None = None) -> Document:
        """The version that a job makes. `on_progress` gets the job a few times a second."""
        while True:
            job = self._json(
                "GET", _path("jobs", job_id), wait=0.25 if on_progress else self._longest_wait
            )
            if on_progress is not None:
                on_progress(job)
            if job["result"] is not None:
                return dict(job["result"])
            if job["status"] == "cancelled":
                raise StatusError(_CANCELLED)
            if job["status"] in ("succeeded", "failed"):
                raise StatusError(job["error"] or _OUTCOME_DELETED)

    def predict(self, data: Data, *, batch_size: int = 10_000, **options: Any) -> Document:
        """Classify records. A large input goes in batches, all to the same version."""
        whole, *others = self.predict_batches(data, batch_size=batch_size, **options)
        for reply in others:
            whole["predictions"] += reply["predictions"]
            whole["warnings"] += reply["warnings"]
        whole["warnings"] = list({item["message"]: item for item in whole["warnings"]}.values())
        return whole

    def predict_batches(
        self, data: Data, *, batch_size: int = 10_000, **options: Any
    ) -> Iterator[Document]:
        """One reply for each batch, for inputs too large to hold the answers to."""
        done = 0
        for payload, records, lines_before in self._batches(data, batch_size, options):
            with _renumbering(done, lines_before):
                reply = _document(self._post_batch(payload))
            _check_count(len(reply["predictions"]), records)
            options["version"] = reply["version"]
            if options.get("on_error") == "record":
                for prediction in reply["predictions"]:
                    if "error" in prediction:
                        prediction["error"]["record"] += done
            done += len(reply["predictions"])
            yield reply

    def predict_csv(
        self, data: Data, output: IO[bytes], *, batch_size: int = 10_000, **options: Any
    ) -> list[Document]:
        """Write the predictions to `output` as CSV, in constant memory, and return the warnings."""
        warnings: dict[str, Document] = {}
        done, is_first = 0, True
        for payload, records, lines_before in self._batches(data, batch_size, options):
            with _renumbering(done, lines_before):
                response = self._post_batch(payload, Accept="text/csv")
            options["version"] = int(response.headers["X-Model-Version"])
            _check_count(answers := int(response.headers["X-Record-Count"]), records)
            done += answers
            output.write(response.content if is_first else without_header(response.content))
            is_first = False
            for warning in json.loads(response.headers.get("X-Warnings", "[]")):
                if len(warnings) < 100:
                    warnings[warning["message"]] = warning
        return list(warnings.values())

    def _post_batch(self, payload: Payload, **headers: str) -> requests.Response:
        """With a key, so that a retry gets the same ids and is remembered once."""
        headers["Idempotency-Key"] = uuid.uuid4().hex
        return self._transport.request("POST", "/predict", payload, None, headers)

    def _batches(
        self, data: Data, size: int, options: Document
    ) -> Iterator[tuple[Payload, int | None, int]]:
        """Each body, the records in it, and the lines before it.

        Reads `options` anew for each batch, so that the caller can pin the version in between.
        """
        if not payloads.is_file(data):
            for records in payloads.in_batches(payloads.records_of(data), size, PART_BYTES):
                yield payloads.json_payload(records, options), len(records), 0
            return

        def ask_server(start: bytes) -> Document:
            return self._json("POST", "/predict/layout", payloads.file_payload(start, options))

        with payloads.opened(data) as file:
            for part in split(file, options.get("charset"), ask_server):
                given = options if part.layout is None else {**options, "layout": part.layout}
                payload = payloads.file_payload(part.body, given, part.media_type)
                yield payload, part.records, part.lines_before

    def evaluate(
        self, data: Data, model: str = "default", version: Reference = "live", **options: Any
    ) -> Document:
        """Drift against training and, where the records have labels, metrics."""
        with payloads.whole(data, options) as payload:
            return self._json("POST", _version(model, version, "evaluate"), payload)

    def outcomes(self, data: Data, model: str = "default", **options: Any) -> Document:
        """Report true classes: records or a file with `id`, `label` and perhaps `at`."""
        with payloads.whole(data, options, "outcomes") as payload:
            return self._json("POST", _path("models", model, "outcomes"), payload)

    def performance(self, model: str = "default", by: str = "day") -> Document:
        return self._json("GET", _path("models", model, "performance"), by=by)

    def records(self, model: str = "default", order: str = "newest") -> Iterator[Document]:
        """The order "unsure" gives those with no outcome, and "labelled" those with one."""
        return self._pages("records", _path("models", model), order=order)

    def record(self, model: str, record_id: str, *, explain: bool = False) -> Document:
        return self._json("GET", _path("models", model, "record"), id=record_id, explain=explain)

    def compare(
        self, model: str, version: Reference, against: Reference = "live", **options: Any
    ) -> Document:
        """Replay the latest remembered predictions through two versions."""
        path = _path("models", model, "compare")
        return self._json("GET", path, version=version, against=against, **options)

    def rename_classes(self, model: str, new_names: Mapping[Any, Any]) -> Document:
        """Rename or merge classes in what the model remembers, and in later outcomes."""
        payload = Payload(payloads.encode({"map": new_names}), "application/json")
        return self._json("POST", _path("models", model, "classes"), payload)

    def erase_record(self, model: str, record_id: str) -> None:
        self._delete(_path("models", model, "record"), id=record_id)

    def erase_records(self, model: str) -> None:
        self._delete(_path("models", model, "records"))

    @overload
    def rules(
        self, model: str = ..., version: Reference = ..., *, format: Literal["json"] = ...
    ) -> Document: ...
    @overload
    def rules(
        self,
        model: str = ...,
        version: Reference = ...,
        *,
        format: Literal["text", "sql"],
        **options: Any,
    ) -> str: ...
    def rules(
        self,
        model: str = "default",
        version: Reference = "live",
        *,
        format: str = "json",
        **options: Any,
    ) -> Document | str:
        """SQL takes a `dialect`, and text `derivation=True`."""
        response = self._transport.request(
            "GET", _version(model, version, "rules"), None, {"format": format, **options}
        )
        return _document(response) if format == "json" else response.text

    def network(self, model: str = "default", version: Reference = "live") -> Document:
        """The weights, and how each input is computed."""
        return self._json("GET", _version(model, version, "network"))

    def export(
        self, model: str = "default", version: Reference = "live", *, format: str = "bundle"
    ) -> bytes:
        """A version as a `bundle` for `import_bundle`, or as an `onnx` graph."""
        return self._transport.request(
            "GET", _version(model, version, "export"), None, {"format": format}
        ).content

    def import_bundle(
        self, bundle: bytes, model: str, *, promote: bool | str = "auto", allow: Sequence[str] = ()
    ) -> Document:
        payload = payloads.file_payload(bundle, {"promote": promote, "allow": list(allow)})
        path = _path("models", model, "import")
        return _document(self._transport.request("POST", path, payload, repeatable=False))

    def models(self) -> list[Document]:
        return list(self._pages("models"))

    def model(self, model: str) -> Document:
        return self._json("GET", _path("models", model))

    def version(self, model: str = "default", version: Reference = "live") -> Document:
        return self._json("GET", _version(model, version))

    def set_alias(self, model: str, alias: str, version: Reference) -> Document:
        payload = Payload(payloads.encode({"version": version}), "application/json")
        return self._json("PUT", _path("models", model, "aliases", alias), payload)

    def promote(self, model: str, version: Reference) -> Document:
        return self.set_alias(model, "live", version)

    def rollback(self, model: str) -> Document:
        """Point `live` back at the version that it pointed to before."""
        previous = self.model(model)["previous_live"]
        if previous is None:
            raise BpserveError(
                f"No earlier version of {model!r} has been live. Promote one by number."
            )
        return self.promote(model, previous)

    def delete_alias(self, model: str, alias: str) -> None:
        self._delete(_path("models", model, "aliases", alias))

    def delete_version(self, model: str, version: Reference) -> None:
        self._delete(_version(model, version))

    def delete_model(self, model: str) -> None:
        self._delete(_path("models", model))

    def _delete(self, path: str, **params: Any) -> None:
        response = self._transport.request("DELETE", path, params=params, repeatable=False)
        if response.status_code != 204:
            raise _foreign_reply(response)

    def jobs(self, status: str | None = None) -> Iterator[Document]:
        """The newest first."""
        return self._pages("jobs", status=status)

    def job(self, job_id: str) -> Document:
        return self._json("GET", _path("jobs", job_id))

    def cancel(self, job_id: str) -> Document:
        return self._json("DELETE", _path("jobs", job_id))

    def erase_job(self, job_id: str) -> None:
        """Delete a job with its result or error, cancelling it first if need be."""
        self._delete(_path("jobs", job_id), erase="true")

    def is_alive(self) -> bool:
        return self._answers("/healthz")

    def is_ready(self) -> bool:
        return self._answers("/readyz")

    def _answers(self, path: str) -> bool:
        try:
            return self._transport.request("GET", path, repeatable=False).ok
        except BpserveError:
            return False

    def metrics(self) -> str:
        return self._transport.request("GET", "/metrics").text

    def openapi(self) -> Document:
        return self._json("GET", "/openapi.json")

    def _pages(self, resource: str, parent: str = "", **params: Any) -> Iterator[Document]:
        while True:
            page = self._json("GET", f"{parent}/{resource}", **params)
            yield from page[resource]
            if page["next"] is None:
                return
            params["after"] = page["next"]


def _document(response: requests.Response) -> Document:
    try:
        return msgspec.json.decode(response.content, type=dict)
    except msgspec.DecodeError:
        raise _foreign_reply(response) from None


def _foreign_reply(response: requests.Response) -> BpserveError:
    return BpserveError(f"{response.url} did not answer as bpserve does.")


def _path(*segments: Reference) -> str:
    for segment in segments:
        # These would address something else, even escaped: proxies unescape and tidy a path.
        if not str(segment).strip(".") or "/" in str(segment) or "\\" in str(segment):
            raise BpserveError(f"{segment!r} is not a name.")
    return "".join("/" + quote(str(segment), safe="") for segment in segments)


def _version(model: str, version: Reference, *more: str) -> str:
    return _path("models", model, "versions", version, *more)


def _check_count(answers: int, records: int | None) -> None:
    if records is not None and answers != records:
        raise BpserveError(
            f"The server gave {answers:,} answers to a batch of {records:,} records, so they "
            "cannot be matched to each other."
        )


@contextlib.contextmanager
def _renumbering(records: int, lines: int) -> Iterator[None]:
    """Make an error in a later batch count records and lines from the start of the input."""
    try:
        yield
    except StatusError as error:
        raise error.shifted(records, lines) from None
