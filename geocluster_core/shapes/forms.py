"""The table of pieces, and its forms.

A *form* is a subclass of `Pieces` that stands for a set of kinds. Numba compiles a kernel once for each
class that it is given, so an index of segments runs code that knows nothing but segments.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.code_cache import UNCACHED
from geocluster_core.runtime.jit import kernel, method, named, routine, unsigned
from geocluster_core.runtime.lane_type import LANES
from geocluster_core.runtime.lanes import each_lane, lane_numbers
from geocluster_core.shapes.kinds import ARC, BOX, KINDS, POINT, SEGMENT, TRIANGLE, Kind
from geocluster_core.shapes.metrics import rank_of
from geocluster_core.shapes.vectors import Vector

METHODS = ("offset", "outline_offset", "rank", "support", "crossing", "holds", "concavity", "extreme", "margin")
NO_RINGS = np.empty(0)


class Pieces(NamedTuple):
    """Columns with one entry for each piece."""

    geometry: Floats
    # A place in `KINDS`, or `FILL` or `CELL`.
    kinds: Ints
    rows: Ints
    # The segment or face number within the shape; -1 for a fill.
    parts: Ints
    # The weight of the piece's crossing in a winding number. On a line: 1 if the stored ends are in
    # the order drawn, else -1.
    turns: Ints
    # The distance along the line to the first stored end; NaN off lines. For a cell, where its record starts.
    # For a face or a flat mesh's rim, its winding: see `windings`.
    along: Floats
    # Not for each piece: the cells' records.
    rings: Floats = NO_RINGS
    has_fills: bool = False
    # Some triangles in space enclose something.
    has_shells: bool = False
    hollow: bool = False
    # None of these pieces' shapes has another piece, here or in another tree.
    one_each: bool = False


def blank_pieces(count: int, width: int) -> Pieces:
    """Columns that have yet to be written."""
    kinds, turns = np.empty(count, np.int8), np.empty(count, np.int8)
    rows, parts = np.empty(count, np.int32), np.empty(count, np.int32)
    return Pieces(np.empty((count, width)), kinds, rows, parts, turns, np.empty(count))


def _rank_by_offset(kind: Kind) -> Callable[[Floats, Vector, int], float]:
    find, label = kind.offset, named(f"rank_of_{kind.name}")
    return kernel(label(lambda piece, point, metric: rank_of(find(piece, point, metric), metric)))


def _either(kinds: Sequence[Kind], name: str) -> Callable[..., Any]:
    """A kernel `(pieces, piece, ...)` that calls the function `name` of the piece's kind."""
    label = named("_".join([name, *(kind.name for kind in kinds)]))
    if len(kinds) == 1:
        function = getattr(kinds[0], name) or (_rank_by_offset(kinds[0]) if name == "rank" else kinds[0].offset)
        return kernel(label(lambda pieces, piece, *rest: function(pieces.geometry[unsigned(piece)], *rest)))
    half = len(kinds) // 2
    first, second, boundary = (_either(kinds[:half], name), _either(kinds[half:], name), KINDS.index(kinds[half]))

    def choose(pieces: Pieces, piece: int, *rest: Any) -> Any:
        return first(pieces, piece, *rest) if pieces.kinds[piece] < boundary else second(pieces, piece, *rest)

    return kernel(label(choose))


def _in_lanes(pieces: Pieces, function: Callable[..., None], count: int, arguments: Any) -> None:
    for first in range(0, count, LANES):
        function(min(first + lane_numbers(), count - 1), *arguments)


def _one_by_one(pieces: Pieces, function: Callable[..., None], count: int, arguments: Any) -> None:
    for number in range(count):
        function(number, *arguments)


def make_form(name: str, kinds: Sequence[Kind], *, vectorised: bool = False, cached: bool = True) -> type[Pieces]:
    """The kinds of a `vectorised` form take lanes, of points or of pieces."""
    methods = {method: _either(kinds, method) for method in METHODS}
    rank = methods["rank"]

    @routine
    @named(f"rank_alone_{name}")
    def alone(pieces: Pieces, piece: int, point: Vector, metric: int) -> Any:
        return rank(pieces, piece, point, metric)

    def together(pieces: Pieces, piece: int, point: Vector, metric: int, wanted: bool) -> Any:
        return rank(pieces, piece, point, metric)

    def in_turn(pieces: Pieces, piece: int, point: Vector, metric: int, wanted: bool) -> Any:
        return each_lane(alone, wanted, (pieces, piece, point, metric), math.inf)

    methods["rank_where"] = named(f"rank_where_{name}")(together if vectorised else in_turn)
    methods["for_each"] = _in_lanes if vectorised else _one_by_one
    members = {"__module__": __name__, "__slots__": (), "known_kinds": frozenset(kinds), **methods}
    return type(name if cached else name + UNCACHED, (Pieces,), members)


# The kernels of `Kind`, taking `(pieces, piece)` in place of the piece's row. None of them takes a fill.
offset: Callable[[Pieces, int, Vector, int], Vector] = method("offset")
outline_offset: Callable[[Pieces, int, Vector, int], Vector] = method("outline_offset")
holds: Callable[[Pieces, int, Vector], bool] = method("holds")
straight_rank: Callable[[Pieces, int, Vector, int], float] = method("rank")
support: Callable[[Pieces, int, Vector], float] = method("support")
crossing: Callable[[Pieces, int, Vector], int] = method("crossing")
concavity: Callable[[Pieces, int], float] = method("concavity")
extreme: Callable[[Pieces, int, Vector], Vector] = method("extreme")
margin: Callable[[Pieces, int], float] = method("margin")

# `(pieces, piece, point, metric, wanted)`: `straight_rank` for lanes, in any form. Unwanted ones may hold anything.
rank_where: Callable[[Pieces, int, Vector, int, bool], float] = method("rank_where")
# `(pieces, function, count, arguments)`: calls `function(number, *arguments)` for each number under `count`, in lanes
# if the form takes them. The last number may then come several times.
for_each: Callable[[Pieces, Callable[..., None], int, Any], None] = method("for_each")

# Numba's cache finds a form by its name in this module.
Arcs = make_form("Arcs", [ARC], vectorised=True)
Points = make_form("Points", [POINT], vectorised=True)
Segments = make_form("Segments", [SEGMENT], vectorised=True)
Triangles = make_form("Triangles", [TRIANGLE], vectorised=True)
Boxes = make_form("Boxes", [BOX], vectorised=True)
Mixed = make_form("Mixed", [kind for kind in KINDS if kind is not ARC])
FORMS = {form.__name__: form for form in (Arcs, Points, Segments, Triangles, Boxes, Mixed)}


def form_for(kinds: set[Kind], dimensions: int) -> type[Pieces]:
    """Only common data has a form of its own, since each form is compiled separately."""
    special = {2: {POINT: Points, SEGMENT: Segments}, 3: {ARC: Arcs, POINT: Points, TRIANGLE: Triangles, BOX: Boxes}}
    return special[dimensions].get(next(iter(kinds)), Mixed) if len(kinds) == 1 else Mixed
