"""Bounded load on loopback: latency beside slow callers, memory over time, and failover.

python -m benchmarks.load [POSTGRESQL_URL]
"""

import contextlib
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import requests

from benchmarks import processes, report
from benchmarks.serving import RECORDS, body
from tests import costly
from tests.support import customers

LABELLED = [{**record, "label": int(record["f0"] > 0)} for record in RECORDS]
ENDLESS = {"model": "slow", "records": LABELLED[:50], "params": {"epochs": 10_000_000}}


def latency_beside_slow_callers(url: str) -> None:
    upload = b"x,label\n" + b"1.25,a\n2.50,b\n" * (200_000_000 // 14)
    with ThreadPoolExecutor(41) as pool, contextlib.ExitStack() as stack:
        waiting = [
            pool.submit(requests.post, f"{url}/train?wait=15", json=ENDLESS) for _ in range(40)
        ]
        for _ in range(20):
            address = "127.0.0.1", int(url.rpartition(":")[2])
            stalled = stack.enter_context(socket.create_connection(address))
            stalled.sendall(
                b"POST /train HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n"
            )
        time.sleep(1)
        csv = {"Content-Type": "text/csv"}
        large = pool.submit(requests.post, f"{url}/train?wait=0", upload, headers=csv)
        session, seconds = stack.enter_context(requests.Session()), []
        deadline = time.monotonic() + 12
        while not large.done() and time.monotonic() < deadline:
            started = time.perf_counter()
            session.post(f"{url}/predict", json=RECORDS[:1]).raise_for_status()
            seconds.append(time.perf_counter() - started)
            for probe in ("healthz", "readyz"):
                session.get(f"{url}/{probe}").raise_for_status()
        for call in (large, *waiting[::-1]):
            requests.delete(url + call.result().headers["Location"]).raise_for_status()
    print(
        "With 40 waiting, 20 stalled and a 200 MB upload: "
        f"p99 {1000 * np.quantile(seconds, 0.99):.0f} "
        f"ms, worst {1000 * max(seconds):.0f} ms, over {len(seconds)} predictions"
    )


def latency_beside_costly_bodies(url: str, server) -> None:
    requests.post(f"{url}/train", json={"model": "c", "records": customers()}).raise_for_status()
    dates = [
        {"on": f"{at % 28 + 1} March {1900 + at // 28 % 120} {at % 12 + 1}:{at % 60:02} PM"}
        for at in range(30_000)
    ]
    dated = [one | {"label": at % 2} for at, one in enumerate(dates[:90])]
    requests.post(f"{url}/train", json={"model": "d", "records": dated}).raise_for_status()
    bodies = {make.__name__: ("c", *make()) for make in costly.BODIES}
    bodies["spelt_out_dates"] = "d", "", body(dates[:27_000])
    bodies["a_million_records"] = "c", "", body([costly.ONE] * 1_000_000)
    rows, headers = [], {"Content-Type": "application/octet-stream"}
    with ThreadPoolExecutor(2) as pool, requests.Session() as session:
        for name, (model, query, data) in bodies.items():
            address = f"{url}/predict?model={model}{query}"
            began, seconds, memory = time.perf_counter(), [], [0.0]
            sent = pool.submit(requests.post, address, data, headers=headers, stream=True)
            while not sent.done():
                started = time.perf_counter()
                session.post(f"{url}/predict", json=RECORDS[:1]).raise_for_status()
                seconds.append(1000 * (time.perf_counter() - started))
                if len(seconds) % 10 == 1:
                    memory.append(sum(one.memory_info().rss for one in server.children(True)) / 1e6)
            took = time.perf_counter() - began
            sent.result().close()
            figures = took, max(memory) - memory[1], np.quantile(seconds, 0.99), max(seconds)
            rows.append(
                [
                    f"`{name}`",
                    f"{len(data) / 1e3:,.0f}",
                    sent.result().status_code,
                    f"{took:.2f}",
                    *(f"{one:.0f}" for one in figures[1:]),
                ]
            )
    report.table(
        [
            "Body",
            "KB",
            "Status",
            "Seconds",
            "More memory (MB)",
            "Others' p99 (ms)",
            "Their worst (ms)",
        ],
        rows,
    )


def memory_over_time(url: str, server) -> None:
    bundle = requests.get(f"{url}/models/default/versions/live/export").content
    bodies = [body({"model": f"m{index}", "records": RECORDS[:10]}) for index in range(200)]
    for index in range(200):
        requests.post(f"{url}/models/m{index}/import", data=bundle).raise_for_status()
    sizes = []
    with requests.Session() as session:
        for index in range(100_000):
            session.post(f"{url}/predict", bodies[index % 200]).raise_for_status()
            if (index + 1) % 20_000 == 0:
                sizes.append(f"{processes.memory(server, with_trainers=False):.0f}")
    print(f"PSS after each fifth of a million predictions across 200 models: {', '.join(sizes)} MB")


def failover(database_url: str) -> None:
    shared = {"BPSERVE_DATABASE_URL": database_url}
    with processes.bpserve("0,1", **shared) as (doomed_url, doomed):
        job = requests.post(f"{doomed_url}/train?wait=1", json=ENDLESS).headers["Location"]
        with processes.bpserve("0,1", **shared) as (url, _):
            delays = []
            for version in (1, 2) * 5:
                requests.put(f"{doomed_url}/models/default/aliases/live", json={"version": version})
                started = time.perf_counter()
                probe = [{"x": 0}]
                while requests.post(f"{url}/predict", json=probe).json()["version"] != version:
                    time.sleep(0.005)
                delays.append(time.perf_counter() - started)
            print(f"An alias change reached the other replica within {max(delays):.2f} s")
            os.killpg(doomed.pid, signal.SIGKILL)
            started = time.perf_counter()
            time.sleep(1)
            last = requests.get(url + job).json()["progress"]
            while (
                requests.get(url + job).json()["progress"] == last
                and time.perf_counter() < started + 90
            ):
                time.sleep(0.1)
            print(f"A dead machine's job moved after {time.perf_counter() - started:.0f} s")
            requests.delete(url + job).raise_for_status()


def main() -> None:
    with processes.bpserve() as (url, server):
        requests.post(f"{url}/train", json=LABELLED).raise_for_status()
        latency_beside_costly_bodies(url, server)
    with processes.bpserve("0,1") as (url, server):
        requests.post(f"{url}/train", json=LABELLED).raise_for_status()
        latency_beside_slow_callers(url)
        memory_over_time(url, server)
    if len(sys.argv) > 1:
        failover(sys.argv[1])


if __name__ == "__main__":
    main()
