"""Records, an in-process shortcut to the core, and real servers."""

import contextlib
import io
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import openpyxl
import psutil
import psycopg
import requests

from bpserve.models.errors import Diagnostics
from bpserve.models.fields.drift import drift
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.reading import Body
from bpserve.models.limits import Limits
from bpserve.models.pipeline import train
from bpserve.models.table.columns import Table
from bpserve.models.training.loop import Runtime
from bpserve.models.validation import validate
from bpserve.service.app import create_app
from bpserve.service.jobs.runner import Runner
from bpserve.service.options import TrainRequest
from bpserve.service.settings import Settings

ROOT = Path(__file__).parent.parent
BPSERVE = str(Path(sys.executable).with_name("bpserve"))
XOR = [{"a": a, "b": b, "label": a != b} for a in (0, 1) for b in (0, 1)]
QUICK = {"recipe": "fast"}
ENDLESS = {"params": {"epochs": 10_000_000}}


def customers(rows=400, seed=0):
    """Free customers under 40 leave, and so do those who spend over 90."""
    rng = np.random.default_rng(seed)
    records = []
    for _ in range(rows):
        age, spend = int(rng.integers(18, 80)), round(float(rng.uniform(0, 100)), 2)
        plan = str(rng.choice(["free", "pro", "team"]))
        left = (plan == "free" and age < 40) or spend > 90
        spend = None if spend < 90 and rng.random() < 0.1 else spend
        records.append({"age": age, "plan": plan, "spend": spend, "label": left})
    return records


def as_csv(records, separator=","):
    rows = [list(records[0]), *(record.values() for record in records)]
    return "".join(separator.join("" if c is None else str(c) for c in row) + "\n" for row in rows)


def with_ids(records, start=0):
    return [{"ref": f"r/{at}", **one} for at, one in enumerate(records, start)]


def unlabelled(records):
    return [{key: cell for key, cell in one.items() if key != "label"} for one in records]


def workbook(rows, *more_sheets):
    book = openpyxl.Workbook()
    for index, sheet_rows in enumerate((rows, *more_sheets)):
        sheet = book.create_sheet() if index else book.active
        for row in sheet_rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def table(records):
    return Table.from_records(records, Limits())


def read_training(source, data, limits):
    body = Body(source, data, limits)
    request = validate(TrainRequest, body.options)
    return request, body.table(request, Expected.for_training(request))


def fit(records, cores=1, **options):
    return train(
        table(records), validate(TrainRequest, options), Limits(), Runtime(cores=cores)
    ).model


def read(model, records, diagnostics=None):
    diagnostics = diagnostics or Diagnostics()
    values = model.schema.read(table(records), diagnostics, Limits())
    diagnostics.raise_errors()
    return values


def probabilities(model, records):
    return model.probabilities(read(model, records))


def labels(model, records):
    return [model.classes[index] for index in model.decide(probabilities(model, records))]


def accuracy(model, records):
    return np.mean(np.equal(labels(model, records), [record["label"] for record in records]))


def drifted(model, records):
    cells = model.schema.bind(table(records), Diagnostics(), Limits())
    report = drift(model.schema, model.profiles, read(model, records), cells)
    return [entry["field"] for entry in report if entry["drifted"]]


class _Near(float):
    def __eq__(self, other):
        return isinstance(other, float) and abs(self - other) < 1e-4


def rounded(text):
    """A reply's text, less the last digits that depend on how many rows were scored at once."""
    parts = re.split(r"(-?\d+\.\d+(?:e-?\d+)?|\de-\d+)", text)
    return [_Near(part) if at % 2 else part for at, part in enumerate(parts)]


def codes(document):
    return [warning["code"] for warning in document["warnings"]]


def unique_name():
    return f"m{uuid.uuid4().hex[:10]}"


def eventually(condition, seconds=40):
    """The condition's first true result. The time allowed is a guard against hanging."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(requests.ConnectionError):
            if result := condition():
                return result
        time.sleep(0.03)
    raise AssertionError("the condition never held")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def clean_environment(**settings):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("BPSERVE_")
    }
    return inherited | {
        f"BPSERVE_{name.upper()}": str(value)
        for name, value in settings.items()
        if value is not None
    }


class Caller:
    """The calls that tests make often, over a subclass's `request`."""

    def get(self, path, **arguments):
        return self.request("GET", path, **arguments)

    def post(self, path, document=None, **arguments):
        if document is not None:
            arguments["data"] = json.dumps(document)
        return self.request("POST", path, **arguments)

    def train(self, records, **options):
        reply = self.post(
            "/train", {"model": unique_name(), **QUICK, **options, "records": records}
        )
        assert reply.status_code == 201, reply.text
        return reply.json()

    def submit(self, records, **options):
        reply = self.post(
            "/train?wait=0", {"model": unique_name(), **QUICK, **options, "records": records}
        )
        assert reply.status_code in (201, 202), reply.text
        return reply.headers["X-Job-ID"]

    def job(self, job_id, *statuses):
        def look():
            job = self.get(f"/jobs/{job_id}").json()
            return job if job["status"] in statuses else None

        return eventually(look)

    def predict(self, model, records, **options):
        reply = self.post("/predict", {"model": model, **options, "records": records})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def point(self, model, version, alias="live"):
        return self.request("PUT", f"/models/{model}/aliases/{alias}", json={"version": version})


