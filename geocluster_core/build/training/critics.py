"""Training critics on points from the uncertainty-area sampler."""

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.training.nodes import Nodes
from geocluster_core.build.training.optimiser import Adam, tensor

STEPS, RATE = 40, 0.25
# Points for each node, and for a whole level.
MOST_POINTS, LEVEL_POINTS = 2048, 150_000
# The share of points that is moved to a boundary, and their spread about it in gaps between pieces.
ON_BOUNDARY, BAND = 0.75, 0.6
# The logit of a point that is one gap from a boundary.
SHARPNESS = 6.0
# The label of a point whose nearest piece is not in the node, so that no child is right.
ELSEWHERE = -100


def uncertain_points(nodes: Nodes, scores: Floats, random: np.random.Generator) -> Floats:
    """Framed points for each node, most of them along the normal of the nearest Voronoi surface."""
    count, drawn, axes = nodes.centres.shape
    shape = (count, min(MOST_POINTS, max(256, LEVEL_POINTS // count)), axes)
    low, high = nodes.centres.min(axis=1, keepdims=True), nodes.centres.max(axis=1, keepdims=True)
    points = random.uniform(low - nodes.spacing, high + nodes.spacing, shape)
    # Thin data leaves most of its box empty, so some points start beside pieces.
    beside = points[:, ::4]
    beside[:] = nodes.centres[:, random.integers(drawn, size=beside.shape[1])]
    beside += nodes.spacing * random.normal(size=beside.shape)

    moved = points[:, : int(ON_BOUNDARY * shape[1])]
    rated = moved @ scores[:, :, :-1].mT + scores[:, None, :, -1]
    ranking, node = rated.argsort(axis=2), np.arange(count)[:, None]
    surface = np.nan_to_num(scores[node, ranking[..., -1]] - scores[node, ranking[..., -2]], posinf=0)
    size = np.maximum(np.linalg.norm(surface[..., :-1], axis=2, keepdims=True), 1e-9)
    normal = surface[..., :-1] / size
    away = (normal * moved).sum(axis=2, keepdims=True) + surface[..., -1:] / size
    moved += normal * (BAND * nodes.spacing * random.normal(size=away.shape) - away)
    return points


def train_critics(scores: Floats, points: Floats, labels: Ints, nodes: Nodes, effort: int) -> Floats:
    """Framed scores, moved by cross-entropy towards the child that holds each point's nearest piece."""
    sharpness = SHARPNESS / nodes.spacing
    inputs = np.dstack([points, np.ones(points.shape[:2])]).mT
    start = tensor((scores * sharpness).clip(-1e6, 1e6) @ inputs)
    change, columns, targets = (
        tensor(np.zeros_like(scores)),
        tensor(inputs).contiguous(),
        tensor(labels, torch.int64),
    )
    optimiser = Adam([change], RATE, STEPS * effort)
    for _ in range(STEPS * effort):
        optimiser.step(
            cross_entropy(start.baddbmm(change, columns), targets, ignore_index=ELSEWHERE, reduction="sum")
        )
    return np.asarray(scores + change.numpy(force=True) * np.isfinite(scores[..., -1:]) / sharpness)
