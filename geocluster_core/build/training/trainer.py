"""The steps of training that `Hierarchy` calls at each level."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from geocluster_core.arrays import Floats, Ints
from geocluster_core.build.clusters import Level, trained_size
from geocluster_core.build.training.centroids import Projection, train_centroids
from geocluster_core.build.training.critics import ELSEWHERE, train_critics, uncertain_points
from geocluster_core.build.training.divergence import Ruler, assign
from geocluster_core.build.training.nodes import Nodes
from geocluster_core.search.tree import WIDTH
from geocluster_core.threads import each, shares


@contextmanager
def _steady_torch() -> Iterator[None]:
    """Gradients on, and one thread: the tensors are small, and sums must not depend on the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.inference_mode(False), torch.enable_grad():  # type: ignore[no-untyped-call]
            yield
    finally:
        torch.set_num_threads(threads)


class PaperTrainer:
    def __init__(
        self,
        ruler: Ruler,
        nearest: Callable[[Floats], Ints],
        seed: int,
        effort: int,
        report: Callable[[float], None],
    ) -> None:
        """`nearest` gives the piece that is truly nearest to each local point."""
        self._ruler, self._nearest, self._effort, self._report = ruler, nearest, effort, report
        self._random, self._levels = np.random.default_rng([seed, 1]), 0

    @_steady_torch()
    def cluster(self, level: Level, scores: Floats, slots: Ints) -> None:
        nodes, path = Nodes.of(level), [level.slots]
        while path[-1][0] >= 0:
            path.append(slots[path[-1] // WIDTH])
        parents, taken = np.divmod(np.column_stack(path)[:, :-1], WIDTH)
        ancestors = scores[parents].reshape(len(parents), -1, scores.shape[2])
        projection = Projection(nodes, nodes.scores_in_frames(ancestors), taken)
        start = nodes.to_frames(level.centroids)
        level.centroids[:] = nodes.to_local(
            train_centroids(start, nodes, self._ruler, projection, self._effort, self._random)
        )

        def label(share: slice) -> None:
            assign(
                self._ruler,
                level.order,
                level.spans[share],
                level.centroids[share],
                level.labels,
                level.centroids[:0],
            )

        each(label, shares(len(parents), max(1, len(parents) // 8)))

    @_steady_torch()
    def criticise(self, level: Level, sizes: Ints, scores: Floats) -> Floats:
        nodes = Nodes.of(level)
        framed = nodes.scores_in_frames(scores)
        points = uncertain_points(nodes, framed, self._random)
        places = np.empty_like(level.order)
        places[level.order] = np.arange(len(places))
        hits = places[self._nearest(nodes.to_local(points).reshape(-1, points.shape[2]))].reshape(
            points.shape[:2]
        )
        ends = level.spans[:, :1] + sizes.cumsum(axis=1)
        labels = (hits[:, :, None] >= ends[:, None]).sum(axis=2)
        labels[(hits < level.spans[:, :1]) | (labels == WIDTH)] = ELSEWHERE
        trained = nodes.scores_in_local(train_critics(framed, points, labels, nodes, self._effort))

        self._levels += 1
        expected = 1.5 + math.log(max(1, len(places) / trained_size(len(places))), WIDTH)
        self._report(min(1.0, self._levels / expected))
        return trained
