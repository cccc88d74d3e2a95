"""The store and the jobs, with a crash staged between each pair of steps."""

from contextlib import ExitStack

import pytest

from geocluster_core import Index, IndexFileError, InputError, Shapes
from geocluster_service.builds import jobs as jobs_module
from geocluster_service.builds.jobs import OUTPUT, Jobs, Order, Report
from geocluster_service.store import Store
from tests.service.processes import claim_oldest


@pytest.fixture(scope="module")
def built(roads):
    return Report(info=Index.build(Shapes.from_records(roads.records[:3]), effort="quick").info)


@pytest.fixture
def jobs(tmp_path):
    return Jobs(Store(tmp_path))


def submit(jobs, name="a"):
    with jobs.reserve() as job_folder:
        return jobs.accept(job_folder, name, Order("json", {}, {}), "request").id


def run_next(jobs, report):
    job, job_folder = claim_oldest(jobs, 3)
    with job_folder:
        (job_folder.path / OUTPUT).write_text(job.id)
        return jobs.conclude(job.id, report)


def test_uploads_to_one_name_run_in_turn_and_other_names_go_ahead(jobs, built):
    first, second, other = submit(jobs), submit(jobs), submit(jobs, "b")
    with ExitStack() as running:
        for expected in (first, other):
            job, job_folder = claim_oldest(jobs, 3)
            running.enter_context(job_folder)
            assert job.id == expected
        assert claim_oldest(jobs, 3) is None
    assert [run_next(jobs, built).id for _ in range(3)] == [first, second, other]
    assert jobs.store.current_path("a").read_text() == second


def test_only_the_current_and_previous_versions_are_kept(jobs, built):
    ids = [submit(jobs) for _ in range(4)]
    assert [run_next(jobs, built).version for _ in ids] == [1, 2, 3, 4]
    assert sorted(path.read_text() for path in jobs.store.folder.glob("a/*.gci")) == sorted(ids[2:])
    jobs.store.roll_back("a")
    submit(jobs)
    assert run_next(jobs, built).version == 5
    assert [version.number for version in jobs.store.versions("a")] == [5, 3]


def test_a_job_whose_worker_keeps_dying_fails_and_frees_its_name(jobs, built):
    doomed, following = submit(jobs), submit(jobs)
    for attempt in (1, 2, 3):
        job, job_folder = claim_oldest(jobs, 3)
        with job_folder:
            assert (job.id, job.attempts) == (doomed, attempt)
    assert run_next(jobs, built).id == following
    assert jobs.get(doomed).error.code == "build_failed"


def test_a_job_published_just_before_a_crash_is_not_built_again(jobs, built):
    submit(jobs)
    job, job_folder = claim_oldest(jobs, 3)
    with job_folder:
        (job_folder.path / OUTPUT).touch()
        jobs.store.publish("a", job_folder.path / OUTPUT, job.id, built.info, 1.0)
    assert claim_oldest(jobs, 3) is None
    assert (jobs.get(job.id).status, jobs.get(job.id).version) == ("succeeded", 1)


def test_a_job_canceled_as_its_build_ends_publishes_nothing(jobs, built):
    submit(jobs)
    job, job_folder = claim_oldest(jobs, 3)
    with job_folder:
        jobs.cancel(job.id)
        assert jobs.conclude(job.id, built).status == "canceled"
    assert jobs.store.names() == []


def test_removing_an_index_cancels_the_uploads_that_would_bring_it_back(jobs, built):
    submit(jobs)
    run_next(jobs, built)
    waiting, other = submit(jobs), submit(jobs, "b")
    jobs.remove_index("a")
    assert (jobs.get(waiting).status, jobs.get(other).status) == ("canceled", "enqueued")


def test_a_sweep_deletes_orphans_and_old_records_and_nothing_else(jobs, built, monkeypatch):
    monkeypatch.setattr(jobs_module, "KEPT_RECORDS", 1)
    for _ in range(2):
        submit(jobs)
        run_next(jobs, built)
    waiting, folder = submit(jobs), jobs.store.folder
    with jobs.reserve() as abandoned:
        pass
    orphan, mine = folder / "a" / f"3-{abandoned.id}.gci", [folder / "a" / "mine.gci", folder / "roads.gci"]
    for path in [orphan, *mine]:
        path.touch()
    with jobs.reserve() as arriving:
        jobs.sweep()
    assert {path.name for path in folder.glob(".work/*")} == {waiting, arriving.id}
    assert [path.exists() for path in [orphan, *mine]] == [False, True, True]
    assert len(jobs.store.versions("a")) == 2
    assert (jobs.count()["succeeded"], jobs.count()["enqueued"]) == (1, 1)


def test_a_damaged_pointer_keeps_its_files_until_a_new_build_repairs_it(jobs, built):
    submit(jobs)
    run_next(jobs, built)
    file = jobs.store.current_path("a")
    (file.parent / "pointer.json").write_text("{")
    jobs.sweep()
    assert file.exists()
    with pytest.raises(IndexFileError):
        jobs.store.current_path("a")
    submit(jobs)
    assert run_next(jobs, built).version == 2


@pytest.mark.parametrize("name", ["", "..", "../a", "a/b", "/a", ".work", "a\n", "a\0", "é", "a" * 65])
def test_a_name_cannot_leave_the_models_folder(jobs, name):
    with pytest.raises(InputError, match="bad index name"):
        jobs.store.current_path(name)
