"""The indexes in memory, kept in step with the models folder."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.index import Index
from geocluster_service.builds.bus import POLL_SECONDS
from geocluster_service.edits.journal import Journal
from geocluster_service.edits.log import OutOfStepError
from geocluster_service.folder import Version, check_name, unknown_index
from geocluster_service.logs import log
from geocluster_service.metrics import Metrics
from geocluster_service.problems import Problem, RefusalError
from geocluster_service.settings import Settings
from geocluster_service.store import Store

RETRY_SECONDS = 30


@dataclass(frozen=True, eq=False, slots=True)
class Served:
    """A warm revision. Requests hold on to it, so it outlives a swap for as long as they do."""

    name: str
    version: Version
    index: Index
    revision: int = 0


@dataclass(frozen=True)
class Failure:
    """A version, or a pointer, that would not load."""

    version: Version | None
    problem: Problem
    retry_at: float


class Catalog:
    """Loads what the store's pointers name. If a version will not load, the one in memory goes on serving."""

    def __init__(self, store: Store, settings: Settings, metrics: Metrics) -> None:
        self.served: dict[str, Served] = {}
        self.journals: dict[str, Journal] = {}
        self.failures: dict[str, Failure] = {}
        self.ready = False
        self._store = store
        self._settings = settings
        self._metrics = metrics
        self._loading: dict[str, asyncio.Task[None]] = {}
        self._changed, self._advanced = asyncio.Event(), asyncio.Event()
        # Each name's journal is used by one thread at a time.
        self._turns, self._threads = defaultdict[str, asyncio.Lock](asyncio.Lock), ThreadPoolExecutor(8, "edits")
        # Reads of a log that have not begun, which later callers can share.
        self._due: dict[str, asyncio.Task[None]] = {}
        self._out_of_step: set[str] = set()

    async def find(self, name: str) -> Served:
        """The version of `name` that serves, looking in the store first in case it is new."""
        await self.refresh(check_name(name))
        if name in self.served:
            return self.served[name]
        if name in self.failures:
            detail = f"index {name!r} is unavailable: {self.failures[name].problem.detail}"
            raise RefusalError("index_unavailable", detail)
        raise unknown_index(name)

    async def refresh(self, name: str) -> None:
        """Catch up with every change made to `name` before this call."""
        if name in self._loading:
            await asyncio.shield(self._loading[name])
        if following := self.follow_edits(name):
            await asyncio.shield(following)
        if loading := self._check(name):
            await asyncio.shield(loading)

    def is_stored(self, served: Served) -> bool:
        """Whether its version is still the current or the previous one."""
        return any(version.job == served.version.job for version in self._store.versions(served.name))

    async def with_journal[T](self, name: str, work: Callable[[Journal], T]) -> T:
        """Run `work` on a thread, and serve the revision that it leaves. Do not cancel this."""
        async with self._turns[name]:
            return await self._in_turn(name, work)

    def follow_edits(self, name: str) -> asyncio.Task[None] | None:
        """Start to read what others have added to a log."""
        if name not in self._due and name in self.journals and self.journals[name].may_be_behind():
            self._due[name] = asyncio.create_task(self._catch_up(name))
        return self._due.get(name)

    async def advance(self) -> None:
        """Wait until some index has a new revision, or until it is time to look regardless."""
        await _set_or_due(self._advanced)

    async def _catch_up(self, name: str) -> None:
        async with self._turns[name]:
            del self._due[name]
            try:
                await self._in_turn(name, Journal.catch_up)
            except Exception:
                # Loading it again either mends this or reports why.
                self._out_of_step.add(name)

    async def _in_turn[T](self, name: str, work: Callable[[Journal], T]) -> T:
        if not (journal := self.journals.get(name)):
            raise OutOfStepError
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, journal)
        except OutOfStepError:
            self._out_of_step.add(name)
            raise
        finally:
            while journal.followed:
                self._metrics.replica_lag.observe(max(time.time() - journal.followed.pop(), 0))
            if name in self.served and self.served[name].revision != journal.revision:
                self._serve(journal)

    async def refresh_all(self) -> None:
        await asyncio.gather(*map(self.refresh, self._names()))

    def notice_change(self, edited: str = "") -> None:
        if edited:
            self.follow_edits(edited)
            return
        self._changed.set()
        self._changed.clear()

    async def change(self) -> None:
        """Wait for a notice, or until it is time to look regardless."""
        await _set_or_due(self._changed)

    async def follow(self) -> None:
        """Keep up until cancelled. Each name loads by itself, so a large index delays no other."""
        await self.refresh_all()
        self.ready = True
        while True:
            await self.change()
            try:
                for name in self._names():
                    self._check(name)
                    self.follow_edits(name)
            except OSError:
                log.exception("the models folder cannot be read")

    def _names(self) -> set[str]:
        return {*self._store.names(), *self.served, *self.failures}

    def _check(self, name: str) -> asyncio.Task[None] | None:
        """Compare `name` with its pointer, and return the load that is needed, if any."""
        if name in self._loading:
            return self._loading[name]
        try:
            version = self._store.pointer(name).current
        except IndexFileError as error:
            self._fail(name, None, error)
            return None
        except InputError:
            self._drop(name)
            self.failures.pop(name, None)
            return None
        self._drop_if_overwritten(name)
        if name in self.served and self.served[name].version.has_base_of(version) and name not in self._out_of_step:
            self.failures.pop(name, None)
            return None
        failure = self.failures.get(name)
        if failure and failure.version == version and time.monotonic() < failure.retry_at:
            return None
        self._loading[name] = asyncio.create_task(self._swap(name, version))
        return self._loading[name]

    def _drop_if_overwritten(self, name: str) -> None:
        """Such as by restoring a backup. It is then loaded again."""
        try:
            if name in self.served:
                self.served[name].index.check_file()
        except IndexFileError:
            self._drop(name)

    async def _swap(self, name: str, version: Version) -> None:
        earlier = self.served.get(name)
        try:
            journal = await self._load_and_serve(name)
        except Exception as error:
            self._fail(name, version, error)
        else:
            self.failures.pop(name, None)
            self._out_of_step.discard(name)
            if self.ready and not (earlier and earlier.version.job == version.job):
                self._metrics.builds.observe(version.build_seconds)
            details = {"index": name, "version": journal.version.number, "revision": journal.revision}
            log.info("index loaded", extra=details | {"device": journal.index.device})
        finally:
            del self._loading[name]

    async def _load_and_serve(self, name: str) -> Journal:
        """This starts again if checkpoints have taken away the log that leads on from what it loaded."""
        while True:
            journal = await asyncio.to_thread(self._load, name)
            # The version in memory may have taken edits meanwhile, which must not vanish for a moment.
            async with self._turns[name]:
                if self._is_rolled_back(journal):
                    continue
                with suppress(OutOfStepError):
                    await asyncio.wrap_future(self._threads.submit(journal.catch_up))
                    journal.followed.clear()
                    self._serve(journal)
                    return journal

    def _is_rolled_back(self, loaded: Journal) -> bool:
        """Whether the version that it would replace is current again, and so may have just taken edits."""
        served = self.served.get(loaded.name)
        return bool(served and loaded.version.job != served.version.job == self._store.pointer(served.name).current.job)

    def _load(self, name: str) -> Journal:
        journal = Journal.open(self._store, name, self._settings.device, self._settings.threads)
        if journal.index.expired():
            with suppress(OSError, OutOfStepError):
                journal.expire()
        journal.warm()
        return journal

    def _serve(self, journal: Journal) -> None:
        self.journals[journal.name] = journal
        self.served[journal.name] = Served(journal.name, journal.version, journal.index, journal.revision)
        self._advanced.set()
        self._advanced.clear()

    def _drop(self, name: str) -> None:
        self.served.pop(name, None)
        self.journals.pop(name, None)

    def _fail(self, name: str, version: Version | None, error: Exception) -> None:
        problem = Problem.of(error)
        if name not in self.failures or self.failures[name].problem != problem:
            cause = error if problem.code == "internal_error" else None
            log.error("index not loaded", extra={"index": name, "error": problem.detail}, exc_info=cause)
        self.failures[name] = Failure(version, problem, time.monotonic() + RETRY_SECONDS)


async def _set_or_due(event: asyncio.Event) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(POLL_SECONDS):
            await event.wait()
