"""Trainers that are stuck or busy."""

import psutil
import pytest

from tests.support import ENDLESS, XOR, eventually

pytestmark = pytest.mark.slow


def test_a_stuck_trainer_obeys_cancellation_and_the_time_limit(start):
    server = start(max_job_seconds=4)
    for is_cancelled in (True, False):
        job = server.submit(XOR, **ENDLESS)
        eventually(lambda job=job: "epoch" in (server.get(f"/jobs/{job}").json()["progress"] or {}))
        (trainer,) = server.children(trainers=True)
        trainer.suspend()
        if is_cancelled:
            server.request("DELETE", f"/jobs/{job}")
        else:
            assert server.job(job, "failed")["error"]["code"] == "time_limit"
        eventually(
            lambda trainer=trainer: (
                not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE
            )
        )


def test_a_quick_job_overtakes_long_ones(start):
    server = start(spare_trainer=True)
    running, waiting = (server.submit(XOR, **ENDLESS) for _ in range(2))
    server.job(running, "running")
    assert [server.train(XOR)["version"] for _ in range(2)] == [1, 1]
    statuses = [server.get(f"/jobs/{job}").json()["status"] for job in (running, waiting)]
    assert statuses == ["running", "queued"]


def test_a_quick_job_is_the_next_to_run(server):
    running, waiting = (server.submit(XOR, **ENDLESS) for _ in range(2))
    server.job(running, "running")
    quick = server.submit(XOR)
    eventually(lambda: "curve" in server.get(f"/jobs/{running}").json()["progress"])
    server.request("DELETE", f"/jobs/{running}")
    server.job(quick, "succeeded")
    server.job(waiting, "running")
