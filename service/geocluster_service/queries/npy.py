"""Queries as a `.npy` array of points, answered with a `.npy` array of records."""

import math
from io import BytesIO
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.results import IndexInfo, Within
from geocluster_service.catalog import Served
from geocluster_service.queries.batcher import Share
from geocluster_service.queries.body import LOOKED_UP, Body


class NpyBody(Body):
    media_type = b"application/x-npy"

    def open(self, body: bytes) -> None:
        for name in sorted(LOOKED_UP.intersection(self.options.fields)):
            raise InputError(f"a .npy answer holds only numbers; for {name} send JSON or Arrow")
        self._points = view(body)
        self.count = len(self._points)

    def points(self, info: IndexInfo) -> NDArray[Any]:
        return self._points

    def encode(self, served: Served, answer: Share) -> memoryview:
        """Records of shape (points, k); for a radius they are flat, and each names its `point`."""
        result = answer.result[answer.points]
        columns = {"row": result.rows, "distance": result.distances}
        columns |= {name: getattr(result, name) for name in self.options.fields}
        if isinstance(result, Within):
            columns = {"point": np.repeat(np.arange(len(result)), np.diff(result.offsets)), **columns}
        axes = result.rows.ndim
        dtype = [(name, values.dtype, values.shape[axes:]) for name, values in columns.items()]
        layout, head = np.dtype(dtype), BytesIO()
        npy.write_array_header_1_0(head, {"descr": layout.descr, "fortran_order": False, "shape": result.rows.shape})
        file = np.empty(head.tell() + result.rows.size * layout.itemsize, np.uint8)
        file[: head.tell()] = np.frombuffer(head.getvalue(), np.uint8)
        records = file[head.tell() :].view(layout).reshape(result.rows.shape)
        for name, values in columns.items():
            records[name] = values
        return file.data


def view(body: bytes) -> NDArray[Any]:
    """The array in `body`. Unlike `np.load` this copies nothing, and allocates nothing on a header's word."""
    file = BytesIO(body)
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        if dtype.kind not in "fiu" or not 0 < len(shape) <= 2:
            raise ValueError(f"it holds {dtype} in shape {shape}")
        if math.prod(shape) * dtype.itemsize != len(body) - file.tell():
            raise ValueError(f"its length does not fit its shape {shape}")
        return np.frombuffer(body, dtype, offset=file.tell()).reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, TypeError, IndexError, SyntaxError, TokenError) as error:
        raise InputError(f"the body is not a .npy array of points: {error}") from None
