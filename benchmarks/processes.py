"""Starting servers on one core, and loading them from another."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests

SERVER_CORE, CLIENT_CORE = "0", "1"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(
    command: list, folder, cores: str = SERVER_CORE, **environment
) -> Iterator[psutil.Process]:
    process = subprocess.Popen(
        ["taskset", "-c", cores, *map(str, command)],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield psutil.Process(process.pid)
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def wait_for(url: str, body: bytes | None = None) -> None:
    deadline, headers = time.monotonic() + 90, {"Content-Type": "application/json"}
    while time.monotonic() < deadline:
        with contextlib.suppress(requests.ConnectionError):
            if requests.request("POST" if body else "GET", url, data=body, headers=headers).ok:
                return
        time.sleep(0.02)
    raise TimeoutError(url)


def serve_command(port: int, program: str | None = None) -> list:
    return [program or Path(sys.executable).with_name("bpserve"), "serve", "--port", port]


@contextlib.contextmanager
def bpserve(
    cores: str = SERVER_CORE, program: str | None = None, **environment
) -> Iterator[tuple[str, psutil.Process]]:
    """The default server on an empty folder, after one job has shown that its trainer is up."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory() as folder,
        running(serve_command(port, program), folder, cores, **environment) as process,
    ):
        wait_for(f"{url}/readyz")
        key = {"Authorization": f"Bearer {environment.get('BPSERVE_API_KEY')}"}
        records = [{"x": 0, "label": 0}, {"x": 1, "label": 1}]
        requests.post(f"{url}/train", json=records, headers=key).raise_for_status()
        yield url, process


def memory(process: psutil.Process, with_trainers: bool = True) -> float:
    """The proportional set size of a process and its children, in MB."""
    total = 0
    for member in (process, *process.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            if with_trainers or "bpserve.service.jobs.trainer" not in member.cmdline():
                total += member.memory_full_info().pss
    return total / 1e6


@dataclass
class Load:
    rate: float
    p99_ms: float


def wrk(
    url: str,
    bodies: list[bytes],
    headers: dict | None = None,
    seconds: int = 4,
    connections: int = 16,
) -> Load:
    """The connections post the bodies in turn. Any failed request is an error."""
    with tempfile.TemporaryDirectory() as folder:
        for index, body in enumerate(bodies):
            Path(folder, str(index)).write_bytes(body)
        script = Path(folder, "post.lua")
        script.write_text(f"""
            local requests, turn = {{}}, 0
            function init()
              for index = 1, {len(bodies)} do
                local file = io.open("{folder}/" .. (index - 1), "rb")
                requests[index] = wrk.format("POST", nil, nil, file:read("*a"))
                file:close()
              end
            end
            function request() turn = turn % #requests + 1; return requests[turn] end
        """)
        command = [
            "taskset",
            "-c",
            CLIENT_CORE,
            "wrk",
            "-t1",
            f"-c{connections}",
            "--latency",
            "-s",
            script,
        ]
        for name, value in ({"Content-Type": "application/json"} | (headers or {})).items():
            command += ["-H", f"{name}: {value}"]
        for duration in (1, seconds):  # the first run warms up
            output = subprocess.check_output([*command, f"-d{duration}s", url], text=True)
    if "Non-2xx" in output or "Socket errors" in output:
        raise RuntimeError(output)
    number, unit = re.search(r"99%\s+([\d.]+)(\w+)", output).groups()
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", output)[1])
    return Load(rate, float(number) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit])
