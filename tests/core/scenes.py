"""Random shape records of every type, and ways to get each search's answer."""

from dataclasses import replace

import numpy as np
import trimesh

from geocluster_core import Index, Shapes
from geocluster_core.runtime.jit import compiled
from geocluster_core.search.tree import probe_at
from geocluster_core.shapes import metrics
from geocluster_core.shapes.measure import distance_at, rank

TYPES = ["point", "segment", "polyline", "box", "ball", "ellipse", "capsule", "cylinder", "convex", "triangle", "mesh"]
METRICS = ["l2", "l1", "linf"]
TETRAHEDRON = [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]


def types_in(dimensions):
    return TYPES + ["polygon"] * (dimensions == 2)


def record(kind, random, centre, size=1.0, lattice=False):
    """One shape about `centre`. On a lattice its numbers are whole and it is not rotated, so ties abound."""
    axes = len(centre)

    def snapped(values):
        return np.round(values) if lattice else values

    def near(*count):
        return snapped(centre + size * random.normal(size=(*count, axes))).tolist()

    def extent(*count):
        return snapped(size * random.uniform(0.3, 2, count)).tolist()

    def cylinder():
        a, b = near(), near()
        return {"a": a, "b": b, "radius": 0.0 if a == b else extent()}

    turn = {} if lattice else {"rotation": random.uniform(0, 360) if axes == 2 else random.normal(size=4).tolist()}
    if kind == "polygon":
        angles = np.linspace(0, 2 * np.pi, 7, endpoint=False)
        star = size * random.uniform(1, 2.5, (7, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        fields = {"rings": [snapped(centre + star).tolist(), snapped(centre + star / 3).tolist()]}
    else:
        fields = {
            "point": lambda: {"at": near()},
            "segment": lambda: {"a": near(), "b": near()},
            "polyline": lambda: {"points": near(4)},
            "box": lambda: {"center": near(), "size": extent(axes), **(turn if random.random() < 0.7 else {})},
            "ball": lambda: {"center": near(), "radius": extent()},
            "ellipse": lambda: {"center": near(), "radii": extent(axes), **turn},
            "capsule": lambda: {"a": near(), "b": near(), "radius": extent()},
            "cylinder": cylinder,
            "convex": lambda: {"points": near(7)},
            "triangle": lambda: {"points": near(3)},
            "mesh": lambda: {"vertices": near(4), "faces": TETRAHEDRON if axes == 3 else TETRAHEDRON[:1]},
        }[kind]()
    return {"type": kind, **fields}


def scatter(kinds, dimensions, count, seed=0, scale=1.0, shift=0.0, lattice=False):
    """Records that cycle through `kinds`, spread so that some overlap and most do not."""
    random = np.random.default_rng(seed)
    centres = shift + scale * random.uniform(0, 4 * count ** (1 / dimensions), (count, dimensions))
    return [record(kinds[row % len(kinds)], random, centre, scale, lattice) for row, centre in enumerate(centres)]


def build(records, crs=None, edges=None, **options):
    return Index.build(Shapes.from_records(records, crs, edges), device="cpu", **options)


def probes(index, count, seed=1):
    """Points inside the data's box, on the shapes, and far outside."""
    random, (low, high) = np.random.default_rng(seed), np.array(index.info.bounds)
    inside = random.uniform(low, high, (count, len(low)))
    on_shapes = index.query(inside[: count // 2], fields=["closest"]).closest[:, 0]
    far = (low + high) / 2 + (high - low).max() * random.normal(size=(count // 8, len(low))) * 30
    return np.concatenate([inside, on_shapes, far])


def by_walk(index, points, **options):
    """The answer of the same trees, with their proofs taken away."""
    (layer,) = index.contents.layers
    unproven = replace(layer, forest=replace(layer.forest, proofs=[None] * len(layer.forest.trees)))
    return Index(replace(index.contents, layers=(unproven,)), "cpu").query(points, **options)


@compiled
def _measure_every_piece(tree, points, metric, ranks, distances):
    for point in range(len(points)):
        probe = probe_at(tree.frame, points[point], metric)
        for piece, row in enumerate(tree.pieces.rows):
            ranks[point, row] = min(ranks[point, row], rank(tree.pieces, piece, probe, True))
            distances[point, row] = distance_at(ranks[point, row], probe)


def by_brute_force(index, points, k=1, metric=None):
    """Rows and distances, from a stable sort of every shape. Of the product it uses only the distance to a piece."""
    ranks, distances = np.full((2, len(points), len(index)), np.inf)
    for tree in index.forest.trees:
        _measure_every_piece(tree, points, metrics.METRICS[metric or index.info.metric], ranks, distances)
    rows = ranks.argsort(axis=1, kind="stable")[:, :k]
    return rows, np.take_along_axis(distances, rows, axis=1)


def holed_ball(seed):
    """A lumpy ball, with patches and single faces missing, and some faces twice."""
    random, ball = np.random.default_rng(seed), trimesh.creation.icosphere(2)
    torn = ball.triangles_center @ random.normal(size=(3, 2)) > 1.2
    faces = ball.faces[~torn.any(axis=1) & (random.random(len(ball.faces)) > 0.05)]
    vertices = ball.vertices * random.uniform(0.8, 1.2, (len(ball.vertices), 1)) + random.normal(0, 0.5, 3)
    return vertices, np.concatenate([faces, faces[:3]])
