"""Sets of query and target records that are hard for a distance between shapes."""

import numpy as np
from scipy.spatial.transform import Rotation

from tests.core import scenes

POSITIONS = ("at", "a", "b", "center", "points", "vertices")
LENGTHS = ("size", "radius", "radii")


def kinds_in(dimensions):
    return [*scenes.types_in(dimensions), "collection"]


def record(kind, random, centre, size=1.0, lattice=False):
    if kind == "collection":
        kinds = ["point", "polyline", "mesh", "polygon" if len(centre) == 2 else "segment"]
        spread = centre + size * random.normal(size=(len(kinds), len(centre)))
        return {
            "type": kind,
            "parts": [record(k, random, c, size, lattice) for k, c in zip(kinds, spread, strict=True)],
        }
    return scenes.record(kind, random, centre, size, lattice)


def changed(shape, position, length=lambda values: values):
    """The record with these functions applied to its positions and its lengths."""
    fields = {name: position(np.array(shape[name], float)).tolist() for name in POSITIONS if name in shape}
    fields |= {name: length(np.array(shape[name], float)).tolist() for name in LENGTHS if name in shape}
    if "rings" in shape:
        fields["rings"] = [position(np.array(ring, float)).tolist() for ring in shape["rings"]]
    if "parts" in shape:
        fields["parts"] = [changed(part, position, length) for part in shape["parts"]]
    return shape | fields


def moved(shapes, scale, shift):
    return [changed(shape, lambda at: at * scale + shift, lambda length: length * scale) for shape in shapes]


def _of_each_kind(random, dimensions, spread, size=1.0, lattice=False):
    kinds = kinds_in(dimensions)
    return [record(kind, random, spread * random.normal(size=dimensions), size, lattice) for kind in kinds]


def scattered(random, dimensions):
    return [_of_each_kind(random, dimensions, 2) for _ in range(2)]


def lattice(random, dimensions):
    """Whole numbers: shapes touch exactly, and have collinear edges and coplanar faces."""
    return [_of_each_kind(random, dimensions, 1, 1.2, lattice=True) for _ in range(2)]


def small_in_large(random, dimensions):
    large = _of_each_kind(random, dimensions, 0, 4)
    centred = [
        shape | {"center": random.normal(size=dimensions).tolist()} if "center" in shape else shape for shape in large
    ]
    return _of_each_kind(random, dimensions, 0.5, 0.3), centred


def large_around_small(random, dimensions):
    return small_in_large(random, dimensions)[::-1]


def concentric(random, dimensions):
    """Nested about one centre, where many directions tie."""

    def centred(shape):
        if "a" in shape:
            return shape | {"a": [-x for x in shape["b"]]}
        return shape | {"center": [0.0] * dimensions} if "center" in shape else shape

    return [[*map(centred, _of_each_kind(random, dimensions, 0, size))] for size in (0.5, 4)]


def _turned(shape, angle, axis):
    turn = Rotation.from_rotvec(angle * axis)
    shape = changed(shape, lambda at: at @ turn.as_matrix()[: at.shape[-1], : at.shape[-1]].T)
    if shape["type"] in ("box", "ellipse"):
        flat = len(shape["center"]) == 2
        shape["rotation"] = np.degrees(angle) if flat else turn.as_quat().tolist()
    return shape


def nearly_parallel(random, dimensions):
    """A lattice turned off the axes, with the queries turned a hair further, or not at all."""
    axis, angle = random.normal(size=3) * ([0, 0, 0] if dimensions == 2 else 1), random.choice([0, 0.7])
    axis = axis / np.linalg.norm(axis) if dimensions == 3 else np.array([0, 0, 1.0])
    queries, targets = lattice(random, dimensions)
    hairs = random.choice([0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-7, 1e-6, 1e-4], len(queries))
    turned = [_turned(shape, angle + hair, axis) for shape, hair in zip(queries, hairs, strict=True)]
    return turned, [_turned(shape, angle, axis) for shape in targets]


def degenerate(random, dimensions):
    """Shapes pressed into a plane, a line or a point, with lengths of zero."""

    def pressed(shape):
        kept = random.random(dimensions) < 0.55
        flat = changed(shape, lambda at: at * kept + 1, lambda length: length * (random.random(length.shape) < 0.5))
        return flat | {"radius": 0.0} if flat["type"] == "cylinder" and flat["a"] == flat["b"] else flat

    return [[*map(pressed, shapes)] for shapes in (scattered, lattice)[random.integers(2)](random, dimensions)]


def slender(random, dimensions):
    """Needles and sheets, up to a million times longer than they are thick."""

    def thinned(shape):
        squeeze = 10.0 ** -(random.uniform(0, 6, dimensions) * random.permutation(np.arange(dimensions) > 0))
        turn = np.linalg.qr(random.normal(size=(dimensions, dimensions)))[0]
        return changed(
            shape, lambda at: at * squeeze @ turn, lambda size: size * (squeeze if size.ndim else squeeze.min())
        )

    return [[*map(thinned, _of_each_kind(random, dimensions, 0.5))] for _ in range(2)]


def far_apart(random, dimensions):
    queries, targets = scattered(random, dimensions)
    return moved(queries, 1, 1000 * random.normal(size=dimensions)), targets


SCENES = [
    scattered,
    lattice,
    small_in_large,
    large_around_small,
    concentric,
    nearly_parallel,
    degenerate,
    slender,
    far_apart,
]
