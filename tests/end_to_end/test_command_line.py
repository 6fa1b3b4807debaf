import json
import signal
import subprocess

import pytest

from tests.support import BPSERVE, ROOT, clean_environment, eventually, unique_name

PENGUINS = str(ROOT / "examples/penguins.csv")


@pytest.fixture
def run(server, tmp_path):
    def run_command(*arguments, status=0, stdin=None):
        ended = subprocess.run(
            [BPSERVE, *arguments],
            cwd=tmp_path,
            env=clean_environment(url=server.url),
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert ended.returncode == status, ended.stderr
        return ended.stderr if status else ended.stdout

    return run_command


def test_from_a_file_to_predictions(run, tmp_path):
    model = unique_name()
    report = run(
        "train", PENGUINS, "--target", "species", "--model", model, "--rules", "--recipe", "fast"
    )
    assert all(word in report for word in ("Accuracy", "baseline", "Chinstrap", "rule(s)"))
    assert "THEN" in run("rules", model)
    assert "drift" in run("evaluate", PENGUINS, "--model", model)

    text = (ROOT / "examples/penguins.csv").read_text()
    lines = run("predict", "-", "--model", model, "--keep", "species", stdin=text).splitlines()
    assert (len(lines), lines[1][:14]) == (345, "Adelie,Adelie,")
    assert (
        len(json.loads(run("predict", PENGUINS, "--model", model, "--json"))["predictions"]) == 344
    )

    run("export", model, "-o", "saved.bpserve")
    assert json.loads(run("import", "saved.bpserve", "--model", model, "--json"))["version"] == 2
    assert "version 1" in run("rollback", model)
    assert "version 2" in run("promote", model, "2")
    assert model in run("models")
    assert "live" in run("models", model)

    saved = (tmp_path / "saved.bpserve").read_bytes()
    assert "no model" in run("export", "nobody", "-o", "saved.bpserve", status=1)
    assert (tmp_path / "saved.bpserve").read_bytes() == saved


def test_errors_go_to_stderr(run):
    assert "Did you mean 'species'" in run("train", PENGUINS, "--target", "specis", status=1)


def test_ctrl_c_cancels_the_job(server):
    command = [
        BPSERVE,
        "train",
        PENGUINS,
        "-t",
        "species",
        "--set",
        "params.epochs=10000000",
        "--url",
        server.url,
    ]
    with subprocess.Popen(
        command,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        (job,) = eventually(
            lambda: [
                job
                for job in server.get("/jobs?status=running").json()["jobs"]
                if "epoch" in job["progress"]
            ]
        )
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert server.get(f"/jobs/{job['id']}").json()["status"] == "cancelled"
