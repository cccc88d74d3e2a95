"""The log of edits when it is damaged, full or overtaken, and what servers do with it by themselves."""

import asyncio
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pyarrow as pa
import pytest
from redis import Redis

from geocluster_core import Index, IndexFileError, Shapes
from geocluster_service.builds import local
from geocluster_service.builds.bus import CHANNEL
from geocluster_service.builds.jobs import OUTPUT, Jobs
from geocluster_service.edits import log
from geocluster_service.edits.changes import Edit, change_of
from geocluster_service.edits.journal import Journal, Limits
from geocluster_service.edits.proposals import Proposal
from geocluster_service.live.compaction import queue_training
from geocluster_service.live.upkeep import COMPACTING
from geocluster_service.problems import RefusalError
from geocluster_service.service import Service
from geocluster_service.settings import Settings
from geocluster_service.store import Store
from tests.format1.write import HERE
from tests.service.journals import Replica, accept, build_in, point, proposal, run_next
from tests.service.processes import PATIENCE, claim_oldest, eventually
from tests.service.roads import arrow, assert_problem, publish, scatter


@pytest.fixture
def jobs(launch):
    """Of a folder whose index `a` has one shape, `first`."""
    start(launch.models, "a")
    return Jobs(Store(launch.models))


def start(models, name):
    publish(models, name, Shapes.from_records([point("first", 0, 0)]))


def put(id_, x=1, **options):
    return {"put": [point(id_, x, 0)]} | options


def write(replica, *ids):
    """Put each in a record of its own. Gives the log's last segment, and where its last record starts."""
    for id_ in ids:
        replica.commit(put(id_))
    store, job = replica.jobs.store, replica.journal.version.job
    path = store.log_path(replica.name, job, store.segments(replica.name, job)[-1])
    return path, log.read(path, log.End())[1].last


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    path.write_bytes(data)


def edit(server, document, name="a"):
    return server.http.post(f"/index/{name}/shapes", json=document)


def served(server, name="a"):
    """The revision and the sorted ids, by a query that does not make the server look in the folder."""
    response = server.query(name, [[0, 0]], k=1000)
    assert response.status_code == 200, response.text
    return response.json()["revision"], sorted(response.json()["ids"][0])


def service_of(jobs):
    return Service(Settings(models=str(jobs.store.folder), device="cpu"))


def test_a_log_cut_at_any_byte_of_its_last_record_loses_only_that(jobs):
    path, last = write(Replica(jobs), "kept", "torn")
    whole = path.read_bytes()
    for size in range(last, len(whole)):
        path.write_bytes(whole[:size])
        replica = Replica(jobs)
        assert replica.state() == (1, ["first", "kept"])
        assert replica.commit(put("n")) == [2]
        assert Replica(jobs).state() == (2, ["first", "kept", "n"])


def test_a_last_record_with_any_byte_flipped_is_dropped(jobs):
    path, last = write(Replica(jobs), "kept", "flipped")
    for at in range(last, path.stat().st_size):
        flip(path, at)
        assert Replica(jobs).state() == (1, ["first", "kept"])
        flip(path, at)
    assert Replica(jobs).state() == (2, ["first", "flipped", "kept"])


@pytest.mark.parametrize("writer", ["applied", "dropped"])
@pytest.mark.parametrize("place", [1, log.HEADER.size + 9], ids=["header", "payload"])
def test_replicas_that_applied_and_dropped_a_damaged_record_converge(jobs, writer, place):
    path, last = write(applied := Replica(jobs), "kept", "flipped")
    flip(path, last + place)
    replicas = {"applied": applied, "dropped": Replica(jobs)}
    assert replicas[writer].commit(put("next")) == [2]
    for replica in (*replicas.values(), Replica(jobs)):
        assert replica.state() == (2, ["first", "kept", "next"])
    assert applied.loads == 2


@pytest.mark.parametrize("tail", [bytes(4096), np.random.default_rng(0).bytes(999), log.MARK * 40], ids=range(3))
def test_zeros_or_rubbish_after_the_end_are_written_over(jobs, tail):
    path, _ = write(running := Replica(jobs), "kept")
    path.write_bytes(path.read_bytes() + tail)
    assert running.state() == Replica(jobs).state() == (1, ["first", "kept"])
    write(running, "next")
    assert Replica(jobs).state() == (2, ["first", "kept", "next"])
    assert (running.loads, log.read(path, log.End())[1].offset) == (1, path.stat().st_size)


def test_any_damage_before_a_later_record_is_reported(jobs):
    path, last = write(Replica(jobs), "flipped", "later")
    for at in range(last):
        flip(path, at)
        with pytest.raises(IndexFileError, match="damaged at byte 0, and has edits after that"):
            Replica(jobs)
        flip(path, at)


