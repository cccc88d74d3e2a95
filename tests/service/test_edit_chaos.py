"""Two replicas, a worker and Redis are killed at random while edits, checkpoints and compactions go on.

Each writer has four shapes, and its edit number n changes them all: two move, one is patched, and a *token* named for
n replaces that of n - 1. So any answer shows an edit that is half applied, and a lost one leaves a token for good.
"""

import json
import math
import random
import threading
import time
from bisect import bisect_right
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import nullcontext, suppress

import httpx
import pytest

from geocluster_core import Shapes
from geocluster_service.builds.jobs import Jobs
from geocluster_service.store import Store
from tests.service.journals import Replica, point
from tests.service.processes import PATIENCE, eventually
from tests.service.roads import Roads, publish

WRITERS = range(3)
# The kills of each server, of the worker and of Redis.
SHORT, LONG = (3, 3, 3), (160, 200, 480)
MOST_FILES = 10


def shapes_of(writer, number):
    """The last is the one that is patched."""
    labels = {"live": True, "number": number}
    return [
        point(f"{writer} point", number, writer, **labels),
        {"type": "segment", "a": [0, number], "b": [1, number], "id": f"{writer} segment", "properties": labels},
        point(f"{writer} token {number}", -number, writer, **labels),
        point(f"{writer} patched", 0, writer, **labels),
    ]


def edit_of(writer, number):
    """Sending it twice changes nothing more."""
    *put, patched = shapes_of(writer, number)
    patch = {"id": patched["id"], "properties": {"number": number}}
    return {"put": put, "delete": [f"{writer} token {number - 1}"], "patch": [patch]}


def numbers_in(answer):
    """Each writer's last edit, in an answer that must be of whole edits."""
    ids, distances, properties = (answer[column][0] for column in ("ids", "distances", "properties"))
    labels = dict(zip(ids, properties, strict=True))
    numbers = [labels[f"{writer} patched"]["number"] for writer in WRITERS]
    shapes = [shape for writer in WRITERS for shape in shapes_of(writer, numbers[writer])]
    assert sorted(ids) == sorted(shape["id"] for shape in shapes)
    assert labels == {shape["id"]: shape["properties"] for shape in shapes}
    expected = {shape["id"]: math.hypot(*shape.get("at") or shape["a"]) for shape in shapes}
    assert dict(zip(ids, distances, strict=True)) == pytest.approx(expected)
    return numbers


def new_client():
    return httpx.Client(timeout=PATIENCE, trust_env=False, verify=False)


class Traffic:
    """A request to a dead server may fail to connect or be cut off. Any response must be right."""

    def __init__(self, servers, jobs):
        self.servers, self.jobs, self.stopping = servers, jobs, threading.Event()
        # For each writer, the revision of each of its edits. For each revision that answered, the writers' numbers.
        self.revisions, self.seen = [[] for _ in WRITERS], {}
        # When the last edit that each server acknowledged was sent.
        self.acknowledged = dict.fromkeys(servers, -math.inf)
        self.compactions = Counter()

    def ask(self, http, server, **options):
        query = {"index": "a", "points": [[0, 0]], "k": 30, "where": {"live": True}, "fields": ["properties"]}
        response = http.post(f"{server.url}/query", json=query | options)
        assert response.status_code == 200, response.text
        answer = response.json()
        numbers = numbers_in(answer)
        assert answer["version"] == 1
        assert self.seen.setdefault(answer["revision"], numbers) == numbers
        return answer["revision"], numbers

    def write(self, writer):
        """An edit that was cut off is sent again until it is acknowledged."""
        choose, revisions = random.Random(writer), self.revisions[writer]
        with new_client() as http:
            while not self.stopping.wait(choose.uniform(0, 0.1)):
                (server, other), number, sent = choose.sample(self.servers, 2), len(revisions) + 1, time.monotonic()
                with suppress(httpx.TransportError):
                    response = http.post(f"{server.url}/index/a/shapes", json=edit_of(writer, number))
                    assert response.status_code == 200, response.text
                    revisions.append(revision := response.json()["revision"])
                    self.acknowledged[server] = sent
                    for asked, options in ((server, {}), (other, {"min_revision": revision})):
                        answered, numbers = self.ask(http, asked, **options)
                        assert answered >= revision
                        assert numbers[writer] == number

    def compact(self):
        choose = random.Random(0)
        with new_client() as http:
            while not self.stopping.wait(choose.uniform(0, 0.5)):
                with suppress(httpx.TransportError):
                    response = http.post(f"{choose.choice(self.servers).url}/index/a/compact")
                    assert response.status_code in (202, 409), response.text
                    if response.status_code == 202:
                        self._await_job(response.json()["id"])

    def _await_job(self, job_id):
        while not (job := self.jobs.get(job_id)).finished:
            if self.stopping.wait(0.1):
                return
        assert job.status == "succeeded", job
        self.compactions[job.id] = job.attempts


