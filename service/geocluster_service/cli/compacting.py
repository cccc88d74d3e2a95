"""A compaction in this process. It is a job like a server's, so servers list it and keep the log that it needs."""

import sys
import time
from contextlib import suppress

import msgspec

from geocluster_core.errors import InputError
from geocluster_core.runtime.progress import Progress
from geocluster_service.builds import local
from geocluster_service.builds.job_folder import JobFolder
from geocluster_service.builds.jobs import ORDER, OUTPUT, UPLOAD, Jobs, Order, Report
from geocluster_service.edits.journal import Journal
from geocluster_service.edits.log import OutOfStepError
from geocluster_service.live.compaction import queue_training, write_checkpoint
from geocluster_service.live.upkeep import COMPACTING
from geocluster_service.problems import Problem, RefusalError
from geocluster_service.states import Job
from geocluster_service.store import Store

POLL_SECONDS = 0.2


def compact_here(store: Store, name: str, device: str, progress: Progress) -> None:
    """If a server has the job in hand already, this waits for it, and takes over if the server dies."""
    jobs = Jobs(store)
    job_id = _queued(jobs, name).id

    def ours(ready: list[Job]) -> Job | None:
        return next((job for job in ready if job.id == job_id), None)

    while not (job := jobs.get(job_id)).finished:
        # Giving up on jobs that keep being killed is left to servers, which know their `build_attempts`.
        if claimed := jobs.claim(sys.maxsize, ours):
            _train(jobs, claimed[1], device, progress)
        else:
            progress(job.stage or job.status, job.progress)
            time.sleep(POLL_SECONDS)
    if job.error:
        raise job.error.refusal()
    if job.status == "canceled":
        raise RefusalError("canceled", f"the compaction was canceled, or index {name!r} was replaced meanwhile")


def _queued(jobs: Jobs, name: str) -> Job:
    with jobs.store.editing(name, COMPACTING):
        while True:
            journal = Journal.open(jobs.store, name, "cpu")
            with suppress(OutOfStepError):
                journal.expire()
                index, revision = journal.start_segment()
                if revision != journal.version.checkpoint:
                    write_checkpoint(jobs, name, journal.version, index, revision)
                return queue_training(jobs, name, "command line")


def _train(jobs: Jobs, folder: JobFolder, device: str, progress: Progress) -> None:
    """The job ends whatever happens, since there may be no server to take it over."""
    with folder:
        try:
            order = msgspec.json.decode((folder.path / ORDER).read_bytes(), type=Order)
            assert order.compacts
            index, seconds = local.compact(jobs.store, *order.compacts, folder.path / UPLOAD, progress, device)
            index.save(folder.path / OUTPUT)
            jobs.conclude(folder.id, Report(info=index.info, seconds=seconds))
        except Exception as error:
            jobs.conclude(folder.id, Report(error=Problem.of(error)))
            raise
        except KeyboardInterrupt:
            with suppress(InputError):
                jobs.cancel(folder.id)
            raise
        finally:
            if jobs.get(folder.id).finished:
                folder.discard()
