"""Jobs, which live in the models folder so that any process can answer for one or take it over.

    .jobs/ID.json    the record; an upload is accepted once this is on disk
    .work/ID/        the upload and the build's output, until the job ends

A job is built by whoever holds its `JobFolder`.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, get_args

import msgspec
from msgspec.structs import replace

from geocluster_core.results import IndexInfo
from geocluster_core.runtime.files import sync_folder
from geocluster_service.builds.job_folder import JobFolder, discard_unless_held, is_held
from geocluster_service.folder import JOB_ID, Version
from geocluster_service.logs import log
from geocluster_service.problems import Problem, RefusalError
from geocluster_service.states import Job, Status
from geocluster_service.store import Store, write_record

KEPT_RECORDS = 1000
UPLOAD, ORDER, REPORT, OUTPUT = "upload", "order.json", "report.json", "index.gci"


class Order(msgspec.Struct, frozen=True):
    """How to read and build an upload. The options have been checked."""

    format: str
    read: dict[str, Any]
    build: dict[str, Any]
    # That of the index which this will replace, if it is on the Earth.
    earlier_crs: str | None = None
    # Of an index that is to start with no shapes.
    empty_dimensions: int | None = None
    # The index and the version to compact. The upload is then its checkpoint.
    compacts: tuple[str, Version] | None = None


class Report(msgspec.Struct, frozen=True):
    """What a build process last said. It ends with `info` or `error`."""

    stage: str | None = None
    progress: float = 0.0
    seconds: float = 0.0
    info: IndexInfo | None = None
    error: Problem | None = None

    @classmethod
    def read(cls, job_folder: Path) -> Self:
        try:
            return msgspec.json.decode((job_folder / REPORT).read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()


class Jobs:
    """The life of jobs. Every change is made under the store's lock, and an ended job never changes."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._records = store.folder / ".jobs"
        self._work = store.folder / ".work"

    def get(self, job_id: str) -> Job:
        job = self._read(job_id)
        if job is None:
            raise RefusalError("unknown_job", f"there is no job {job_id[:80]!r}")
        return self._with_progress(job)

    def pending(self) -> list[Job]:
        """The jobs that have not ended, in the order they were accepted."""
        jobs = [job for folder in self._work.glob("*") if (job := self._read(folder.name))]
        return sorted((job for job in jobs if not job.finished), key=lambda job: job.sequence)

    def recorded(self) -> list[Job]:
        """Every job on record, newest first."""
        return sorted(map(self._with_progress, self._read_all()), key=lambda job: (job.created, job.id), reverse=True)

    def count(self) -> dict[str, int]:
        statuses = [job.status for job in self._read_all()]
        return {status: statuses.count(status) for status in get_args(Status)}

    def reserve(self, limit: int | None = None) -> JobFolder:
        """A new job's folder, unless `limit` uploads are arriving, waiting or being built."""
        with self.store.locked():
            self._records.mkdir(exist_ok=True)
            self._work.mkdir(exist_ok=True)
            if limit is not None and self._is_full(limit):
                raise RefusalError("too_many_jobs", f"{limit} uploads are waiting already (max_jobs)")
            folder = self._work / secrets.token_hex(12)
            folder.mkdir()
            return JobFolder(folder)

    def accept(self, job_folder: JobFolder, name: str, order: Order, request_id: str) -> Job:
        """Turn a synced upload into a job that outlives any crash."""
        write_record(job_folder.path / ORDER, order)
        sync_folder(self._work)
        sync_folder(self.store.folder)
        with self.store.locked():
            sequence = max((job.sequence for job in self.pending()), default=0) + 1
            job = Job(id=job_folder.id, index=name, created=datetime.now(UTC), sequence=sequence, request_id=request_id)
            if order.compacts:
                return self._write(replace(job, kind="compaction"))
            # An upload need not wait for the compaction of what it replaces.
            for earlier in self.pending():
                if (earlier.index, earlier.kind) == (name, "compaction") and not self._settle(earlier).finished:
                    self._end(earlier, "canceled")
            self.store.expect(name, job.id)
            return self._write(job)

    def claim(self, most_attempts: int, choose: Callable[[list[Job]], Job | None]) -> tuple[Job, JobFolder] | None:
        """Start the job that `choose` picks from those that are ready, which it is given oldest first."""
        if not self.pending():
            return None
        with self.store.locked():
            if job := choose(self._ready(most_attempts)):
                job = self._write(replace(job, status="processing", attempts=job.attempts + 1))
                return job, JobFolder(self._work / job.id)
        return None

    def upload_bytes(self, job_id: str) -> int:
        """0 if the upload is lost, which its build will report."""
        with suppress(FileNotFoundError):
            return (self._work / job_id / UPLOAD).stat().st_size
        return 0

    def conclude(self, job_id: str, report: Report) -> Job:
        """Publish a build or record its failure. With neither reported, the job waits for another attempt."""
        with self.store.locked():
            job = self._settle(self.get(job_id))
            if job.finished:
                return job
            if report.info:
                version = self._publish(job, report.info, report.seconds)
                return self._succeed(job, version) if version else self._end(job, "canceled")
            if report.error:
                return self._end(job, "failed", error=report.error)
            return self._write(replace(job, status="enqueued"))

    def hand_back(self, job_id: str) -> Job:
        """Put a job back in the queue without counting the attempt, unless it has ended."""
        with self.store.locked():
            job = self.get(job_id)
            return job if job.finished else self._write(replace(job, status="enqueued", attempts=job.attempts - 1))

    def cancel(self, job_id: str) -> Job:
        """End a job. Its worker notices, stops the build and removes the folder."""
        with self.store.locked():
            job = self._settle(self.get(job_id))
            if job.status in ("succeeded", "failed"):
                raise RefusalError("conflict", f"job {job_id} has already {job.status}")
            return job if job.finished else self._end(job, "canceled")

    def remove_index(self, name: str) -> None:
        """Remove an index, and cancel the uploads that would bring it back."""
        with self.store.locked():
            waiting = [job for job in self.pending() if job.index == name and not self._settle(job).finished]
            self.store.remove(name)
            for job in waiting:
                self._end(job, "canceled")

    def sweep(self) -> None:
        """Delete what crashes left behind, and the oldest records."""
        with self.store.locked():
            self.store.sweep()
            pending = {job.id for job in self.pending()}
            for name in self.store.names():
                self.store.forget(name, lambda job_id: not self._is_live(self._work / job_id))
            for folder in self._work.glob("*/"):
                if folder.name not in pending:
                    discard_unless_held(folder)
            ended = [path for path in self._records.glob("*.json") if path.stem not in pending]
            ended.sort(key=lambda path: path.stat().st_mtime)
            for path in [*ended[:-KEPT_RECORDS], *self._records.glob(".*.tmp")]:
                path.unlink()

    def uploads_to(self, name: str) -> list[str]:
        return [job.id for job in self.pending() if (job.index, job.kind) == (name, "upload")]

    def _publish(self, job: Job, info: IndexInfo, seconds: float) -> Version | None:
        file = self._work / job.id / OUTPUT
        if job.kind == "compaction":
            return self.store.adopt(job.index, file, job.id, info)
        return self.store.publish(job.index, file, job.id, info, seconds, self.uploads_to(job.index))

    def _with_progress(self, job: Job) -> Job:
        if job.status != "processing":
            return job
        report = Report.read(self._work / job.id)
        return replace(job, stage=report.stage, progress=report.progress)

    def _is_full(self, limit: int) -> bool:
        """What ended jobs and abandoned uploads have left behind does not count."""
        folders = list(self._work.glob("*/"))
        return len(folders) >= limit and sum(map(self._is_live, folders)) >= limit

    def _is_live(self, folder: Path) -> bool:
        job = self._read(folder.name)
        return not job.finished if job else is_held(folder)

    def _ready(self, most_attempts: int) -> list[Job]:
        """The jobs that nobody holds and that no earlier upload to their name is ahead of."""
        ready, busy_names = [], set()
        for job in self.pending():
            if job.index in busy_names or is_held(self._work / job.id):
                busy_names.add(job.index)
            elif self._settle(job).finished:
                continue
            elif job.attempts < most_attempts:
                busy_names.add(job.index)
                ready.append(job)
            else:
                detail = f"the build was killed {job.attempts} times (build_attempts)"
                self._end(job, "failed", error=Problem.coded("build_failed", detail))
        return ready

    def _read_all(self) -> list[Job]:
        return [job for path in self._records.glob("*.json") if (job := self._read(path.stem))]

    def _read(self, job_id: str) -> Job | None:
        if JOB_ID.fullmatch(job_id):
            with suppress(FileNotFoundError, ValueError):
                return msgspec.json.decode((self._records / f"{job_id}.json").read_bytes(), type=Job)
        return None

    def _write(self, job: Job) -> Job:
        write_record(self._records / f"{job.id}.json", job)
        details = {"job": job.id, "index": job.index, "request_id": job.request_id}
        log.info(f"job {job.status}", extra=details | ({"error": job.error.detail} if job.error else {}))
        return job

    def _settle(self, job: Job) -> Job:
        """Record the success of a job whose worker died just after publishing it."""
        for version in self.store.versions(job.index):
            if job.id in (version.job, version.compacted_by) and not job.finished:
                return self._succeed(job, version)
        return job

    def _succeed(self, job: Job, version: Version) -> Job:
        return self._end(job, "succeeded", progress=1.0, version=version.number, info=version.info)

    def _end(self, job: Job, status: Status, **outcome: Any) -> Job:
        job = self._write(replace(job, status=status, stage=None, finished=datetime.now(UTC), **outcome))
        discard_unless_held(self._work / job.id)
        self.store.forget(job.index, job.id.__eq__)
        return job
