"""The paper's measures of a tree, for any index. Each compares the learned search with the exact one."""

from typing import Any

import msgspec
import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.index import Index
from geocluster_core.inspect.levels import clusters_of, lineage, regions_at
from geocluster_core.inspect.routes import nearest_trees
from geocluster_core.inspect.survivors import alive, living_bounds, untrained
from geocluster_core.options import QueryOptions
from geocluster_core.query.engine import answer
from geocluster_core.query.filters import Filters
from geocluster_core.query.merge import new_batch
from geocluster_core.query.plan import Plan
from geocluster_core.query.request import Request
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.cpu import CpuDriver
from geocluster_core.search.filter import PieceFilter, by_groups, suits_descent
from geocluster_core.search.tiles import descend_tiles

RATIOS = (1.0, 1.1, 1.25, 1.5, 2.0, 3.0)
SCALES = (1.0, 1.25, 1.5, 2.0, 4.0, 8.0)
PROBES = (1, 2, 4, 8)
# Ranking a tenth of the shapes is slow, so fewer points are ranked that deep.
DEEPEST, DEEP_MATCHES = 10_000, 2_000_000


class Evaluation(msgspec.Struct):
    """Shares of points that are uniform in the data's box. A shape that ties with the nearest counts as right."""

    points: int
    # Table 1: of the points still on the way to their nearest piece, those that each layer keeps so.
    by_layer: list[float]
    # Table 2: the learned answer is among the true k nearest. Figure 5: so is the best shape under each layer.
    within_top: dict[str, float]
    within_top_by_layer: dict[str, list[float]]
    # Figure 6: the learned answer is at most this many times as far as the nearest.
    by_ratio: dict[float, float]
    # Figure 8: top-1 accuracy in the data's box (1), and outside it in a box scaled by each factor.
    by_scale: dict[float, float]
    by_probes: dict[int, float]
    # Exact queries that need no walk.
    descent_share: float


def descent_share(index: Index, points: Floats) -> float:
    """The share of points that the descent answers in their nearest tree, without a walk."""
    forest, points, answered = index.forest, np.ascontiguousarray(points, float), 0
    living = _living(index)
    batch = new_batch(CpuDriver(forest), Request(points, Plan.of(QueryOptions(), index.info), living), 1)
    nearest = nearest_trees(forest.overview, points)
    for number, (tree, proof) in enumerate(zip(forest.trees, forest.proofs, strict=True)):
        if proof and suits_descent(living):
            mine = np.flatnonzero(nearest == number).astype(np.uint32)
            answered += len(mine) - len(descend_tiles(tree, proof, batch, living.rows, mine))
    return answered / len(points)


def uniform_points(index: Index, count: int, seed: int = 0, scale: float = 1.0) -> Floats:
    """Places in the data's box or, with a larger scale, in the part of the scaled box that is outside it."""
    low, high = living_bounds(index)
    spots = np.random.default_rng(seed).uniform(-scale, scale, (count if scale == 1 else 4 * count, len(low)))
    spots = spots if scale == 1 else spots[np.abs(spots).max(axis=1) > 1][:count]
    points: Floats = (low + high) / 2 + spots * (high - low) / 2
    return points.clip((-180, -90), (180, 90)) if index.info.on_earth else points


def _living(index: Index) -> PieceFilter:
    return Filters(index.contents).for_all(None)


def _distances(index: Index, points: Floats, allowed: PieceFilter | None = None, **options: Any) -> Floats:
    """Straight from the engine, which also ranks a family that offers no exact queries, by measuring every shape."""
    plan = Plan.of(QueryOptions(**options), index.info)
    request = Request(np.ascontiguousarray(points, float), plan, allowed or _living(index))
    return np.asarray(answer(CpuDriver(index.forest), request)["distances"])


def accuracy(index: Index, points: Floats, probes: int = 1) -> float:
    """Top-1 accuracy of the learned search."""
    return float((_distances(index, points, mode="learned", probes=probes) <= _distances(index, points)).mean())


def evaluate(index: Index, count: int = 10_000, seed: int = 0) -> Evaluation:
    if not index.info.pieces:
        raise InputError("the index is empty, so there is nothing to evaluate")
    points, shapes = uniform_points(index, count, seed), len(index) - index.info.empty_shapes
    learned, nearest = _distances(index, points, mode="learned")[:, 0], _distances(index, points)[:, 0]
    depths = {str(k): k for k in (1, 2, 5, 10)} | {f"{share}%": shapes * share // 100 for share in (1, 5, 10)}
    depths = {name: k for name, k in depths.items() if 1 <= k <= min(shapes, DEEPEST)}

    by_layer = _best_under_each_layer(index, points)
    within_top, within_top_by_layer = {}, {}
    for name, k in depths.items():
        some = slice(max(1, DEEP_MATCHES // k))
        kth = _distances(index, points[some], k=k)[:, -1]
        within_top[name] = float((learned[some] <= kth).mean())
        within_top_by_layer[name] = (by_layer[some] <= kth[:, None]).mean(axis=0).tolist()
    on_track = np.r_[1, within_top_by_layer["1"]]
    return Evaluation(
        points=count,
        by_layer=(on_track[1:] / np.maximum(on_track[:-1], 1 / count)).tolist(),
        within_top=within_top,
        within_top_by_layer=within_top_by_layer,
        by_ratio={ratio: float((learned <= ratio * nearest).mean()) for ratio in RATIOS},
        by_scale={scale: accuracy(index, uniform_points(index, count, seed, scale)) for scale in SCALES},
        by_probes={probes: accuracy(index, points, probes) for probes in PROBES},
        descent_share=descent_share(index, points),
    )


def _best_under_each_layer(index: Index, points: Floats) -> Floats:
    """The distance to the nearest piece of the cluster that each layer's critic chose.

    Every search visits the trees that edits have added, so their pieces count as under each choice.
    """
    clusters, regions, living = clusters_of(index.forest), regions_at(index.forest, points), alive(index.forest)

    def nearest(groups: Ints, count: int, wanted: Ints) -> Floats:
        return _distances(index, points, by_groups(groups.astype(np.int32), count)._replace(wanted=wanted))

    best = np.hstack(
        [
            nearest(np.where(living, ancestors[clusters], NO_MATCH), len(ancestors), ancestors[regions])
            for ancestors in lineage(index.forest)
        ]
    )
    if (added := untrained(index)).any():
        return np.minimum(best, nearest(np.where(added, 0, NO_MATCH), 1, np.zeros_like(regions)))
    return best
