"""Joining a shape's edges into the points, lines and rings that were drawn."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.shapes.decoding import Geometry
from geocluster_core.shapes.forms import Pieces


class Path(NamedTuple):
    """Vertices in the index's coordinates. A loop ends where it starts, and may be a ring."""

    vertices: Floats
    is_loop: bool = False


def are_points(edges: Pieces) -> Flags:
    """Which segments or arcs stand for points."""
    return np.asarray(np.isnan(edges.along) & (edges.turns != 0))


def drawn_ends(edges: Pieces, dimensions: int) -> tuple[Floats, Floats]:
    """Where each edge starts and stops."""
    first, second = edges.geometry[:, :dimensions], edges.geometry[:, dimensions : 2 * dimensions]
    backward = (edges.turns < 0)[:, None]
    return np.where(backward, second, first), np.where(backward, first, second)


def paths_of(edges: Pieces, filled: bool, dimensions: int) -> list[Path]:
    """From segments in the order of their parts. Loops are looked for only in a shape that is `filled`."""
    (starts, stops), points = drawn_ends(edges, dimensions), are_points(edges)
    return [
        Path(starts[run] if points[run[0]] else np.vstack([starts[run], stops[run[-1:]]]), is_loop)
        for run, is_loop in runs(starts, stops, points, filled)
    ]


def runs(starts: Floats, stops: Floats, points: Flags, filled: bool) -> Iterator[tuple[Ints, bool]]:
    """The edges of each path, and whether it is a loop."""
    breaks = np.flatnonzero((starts[1:] != stops[:-1]).any(axis=1) | points[1:] | points[:-1]) + 1
    for first, last in pairwise([0, *breaks.tolist(), len(starts)]):
        chain = np.arange(first, last)
        if filled and not points[first]:
            yield from _loops(chain, starts, stops)
        else:
            yield chain, False


def _loops(chain: Ints, starts: Floats, stops: Floats) -> Iterator[tuple[Ints, bool]]:
    """Cut joined edges wherever they come back to their start, since the next ring may start there too."""
    home = (stops[chain] == starts[chain[0]]).all(axis=1)
    # A repeated vertex neither closes a ring nor starts one.
    ends = np.flatnonzero(home & ~np.append(home[1:], False) & (np.cumsum(~home) > 0)) + 1
    *loops, rest = np.split(chain, ends)
    yield from ((loop, True) for loop in loops)

    # What is left is a line, which may lead to a ring.
    line: list[int] = []
    seen: dict[tuple[float, ...], int] = {}
    for edge, start, stop in zip(rest.tolist(), starts[rest].tolist(), stops[rest].tolist(), strict=True):
        seen.setdefault(tuple(start), len(line))
        line.append(edge)
        if start != stop and (since := seen.get(tuple(stop))) is not None:
            loop, line = line[since:], line[:since]
            for vertex in starts[loop].tolist():
                seen.pop(tuple(vertex), None)
            yield np.array(loop), True
    if line:
        yield np.array(line), False


def records_of(paths: list[Path]) -> list[Geometry]:
    return [
        {"type": "polyline", "points": vertices.tolist()}
        if len(vertices) > 1
        else {"type": "point", "at": vertices[0].tolist()}
        for vertices, _ in paths
    ]
