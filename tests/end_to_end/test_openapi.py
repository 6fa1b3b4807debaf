import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT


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
