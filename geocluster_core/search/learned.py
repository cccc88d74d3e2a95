"""The paper's search: follow the critics to the best clusters and scan only their own pieces. Approximate."""

import math

from geocluster_core.runtime.jit import kernel, signed, unsigned
from geocluster_core.search.batch import UNBOUNDED, Batch, probe_for
from geocluster_core.search.collect import conclude, resume
from geocluster_core.search.critics import trained_scores
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.memory import Memory
from geocluster_core.search.tree import LEAF, NODE, STACK, START, STOP, WIDTH, Tree, to_local
from geocluster_core.search.walk import ANY_ROW, Asker, offer_piece, point_rank, rank_if_admitted
from geocluster_core.shapes.vectors import Vector


@kernel
def _push(memory: Memory, top: int, slot: int, cost: float) -> int:
    """Add an entry, keeping the cheapest on top."""
    at = top
    while at > 0 and memory.bounds[unsigned(at - 1)] < cost:
        here, below = unsigned(at), unsigned(at - 1)
        memory.slots[here], memory.bounds[here] = memory.slots[below], memory.bounds[below]
        at -= 1
    memory.slots[unsigned(at)], memory.bounds[unsigned(at)] = slot, cost
    return top + 1


@kernel
def _push_children(tree: Tree, local: Vector, node: int, cost: float, memory: Memory, top: int) -> int:
    """Add each child at the cost of the path so far, plus how far its score falls short of the best."""
    rated = trained_scores(tree, node, local, memory.values)
    best = max(rated[0], rated[1], rated[2], rated[3])
    for child in range(WIDTH - 1, -1, -1):
        slot = node * WIDTH + child
        if tree.clusters[slot, START] < tree.clusters[slot, STOP]:
            top = _push(memory, top, slot, cost + (best - rated[child]))
    return top


@kernel
def follow_critics(tree: Tree, batch: Batch, allowed: PieceFilter, point: int, memory: Memory) -> None:
    """Scan the `probes` cheapest clusters that the point may match, and more while they hold fewer than k shapes."""
    asker, kept = Asker(point, probe_for(tree.frame, batch, point), allowed, ANY_ROW), memory.kept
    local, held = to_local(tree.frame, asker.probe.place), resume(batch, point, kept)
    top, scanned = _push_children(tree, local, 0, 0.0, memory, 0), 0
    while top > 0 and (scanned < batch.probes or held[1] == UNBOUNDED):
        top -= 1
        cluster, counts = tree.clusters[memory.slots[top]], False
        # With no room for its children, a cluster is scanned whole.
        if cluster[NODE] != LEAF and top + WIDTH <= STACK:
            top = _push_children(tree, local, signed(cluster[NODE]), memory.bounds[top], memory, top)
            continue
        for member in range(cluster[START], cluster[STOP]):
            piece = signed(tree.members[unsigned(member)])
            found = rank_if_admitted(tree, asker, piece, True, held[1], point_rank)
            counts |= found < math.inf
            if found <= held[1]:
                held = offer_piece(tree, piece, found, kept, held)
        scanned += counts
    conclude(batch, point, kept, held, asker.probe)