def test_damaged_edits_take_down_only_their_index_until_an_upload_or_a_rollback(launch, jobs):
    causes = {"middle": "has edits after that", "gap": "log of index", "end": "log of index", "checkpoint": ".edits"}
    write(Replica(jobs), "fine")
    for name in causes:
        start(launch.models, name)
        write(Replica(jobs, name), "old")
        start(launch.models, name)
        write(replica := Replica(jobs, name), "b")
        replica.checkpoint()
        path, _ = write(replica, "c", "d")
        if name == "middle":
            flip(path, 30)
        elif name == "checkpoint":
            flip(next(path.parent.glob("*.edits")), -70)
        else:
            if name == "gap":
                replica.run(Journal.start_segment)
                write(replica, "e")
            path.unlink()

    server = launch.server()
    assert served(server) == (1, ["fine", "first"])
    for name, cause in causes.items():
        for response in (server.query(name, [[0, 0]]), edit(server, put("x"), name)):
            assert_problem(response, 503, "index_unavailable", cause)
            assert str(launch.models) not in response.text
    assert server.upload("middle", [point("new", 0, 0)]).status_code == 201
    assert edit(server, put("x"), "middle").json() == {"version": 3, "revision": 1}
    assert served(server, "middle") == (1, ["new", "x"])
    for name in ("gap", "end", "checkpoint"):
        assert server.http.post(f"/index/{name}/rollback").json()["status"] == "ready"
        assert edit(server, put("x"), name).json() == {"version": 1, "revision": 2}
        assert served(server, name) == (2, ["first", "old", "x"])


def test_a_server_that_meets_damage_goes_on_answering_and_refuses_edits(jobs):
    async def check():
        service = service_of(jobs)
        info = (await service.catalog.find("a")).version.info
        flip(write(Replica(jobs), "flipped", "later")[0], 30)
        with pytest.raises(RefusalError, match=r"takes no edits: .* is damaged") as refusal:
            await service.editor.submit("a", proposal(info, put("x")), np.inf)
        assert (refusal.value.code, (await service.catalog.find("a")).revision) == ("index_unavailable", 0)

    asyncio.run(check())


