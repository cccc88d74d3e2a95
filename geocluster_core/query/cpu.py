"""A forest on the CPU."""

from dataclasses import replace
from functools import cached_property

from geocluster_core.query import engine
from geocluster_core.query.clearance import Clearance, cells_for, load_kernel
from geocluster_core.query.engine import Columns
from geocluster_core.query.request import Request
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.arrays import Floats
from geocluster_core.search.cpu import CpuDriver
from geocluster_core.search.filter import is_narrow
from geocluster_core.search.forest import Forest
from geocluster_core.search.handful import HANDFUL, Handful

# Where added shapes are among the matches of more than this share of the points, too many would be asked twice.
MOST_DISTURBED = 0.15
# In smaller batches, calls cost more than the clearance saves.
CLEARED_FROM = 256
# The points that are asked twice lie too far apart to walk in packets, so this many times more make a handful.
SCATTERED = 32


class CpuWorker:
    def __init__(self, forest: Forest, info: IndexInfo, bounds: Floats, threads: int | None) -> None:
        self._driver, self._info, self._bounds = CpuDriver(forest, threads), info, bounds
        # Each tree adds to the cost of the calls that a handful is spared.
        self._handful_under, self._points_seen = HANDFUL * len(forest.trees) * (forest.routed <= 1), 0

    @cached_property
    def _handful(self) -> Handful:
        return Handful(self._driver.forest)

    @cached_property
    def _shortcut(self) -> tuple[CpuDriver, Clearance]:
        """A driver that ignores the added trees, and the grid that says where it may."""
        forest, threads = self._driver.forest, self._driver.threads
        older = replace(forest, trees=forest.trees[: forest.routed], proofs=forest.proofs[: forest.routed], added=0)
        return CpuDriver(older, threads), Clearance(forest, self._info, self._bounds, threads)

    def load_kernels(self, example: Request) -> None:
        engine.load_kernels(self._driver, example)
        load_kernel(self._info.dimensions)
        self.run(example)

    def run(self, request: Request, max_results: int | None = None) -> Columns:
        if request.shapes or not (self._driver.forest.added and self._gains_from_clearance(request)):
            return self._in_every_tree(request, max_results, self._handful_under)
        (older, clearance), points = self._shortcut, request.points
        columns = engine.answer(older, request)
        again = clearance.disturbed(points, columns["distances"], request.plan.limit)
        some = replace(request[again], deadline=request.deadline)
        for name, column in self._in_every_tree(some, None, SCATTERED * self._handful_under).items():
            columns[name][again] = column
        return columns

    def _in_every_tree(self, request: Request, max_results: int | None, handful_under: int) -> Columns:
        points, plan = request.points, request.plan
        if plan.one_step and len(points) < handful_under and request.is_uniform:
            return self._handful.nearest(
                points, plan.options.k, plan.settings, request.allowed, plan.descends, request.deadline
            )
        return engine.answer(self._driver, request, max_results)

    def _gains_from_clearance(self, request: Request) -> bool:
        """The grid is made only once this forest has been asked about as many points as the grid has cells."""
        forest, plan, options = self._driver.forest, request.plan, request.plan.options
        if len(request) < CLEARED_FROM or options.radius is not None or plan.looks_inside or not plan.exact:
            return False
        added = forest.pieces - forest.trees[forest.routed].first_piece
        if options.k * added > MOST_DISTURBED * forest.pieces or options.metric not in (None, self._info.metric):
            return False
        self._points_seen += len(request)
        return self._points_seen >= cells_for(forest) and not is_narrow(request.allowed)
