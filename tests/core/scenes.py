"""Random shape records of every type, and ways to get each search's answer."""

import numpy as np

from geocluster_core import Index, Shapes

TYPES = ["point", "segment", "polyline", "box", "ball", "ellipse", "capsule", "convex", "triangle", "mesh"]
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
    return index.query(points, exclude=[None] * len(points), **options)


def by_brute_force(index, points, k=1, **options):
    """With no limit to its radius, a search prunes nothing. Returns rows and distances."""
    everything = index.within(points, np.inf, **options)
    return (column.reshape(len(points), -1)[:, :k] for column in (everything.rows, everything.distances))