def test_a_full_disk_refuses_edits_and_changes_nothing(launch, jobs):
    """The edit fits in the log of the waiting upload, from which it must be taken back, but not in the version's."""

    def limit(size):
        psutil.Process(server.child.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def padded(id_):
        return {"put": [point(id_, 1, 0, padding="x" * 60_000)]}

    Replica(jobs).commit(padded("kept"))
    upload = accept(jobs, [point("new", 0, 0)])
    with claim_oldest(jobs, 3)[1]:
        server = launch.server()
        for restarts in (True, False):
            limit(100_000)
            assert_problem(edit(server, padded("refused") | {"delete": ["first"]}), 507, "disk_full")
            assert served(server) == (1, ["first", "kept"])
            if restarts:
                server.kill()
                assert served(server.start().ready()) == (1, ["first", "kept"])
        limit(resource.RLIM_INFINITY)
        assert edit(server, padded("later")).json()["revision"] == 2
        assert served(server) == Replica(jobs).state() == (2, ["first", "kept", "later"])
    assert server.ended(upload)["status"] == "succeeded"
    assert served(server) == (1, ["later", "new"])


def test_too_much_log_or_too_many_waiting_edits_give_503_until_there_is_room(launch, jobs):
    def padded(id_):
        return {"put": [point(id_, 1, 0, padding="x" * 30_000)]}

    def send(id_):
        with server.client() as http:
            return http.post("/index/a/shapes", json=padded(id_))

    server = launch.server(max_log_bytes=50_000, max_queued_edit_bytes=50_000)
    with jobs.store.editing("a", COMPACTING), ThreadPoolExecutor() as threads:
        with jobs.store.editing("a"):
            waiting = threads.submit(send, "b")
            refused = threads.submit(send, "b")
            eventually(lambda: waiting.done() or refused.done())
        accepted, refused = sorted((waiting.result(), refused.result()), key=lambda response: response.status_code)
        assert_problem(refused, 503, "overloaded", "max_queued_edit_bytes")
        assert (accepted.json()["revision"], send("c").json()["revision"]) == (1, 2)
        assert_problem(response := send("d"), 503, "overloaded", "max_log_bytes")
        assert "retry-after" in response.headers
        assert served(server) == (2, ["b", "c", "first"])
    eventually(lambda: send("e").is_success)
    assert served(server) == (3, ["b", "c", "e", "first"])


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


def test_more_requests_to_compact_than_threads_all_get_the_one_job(jobs):
    async def compact():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        index = await (service := service_of(jobs)).catalog.find("a")
        return await asyncio.wait_for(asyncio.gather(*(service.upkeep.train(index) for _ in range(5))), PATIENCE)

    write(Replica(jobs), "b")
    assert [job.id for job in asyncio.run(compact())] == [job.id for job in jobs.pending()] * 5


def compacting(jobs):
    write(replica := Replica(jobs), "b")
    replica.checkpoint()
    queue_training(jobs, "a", "request")
    return claim_oldest(jobs, 3)


def test_a_compaction_adopted_just_before_a_crash_has_succeeded(jobs):
    job, job_folder = compacting(jobs)
    with job_folder:
        info = build_in(job_folder, jobs.store).info
        jobs.store.adopt("a", job_folder.path / OUTPUT, job.id, info)
    assert claim_oldest(jobs, 3) is None
    assert (jobs.get(job.id).status, Replica(jobs).state()) == ("succeeded", (1, ["b", "first"]))


def test_a_compaction_that_ends_while_the_next_is_queued_gives_a_conflict(jobs, monkeypatch):
    def pending_once_it_has_ended():
        monkeypatch.undo()
        jobs.conclude(job.id, build_in(job_folder, jobs.store))
        return jobs.pending()

    job, job_folder = compacting(jobs)
    monkeypatch.setattr(jobs, "pending", pending_once_it_has_ended)
    with job_folder, pytest.raises(RefusalError, match="compacted or replaced just now"):
        queue_training(jobs, "a", "request")
    assert (jobs.get(job.id).status, jobs.pending()) == ("succeeded", [])


def test_a_server_trains_by_itself_and_loses_no_edit_made_meanwhile(launch):
    starts, points = scatter(1200), scatter(200, 1)
    local.publish(store := Store(launch.models), "a", Index.build(Shapes.segments(starts, starts + 5)), 0.0)
    server = launch.server(compact_interval=0.2, compact_share=0.1)
    moved = [point(row, *at) for row, at in enumerate(scatter(200, 2).tolist())]
    assert edit(server, {"put": moved}).json()["revision"] == 1
    (building := eventually(server.build_process)).suspend()
    assert edit(server, {"put": [point(5000, *points[0].tolist())], "delete": [0, 700]}).json()["revision"] == 2
    before = server.query("a", points, k=3).json()
    (job,) = server.http.get("/jobs").json()["jobs"]
    building.resume()

    assert (job["kind"], server.ended(job["id"])["status"]) == ("compaction", "succeeded")
    assert store.pointer("a").current.base >= 1
    assert server.metric("index_edited_share") < 0.01
    after = server.query("a", points, k=3).json()
    assert (after["version"], after["revision"], after["ids"], after["ids"][0][0]) == (1, 2, before["ids"], 5000)
    np.testing.assert_allclose(after["distances"], before["distances"], rtol=1e-12)
    assert Replica(Jobs(store)).journal.index.has([0, 1, 700, 5000]).tolist() == [False, True, False, True]


def as_table(info, **columns):
    return Proposal(change_of(Edit(arrow(pa.table(columns)), is_arrow=True), info))


def test_edits_during_an_upload_in_another_crs_are_reprojected(jobs):
    accept(jobs, [point("first", 0, 0)], crs="EPSG:4326")
    run_next(jobs)
    replica = Replica(jobs)
    accept(jobs, [point("new", 0, 0), point("gone", 9, 9)], crs="EPSG:3857")
    replica.commit(put("degrees", 1), put("metres", 500, crs="EPSG:3857"), {"delete": ["gone"]})
    replica.journal.commit([as_table(replica.journal.version.info, id=["table"], lon=[2.0], lat=[0.0])], Limits())
    run_next(jobs)
    assert replica.state() == (4, ["degrees", "metres", "new", "table"])
    places = [record["at"] for record in replica.journal.index.get(["degrees", "table", "metres"])]
    np.testing.assert_allclose(places, [[111_319.4908, 0], [222_638.9816, 0], [500, 0]], atol=1e-3)


def test_an_upload_with_other_dimensions_takes_the_deletes_and_patches_that_it_can(jobs):
    replica = Replica(jobs)
    accept(jobs, [point("first", 0, 0, 0), point("gone", 1, 1, 1), point("moved", 2, 2, 2)])
    patches = [{"id": id_, "properties": {"seen": True}} for id_ in ("first", "flat")]
    assert replica.commit(put("flat"), put("moved", delete=["gone"], patch=patches, ttl=900)) == [1, 2]
    replica.journal.commit([as_table(replica.journal.version.info, id=["table"], x=[2.0], y=[0.0])], Limits())
    run_next(jobs)
    assert replica.state() == (3, ["first", "moved"])
    assert replica.journal.index.get(["first", "moved"])[0] == point("first", 0, 0, 0, seen=True)
    assert "the shape is 2D" in str(replica.commit(put("flat"))[0])
    assert replica.commit({"put": [point("solid", 1, 2, 3)]}) == [4]


def test_a_table_that_waits_through_a_swap_is_applied_as_it_will_be_replayed(jobs):
    async def check():
        service = service_of(jobs)
        version = (await service.catalog.find("a")).version
        table = as_table(version.info, id=["b"], x=[1.0], y=[2.0], lon=[3.0], lat=[4.0])._replace(read_for=version.job)
        accept(jobs, [point("new", 0, 0)], crs="EPSG:4326")
        run_next(jobs)
        assert (await service.editor.submit("a", table, np.inf)).version == 2
        return service.catalog.served["a"].index.get(["b"])

    assert asyncio.run(check()) == Replica(jobs).journal.index.get(["b"])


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
