"""From polygons' rings to cells: boxes that each keep only the few vertices which decide what is inside them.

Nothing is intersected or rounded. A run of edges that lies wholly to one side of a box is replaced by its chord, which
every ray from within the box crosses just as often.
"""

from typing import NamedTuple

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints, starts_of
from geocluster_core.runtime.jit import allocating, compiled, kernel, unsigned
from geocluster_core.shapes.groups.group import Block
from geocluster_core.shapes.kinds import CELL, cell

# A cell with more vertices than this is cut in two, if that leaves each half under this share of them.
MOST_VERTICES, WORTHWHILE = 24, 0.8
# Edges that span the cut are kept twice. This bounds how they multiply.
MOST_GROWTH = 1.2
SAMPLE = 255
EVERYWHERE = (-np.inf, -np.inf, np.inf, np.inf)
# The columns of a ring's span: its first vertex, and how many it has.
FIRST, SIZE = range(2)

# The low corner and then the high.
type Box = tuple[float, float, float, float]


class Rings(NamedTuple):
    """Rings that are not closed: the last vertex leads back to the first."""

    # With four columns, the last two are the control point of the edge that leaves the vertex.
    vertices: Floats
    # For each ring: its number of vertices, whether it is the shell that starts a polygon, and its row.
    sizes: Ints
    shells: Ints
    rows: Ints


class Cell(NamedTuple):
    box: Box
    # The shell and the holes that matter in the box.
    vertices: Floats
    spans: Ints


def cells(
    rings: Rings, within: Box = EVERYWHERE, most_vertices: int = MOST_VERTICES, firsts: Ints | None = None
) -> Block:
    """`firsts` says where each ring starts, unless they lie end to end. A cell with over `most_vertices` is cut."""
    shells, vertices = np.flatnonzero(rings.shells), np.require(rings.vertices, np.float64, ["C", "W"])
    spans = np.column_stack([starts_of(rings.sizes) if firsts is None else firsts, rings.sizes])
    room = np.empty(int(MOST_GROWTH * (vertices.shape[1] * rings.sizes.sum() + len(spans))))
    boxes, polygons, starts, records = _cut_each(
        vertices, spans, np.append(shells, len(spans)), within, most_vertices, room
    )
    return Block(
        CELL, boxes.reshape(-1, cell.WIDTH), rings.rows[shells[polygons]], parts=-1, along=starts, rings=records
    )


@kernel
def _sides_of(vertex: Floats, at: int, box: Box) -> int:
    """A bit for each side of the box that a point lies beyond."""
    x, y = vertex[at], vertex[at + 1]
    return int(x < box[0]) | int(y < box[1]) << 1 | int(x > box[2]) << 2 | int(y > box[3]) << 3


@kernel
def _simplify(ring: Floats, box: Box, kept: Floats) -> tuple[int, bool]:
    """Write the vertices that matter within a box to `kept`. Returns their number, and whether an edge may enter it."""
    count, run, enters, width = 0, 0, False, ring.shape[1]
    for at in range(len(ring)):
        after = ring[at + 1 if at + 1 < len(ring) else 0]
        sides = _sides_of(ring[at], 0, box) & _sides_of(ring[at], width - 2, box) & _sides_of(after, 0, box)
        enters |= sides == 0
        if run & sides:
            run &= sides
            kept[count - 1, width - 2], kept[count - 1, width - 1] = kept[count - 1, 0], kept[count - 1, 1]
        else:
            for column in range(width):
                kept[count, column] = ring[at, column]
            count, run = count + 1, sides
    return count, enters


@kernel
def _vertices_in(spans: Ints) -> int:
    count = 0
    for ring in range(len(spans)):
        count += spans[ring, SIZE]
    return count


@allocating
def _narrowed(whole: Cell, box: Box) -> Cell:
    """The cell for part of another's box. If nothing there is inside, it has no rings at all."""
    written, rings, width = 0, 1, whole.vertices.shape[1]
    vertices, spans = np.empty((_vertices_in(whole.spans), width)), np.zeros_like(whole.spans)
    for ring in range(len(spans)):
        first, size = whole.spans[ring, FIRST], whole.spans[ring, SIZE]
        count, enters = _simplify(whole.vertices[first : first + size], box, vertices[written:])
        if enters:
            spans[rings if ring else 0, FIRST], spans[rings if ring else 0, SIZE] = written, count
            written, rings = written + count, rings + (ring > 0)
        elif size and cell.surrounds(vertices.reshape(-1), written * width, count, width, box[:2]) == (ring > 0):
            return Cell(box, vertices[:0], spans[:0])
    return Cell(box, vertices[:written], spans[:rings])


