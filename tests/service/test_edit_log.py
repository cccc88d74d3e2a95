"""A log that is torn, damaged or full."""

import asyncio
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from geocluster_core import IndexFileError
from geocluster_service.edits import log
from geocluster_service.edits.journal import Journal
from geocluster_service.live.upkeep import COMPACTING
from geocluster_service.problems import RefusalError
from tests.service.editing import edit, put, served, service_of, start, write
from tests.service.journals import Replica, accept, point, proposal
from tests.service.processes import claim_oldest, eventually
from tests.service.roads import assert_problem


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x10
    path.write_bytes(data)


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
