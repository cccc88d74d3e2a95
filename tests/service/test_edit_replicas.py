"""Replicas that follow a log, fall behind it or restart."""

import asyncio
import shutil
import time

from redis import Redis

from geocluster_service.builds.bus import CHANNEL
from geocluster_service.builds.jobs import Jobs
from geocluster_service.edits.journal import Journal
from geocluster_service.store import Store
from tests.format1.write import HERE
from tests.service.editing import edit, put, served, service_of, start, write
from tests.service.journals import Replica
from tests.service.processes import PATIENCE, eventually


def test_replicas_follow_with_and_without_redis_and_agree_on_expiry_through_restarts(launch, jobs):
    redis = launch.redis()
    servers = one, other = launch.server(redis=redis.url), launch.server(redis=redis.url)
    with Redis.from_url(redis.url) as connection, connection.pubsub() as channel:
        eventually(lambda: one.metric("redis_up") and connection.pubsub_numsub(CHANNEL)[0][1] == 2)
        channel.subscribe(CHANNEL)
        assert channel.get_message(timeout=PATIENCE)["type"] == "subscribe"
        assert edit(one, put("b", ttl=9000)).json()["revision"] == 1
        assert channel.get_message(timeout=PATIENCE)["data"].endswith(b" a")
    eventually(lambda: served(other) == (1, ["b", "first"]))

    redis.kill()
    assert edit(other, put("c")).json()["revision"] == 2
    eventually(lambda: served(one) == (2, ["b", "c", "first"]))
    assert edit(one, put("brief", ttl=0.3)).json()["revision"] == 3
    eventually(lambda: served(one) == served(other) == (4, ["b", "c", "first"]))

    for server in servers:
        server.kill()
    (replica := Replica(jobs)).commit(put("due while down", ttl=0.001))
    replica.checkpoint()
    for server in servers:
        server.start()
    for server in servers:
        assert served(server.ready()) == (6, ["b", "c", "first"])
    assert Replica(jobs).journal.index.expired(time.time() + 9000) == ["b"]


def test_a_replica_that_misses_two_checkpoints_of_its_first_edits_catches_up(jobs):
    behind, writer = Replica(jobs), Replica(jobs)
    for id_ in "bc":
        write(writer, id_)
        writer.checkpoint()
    assert behind.state() == (2, ["b", "c", "first"])


def test_a_load_that_checkpoints_overtake_starts_again(jobs, monkeypatch):
    writer, ids = Replica(jobs), ["c", "b"]

    def slowly(_):
        while ids:
            write(writer, ids.pop())
            writer.checkpoint()

    monkeypatch.setattr(Journal, "warm", slowly)
    assert asyncio.run(service_of(jobs).catalog.find("a")).revision == 2


def test_a_load_that_a_second_rollback_overtakes_hides_no_edit(jobs, monkeypatch):
    def roll_back_and_edit(_):
        monkeypatch.undo()
        jobs.store.roll_back("a")
        write(Replica(jobs), "b")

    async def check():
        await (catalog := service_of(jobs).catalog).find("a")
        jobs.store.roll_back("a")
        monkeypatch.setattr(Journal, "warm", roll_back_and_edit)
        return await catalog.find("a")

    start(jobs.store.folder, "a")
    found = asyncio.run(check())
    assert (found.version.number, found.revision) == (2, 1)


def test_an_index_of_format_1_is_edited_read_back_and_restarted(launch):
    shutil.copytree(HERE / "models", launch.models, ignore=shutil.ignore_patterns(".jobs", ".work"))
    server = launch.server()
    patch = {"id": "second", "properties": {"open": True}}
    assert edit(server, put("added", 7, patch=[patch]), "town").json() == {"version": 2, "revision": 1}
    Replica(Jobs(Store(launch.models)), "town").checkpoint()
    assert edit(server, put("later", 8), "town").json()["revision"] == 2
    before = server.http.get("/index/town/shapes").json()
    added, later, second = before["shapes"]
    assert (added["at"], later["at"], second["properties"]) == ([7, 0], [8, 0], {"open": True})
    server.kill()
    assert server.start().ready().http.get("/index/town/shapes").json() == before
    assert served(server, "town") == (2, ["added", "later", "second"])
    assert server.http.post("/index/town/rollback").json()["version"] == 1
    assert served(server, "town") == (0, ["first"])
