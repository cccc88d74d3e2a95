"""The parts of one server, and what starts and stops with it."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from operator import attrgetter
from threading import Thread

from prometheus_client.core import Metric

from geocluster_core.errors import InputError
from geocluster_core.runtime import devices
from geocluster_service.builds.bus import Bus, LocalBus, RedisBus
from geocluster_service.builds.jobs import Jobs
from geocluster_service.builds.worker import Worker
from geocluster_service.catalog import Catalog
from geocluster_service.http.connections import Connections
from geocluster_service.live.editor import Editor
from geocluster_service.live.upkeep import Upkeep
from geocluster_service.logs import log
from geocluster_service.metrics import Metrics, counter, gauge
from geocluster_service.queries.admission import BYTES_PER_POINT, Admission
from geocluster_service.queries.revisions import Revisions
from geocluster_service.settings import Settings
from geocluster_service.states import Job
from geocluster_service.store import Store

GPU_CHECK_SECONDS = 1
INDEX_GAUGES = {
    "version": "version.number",
    "revision": "revision",
    "bytes": "index.info.bytes",
    "shapes": "index.info.shapes",
    "trees": "index.info.trees",
    "edited_share": "index.contents.edited_share",
    "build_seconds": "version.build_seconds",
}


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.models)
        self.jobs = Jobs(self.store)
        self.bus: Bus = RedisBus(settings.redis) if settings.redis else LocalBus()
        self.metrics = Metrics()
        self.catalog = Catalog(self.store, settings, self.metrics)
        self.admission = Admission(settings.max_queued_points)
        self.revisions = Revisions(self.catalog, settings.query_timeout)
        self.editor = Editor(settings, self.catalog, self.bus, self.metrics)
        refusal = "too many edits are waiting; try again (max_queued_edit_bytes)"
        self.edit_admission = Admission(settings.max_queued_edit_bytes // BYTES_PER_POINT, refusal=refusal)
        self.upkeep = Upkeep(settings, self.catalog, self.jobs, self.bus, self.metrics)
        self.connections = Connections(settings.silence_timeout, settings.query_timeout)
        self.draining = self.gpu_lost = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Follow the models folder, keep edited indexes in shape, watch the GPU and, without Redis, run builds."""
        loop = asyncio.get_running_loop()
        self.bus.listen(lambda name: loop.is_closed() or loop.call_soon_threadsafe(self.catalog.notice_change, name))
        tasks = list(map(asyncio.create_task, (self.catalog.follow(), self.upkeep.run(), self._watch_gpu())))
        worker = Worker(self.settings, self.jobs, self.bus)
        building = Thread(target=worker.run, name="worker", daemon=True)
        if not self.settings.redis:
            building.start()
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            worker.stop()
            if building.is_alive():
                await asyncio.to_thread(building.join)

    async def _watch_gpu(self) -> None:
        while not devices.in_use or await asyncio.to_thread(devices.healthy):
            await asyncio.sleep(GPU_CHECK_SECONDS)
        log.error("the GPU is lost")
        self.gpu_lost = True

    async def job(self, job_id: str) -> Job:
        """A job's record. By the time this says that it succeeded, this server has loaded its index."""
        job = self.jobs.get(job_id)
        if job.status == "succeeded":
            await self.catalog.refresh(job.index)
        return job

    async def changed(self, name: str) -> None:
        """Take up a change to an index here, and tell the other replicas."""
        await asyncio.to_thread(self.bus.announce)
        await self.catalog.refresh(name)

    def _backlogs(self, names: Iterable[str]) -> Iterator[tuple[str, int]]:
        for name in names:
            with suppress(InputError):
                yield name, self.store.backlog(name, self.store.pointer(name))

    def collect(self) -> Iterator[Metric]:
        """Every metric. This reads job records, so it is called on a thread."""
        yield from self.metrics.collect()
        yield gauge("queued_points", "Points in flight", self.admission.points)
        yield gauge("queued_points_limit", "Points in flight before a 503", self.admission.capacity)
        yield gauge("queued_requests", "Queries in flight", self.admission.requests)
        yield gauge("connections", "Open connections", len(self.connections))
        yield gauge("connections_limit", "Open connections before some are closed", self.connections.capacity)
        yield counter("connections_closed", "Connections cut off", self.connections.closed, "reason")
        indexes = self.catalog.served.copy()
        for metric, attribute in INDEX_GAUGES.items():
            values = {name: attrgetter(attribute)(served) for name, served in indexes.items()}
            yield gauge(f"index_{metric}", f"The {metric} of the index that serves", values, "index")
        yield gauge("log_bytes", "Edits that a load would replay", dict(self._backlogs(indexes)), "index")
        yield gauge("log_bytes_limit", "Bytes of log before edits get a 503", self.settings.max_log_bytes)
        yield gauge("queued_edits", "Edits in flight", self.edit_admission.requests)
        yield gauge("index_failures", "Indexes whose current version will not load", len(self.catalog.failures))
        yield gauge("jobs", "Jobs on record", self.jobs.count(), "status")
        ages = [(datetime.now(UTC) - job.created).total_seconds() for job in self.jobs.pending()]
        yield gauge("oldest_job_seconds", "Age of the oldest unfinished job", max(ages, default=0))
        yield gauge("gpu_memory_bytes", "GPU memory in use", devices.gpu_memory())
        if self.settings.redis:
            yield gauge("redis_up", "Whether Redis answers", self.bus.connected)
