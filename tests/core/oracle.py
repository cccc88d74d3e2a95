"""Geometry worked out apart from the product: shapes as parametric patches, searched by sampling."""

import numpy as np
import shapely
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

ORDERS = {"l2": 2, "l1": 1, "linf": np.inf}


def _matrix(record):
    turn = record.get("rotation")
    if len(record["center"]) == 2:
        return Rotation.from_euler("z", turn or 0, degrees=True).as_matrix()[:2, :2]
    return Rotation.from_quat(turn or [0, 0, 0, 1]).as_matrix()


def _sphere(u, v, axes):
    ring = np.stack([np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)], axis=-1)
    if axes == 2:
        return ring
    return np.concatenate([ring * np.sin(np.pi * v)[..., None], np.cos(np.pi * v)[..., None]], axis=-1)


def _flat(corners):
    """The patch of a point, segment or triangle."""
    corners = np.array(corners, float)
    # Sampling crowds at the first corner, so start from the one opposite the shortest side.
    corners = np.roll(corners, 1 - np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1).argmin(), axis=0)
    a, b, c = corners[[0, 1, -1]]

    def patch(u, v):
        return a + u[..., None] * (b - a) + (u * v)[..., None] * (c - b)

    patch.corners = corners
    return patch


def _hull(record):
    if record["type"] == "cylinder":
        a, b = _spine(record)
        aside = record["radius"] * np.linalg.svd((b - a)[None])[2][1]
        return ConvexHull([a + aside, a - aside, b + aside, b - aside])
    if record["type"] == "box":
        signs = np.indices((2,) * len(record["size"])).reshape(len(record["size"]), -1).T - 0.5
        return ConvexHull(record["center"] + (signs * record["size"]) @ _matrix(record).T)
    return ConvexHull(record.get("points") or np.array(record["vertices"])[record["faces"][0]])


def _is_hull(record):
    flat = len((record.get("points") or record.get("vertices") or [record.get("a", [])])[0]) == 2
    return record["type"] in ("box", "convex") or (record["type"] in ("triangle", "mesh", "cylinder") and flat)


def _spine(record):
    return (np.array(record.get(end, record.get("center"))) for end in "ab")


def outline(record):
    """Functions from the unit square that together cover a shape's outline."""
    kind = record["type"]
    if _is_hull(record):
        hull = _hull(record)
        return [_flat(face) for face in hull.points[hull.simplices]]
    if kind == "ellipse":
        axes = (_matrix(record) * record["radii"]).T
        return [lambda u, v: record["center"] + _sphere(u, v, len(axes)) @ axes]
    if kind in ("ball", "capsule", "cylinder"):
        (a, b), radius = _spine(record), record["radius"]
        frame = np.linalg.svd((b - a)[None])[2]

        ahead = frame[0] * (-1 if frame[0] @ (b - a) < 0 else 1)

        def around(u):
            return _sphere(u, u, 2) @ frame[1:] if len(a) == 3 else np.where(u < 0.5, -1, 1)[..., None] * frame[1]

        def cap(end, pole):
            if kind == "cylinder":
                return lambda u, v: end + radius * v[..., None] * around(u)
            return lambda u, v: (
                end + radius * (np.cos(v * np.pi / 2)[..., None] * around(u) + np.sin(v * np.pi / 2)[..., None] * pole)
            )

        return [cap(a, -ahead), cap(b, ahead), lambda u, v: a + v[..., None] * (b - a) + radius * around(u)]
    lines = {
        "point": lambda: [[record["at"]] * 2],
        "segment": lambda: [[record["a"], record["b"]]],
        "polyline": lambda: [record["points"]],
        "polygon": lambda: [[*ring, ring[0]] for ring in record["rings"]],
    }
    if kind in lines:
        return [_flat(line[at : at + 2]) for line in lines[kind]() for at in range(len(line) - 1)]
    return [
        _flat(face)
        for face in ([record["points"]] if kind == "triangle" else np.array(record["vertices"])[record["faces"]])
    ]


def contains(record, points):
    """Which points a shape's outline surrounds."""
    if record["type"] == "polygon":
        return shapely.contains_xy(shapely.Polygon(record["rings"][0], record["rings"][1:]), *points.T)
    if record["type"] == "ellipse":
        return np.linalg.norm((points - record["center"]) @ _matrix(record) / record["radii"], axis=1) < 1
    if record["type"] in ("ball", "capsule"):
        a, b = _spine(record)
        spine = np.linspace(a, b, 2000)
        return np.linalg.norm(points[:, None] - spine, axis=2).min(axis=1) < record["radius"]
    if record["type"] == "cylinder":
        a, b = _spine(record)
        ways = (points - a) @ (b - a) / ((b - a) @ (b - a))
        return (abs(ways - 0.5) < 0.5) & (np.linalg.norm(points - a - np.outer(ways, b - a), axis=1) < record["radius"])
    if _is_hull(record) or record["type"] == "mesh":
        planes = (_hull(record) if _is_hull(record) else ConvexHull(record["vertices"])).equations
        return (points @ planes[:, :-1].T + planes[:, -1] < 0).all(axis=1)
    return np.zeros(len(points), dtype=bool)


def to_outline(record, points, metric="l2"):
    """The distance to a real point of the outline, found by zooming in. It is never under the truth."""
    best, everyone = np.full(len(points), np.inf), np.arange(len(points))
    for patch in outline(record):
        corners = getattr(patch, "corners", None)
        if metric == "l2" and np.shape(corners) == (3, 3):
            closest = trimesh.triangles.closest_point(np.tile(corners, (len(points), 1, 1)), points)
            best = np.minimum(best, np.linalg.norm(closest - points, axis=1))
            continue
        middle, span = np.full((len(points), 2), 0.5), 0.5
        for steps in (101 if corners is None else 25, *[7] * 26):
            grid = np.stack(np.meshgrid(*[np.linspace(-span, span, steps)] * 2), axis=-1).reshape(-1, 2)
            tried = (middle[:, None] + grid).clip(0, 1)
            gaps = np.linalg.norm(patch(tried[..., 0], tried[..., 1]) - points[:, None], ORDERS[metric], axis=2)
            middle, span = tried[everyone, gaps.argmin(axis=1)], span * (0.65 if steps == 7 else 7 / steps)
            best = np.minimum(best, gaps.min(axis=1))
    return best
