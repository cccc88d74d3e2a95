"""The micro-batcher: joins small requests into one search, and passes the others on to be sliced.

It never waits for company. A batch is whatever arrived while the loop or the engine was busy.
"""

import asyncio
from collections import deque
from collections.abc import Hashable, Iterable
from itertools import chain, takewhile
from time import perf_counter
from typing import Any, NamedTuple

from geocluster_core.errors import OverdueError
from geocluster_core.query.request import Request
from geocluster_core.results import Found, Within
from geocluster_service.catalog import Served
from geocluster_service.http.exchange import Exchange
from geocluster_service.metrics import Metrics
from geocluster_service.queries.admission import Ticket
from geocluster_service.queries.engine import LOOP_SECONDS, TURN_SECONDS, Engine, Lane, work_of
from geocluster_service.queries.kernels import ShapeKernels
from geocluster_service.queries.slices import Slicer

BATCH_RESULTS = 4096
# A request that has waited longer than this is checked for a client that has left.
STALE_SECONDS = 0.01


class Share(NamedTuple):
    """A request's `points` within the `result` of its batch. Requests of one batch share `cache`."""

    result: Found | Within
    points: slice
    cache: dict[str, Any]


class Waiting(NamedTuple):
    request: Request
    size: int
    work: int
    exchange: Exchange
    since: float
    # None if its batch failed, and it is to be answered alone.
    future: asyncio.Future[Share | None]


class Batcher:
    """Quick batches of points run on the event loop, and the others take turns on a thread."""

    def __init__(self, metrics: Metrics, max_results: int) -> None:
        self._metrics = metrics
        self._engine = Engine(metrics, max_results)
        self._slicer = Slicer(self._engine, metrics, max_results)
        self._kernels = ShapeKernels()
        self._queues: dict[Hashable, deque[Waiting]] = {}
        self._drains: set[asyncio.Task[None]] = set()

    async def answer(self, served: Served, request: Request, exchange: Exchange, ticket: Ticket) -> Share:
        size = work = len(request)
        if request.shapes is not None:
            await self._kernels.load(served, request, exchange)
            work = work_of(request)
        pace = self._engine.pace(served, request)
        if size * request.plan.options.k <= BATCH_RESULTS and (work == 1 or work * pace <= TURN_SECONDS):
            future: asyncio.Future[Share | None] = asyncio.Future()
            self._queue_for(served, request).append(Waiting(request, size, work, exchange, perf_counter(), future))
            if share := await future:
                return share
        return Share(await exchange.while_wanted(self._slicer.answer, served, request, ticket), slice(0, size), {})

    async def sliced(self, served: Served, request: Request, exchange: Exchange, ticket: Ticket) -> Found | Within:
        """For a request of shapes that cannot be joined with others."""
        await self._kernels.load(served, request, exchange)
        return await exchange.while_wanted(self._slicer.answer, served, request, ticket)

    def _queue_for(self, served: Served, request: Request) -> deque[Waiting]:
        if (key := (served, request.key)) not in self._queues:
            self._queues[key] = deque()
            drain = asyncio.create_task(self._drain(served, key))
            self._drains.add(drain)
            drain.add_done_callback(self._drains.discard)
        return self._queues[key]

    async def _drain(self, served: Served, key: Hashable) -> None:
        queue = self._queues[key]
        are_points = queue[0].request.shapes is None
        lane = (self._engine.point_lanes if are_points else self._engine.shape_lanes).batches
        while queue:
            pace = self._engine.pace(served, queue[0].request)
            if are_points and queue[0].work * pace <= LOOP_SECONDS:
                await self._answer_batch(served, await self._take(queue, LOOP_SECONDS / pace), None)
                if queue:
                    await asyncio.sleep(0)
            else:
                async with lane.turn:
                    await self._answer_batch(served, await self._take(queue, TURN_SECONDS / pace), lane)
                # However many wait for this lane, each hears of its deadline within a turn.
                refuse_unwanted(chain(*self._queues.values()))
        del self._queues[key]

    async def _take(self, queue: deque[Waiting], work: float) -> list[Waiting]:
        """The oldest requests that are still wanted, with about so much work."""
        now = perf_counter()
        if stale := list(takewhile(lambda waiting: now - waiting.since > STALE_SECONDS, queue)):
            for waiting in stale:
                waiting.exchange.watch()
            await asyncio.sleep(0)
            refuse_unwanted(stale)
            now = perf_counter()
        room, batch = min(BATCH_RESULTS / queue[0].request.plan.options.k, work), list[Waiting]()
        while queue and (queue[0].work <= room or not batch):
            waiting = queue.popleft()
            if now > waiting.exchange.deadline:
                refuse_unwanted([waiting])
            if not waiting.future.done():
                self._metrics.queue_wait.observe(now - waiting.since)
                batch.append(waiting)
                room -= waiting.work
        return batch

    async def _answer_batch(self, served: Served, batch: list[Waiting], lane: Lane | None) -> None:
        if not batch:
            return
        try:
            requests = [waiting.request for waiting in batch]
            if lane and requests[0].shapes is not None and requests[1:]:
                request = await asyncio.wrap_future(lane.thread.submit(Request.join, requests))
            else:
                request = Request.join(requests)
            result = await self._engine.run(served, request, len(batch), lane)
        except Exception as error:
            # Validation cannot foresee a slow search, too many results or a full GPU. Alone, only the culprit suffers.
            is_culprit = len(batch) == 1 and not isinstance(error, OverdueError)
            for waiting in batch:
                settle(waiting.future, error if is_culprit else None)
            return
        start, cache = 0, dict[str, Any]()
        for waiting in batch:
            settle(waiting.future, Share(result, slice(start, start + waiting.size), cache))
            start += waiting.size


def refuse_unwanted(queued: Iterable[Waiting]) -> None:
    for waiting in queued:
        try:
            if not waiting.future.done():
                waiting.exchange.check_wanted()
        except Exception as error:
            settle(waiting.future, error)


def settle[T](future: asyncio.Future[T], outcome: T | Exception) -> None:
    """Unless its waiter has gone."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
