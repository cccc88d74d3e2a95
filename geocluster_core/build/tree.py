"""The steps that build one tree, in order: cluster, train, prove."""

from collections.abc import Callable

import numpy as np

from geocluster_core.build.frame import Domain
from geocluster_core.build.hierarchy.clusters import Hierarchy, trained_size
from geocluster_core.build.proof.demand import expect
from geocluster_core.build.proof.prove import Goal, prove
from geocluster_core.build.recipe import BuildRequest
from geocluster_core.build.walkable import TreeInput, walkable
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.runtime.progress import Progress
from geocluster_core.search.batch import NO_MATCH, Batch
from geocluster_core.search.cpu import CpuDriver
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.proof import Proof
from geocluster_core.search.ties import PIECE_MASK
from geocluster_core.search.tree import START, Tree
from geocluster_core.shapes.earth import on_earth
from geocluster_core.shapes.fills import are_fills
from geocluster_core.shapes.metrics import METRICS
from geocluster_core.storage.soundness import check_nodes

# Untrained clusters are found among at most this many pieces.
MOST_UNTRAINED = 1 << 15
# A walk that labels a training point gives up after this many leaves, which it needs only where many nearly tie.
LABELLING_PROBES = 96


def build_tree(given: TreeInput, request: BuildRequest, budget: int, progress: Progress) -> tuple[Tree, Proof | None]:
    """`budget` is the most bytes for the proof."""
    (pieces, extents, family, cost, _, whole), options, recipe = given, request.options, request.recipe
    domain, metric = given.domain(), METRICS[options.metric]
    progress("clustering", 0.05)
    tree, order = _untrained(given, request, domain)
    if options.effort == "quick":
        return tree, None

    centres = domain.to_local(extents.centres[order])
    trained = _clusters(_trained(tree, request, domain, centres, progress), len(order), run=1)
    tree = Tree(tree.pieces, tree.frame, tree.branches, tree.boxes, *trained)
    provable = (
        (family is None or family.true_distance) and not options.hidden_layers and not are_fills(pieces.kinds).all()
    )
    if not provable:
        return tree, None

    demand = expect(domain.to_local(request.sample_queries), centres, domain.to_local(extents.places), options.seed)
    goal = Goal(metric, budget, recipe, demand, cost, whole)
    return tree, prove(tree, domain, goal, _stage(progress, "proving", 0.45, 0.99))


def _untrained(given: TreeInput, request: BuildRequest, domain: Domain) -> tuple[Tree, Ints]:
    """A tree with clusters that k-means alone has found, and the order that it put the pieces in."""
    tree, order = walkable(given, domain)
    # Neighbours on the curve mostly share a cluster, so in a large tree one stands for each run of them.
    run = -(-len(order) // MOST_UNTRAINED)
    sample = domain.to_local(given.extents.centres[order[::run]])
    hierarchy = Hierarchy(sample, request.options, request.recipe, trained_size(len(order)) // run)
    return Tree(*tree[:4], *_clusters(hierarchy, len(order), run)), order


def _clusters(hierarchy: Hierarchy, count: int, run: int) -> tuple[Ints, Ints, Floats, Floats]:
    """A tree's clusters, members, critics and hidden layers. Each of the hierarchy's pieces stands for a run."""
    clusters, sizes = hierarchy.clusters.copy(), np.minimum(run, count - run * hierarchy.order)
    clusters[:, START:] = np.append(0, sizes.cumsum())[clusters[:, START:]]
    # A recipe with a weak cap could nest clusters deeper than a search can follow.
    check_nodes(clusters, count, "clusters")
    members = np.add.outer(run * hierarchy.order, np.arange(run, dtype=np.int32)).ravel()
    return clusters, members[members < count], hierarchy.critics(), np.concatenate(hierarchy.hidden)


def _trained(tree: Tree, request: BuildRequest, domain: Domain, centres: Floats, progress: Progress) -> Hierarchy:
    """The tree's own walk labels the training points."""
    progress("training", 0.1)
    # Only training needs torch.
    from geocluster_core.build.training import PaperTrainer, placed_for_training, train_on

    options, recipe, metric = request.options, request.recipe, METRICS[request.options.metric]
    # On one thread, since where a walk gives up depends on its packet.
    guide = CpuDriver(Forest(centres.shape[1], on_earth(tree.frame)).with_trees([(tree, None)]), threads=1)

    def trained() -> Hierarchy:
        trainer = PaperTrainer(
            placed_for_training(tree.pieces, centres, domain.frame, metric),
            lambda local: _likely_nearest(guide, domain.to_places(local), metric),
            options,
            recipe,
            _stage(progress, "training", 0.1, 0.45),
        )
        return Hierarchy(centres, options, recipe, trained_size(len(centres)), trainer)

    return train_on(request.device, trained)


def _stage(progress: Progress, name: str, start: float, stop: float) -> Callable[[float], None]:
    return lambda done: progress(name, start + done * (stop - start))


def _likely_nearest(guide: CpuDriver, places: Floats, metric: int) -> Ints:
    """The piece of the guide's one tree that is nearest to each place."""
    batch = Batch(
        places, metric, np.inf, 0.0, LABELLING_PROBES, *guide.outputs((len(places), 1), hits=True), guide.no_reaches
    )
    guide.launch(walk_nearest, 0, batch, PieceFilter(), None)
    return np.where(batch.rows == NO_MATCH, NO_MATCH, batch.hits & PIECE_MASK)[:, 0]