class Server(Caller):
    """`bpserve serve` (or `worker`) in a process group of its own."""

    def __init__(self, folder, command="serve", prefix=(), **settings):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder / "log"
        self._command = [*prefix, BPSERVE, command]
        self._settings = {
            "port": self.port,
            "workers": 1,
            "trainers": 1,
            "drain_seconds": 0,
            **settings,
        }
        self.headers = (
            {"Authorization": f"Bearer {settings['api_key']}"} if "api_key" in settings else {}
        )

    def start(self, wait=True):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.folder,
                env=clean_environment(**self._settings),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self.wait_until_ready() if wait and self._command[-1] == "serve" else self

    def wait_until_ready(self):
        eventually(lambda: self.process.poll() is not None or self.get("/readyz").ok)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def signal_all(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    def faults(self):
        """What it has logged that nobody foresaw."""
        return re.findall(r'.*(?:Traceback|"level":"error").*', self.log.read_text())

    def children(self, trainers):
        found = []
        for child in psutil.Process(self.process.pid).children():
            with contextlib.suppress(psutil.Error):
                command = child.cmdline()
                if command and ("bpserve.service.jobs.trainer" in command) == trainers:
                    found.append(child)
        return found

    def request(self, method, path, headers=None, **arguments):
        headers = self.headers | (headers or {})
        return requests.request(method, self.url + path, headers=headers, timeout=100, **arguments)

    def holds(self, word):
        """Whether SQLite's files have it anywhere, or any of PostgreSQL's rows does."""
        if (url := self._settings.get("database_url")) is None:
            paths = list(self.folder.rglob("bpserve.sqlite*"))
            return any(word.encode() in path.read_bytes() for path in paths)
        with psycopg.connect(url) as connection:
            tables = connection.execute(
                "SELECT schemaname || '.' || tablename FROM pg_tables "
                "WHERE schemaname IN ('public', 'dbos')"
            ).fetchall()
            rows = [
                connection.execute(f"SELECT t::text FROM {name} t").fetchall() for (name,) in tables
            ]
        return any(form in str(rows) for form in (word, word.encode().hex()))


class _TestClientAdapter(requests.adapters.BaseAdapter):
    def __init__(self, app):
        self._app = app

    def send(self, request, **_):
        body = request.body.read() if hasattr(request.body, "read") else request.body
        answer = self._app.test_client().open(
            request.path_url, method=request.method, headers=dict(request.headers), data=body
        )
        reply = requests.Response()
        reply.status_code, reply.url, reply.request = answer.status_code, request.url, request
        reply.headers.update(answer.headers)
        reply.raw, reply.encoding = io.BytesIO(answer.data), "utf-8"
        return reply

    def close(self):
        pass


class Local(Caller):
    """The Flask app in this process. It runs each job at once, unless `holds_jobs` is set."""

    def __init__(self, folder, **settings):
        self.folder, self.holds_jobs = folder, False
        self.app = create_app(Settings(data_dir=folder, **settings))
        self.service = self.app.extensions["bpserve"]
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.mount("http://", _TestClientAdapter(self.app))
        submit = self.service.submit

        def submit_and_run(*arguments):
            job_id = submit(*arguments)
            if not self.holds_jobs:
                self.run(job_id)
            return job_id

        self.service.submit = submit_and_run

    def run(self, job_id):
        Runner(self.service.settings, self.service.database, self.service.jobs).run(job_id, {})
        return self.get(f"/jobs/{job_id}").json()

    def request(self, method, path, **arguments):
        return self._session.request(method, f"http://localhost{path}", **arguments)


def problem(reply, status, code):
    assert reply.headers["Content-Type"] == "application/problem+json", reply.text
    document = reply.json()
    assert (reply.status_code, document["status"], document["code"]) == (status, status, code), (
        document
    )
    return document
