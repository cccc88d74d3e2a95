"""What edited indexes need from time to time: expiry, checkpoints and training. Any replica may do each."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from geocluster_core.errors import InputError
from geocluster_service.builds.bus import Bus
from geocluster_service.builds.jobs import Jobs
from geocluster_service.catalog import Catalog, Served
from geocluster_service.edits.journal import Journal
from geocluster_service.edits.log import OutOfStepError
from geocluster_service.live.compaction import queue_training, write_checkpoint
from geocluster_service.logs import log
from geocluster_service.metrics import Metrics
from geocluster_service.problems import Problem, RefusalError
from geocluster_service.settings import Settings
from geocluster_service.states import Job

TICK_SECONDS, RETRY_SECONDS = 0.1, 2.0
# A checkpoint is due once a restart would replay for this long, or for this many times as long as the last one took.
REPLAY_SECONDS, REPLAY_PER_CHECKPOINT = 2.0, 10
# About what training takes, and the fewest pieces that are worth it.
TRAINING_SECONDS_PER_PIECE, FEWEST_TRAINED = 5e-5, 1000
# The share of `max_log_bytes` that may be kept for a training to replay.
TRAINING_BACKLOG = 0.25
# The lock of whoever compacts an index. No name has a "+".
COMPACTING = "+compacting"


@dataclass
class Watch:
    """What is remembered of one index file."""

    # When the rate of edits was last looked at, and the journal's count of changed shapes then.
    since: float = field(default_factory=time.monotonic)
    changed: int = 0
    # Each training that leaves the file as it is doubles the wait for the next.
    trainings: int = 0
    checkpoint_seconds: float = 0.0
    # The revision that was last found to need no checkpoint.
    checked: int = -1


class Upkeep:
    def __init__(self, settings: Settings, catalog: Catalog, jobs: Jobs, bus: Bus, metrics: Metrics) -> None:
        self._settings, self._catalog, self._jobs, self._bus, self._metrics = settings, catalog, jobs, bus, metrics
        self._watches: WeakKeyDictionary[Journal, Watch] = WeakKeyDictionary()
        self._running: dict[tuple[str, str], asyncio.Task[None]] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            now = time.time()
            for name, served in self._catalog.served.items():
                if any(layer.soonest_expiry <= now for layer in served.index.contents.layers):
                    self._start("expiry", name, self._expire)
                if served.revision != served.version.base:
                    self._start("compaction", name, self._compact)

    async def train(self, served: Served, request_id: str = "compaction") -> Job:
        with await self._lock_when_free(served.name):
            with suppress(OutOfStepError):
                await self._checkpoint(served.name)
            job = await asyncio.to_thread(queue_training, self._jobs, served.name, request_id)
        self._metrics.compactions["training"] += 1
        await asyncio.to_thread(self._bus.offer)
        return job

    def _start(self, what: str, name: str, work: Callable[[Served], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                # A journal that is out of step is loaded again, and another replica may hold the lock.
                with suppress(OutOfStepError, BlockingIOError, RefusalError):
                    if served := self._catalog.served.get(name):
                        await work(served)
            except Exception as error:
                self._metrics.upkeep_failures += 1
                log.error(f"{what} failed", extra={"index": name, "error": Problem.of(error).detail}, exc_info=error)
                await asyncio.sleep(RETRY_SECONDS)
            finally:
                del self._running[what, name]

        if (what, name) not in self._running:
            self._running[what, name] = asyncio.create_task(guarded())

    async def _expire(self, served: Served) -> None:
        if await asyncio.to_thread(served.index.expired):
            self._metrics.edited_shapes["expire"] += await self._catalog.with_journal(served.name, Journal.expire)
            self._bus.announce_edit(served.name)

    async def _compact(self, served: Served) -> None:
        journal = self._catalog.journals[served.name]
        watch = self._watches.setdefault(journal, Watch(changed=journal.changed))
        if self._training_pays(journal, watch):
            watch.trainings += 1
            await self.train(served)
        elif watch.checked != served.revision:
            if await asyncio.to_thread(self._checkpoint_is_due, journal, watch):
                with self._lock(served.name):
                    await self._checkpoint(served.name)
            watch.checked = served.revision

    def _training_pays(self, journal: Journal, watch: Watch) -> bool:
        """Not if edits would undo it about as fast as it is done, as in a fleet."""
        settings, index, elapsed = self._settings, journal.index, time.monotonic() - watch.since
        if elapsed < settings.compact_interval * 2**watch.trainings:
            return False
        rate, watch.since, watch.changed = (
            (journal.changed - watch.changed) / elapsed,
            time.monotonic(),
            journal.changed,
        )
        if index.info.effort == "quick" or index.info.pieces < FEWEST_TRAINED:
            return False
        lasts = max(settings.compact_interval, TRAINING_SECONDS_PER_PIECE * index.info.pieces)
        return rate * lasts / len(index) < settings.compact_share <= index.contents.edited_share

    def _checkpoint_is_due(self, journal: Journal, watch: Watch) -> bool:
        """This also gives up a training that edits have left far behind."""
        store, name, settings = self._jobs.store, journal.name, self._settings
        version = store.pointer(name).current
        if not version.has_base_of(journal.version):
            return False
        if version.compaction:
            job, since = version.compaction
            if store.log_bytes(name, version.job, since) > TRAINING_BACKLOG * settings.max_log_bytes:
                with suppress(InputError):
                    self._jobs.cancel(job)
        seconds = journal.replay_seconds(version.checkpoint)
        size, cost = store.log_bytes(name, version.job, version.checkpoint), watch.checkpoint_seconds
        is_long = size > settings.checkpoint_bytes and seconds > cost
        return (
            is_long or seconds > max(REPLAY_SECONDS, REPLAY_PER_CHECKPOINT * cost) or 2 * size > settings.max_log_bytes
        )

    async def _checkpoint(self, name: str) -> None:
        started = time.monotonic()
        journal, (index, revision) = await self._catalog.with_journal(name, lambda it: (it, it.start_segment()))
        if revision == journal.version.base:
            return
        await asyncio.to_thread(write_checkpoint, self._jobs, name, journal.version, index, revision)
        seconds = self._watches.setdefault(journal, Watch()).checkpoint_seconds = time.monotonic() - started
        self._metrics.checkpoints.observe(seconds)
        self._metrics.compactions["checkpoint"] += 1
        log.info("checkpoint written", extra={"index": name, "revision": revision, "seconds": seconds})

    async def _lock_when_free(self, name: str) -> ExitStack:
        """Waiting on threads would leave none for the lock's holder to finish on."""
        while True:
            with suppress(BlockingIOError):
                return self._lock(name)
            await asyncio.sleep(TICK_SECONDS)

    def _lock(self, name: str) -> ExitStack:
        held = ExitStack()
        held.enter_context(self._jobs.store.editing(name, COMPACTING, wait=False))
        return held
