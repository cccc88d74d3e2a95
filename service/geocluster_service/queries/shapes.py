"""The shapes of a query, in whichever form its body has them."""

from abc import ABC, abstractmethod
from typing import Any

from geocluster_core.errors import InputError, LimitError
from geocluster_core.options import Edges, QueryOptions
from geocluster_core.query.request import Request
from geocluster_core.results import IndexInfo
from geocluster_core.shapes.given import as_shapes
from geocluster_service.catalog import Served
from geocluster_service.settings import Settings


class QueryShapes(ABC):
    """Counted, and not yet read."""

    def __init__(self, count: int, weight: int, edges: Edges | None, settings: Settings) -> None:
        """`weight` is the room, in points, that reading them takes. Without `edges` they have the index's."""
        self.count, self.weight, self.edges, self.settings = count, weight, edges, settings

    @abstractmethod
    def read(self, info: IndexInfo) -> tuple[Any, str | None]:
        """Records or shapely geometries, and the CRS that they declare."""

    def prepare(self, served: Served, options: QueryOptions, per_point: dict[str, Any]) -> Request:
        """This may compile kernels."""
        info, most = served.version.info, self.settings.max_query_pieces
        try:
            given, declared = self.read(info)
            # Coordinates that name no CRS are left so on a projected index, which refuses those that may be degrees.
            crs = options.crs or declared or (info.crs if info.geographic or (info.mercator and self.edges) else None)
            shapes = as_shapes(given, crs, self.edges or info.edges)
        except InputError as error:
            error.place(error.row, "shape")
            raise
        try:
            return served.index.prepare(shapes, options, **per_point, max_pieces=most)
        except LimitError as error:
            if "pieces" in error.cause:
                raise too_many_pieces(self.settings) from None
            raise


def too_many_pieces(settings: Settings) -> LimitError:
    return LimitError(f"the shapes make more than {settings.max_query_pieces:,} pieces (max_query_pieces)")
