"""One try at a job: starting its build process, holding that to its limits, and publishing what it makes."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import override

import msgspec
import psutil

from geocluster_core.runtime.devices import only_gpu
from geocluster_service.builds import process
from geocluster_service.builds.bus import Bus
from geocluster_service.builds.job_folder import JobFolder
from geocluster_service.builds.jobs import REPORT, Jobs, Report
from geocluster_service.logs import log
from geocluster_service.problems import Problem
from geocluster_service.settings import WorkerSettings
from geocluster_service.states import Job

WATCH_SECONDS = 0.05
RETRY_SECONDS = 5


class Attempt(threading.Thread):
    """Takes over a claimed job's folder, and has let go of it by the time that the thread ends."""

    def __init__(self, settings: WorkerSettings, jobs: Jobs, bus: Bus, job: Job, job_folder: JobFolder) -> None:
        super().__init__(name="build", daemon=True)
        self.job = job
        self.started = time.monotonic()
        self.memory = 0
        # The build that has first call on `build_memory`. This one is crowded out if the two do not fit.
        self.yields_to: Attempt | None = None
        self.crowded_out = False
        self._settings = settings
        self._jobs = jobs
        self._bus = bus
        self._folder = job_folder
        self._stopping = threading.Event()

    def stop(self) -> None:
        """Put the job back in the queue, and wait until its process is gone."""
        self._stopping.set()
        self.join()

    @override
    def run(self) -> None:
        try:
            with self._folder:
                report = self._build()
                job = self._jobs.conclude(self.job.id, report) if report else self._jobs.hand_back(self.job.id)
                if job.finished:
                    self._folder.discard()
            if job.finished:
                self._bus.announce()
            else:
                self._bus.offer()
        except Exception:
            # Such as a full disk. The job is still there when it passes.
            log.exception("the worker cannot go on for now", extra={"job": self.job.id})
            self._stopping.wait(RETRY_SECONDS)

    def _build(self) -> Report | None:
        (self._folder.path / REPORT).unlink(missing_ok=True)
        with self._spawn() as child:
            try:
                return self._watch(child)
            finally:
                child.kill()
                self.memory = 0

    def _spawn(self) -> subprocess.Popen[bytes]:
        """The child shares the folder's lock, so no second attempt starts while it lives."""
        shared = {name: getattr(self._settings, name) for name in WorkerSettings.__struct_fields__}
        settings = msgspec.json.encode(shared | {"redis": None})
        secrets = {"GEOCLUSTER_API_KEY", "GEOCLUSTER_QUERY_KEY", "GEOCLUSTER_REDIS"}
        variables = {name: value for name, value in os.environ.items() if name not in secrets}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", process.__name__, self._folder.path, settings],
            stdin=subprocess.PIPE,
            pass_fds=[self._folder.lock.fileno()],
            env=variables | only_gpu(self._settings.device),
            process_group=0,
        )

    def _watch(self, child: subprocess.Popen[bytes]) -> Report | None:
        """Wait for the build's last report. None if it is canceled, stopped or crowded out."""
        settings = self._settings
        deadline = time.monotonic() + settings.build_timeout
        usage = psutil.Process(child.pid)
        while child.poll() is None:
            if self._stopping.wait(WATCH_SECONDS) or self._jobs.get(self.job.id).finished:
                return None
            if time.monotonic() > deadline:
                return over_limit(f"took more than {settings.build_timeout:g} seconds (build_timeout)")
            with suppress(psutil.NoSuchProcess):
                self.memory = usage.memory_info().rss
            if self.memory > settings.build_memory:
                return over_limit(f"needed more than {settings.build_memory:,} bytes (build_memory)")
            if (other := self.yields_to) and self.memory + other.memory > settings.build_memory:
                self.crowded_out = True
                return None
        return Report.read(self._folder.path)


def over_limit(what: str) -> Report:
    return Report(error=Problem.coded("limit_exceeded", f"the build {what}"))
