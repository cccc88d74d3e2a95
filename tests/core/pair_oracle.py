"""The distance between two records, worked out apart from the product, from support functions.

A shape is some convex parts, and perhaps a region that they bound. For any direction n of unit dual norm, the gap
between two parts' shadows on n is at most their distance, and the widest gap equals it. So each value found here is a
proven lower bound, and a pair of points that lie in the shapes so far apart proves it to be the distance.
"""

from collections.abc import Callable
from itertools import combinations, pairwise, product
from typing import NamedTuple

import numba
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

ORDERS = {"l2": 2.0, "l1": 1.0, "linf": np.inf}
DUALS = {"l2": 2.0, "l1": np.inf, "linf": 1.0}
ROUND = ("ball", "ellipse", "capsule", "cylinder")


class Part(NamedTuple):
    """The hull of `corners`, swept by the image of the unit ball under `axes`; or only the outline of that."""

    corners: np.ndarray
    axes: np.ndarray
    hollow: bool = False

    def reach(self, directions):
        return (directions @ self.corners.T).max(axis=-1) + np.linalg.norm(directions @ self.axes, axis=-1)

    def on_outline(self):
        direction = np.array([0.36, 0.48, 0.8])[: len(self.axes)]
        within = direction @ self.axes
        return self.corners[(self.corners @ direction).argmax()] + self.axes @ within / (np.linalg.norm(within) or 1)


class Shape(NamedTuple):
    parts: list[Part]
    regions: tuple[Callable[[np.ndarray], bool], ...] = ()

    def holds_a_part_of(self, other):
        return any(holds(part.on_outline()) for holds in self.regions for part in other.parts)


def polytope(corners):
    corners = np.array(corners, float)
    return Part(corners, np.zeros((corners.shape[1],) * 2))


def turn_of(record):
    turn = record.get("rotation")
    if len(record["center"]) == 2:
        return Rotation.from_euler("z", turn or 0, degrees=True).as_matrix()[:2, :2]
    return Rotation.from_quat(turn or [0, 0, 0, 1]).as_matrix()


def _goes_round(ring, point):
    """Whether a ray from the point crosses the ring an odd number of times."""
    return (
        sum((a[1] > 0) != (b[1] > 0) and (a[0] * b[1] > a[1] * b[0]) == (b[1] > 0) for a, b in _sides(ring - point)) % 2
    )


def _sides(ring):
    return pairwise([*ring, ring[0]])


def _winding(triangles, point):
    """The sum of the triangles' solid angles, in spheres."""
    a, b, c = rays = np.moveaxis(triangles - point, 1, 0)
    la, lb, lc = np.linalg.norm(rays, axis=2)
    across = la * lb * lc + (a * b).sum(1) * lc + (b * c).sum(1) * la + (c * a).sum(1) * lb
    return np.arctan2((a * np.cross(b, c)).sum(1), across).sum() / (2 * np.pi)


def _hull(corners, hollow):
    """A hull with no inside is its own outline."""
    spread = np.linalg.svd(corners - corners.mean(axis=0), compute_uv=False)
    if not hollow or len(corners) <= corners.shape[1] or spread[-1] <= 1e-13 * spread[0]:
        return [polytope(corners)]
    return [polytope(corners[face]) for face in ConvexHull((corners - corners[0]) / spread[0]).simplices]


def _round(record, zero, hollow):
    ends = np.array([record.get(end, record.get("center")) for end in "ab"], float)
    if record["type"] == "ellipse":
        axes = turn_of(record) * record["radii"]
    else:
        axes = record["radius"] * np.eye(ends.shape[1])
    if record["type"] == "cylinder":
        along = (ends[1] - ends[0]) / (np.linalg.norm(ends[1] - ends[0]) or 1)
        axes -= record["radius"] * np.outer(along, along)
    return Part(ends - zero, axes, hollow)


def shape_of(record, zero=0.0, hollow=False, solid=False):
    """A record, about a point `zero` near it so that no digits are lost, as an index with these options has it."""
    kind = record["type"]

    def placed(positions):
        return np.array(positions, float) - zero

    if kind == "collection":
        members = [shape_of(part, zero, hollow, solid) for part in record["parts"]]
        return Shape([part for each in members for part in each.parts], sum((each.regions for each in members), ()))
    if kind in ROUND:
        return Shape([_round(record, zero, hollow)])
    if kind == "box":
        signs = np.array(list(product([-0.5, 0.5], repeat=len(record["size"]))))
        return Shape(_hull(placed(record["center"]) + (signs * record["size"]) @ turn_of(record).T, hollow))
    if kind in ("convex", "triangle"):
        return Shape(_hull(placed(record["points"]), hollow))
    if kind == "polygon":
        outer, *holes = rings = [placed(ring) for ring in record["rings"]]

        def holds(point):
            return _goes_round(outer, point) and not any(_goes_round(hole, point) for hole in holes)

        return Shape([polytope(side) for ring in rings for side in _sides(ring)], () if hollow else (holds,))
    if kind == "mesh":
        triangles = placed(record["vertices"])[record["faces"]]
        if triangles.shape[2] == 2 and hollow:
            sides = [frozenset(side) for face in record["faces"] for side in combinations(face, 2)]
            return Shape([polytope(placed(record["vertices"])[[*side]]) for side in sides if sides.count(side) == 1])
        filled = solid and triangles.shape[2] == 3
        return Shape([*map(polytope, triangles)], (lambda point: abs(_winding(triangles, point)) > 0.5,) * filled)
    line = placed(record.get("points") or [record.get(end, record.get("at")) for end in "ab"])
    return Shape([polytope(side) for side in pairwise(line)] or [polytope(line)])


