"""Servers, workers and Redis are killed at random while uploads and checked queries go on."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import count

import httpx

from geocluster_service.builds.jobs import Jobs
from geocluster_service.store import Store
from tests.service.processes import PATIENCE, eventually
from tests.service.roads import Roads, scatter

NAMES = ["a", "b"]
roads_of = cache(lambda seed: Roads(50, seed))


class Traffic:
    """A request to a dead server may fail to connect or be cut off. Any response must be right."""

    def __init__(self, servers, jobs):
        self.servers, self.jobs = servers, jobs
        self.stopping = threading.Event()
        self.accepted = []
        self.seen = set()
        self.answers = 0

    def upload(self, http, choose):
        for seed in count(1):
            name, valid = choose.choice(NAMES), choose.random() < 0.8
            records = roads_of(seed).records
            body = {"json": {"shapes": records}} if valid else {"files": {"file": ("a.csv", "no shapes")}}
            with suppress(httpx.TransportError):
                url = f"{choose.choice(self.servers).url}/index?name={name}&effort=quick"
                response = http.post(url, **body)
                assert response.status_code == 202, response.text
                self.accepted.append((response.json()["id"], name, seed if valid else None))
            while len(self.jobs.pending()) >= 3 and not self.stopping.is_set():
                time.sleep(0.1)
            if self.stopping.wait(choose.uniform(0, 0.5)):
                return

    def query(self, http, choose):
        while not self.stopping.wait(0.05):
            name, points = choose.choice(NAMES), scatter(choose.choice([1, 100]), choose.randrange(1000))
            with suppress(httpx.TransportError):
                url = f"{choose.choice(self.servers).url}/query"
                response = http.post(url, json={"index": name, "points": points.tolist()})
                assert response.status_code == 200, response.text
                seed = seed_of(response)
                roads_of(seed).check(points, response)
                self.seen.add((name, response.json()["version"], seed))
                self.answers += 1


def seed_of(response):
    return int(response.json()["ids"][0][0].partition("-")[0])


def test_random_kills_lose_no_upload_give_no_wrong_answer_and_leave_no_job_stuck(launch, long_form):
    for name in NAMES:
        roads_of(0).publish(launch.models, name)
    redis = launch.redis()
    servers = [launch.server(redis=redis.url, port=launch.reserve_port()) for _ in range(2)]
    # Kills come faster than builds end, which the default would take for a build that kills its worker.
    workers = [launch.worker(redis=redis.url, build_attempts=100) for _ in range(2 if long_form else 1)]
    jobs = Jobs(Store(launch.models))
    traffic, choose = Traffic(servers, jobs), random.Random(0)
    rounds = 20 if long_form else 2
    victims = [redis, *servers, *workers] * rounds
    choose.shuffle(victims)

    with httpx.Client(timeout=PATIENCE, trust_env=False) as http, ThreadPoolExecutor() as threads:
        running = [threads.submit(work, http, random.Random(1)) for work in (traffic.upload, traffic.query)]
        try:
            for victim in victims:
                time.sleep(choose.uniform(0, 3 if long_form else 0.8))
                victim.assert_running()
                victim.kill()
                time.sleep(choose.uniform(0, 0.3))
                victim.start()
                if victim in servers:
                    victim.ready()
        finally:
            traffic.stopping.set()
        for work in running:
            work.result()

    eventually(lambda: not jobs.pending())
    assert traffic.accepted
    assert traffic.answers
    published = {name: [(1, 0)] for name in NAMES}
    for id, name, seed in traffic.accepted:
        job = choose.choice(servers).job(id)
        assert job["status"] == ("succeeded" if seed else "failed"), job
        if seed:
            published[name].append((job["version"], seed))
    for name, history in published.items():
        for server in servers:
            server.http.get(f"/index/{name}")
            response = server.query(name, [[1, 2]])
            assert response.json()["version"] >= history[-1][0]
            traffic.seen.add((name, response.json()["version"], seed_of(response)))
        # Each version is one upload and each upload one version, in the order they were sent.
        seen = {(version, seed) for each, version, seed in traffic.seen if each == name}
        versions, seeds = zip(*sorted({*history, *seen}), strict=True)
        assert list(versions) == sorted(set(versions))
        assert list(seeds) == sorted(set(seeds))
    retries = sum(max(0, jobs.get(id).attempts - 1) for id, _, _ in traffic.accepted)
    print(f"{len(victims)} kills, {len(traffic.accepted)} uploads, {retries} retries, {traffic.answers} answers")
