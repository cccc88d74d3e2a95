"""Answering a large or slow request a slice at a time. It has one slice in line, so such requests share evenly."""

import asyncio
from time import perf_counter
from typing import Any

import numpy as np

from geocluster_core.errors import LimitError, OverdueError
from geocluster_core.query.request import Request
from geocluster_core.results import Found, Within
from geocluster_core.runtime.arrays import Ints
from geocluster_service.catalog import Served
from geocluster_service.metrics import Metrics
from geocluster_service.queries.admission import Ticket
from geocluster_service.queries.engine import TURN_LIMIT, TURN_SECONDS, Engine, work_of

SLICE_RESULTS = 2**19


class Slicer:
    def __init__(self, engine: Engine, metrics: Metrics, max_results: int) -> None:
        self._engine, self._metrics, self._max_results = engine, metrics, max_results

    async def answer(self, served: Served, request: Request, ticket: Ticket) -> Found | Within:
        """Cancelling this stops the search."""
        engine, results = self._engine, list[Any]()
        lanes = engine.point_lanes if request.shapes is None else engine.shape_lanes
        before, start, matches, last_work = _work_before(request), 0, 0, 0
        # Others' cheap points of this kind must not make its slices large again, nor their dear ones call it slow.
        pace = min(engine.pace(served, request), TURN_SECONDS)
        while start < len(request) or not results:
            size = int(TURN_SECONDS / pace)
            if before is not None:
                size = int(before.searchsorted(before[start] + size, "right")) - 1 - start
            some = request[start : start + max(1, min(SLICE_RESULTS // request.plan.options.k, size))]
            # A small slice's pace says little of a large shape, which is called slow only after a slow search.
            is_slow = min(last_work, last_work := work_of(some)) * pace > TURN_LIMIT
            lane, since = lanes.slow if is_slow else lanes.slices, perf_counter()
            try:
                async with lane.turn:
                    self._metrics.queue_wait.observe(perf_counter() - since)
                    results.append(await engine.run(served, some, 1, lane))
            except OverdueError:
                continue
            finally:
                pace = engine.pace(served, request)
            start += len(some)
            matches += results[-1].rows.size
            if matches > self._max_results:
                raise LimitError(f"the answer has more than {self._max_results:,} matches (max_results)")
            ticket.cover(matches)
        joined: Found | Within = await asyncio.to_thread(results[0].join, results) if results[1:] else results[0]
        return joined


def _work_before(request: Request) -> Ints | None:
    """For shapes: the work of those before each, and then of all."""
    if request.shapes is None:
        return None
    return np.append(0, np.cumsum(request.shapes.member_spans()[1] + 1))
