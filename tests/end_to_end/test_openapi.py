import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_the_docs_page_needs_no_other_host(server):
    page = server.get("/docs")
    assert "/openapi.json" in page.text
    assert 'src="http' not in page.text
    assert server.get("/docs/static/swagger-ui-bundle.js").ok


def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(start, tmp_path):
    server = start(max_job_seconds=2)
    bundle = (ROOT / "tests/fixtures/format_1.bpserve").read_bytes()
    assert server.post("/models/default/import", data=bundle).ok
    checks = "not_a_server_error,status_code_conformance,"
    checks += "content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    options = [
        "--checks",
        checks,
        "--phases",
        "examples,fuzzing",
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
    ]
    options += ["--max-examples", os.environ.get("FUZZ_EXAMPLES", "8")]
    # Deleting comes last, so that the other routes have a model to answer about.
    for selection in ("--exclude-method", "--include-method"):
        ended = subprocess.run(
            [*command, *options, selection, "DELETE"], cwd=tmp_path, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stdout + ended.stderr
    assert '"error"' not in server.log.read_text()


GENERATED_CALLS = """
import sys
from made import Client
from made.api.jobs import train
from made.api.predictions import predict_records
from made.models import PredictRequest, TrainRequest

def body(kind, **document):
    return kind.from_dict({"model": "generated", **document})

client = Client(sys.argv[1], raise_on_unexpected_status=True)
records = [{"a": a, "b": b, "odd": a != b} for a in (0, 1) for b in (0, 1)]
train.sync(client=client, body=body(TrainRequest, records=records, target="odd"))
version = train.sync(client=client, body=body(TrainRequest, records=records))
reply = predict_records.sync(client=client, body=body(PredictRequest, records=records[1:2]))
print(version.target, reply.version, reply.predictions[0].label)
"""


def test_a_generated_client_trains_and_predicts(server, tmp_path):
    (tmp_path / "quick.yaml").write_text("post_hooks: []")
    generate = [
        Path(sys.executable).with_name("openapi-python-client"),
        "generate",
        "--meta",
        "none",
    ]
    generate += [
        "--url",
        f"{server.url}/openapi.json",
        "--output-path",
        "made",
        "--config",
        "quick.yaml",
    ]
    for command in (generate, [sys.executable, "-c", GENERATED_CALLS, server.url]):
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        assert "Endpoint will not be generated" not in ended.stdout + ended.stderr
    assert ended.stdout.split() == ["odd", "2", "True"]
