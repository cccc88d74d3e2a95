"""Training an edited index while edits go on."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from geocluster_core import Index, Shapes
from geocluster_service.builds import local
from geocluster_service.builds.jobs import OUTPUT, Jobs
from geocluster_service.live.compaction import queue_training
from geocluster_service.problems import RefusalError
from geocluster_service.store import Store
from tests.service.editing import edit, service_of, write
from tests.service.journals import Replica, build_in, point
from tests.service.processes import PATIENCE, claim_oldest, eventually
from tests.service.roads import scatter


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