class Killer:
    """Each victim has a thread, so that restarts overlap."""

    def __init__(self, traffic, server_kills):
        self.traffic, self.server_kills, self.kills = traffic, server_kills, []
        self._started, self._turn = dict.fromkeys(traffic.servers, time.monotonic()), threading.Lock()

    def kill_server(self, server, seed):
        """Of five kills, two come while both servers take edits, one while this one does, and two as it starts."""
        choose, both = random.Random(seed), self.traffic.servers
        for number in range(self.server_kills):
            needed = [both, [], both, [], [server]][number % 5]
            with self._turn if needed is both else nullcontext():
                self._await(server, lambda needed=needed: all(map(self._is_serving, needed)))
                time.sleep(choose.uniform(0, 0.6 if needed else 1.6))
                self._kill(server, "serving server" if self._is_serving(server) else "starting server")

    def kill_worker(self, worker, kills):
        """Some kills wait for a build to start, and a few for one to succeed."""
        choose = random.Random(0)
        for number in range(kills):
            self._keep_pace(worker, number / kills)
            if number % 10 in (0, 4, 7):
                self._await(worker, worker.build_process)
            elif number % 10 == 1:
                self.await_compaction(worker)
            time.sleep(choose.uniform(0, 1))
            self._kill(worker, "worker")

    def kill_redis(self, redis, kills):
        choose = random.Random(0)
        for number in range(kills):
            self._keep_pace(redis, number / kills)
            time.sleep(choose.uniform(0, 1.5))
            self._kill(redis, "Redis", pause=choose.uniform(0, 0.3))

    def await_compaction(self, worker):
        before = len(self.traffic.compactions)
        self._await(worker, lambda: len(self.traffic.compactions) > before)

    def _is_serving(self, server):
        return self.traffic.acknowledged[server] > self._started[server]

    def _keep_pace(self, victim, share):
        """So that its kills are spread over the servers'."""
        due = int(share * 2 * self.server_kills)
        self._await(victim, lambda: self.kills.count("serving server") + self.kills.count("starting server") >= due)

    def _await(self, victim, condition):
        eventually(lambda: self._check(victim) or condition())

    def _check(self, victim):
        if self.traffic.stopping.is_set():
            raise InterruptedError
        victim.assert_running()

    def _kill(self, victim, kind, pause=0.0):
        self._check(victim)
        victim.kill()
        self._started[victim] = time.monotonic()
        self.kills.append(kind)
        time.sleep(pause)
        victim.start()


def run_together(traffic, kills):
    """Keep the traffic going until every one of `kills` has returned, or anything has failed."""

    def stop_after(killing):
        wait(killing, return_when=FIRST_EXCEPTION)
        traffic.stopping.set()

    with ThreadPoolExecutor(16) as threads:
        try:
            running = [threads.submit(traffic.compact), *(threads.submit(traffic.write, each) for each in WRITERS)]
            killing = [threads.submit(*work) for work in kills]
            wait([*running, threads.submit(stop_after, killing)], return_when=FIRST_EXCEPTION)
        finally:
            traffic.stopping.set()
    for work in running + killing:
        with suppress(InterruptedError):
            work.result()


def events_of(processes):
    """What they logged in all their lives. A kill may cut a line short."""
    for process in processes:
        for line in process.log.read_text().splitlines():
            with suppress(ValueError):
                yield json.loads(line)


def test_random_kills_lose_no_edit_and_never_show_half_of_one(launch, long_form):
    first = [shape for writer in WRITERS for shape in shapes_of(writer, 0)]
    publish(launch.models, "a", Shapes.from_records(Roads(100).records + first))
    redis, jobs = launch.redis(), Jobs(Store(launch.models))
    worker = launch.worker(redis=redis.url, build_attempts=1000)
    options = {"redis": redis.url, "checkpoint_bytes": 4000, "query_timeout": PATIENCE}
    servers = [launch.server(port=launch.reserve_port(), **options) for _ in range(2)]
    server_kills, worker_kills, redis_kills = LONG if long_form else SHORT
    traffic = Traffic(servers, jobs)
    killer = Killer(traffic, server_kills)
    killing = [(killer.kill_server, server, seed) for seed, server in enumerate(servers)]
    run_together(
        traffic, [*killing, (killer.kill_worker, worker, worker_kills), (killer.kill_redis, redis, redis_kills)]
    )

    acknowledged = [revision for revisions in traffic.revisions for revision in revisions]
    assert len(set(acknowledged)) == len(acknowledged)
    assert all(revisions == sorted(revisions) for revisions in traffic.revisions)

    eventually(lambda: not jobs.pending())
    last = Replica(jobs).journal.revision
    assert last >= max(acknowledged)
    with new_client() as http:
        for server in servers:
            server.ready()
            eventually(lambda server=server: traffic.ask(http, server)[0] == last)
    for revision, numbers in traffic.seen.items():
        for revisions, number in zip(traffic.revisions, numbers, strict=True):
            # An edit that was cut off may show before the revision at which it was acknowledged.
            assert number - bisect_right(revisions, revision) in (0, 1)

    def is_tidy():
        jobs.sweep()
        return len(list(launch.models.glob("a/*"))) <= MOST_FILES and not list(launch.models.glob(".work/*"))

    eventually(is_tidy)
    events, kills = list(events_of([*servers, worker])), Counter(killer.kills)
    assert [event for event in events if event["level"] == "error"] == []
    checkpoints = {event["revision"] for event in events if event["message"] == "checkpoint written"}
    assert kills.total() == 2 * server_kills + worker_kills + redis_kills
    assert kills["serving server"] >= kills["starting server"]
    assert checkpoints
    assert traffic.compactions
    print(
        f"{kills.total()} kills {dict(kills)}, {len(acknowledged)} acknowledged edits of {last} applied, "
        f"{len(checkpoints)} checkpoints, {len(traffic.compactions)} compactions in {traffic.compactions.total()} tries"
    )
