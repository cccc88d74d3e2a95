"""A query's points or shapes and what is asked of them, as the bodies of its chunks."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.options import QueryOptions
from geocluster_core.query.arguments import apart_from_limits, as_points, per_point
from geocluster_core.results import on_host
from geocluster_core.sorts import are_geometries, are_shapes
from geocluster_service.client.edits import crs_name, is_shapes, record_texts
from geocluster_service.client.geometries import as_wkb, own_crs
from geocluster_service.packing import pack

# Shapes count as a point for each so many of their bytes.
POINT_BYTES = 32


class Question:
    """The server checks all that depends on the index."""

    def __init__(
        self, index: str, asking: Any, options: dict[str, Any], exclude: Any, match: Any, heading: Any
    ) -> None:
        self._limit_name = "max_distance" if options.get("radius") is None else "radius"
        options, limits = apart_from_limits(options, self._limit_name)
        self.options = QueryOptions.parse(options | {"crs": crs_name(options.get("crs"))})
        self._document = {"index": index, **msgspec.to_builtins(self.options)}
        if self.options.radius == math.inf:
            # JSON has no infinity.
            limits = math.inf if limits is None else limits
            del self._document["radius"]

        # Either points, or for each shape its WKB or its JSON.
        self._points, self._cells, self._is_wkb = None, list[bytes](), are_geometries(asking)
        if are_shapes(asking):
            self._cells = self._cells_of(asking)
            self._offsets = np.cumsum([0, *map(len, self._cells)], dtype=np.int64)
        else:
            self._points = on_host(as_points(asking, None))
        self.count = len(self._cells if self._points is None else self._points)
        self._given = per_point(self.count, exclude, match, heading, limits)

    def _cells_of(self, shapes: Any) -> list[bytes]:
        """What the shapes say about their coordinates goes into the document."""
        try:
            if self._is_wkb:
                self._document["crs"] = self.options.crs or own_crs(shapes)
                return as_wkb(shapes)
            if is_shapes(shapes):
                from geocluster_service.client.records import bare_records, stated_crs

                self._document |= {"crs": stated_crs(shapes, crs_name(self.options.crs)), "edges": shapes.edges}
                return record_texts(bare_records(shapes))
            return record_texts([shapes] if isinstance(shapes, Mapping) else list(shapes))
        except InputError as error:
            error.place(error.row, "shape")
            raise

    def fitting(self, start: int, chunk: int) -> int:
        """How many of those from `start` on make a request of about `chunk` points times k. It is never none."""
        count = chunk // self.options.k
        if self._points is None:
            last = self._offsets.searchsorted(self._offsets[start] + POINT_BYTES * chunk, "right") - 1
            count = min(count, int(last) - start)
        return max(1, count)

    def body(self, chunk: slice, moment: Mapping[str, Any]) -> bytes:
        """`moment` says which revision is to answer."""
        exclude, match, heading, limits = self._given
        members: dict[str, Any] = {"exclude": exclude[chunk]} if exclude is not None else {}
        if match:
            members["match"] = {name: values[chunk] for name, values in match.items()}
        numbers = {"heading": heading, self._limit_name: limits}
        arrays: dict[str, NDArray[Any]] = {name: each[chunk] for name, each in numbers.items() if each is not None}
        if self._points is not None:
            members["points"], arrays["points"] = [], self._points[chunk]
        elif self._is_wkb:
            offsets = self._offsets[chunk.start : chunk.stop + 1]
            members["shapes"], arrays["offsets"] = [], offsets - offsets[0]
            arrays["wkb"] = np.frombuffer(b"".join(self._cells[chunk]), np.uint8)
        else:
            members["shapes"] = msgspec.Raw(b"[%b]" % b",".join(self._cells[chunk]))
        return pack({**self._document, **members, **moment}, arrays)
