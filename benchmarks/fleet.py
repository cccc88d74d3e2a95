"""A fleet on the Earth that never stops moving, to show that nothing grows with time."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import psutil

from benchmarks.live import COUNT, JSON, SHAPES, fleet_folder, server_on
from benchmarks.report import Table

MINUTES, ROWS = 15, 5
# Each driver moves once in this many seconds, in requests of this many.
PERIOD, BATCH = 5, 500
QUERY_PAUSE = 0.005
HEADER = [
    "Minutes",
    "Moves/s",
    "Most memory, MB",
    "Most disk, MB",
    "Query, ms",
    "Filtered query, ms",
    "Edit, ms",
    "A fixed loop, µs",
]


def _timed_post(http, path, **body):
    started = time.perf_counter()
    http.post(path, **body).raise_for_status()
    return 1e3 * (time.perf_counter() - started)


def _drive(url, places, started):
    """The latency of each edit, with the time that it was sent."""
    random, samples = np.random.default_rng(1), []
    with httpx.Client(base_url=url, trust_env=False, headers={"content-type": JSON}, timeout=60) as http:
        for turn in range(MINUTES * 60 * COUNT // (PERIOD * BATCH)):
            rows = np.arange(BATCH) + turn * BATCH % COUNT
            places[rows] += random.normal(0, 0.0005, (BATCH, 2))
            moves = zip(rows.tolist(), places[rows].tolist(), (random.random(BATCH) < 0.5).tolist(), strict=True)
            put = [{"type": "point", "id": id_, "at": at, "properties": {"free": free}} for id_, at, free in moves]
            time.sleep(max(0, started + turn * PERIOD * BATCH / COUNT - time.monotonic()))
            samples.append((time.monotonic() - started, _timed_post(http, SHAPES, json={"put": put, "ttl": 60})))
    return np.array(samples)


def _disk_bytes(folder):
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def _loop():
    """The same work each time, apart from the server, which shows how the machine's own speed drifts."""
    started = time.thread_time()
    json.loads(json.dumps([{"id": number, "at": [number, 0.5]} for number in range(200)]))
    return 1e6 * (time.thread_time() - started)


def _latencies(milliseconds):
    return "{:.2f} / {:.2f}".format(*np.percentile(milliseconds, [50, 99]))


def fleet(options):
    places, random, samples = np.random.default_rng(0).random((COUNT, 2)), np.random.default_rng(2), []
    with fleet_folder("EPSG:4326") as folder, server_on(folder) as (url, _), ThreadPoolExecutor(1) as thread:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        (server,) = psutil.Process().children()
        driving = thread.submit(_drive, url, places, started := time.monotonic())
        time.sleep(PERIOD)
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
            while not driving.done():
                asked = {"points": random.random((1, 2)).tolist(), "k": 5}
                took = [_timed_post(http, "/query", json=asked | more) for more in ({}, {"where": {"free": True}})]
                samples.append(
                    (time.monotonic() - started, server.memory_info().rss, _disk_bytes(folder), *took, _loop())
                )
                time.sleep(QUERY_PAUSE)
            edits, found = driving.result(), http.post("/query", json={"points": places.tolist()}).json()
            assert found["ids"] == np.arange(COUNT)[:, None].tolist()
    samples, rows, span = np.array(samples), [], MINUTES * 60 / ROWS
    for row in range(ROWS):
        (_, memory, disk, plain, filtered, loop), (_, sent) = (
            each[each[:, 0] // span == row].T for each in (samples, edits)
        )
        sizes = [len(sent) * BATCH / span, float(memory.max() / 1e6), float(disk.max() / 1e6)]
        minutes, latencies = (
            f"{row * span / 60:g} to {(row + 1) * span / 60:g}",
            map(_latencies, (plain, filtered, sent)),
        )
        rows.append([minutes, *sizes, *latencies, float(np.median(loop))])
    yield Table("fleet", HEADER, rows)
