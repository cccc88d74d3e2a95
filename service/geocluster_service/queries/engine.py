"""Where the server's searches run, and for how long.

Each place has a time limit, at which the kernels give up. So a wrong guess at a search's cost holds others up
for no longer than that.
"""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

from geocluster_core.query.request import Request
from geocluster_core.results import Found, Within
from geocluster_core.runtime.deadline import deadline_in, expire
from geocluster_service.catalog import Served
from geocluster_service.metrics import Metrics

# A search aims to take no longer than this, on the event loop and on a thread. It may take `LEEWAY` times as long.
LOOP_SECONDS, TURN_SECONDS, LEEWAY = 0.002, 0.01, 2.5
# The seconds per unit of work assumed of a kind of query that has not been timed: too slow for the loop.
UNKNOWN_PACE = 0.0025
# A search that gives up is taken to need this many times as long as it had.
OVERRUN = 4
KEPT_PACES = 1024
TURN_LIMIT = LEEWAY * TURN_SECONDS


class Lane:
    """A thread, which searches take turns on."""

    def __init__(self, name: str, seconds: float) -> None:
        self.thread, self.turn, self.seconds = ThreadPoolExecutor(1, name), asyncio.Lock(), seconds


class Lanes(NamedTuple):
    batches: Lane
    slices: Lane
    # For a point or a shape that needs longer than a turn, since it cannot be cut.
    slow: Lane

    @classmethod
    def named(cls, sort: str) -> Lanes:
        batches, slices = (Lane(f"{sort}-{name}", TURN_LIMIT) for name in ("batches", "slices"))
        return cls(batches, slices, Lane(f"slow-{sort}", math.inf))


def work_of(request: Request) -> int:
    """What a search's time goes by: one for each point or shape, and one more for each piece of a shape."""
    return len(request.points) if request.shapes is None else len(request.points) + request.pieces


class Engine:
    def __init__(self, metrics: Metrics, max_results: int) -> None:
        self._metrics, self._max_results = metrics, max_results
        # By a hash of the version and the kind of query. Edits change them little.
        self._paces: dict[int, float] = {}
        # Points never wait for a shape, which may be huge.
        self.point_lanes, self.shape_lanes = Lanes.named("points"), Lanes.named("shapes")

    def pace(self, served: Served, request: Request) -> float:
        """Seconds per unit of work in the last search of this kind."""
        return self._paces.get(hash((served.version.job, request.key)), UNKNOWN_PACE)

    async def run(self, served: Served, request: Request, requests: int, lane: Lane | None) -> Found | Within:
        """Search on a lane whose turn the caller holds, or on the event loop. Raises `OverdueError` at its limit."""

        def timed() -> tuple[Found | Within, float]:
            started = perf_counter()
            return served.index.run(request, max_results=self._max_results), perf_counter() - started

        limit = lane.seconds if lane else LEEWAY * LOOP_SECONDS
        request.deadline = deadline = deadline_in(limit)
        try:
            result, seconds = await asyncio.wrap_future(lane.thread.submit(timed)) if lane else timed()
        except BaseException:
            # If the caller was cancelled, the search is still running.
            expire(deadline)
            self._note(served, request, OVERRUN * min(limit, TURN_LIMIT))
            raise
        self._note(served, request, seconds)
        self._metrics.engine.observe(seconds)
        self._metrics.batch_points.observe(len(request))
        self._metrics.batch_requests.observe(requests)
        self._metrics.batches[result.device] += 1
        return result

    def _note(self, served: Served, request: Request, seconds: float) -> None:
        if len(self._paces) >= KEPT_PACES:
            self._paces.clear()
        self._paces[hash((served.version.job, request.key))] = seconds / max(work_of(request), 1)
