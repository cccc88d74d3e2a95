"""The walk for a shape: its pieces go through the tree a packet at a time, and share one collector and one reach."""

import math
from typing import Any, NamedTuple

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.deadline import is_overdue
from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.runtime.lanes import any_of, each_lane, least_of, select, width_of
from geocluster_core.search.askers import Askers, extent_of, is_plain_segment
from geocluster_core.search.batch import LENIENCY, NO_MATCH, Batch, probe_for
from geocluster_core.search.bounds import Extent, extent_bound, gap_rank
from geocluster_core.search.collect import Held
from geocluster_core.search.memory import Memory
from geocluster_core.search.ties import piece_in
from geocluster_core.search.tree import Tree
from geocluster_core.search.walk import TIMED_LEAVES, Asker, walk
from geocluster_core.shapes.earth import place_of
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.segment import ends
from geocluster_core.shapes.measure import Probe
from geocluster_core.shapes.pairs.between import between
from geocluster_core.shapes.pairs.segments import between_segments, nearer
from geocluster_core.shapes.vectors import Vector, write

# A prime above any number of packets. Stepping by it scatters them, so that the reach shrinks early.
SCATTER = 2_654_435_761


class Packet(NamedTuple):
    """A piece in each lane. `like` gives the space and the metric."""

    like: Probe
    pieces: Pieces
    own: int
    extent: Extent
    # Whether it is a segment in the plane and, if so, its ends.
    is_segment: bool
    ends: tuple[Vector, Vector]


class Origins(NamedTuple):
    """For each match: the shape that asked, and as output the place on it that is nearest."""

    owners: Ints
    places: Floats


@kernel
def _packet_of(askers: Askers, members: int, like: Probe) -> Packet:
    pieces, own = askers.pieces, signed(askers.members[unsigned(members)])
    extent, is_segment = ends(askers.extents[unsigned(members)], like.point), is_plain_segment(pieces, own, like)
    drawn = ends(pieces.geometry[unsigned(own)], like.point) if any_of(is_segment) else extent
    return Packet(like, pieces, own, extent, is_segment, drawn)


@kernel
def _bound(box: Floats, anchor: Vector, packet: Packet) -> float:
    return least_of(extent_bound(box, anchor, packet.like, packet.extent))


@kernel
def _rank_alone(like: Probe, first: Pieces, own: int, second: Pieces, other: int, reach: float) -> float:
    return between(like, first, own, second, other, reach)[0]


@kernel
def _measure(pieces: Pieces, piece: int, packet: Packet, wanted: bool, reach: float) -> float:
    like, found = packet.like, math.inf
    near = gap_rank(packet.extent, extent_of(pieces, piece, like), like.metric) <= reach * LENIENCY
    if not (wanted and any_of(near)):
        return math.inf
    together = near & packet.is_segment & is_plain_segment(pieces, piece, like)
    if any_of(together):
        (a, b), (c, d) = packet.ends, ends(pieces.geometry[unsigned(piece)], like.point)
        found = select(together, between_segments(a, b, c, d, like.metric)[0], math.inf)
    alone = like, packet.pieces, packet.own, pieces, piece, reach
    return least_of(each_lane(_rank_alone, select(together, False, near), alone, found))


@kernel
def walk_shape(tree: Tree, batch: Batch, asker: Asker, collector: Any, held: Held, memory: Memory) -> Held:
    askers, width = batch.shapes, width_of(memory.lanes)
    start, stop = signed(askers.spans[unsigned(asker.point), 0]), signed(askers.spans[unsigned(asker.point), 1])
    count = (stop - start + width - 1) // width
    for turn in range(count):
        first = start + width * (turn * SCATTER % count if count > 2 else turn)
        packet = _packet_of(askers, min(first + memory.lanes, stop - 1), asker.probe)
        asking = Asker(asker.point, packet, asker.allowed, asker.only)
        held = walk(tree, batch, asking, collector, held, memory, _bound, _measure)
        if (turn + 1) % TIMED_LEAVES == 0 and is_overdue(batch.deadline):
            break
    return held


@kernel
def find_origin(tree: Tree, batch: Batch, origins: Origins, match: int, memory: Memory) -> None:
    """The batch has a row for each match. One that is no piece of this tree is left as it is."""
    askers, like, piece = batch.shapes, probe_for(tree.frame, batch, match), piece_in(tree, batch.hits[match, 0])
    if batch.rows[match, 0] < 0 or piece == NO_MATCH:
        return
    shape, extent, best = origins.owners[match], extent_of(tree.pieces, piece, like), (math.inf, like.point)
    for member in range(askers.spans[shape, 0], askers.spans[shape, 1]):
        if gap_rank(ends(askers.extents[member], like.point), extent, like.metric) < best[0]:
            best = nearer(
                best, between(like, askers.pieces, signed(askers.members[member]), tree.pieces, piece, best[0])
            )
    write(origins.places[match], place_of(like, best[1]))