@allocating
def _halves(whole: Cell, axis: int) -> tuple[Cell, Cell]:
    """Cut at the median of a sample of the vertices that lie across the box."""
    (left, bottom, right, top), along = whole.box, whole.vertices[:, axis]
    low, high = (bottom, top) if axis else (left, right)
    across = along[(low < along) & (along < high)]
    across = np.sort(across[:: len(across) // SAMPLE + 1])
    # Just before the median, so that a row of vertices in line falls on one side.
    cut = np.nextafter(across[len(across) // 2], low) if len(across) else (low + high) / 2
    first, second = (
        ((left, bottom, right, cut), (left, cut, right, top))
        if axis
        else ((left, bottom, cut, top), (cut, bottom, right, top))
    )
    return _narrowed(whole, first), _narrowed(whole, second)


@kernel
def _is_worthwhile(whole: Cell, halves: tuple[Cell, Cell]) -> bool:
    smaller, larger = (
        min(len(halves[0].vertices), len(halves[1].vertices)),
        max(len(halves[0].vertices), len(halves[1].vertices)),
    )
    return (
        larger <= WORTHWHILE * len(whole.vertices)
        and smaller + larger <= MOST_GROWTH * len(whole.vertices) + MOST_VERTICES
    )


@kernel
def _box_around(numbers: Floats, start: int, stop: int, within: Box) -> Box:
    left, bottom, right, top = np.inf, np.inf, -np.inf, -np.inf
    for at in range(start, stop, 2):
        x, y = cell.pair_at(numbers, at)
        left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)
    return max(left, within[0]), max(bottom, within[1]), min(right, within[2]), min(top, within[3])


@allocating
def _cut(polygon: Cell, most_vertices: int) -> list[Cell]:
    done, waiting = [polygon][:0], [_narrowed(polygon, polygon.box)]
    while waiting:
        whole = waiting.pop()
        if len(whole.vertices) > most_vertices:
            axis = int(whole.box[3] - whole.box[1] > whole.box[2] - whole.box[0])
            halves = _halves(whole, axis)
            halves = halves if _is_worthwhile(whole, halves) else _halves(whole, 1 - axis)
            if _is_worthwhile(whole, halves):
                waiting.append(halves[0])
                waiting.append(halves[1])
                continue
        if len(whole.spans):
            done.append(whole)
    return done


@kernel
def _write_record(records: Floats, at: int, numbers: Floats, width: int, spans: Ints) -> int:
    """From vertices of so many numbers each. Returns where the record ends."""
    for ring in range(len(spans)):
        first, size = spans[ring, FIRST], spans[ring, SIZE]
        records[at] = cell.header_of(size, width > 2, ring + 1 < len(spans))
        for number in range(size * width):
            records[unsigned(at + 1 + number)] = numbers[unsigned(first * width + number)]
        at += 1 + size * width
    return at


@compiled
def _cut_each(
    vertices: Floats, spans: Ints, shells: Ints, within: Box, most_vertices: int, records: Floats
) -> tuple[Floats, Ints, Floats, Floats]:
    """For each cell: its box, its polygon and where its record starts. Then the records, which grow if need be."""
    boxes, polygons, starts = [0.0][:0], [0][:0], [0.0][:0]
    numbers, width, used, uncut = vertices.reshape(-1), vertices.shape[1], 0, [Cell(within, vertices, spans)]
    for polygon in range(len(shells) - 1):
        rings = spans[shells[polygon] : shells[polygon + 1]]
        box = _box_around(numbers, rings[0, FIRST] * width, (rings[0, FIRST] + rings[0, SIZE]) * width, within)
        if box[0] > box[2] or box[1] > box[3]:
            continue
        uncut[0] = Cell(box, vertices, rings)
        for each in _cut(uncut[0], most_vertices) if _vertices_in(rings) > most_vertices else uncut:
            need = _vertices_in(each.spans) * width + len(each.spans)
            if used + need > len(records):
                records = np.concatenate((records, np.empty(len(records) // 2 + need)))
            for corner in each.box:
                boxes.append(corner)
            polygons.append(polygon)
            starts.append(float(used))
            used = _write_record(records, used, each.vertices.reshape(-1), width, each.spans)
    return np.array(boxes), np.array(polygons), np.array(starts), records[:used]
