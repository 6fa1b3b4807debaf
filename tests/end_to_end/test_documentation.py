"""The documentation's examples, run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bpserve.service.settings import Settings
from tests.support import BPSERVE, ROOT, clean_environment

pytestmark = pytest.mark.slow


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def test_the_examples_run(start, tmp_path):
    (tmp_path / "models.py").write_text("raise SystemExit('the wrong models module')")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    server = start(folder=tmp_path)
    environment = clean_environment(url=server.url)
    environment["PATH"] = f"{Path(BPSERVE).parent}:{environment['PATH']}"

    def run(*command):
        command = [part.replace("localhost:8000", f"localhost:{server.port}") for part in command]
        ended = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, (command, ended.stderr)
        return ended.stdout

    def shell(block):
        return run("bash", "-ec", 'curl() { command curl -sS --fail "$@"; echo; }\n' + block)

    first_calls = [block for block in examples("README.md", "sh") if block.startswith("curl")]
    trained, predicted, _, routed = map(json.loads, shell("".join(first_calls)).splitlines())
    assert routed["predictions"][0]["label"] == "billing"
    assert routed["predictions"][0]["words"]["message"][0]["word"] in ("charged", "refund")
    assert trained["metrics"]["accuracy"] > 0.95
    assert predicted["predictions"][0]["label"] == "Gentoo"
    for page in (
        "README.md",
        "docs/api.md",
        "docs/rules.md",
        "docs/clients.md",
        "docs/protocols.md",
        "docs/remembering.md",
        "docs/library.md",
    ):
        for language, block in re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.S):
            if language == "python":
                run(sys.executable, "-c", block)
            elif block.startswith(("curl", "bpserve")) and block not in first_calls:
                shell(block)


def test_every_setting_is_documented():
    text = (ROOT / "docs/deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"`BPSERVE_{name.upper()}`" not in text] == []
