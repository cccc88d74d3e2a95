"""Committing edits in groups. Like the batcher it never waits: a group is whatever came during the last sync."""

import asyncio
from collections import deque
from functools import partial
from time import perf_counter
from typing import NamedTuple

from geocluster_core.errors import InputError
from geocluster_service.builds.bus import Bus
from geocluster_service.catalog import Catalog
from geocluster_service.edits.journal import Journal, Limits
from geocluster_service.edits.log import OutOfStepError
from geocluster_service.edits.proposals import Proposal
from geocluster_service.metrics import Metrics
from geocluster_service.problems import RefusalError
from geocluster_service.queries.batcher import settle
from geocluster_service.settings import MIB, Settings
from geocluster_service.states import Edited

# A group takes no more edits once it has this many, or this many bytes.
GROUP_EDITS, GROUP_BYTES = 1024, MIB


class Waiting(NamedTuple):
    proposal: Proposal
    deadline: float
    future: asyncio.Future[Edited]


class Editor:
    def __init__(self, settings: Settings, catalog: Catalog, bus: Bus, metrics: Metrics) -> None:
        self._limits = Limits(settings.max_pieces, settings.max_log_bytes)
        self._catalog, self._bus, self._metrics = catalog, bus, metrics
        self._queues: dict[str, deque[Waiting]] = {}
        self._drains: set[asyncio.Task[None]] = set()

    def submit(self, name: str, proposal: Proposal, deadline: float) -> asyncio.Future[Edited]:
        """The future is done once the edit is on disk and served. If it fails, the edit has had no effect."""
        if name not in self._queues:
            self._queues[name] = deque()
            self._drains.add(drain := asyncio.create_task(self._drain(name)))
            drain.add_done_callback(self._drains.discard)
        self._queues[name].append(waiting := Waiting(proposal, deadline, asyncio.Future()))
        return waiting.future

    async def _drain(self, name: str) -> None:
        queue = self._queues[name]
        while queue:
            if group := _take(queue):
                try:
                    await self._commit(name, group)
                except OutOfStepError:
                    queue.extendleft(reversed(group))
                    await self._reload(name, queue)
                except Exception as error:
                    for waiting in group:
                        settle(waiting.future, error)
        del self._queues[name]

    async def _commit(self, name: str, group: list[Waiting]) -> None:
        version, outcomes = await self._catalog.with_journal(name, partial(self._on_thread, group))
        self._bus.announce_edit(name)
        self._metrics.commit_edits.observe(len(group))
        for waiting, outcome in zip(group, outcomes, strict=True):
            settle(waiting.future, Edited(version, outcome) if isinstance(outcome, int) else outcome)

    def _on_thread(self, group: list[Waiting], journal: Journal) -> tuple[int, list[int | InputError]]:
        return journal.version.number, journal.commit([waiting.proposal for waiting in group], self._limits)

    async def _reload(self, name: str, queue: deque[Waiting]) -> None:
        """Edits wait for the version that they must go to. They cannot go to an older one that still serves."""
        try:
            await self._catalog.find(name)
            if failure := self._catalog.failures.get(name):
                raise RefusalError("index_unavailable", f"index {name!r} takes no edits: {failure.problem.detail}")
        except Exception as error:
            while queue:
                settle(queue.popleft().future, error)


def _take(queue: deque[Waiting]) -> list[Waiting]:
    group, size, now = list[Waiting](), 0, perf_counter()
    while queue and len(group) < GROUP_EDITS and size < GROUP_BYTES:
        if now > (waiting := queue.popleft()).deadline:
            settle(waiting.future, RefusalError("deadline_exceeded", "the edit's turn did not come in time"))
        else:
            group.append(waiting)
            size += len(waiting.proposal.change.edit.body)
    return group
