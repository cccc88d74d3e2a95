"""Loading the kernels that search with shapes, which `Index.warm` leaves out.

Compiling them can take a minute. So a rehearsal on a thread of its own comes before the first search that needs
them, where it holds up no other search and is not taken for a slow one.
"""

import asyncio
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor

from geocluster_core.index import Index
from geocluster_core.query.request import Request
from geocluster_core.search.collect import FEW
from geocluster_service.catalog import Served
from geocluster_service.http.exchange import Exchange


class ShapeKernels:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "shape-kernels")
        # By all that decides which kernels a search runs.
        self._rehearsals: dict[Hashable, asyncio.Future[None]] = {}

    async def load(self, served: Served, request: Request, exchange: Exchange) -> None:
        """A rehearsal goes on even if the query that began it is dropped."""
        index, info, plan = served.index, served.version.info, request.plan
        if not index.forest.trees:
            return
        gathers, details = plan.options.radius is not None or plan.options.k > FEW, bool(plan.details)
        key = info.dimensions, info.on_earth, plan.looks_inside, gathers, details
        rehearsal = self._rehearsals.get(key)
        if rehearsal is None or (rehearsal.done() and rehearsal.exception()):
            rehearsal = asyncio.wrap_future(self._thread.submit(_rehearse, index, gathers, details))
            self._rehearsals[key] = rehearsal
        if not rehearsal.done():
            await exchange.while_wanted(asyncio.shield, rehearsal)


def _rehearse(index: Index, gathers: bool, details: bool) -> None:
    """With no filter and no limit, the search is sure to reach a tree. Many nearest are gathered as a radius is."""
    corner = index.info.bounds[0]
    segment = {"type": "segment", "a": corner, "b": corner}
    index.query([segment], FEW + 1 if gathers else 1, fields=["origin"] * details, crs=index.info.crs)