@numba.njit
def _add_extreme(corners, axes, n, sign, total):
    """Add `sign` times the part's point that is furthest along `sign * n`."""
    size, furthest, most = len(n), 0, -np.inf
    for corner in range(len(corners)):
        height = 0.0
        for i in range(size):
            height += sign * corners[corner, i] * n[i]
        if height > most:
            furthest, most = corner, height
    x = y = z = 0.0
    for i in range(size):
        x, y, z = x + n[i] * axes[i, 0], y + n[i] * axes[i, 1], z + n[i] * axes[i, -1] * (size - 2)
    squares = x * x + y * y + z * z
    for i in range(size):
        total[i] += sign * corners[furthest, i]
        if squares > 0:
            total[i] += (axes[i, 0] * x + axes[i, 1] * y + axes[i, -1] * z) / squares**0.5


@numba.njit
def _widest_gap(corners, axes, other_corners, other_axes, dual):
    """The gap is concave in n, so the ellipsoid method (Shor, Yudin and Nemirovski) finds its greatest value."""
    size, widest = len(axes), 0.0
    n, cut, local = np.zeros(size), np.zeros(size), np.zeros(size)
    frame = np.zeros((size, size))
    for i in range(size):
        n[i], frame[i, i] = 0.01 * (i + 1), 2.0
    stretch = size / (size * size - 1) ** 0.5
    for _ in range(80 * size * size):
        longest = norm = gap = length = 0.0
        for i in range(size):
            cut[i], longest, norm = 0.0, max(longest, abs(n[i])), norm + (n[i] * n[i] if dual == 2 else abs(n[i]))
        norm = norm**0.5 if dual == 2 else norm if dual == 1 else longest
        _add_extreme(corners, axes, n, 1.0, cut)
        _add_extreme(other_corners, other_axes, n, -1.0, cut)
        for i in range(size):
            gap -= cut[i] * n[i]
            if norm > 1:
                cut[i] = n[i] if dual == 2 else np.sign(n[i]) * (dual == 1 or abs(n[i]) == longest)
        if norm > 0:
            widest = max(widest, gap / norm)
        for j in range(size):
            local[j] = 0.0
            for i in range(size):
                local[j] += frame[i, j] * cut[i]
            length += local[j] ** 2
        if length == 0:
            break
        for i in range(size):
            step = 0.0
            for j in range(size):
                step += frame[i, j] * local[j] / length**0.5
            n[i] -= step / (size + 1)
            for j in range(size):
                frame[i, j] = stretch * frame[i, j] + (size / (size + 1) - stretch) * step * local[j] / length**0.5
    return widest


def _depth(inner, outer, dual):
    """How far one part is inside a round one: the least room between them in any direction. Never under the truth.

    The room has creases along and across the outer part's spine, and narrow valleys where that part is thin. So those
    directions are tried as well as evenly spread ones, and the search zooms in on several of the best.
    """
    random, spine = np.random.default_rng(0), outer.corners[1] - outer.corners[0]
    spine, size = spine / (np.linalg.norm(spine) or 1), len(spine)

    def room(directions):
        return (outer.reach(directions) - inner.reach(directions)) / np.linalg.norm(directions, dual, axis=-1)

    across, inverse = np.eye(size) - np.outer(spine, spine), np.linalg.pinv(outer.axes)
    ways = inner.corners[0] - outer.corners
    likely = np.concatenate(
        [np.eye(size), -np.eye(size), [spine, -spine], ways, ways @ across, ways @ inverse.T @ inverse]
    )
    rooms = [room(likely[likely.any(axis=1)]).min()]
    if rooms[0] <= 1e-13 * np.abs(outer.axes).max():
        return 0.0
    warps = [np.eye(size), across if spine.any() else inverse]
    for warp in warps:
        tried = random.normal(size=(8, 100, size))
        for span in 0.4 * 0.6 ** np.arange(26):
            tried /= np.linalg.norm(tried, axis=-1, keepdims=True)
            found = room(tried @ warp)
            if found.min() <= 0:
                return 0.0
            best = tried[np.arange(len(tried)), found.argmin(axis=1), None]
            tried = best + span * random.normal(size=(8, 24, size)) * (np.arange(24) > 0)[:, None]
        rooms.append(found.min())
    return max(min(rooms), 0.0)


def _between_parts(one, other, dual):
    gap = _widest_gap(one.corners, one.axes, other.corners, other.axes, dual)
    return max(gap, _depth(one, other, dual)) if other.hollow and gap == 0 else gap


def distance(query, target, metric="l2"):
    if query.holds_a_part_of(target) or target.holds_a_part_of(query):
        return 0.0
    return min(_between_parts(one, other, DUALS[metric]) for one, other in product(query.parts, target.parts))


def from_point(point, shape):
    return distance(Shape([polytope([point])]), shape)
