"""Jobs in a models folder that behaves as NFS does."""

import os
import subprocess
import sys
from threading import Thread

import pytest

from geocluster_core import Index, Shapes
from geocluster_service.builds import local
from geocluster_service.builds.bus import LocalBus
from geocluster_service.builds.jobs import UPLOAD, Jobs, Order
from geocluster_service.builds.worker import Worker
from geocluster_service.problems import RefusalError
from geocluster_service.settings import WorkerSettings
from geocluster_service.store import Store
from tests.service import nfs
from tests.service.processes import build_process, claim_oldest, eventually

ELSEWHERE = """
import fcntl, sys
from geocluster_service.builds.jobs import Jobs
from geocluster_service.store import Store
from tests.service.processes import claim_oldest
fcntl.flock = fcntl.lockf
jobs = Jobs(Store(sys.argv[1]))
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    nfs.mount(monkeypatch)
    return Jobs(Store(tmp_path))


def submit(jobs, name="a", limit=None):
    with jobs.reserve(limit) as job_folder:
        (job_folder.path / UPLOAD).write_text('[{"type": "segment", "a": [0, 0], "b": [1, 1]}]')
        return jobs.accept(job_folder, name, Order("json", {}, {"effort": "quick"}), "request").id


def folders(jobs):
    return {path.name for path in jobs.store.folder.glob(".work/*")}


def elsewhere(jobs, code):
    """Run `code` in another process."""
    subprocess.run([sys.executable, "-c", ELSEWHERE + code, jobs.store.folder], check=True)


def test_what_an_open_file_leaves_behind_does_not_count_and_is_swept(jobs):
    with jobs.reserve() as job_folder, (job_folder.path / UPLOAD).open("wb"):
        job_folder.discard()
        assert [path.name[:4] for path in job_folder.path.iterdir()] == [".nfs"]
        jobs.sweep()
        waiting = submit(jobs, limit=1)
        assert folders(jobs) == {job_folder.id, waiting}
    jobs.sweep()
    assert folders(jobs) == {waiting}


def test_only_uploads_that_are_arriving_waiting_or_being_built_count(jobs):
    canceled = submit(jobs)
    with claim_oldest(jobs, 3)[1]:
        jobs.cancel(canceled)
        with jobs.reserve():
            pass
        submit(jobs, limit=1)
        with jobs.reserve(2), pytest.raises(RefusalError, match="max_jobs"):
            jobs.reserve(2)


def test_no_way_of_ending_leaves_a_folder(jobs):
    with jobs.reserve() as refused:
        refused.discard()
    local.publish(jobs.store, "a", Index.build(Shapes.segments([[0, 0]], [[1, 1]]), effort="quick"), 0.0)
    jobs.cancel(submit(jobs))
    submit(jobs)
    jobs.remove_index("a")
    submit(jobs)
    with claim_oldest(jobs, 1)[1]:
        pass
    assert claim_oldest(jobs, 1) is None
    assert folders(jobs) == set()

    with jobs.reserve():
        pass
    jobs.sweep()
    assert folders(jobs) == set()


def test_a_folder_stays_held_whoever_looks_at_it(jobs):
    running = submit(jobs)
    with claim_oldest(jobs, 3)[1], jobs.reserve() as arriving:
        jobs.sweep()
        assert claim_oldest(jobs, 3) is None
        elsewhere(jobs, f"assert claim_oldest(jobs, 3) is None; jobs.cancel({running!r}); jobs.sweep()")
        assert folders(jobs) == {running, arriving.id}
    jobs.sweep()
    assert folders(jobs) == set()


def test_a_worker_removes_the_folders_of_a_canceled_build_and_a_finished_one(jobs):
    canceled, finished = submit(jobs), submit(jobs)
    worker = Worker(WorkerSettings(device="cpu", build_niceness=0), jobs, LocalBus())
    (working := Thread(target=worker.run)).start()
    try:
        eventually(lambda: build_process(os.getpid(), canceled)).suspend()
        elsewhere(jobs, f"jobs.cancel({canceled!r})")
        eventually(lambda: jobs.get(finished).finished)
    finally:
        worker.stop()
        working.join()
    assert (jobs.get(canceled).status, jobs.get(finished).status) == ("canceled", "succeeded")
    assert folders(jobs) == set()
