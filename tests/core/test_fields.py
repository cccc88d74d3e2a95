"""Bearings, sides, normals and barycentric weights, against shapely, pyproj, trimesh and formulas."""

from dataclasses import replace

import numpy as np
import pyproj
import pytest
import shapely
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from geocluster_core import Index, Shapes
from tests.core.scenes import METRICS, build, record

FIELDS = ["closest", "part", "along", "bearing", "side", "normal", "barycentric"]
WGS84 = pyproj.Geod(ellps="WGS84")


def ask(records, points, crs=None, edges=None, hollow=False, **options):
    index = build(records, crs, edges, effort="quick", hollow=hollow)
    return nearest(index, points, **options)


def nearest(index, points, **options):
    found = index.query(points, fields=FIELDS, **options)
    return replace(found, **{name: getattr(found, name)[:, 0] for name in ("rows", "distances", *FIELDS)})


def mesh(vertices, faces):
    return {"type": "mesh", "vertices": np.asarray(vertices).tolist(), "faces": np.asarray(faces).tolist()}


def line(*points):
    return {"type": "polyline", "points": np.asarray(points).tolist()}


def units(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def turn_between(first, second):
    return np.abs((first - second + 180) % 360 - 180)


def assert_weights(found, triangles, tolerance=1e-13):
    weights = found.barycentric
    assert weights.min() >= 0
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-15)
    np.testing.assert_allclose((weights[..., None] * triangles).sum(axis=1), found.closest, rtol=0, atol=tolerance)


@pytest.mark.parametrize("metric", METRICS)
def test_a_line_runs_as_it_was_drawn(metric):
    random = np.random.default_rng(0)
    vertices, points = random.uniform(0, 10, (12, 2)), random.uniform(-1, 11, (300, 2))
    found = ask([line(*vertices)], points, metric=metric)
    starts, stops = vertices[found.part], vertices[found.part + 1]
    np.testing.assert_allclose(found.bearing, (90 - np.angle((stops - starts) @ [1, 1j], deg=True)) % 360)
    is_left = shapely.is_ccw(shapely.linearrings(np.stack([starts, stops, points], axis=1)))
    assert found.side.tolist() == np.where(is_left, 1, -1).tolist()
    assert np.isnan(found.normal).all()
    assert np.isnan(found.barycentric).all()
    assert not ask([line(*vertices)], found.closest, metric=metric).side.any()


def test_bearings_stay_under_360_and_are_never_negative():
    for step, bearing in [([0, 1], 0), ([1, 0], 90), ([0, -1], 180), ([-1, 0], 270), ([-1e-20, 1], 0)]:
        assert str(ask([line([0, 0], step)], [[3, 4]]).bearing) == str(np.array([bearing], float))


def test_a_repeated_vertex_has_the_bearing_of_the_edge_that_leaves_it():
    others = [line([0, 0], [0, -1]), *(line([row, 50], [row, 51]) for row in range(100))]
    found = ask([line([0, 0], [0, 0], [0, 0], [-2, 0], [-2, 0], [-2, -9], [0, 0]), *others], [[1, 1], [-3, 1]])
    assert (found.part.tolist(), found.bearing.tolist(), found.side.tolist()) == ([0, 2], [270, 270], [-1, -1])
    found = ask([line([9, 50], [9, 50], [9, 51])], [[8.9, 49.9]], crs=4326)
    assert (turn_between(found.bearing[0], 0), found.side[0]) == (pytest.approx(0, abs=1e-6), 1)


def test_only_lines_and_outlines_have_bearings():
    square = {"type": "polygon", "rings": [[[0, 0], [4, 0], [4, 4], [0, 4]]]}
    found = ask([square], [[2, -1], [2, 1]])
    np.testing.assert_equal([found.bearing, found.side], [[90, np.nan], [-1, 0]])
    found = ask([square], [[2, -1], [2, 1]], signed=True)
    np.testing.assert_equal([found.bearing, found.side], [[90, 90], [-1, 1]])
    others = [line([0, 0], [0, 0]), {"type": "point", "at": [9, 0]}, {"type": "ball", "center": [20, 0], "radius": 1}]
    found = ask([*others, mesh([[30, 0], [31, 0], [30, 1]], [[0, 1, 2]])], [[1, 1], [8, 1], [18, 1], [29, 1]])
    np.testing.assert_equal([found.bearing, found.side], [[np.nan] * 4, [0] * 4])
    assert np.isnan(found.along[1:]).all()


def test_in_space_a_bearing_ignores_heights():
    found = ask(
        [line([4, 4, 0], [0, 0, 9]), line([20, 0, 0], [20, 0, 5]), mesh(np.eye(3) + 90, [[0, 1, 2]])],
        [[3, 1, 4], [21, 0, 2], [90, 90, 90]],
    )
    np.testing.assert_allclose([found.bearing, found.side], [[225, np.nan, np.nan], [1, 0, 0]])


def test_on_the_earth_a_bearing_is_the_geodesics_azimuth():
    random = np.random.default_rng(1)
    for start, azimuth, length in [
        ((10, 50), 70, 3e6),
        ((179.9, -60), 95, 9e4),
        ((30, 89), 350, 4e5),
        ((2, 41), 200, 80),
    ]:
        stop = WGS84.fwd(*start, azimuth, length)[:2]
        *on_line, back = WGS84.fwd(*np.tile([*start, azimuth], (50, 1)).T, random.uniform(0.01, 0.99, 50) * length)
        sides = random.integers(-1, 2, 50)
        points = np.column_stack(WGS84.fwd(*on_line, back + 90, 5.0 * sides)[:2])
        found = ask([line(start, stop)], points, crs=4326, edges="geodesic")
        assert turn_between(found.bearing, back + 180).max() < 1e-3
        assert found.side.tolist() == sides.tolist()
        assert found.normal.shape == (50, 2)
        assert np.isnan(found.normal).all()
    parallel = ask([line([40, 70], [-40, 70])], np.column_stack([np.linspace(-39, 39, 50), np.full(50, 71)]), crs=4326)
    assert turn_between(parallel.bearing, 270).max() < 1e-3


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("flaw", ["none", "muddled", "open"])
def test_a_face_keeps_its_winding_and_the_order_of_its_corners(flaw, metric):
    random, ball = np.random.default_rng(2), trimesh.creation.icosphere(1)
    faces = {"none": ball.faces, "muddled": random.permuted(ball.faces, axis=1), "open": ball.faces[9:]}[flaw]
    surface = trimesh.Trimesh(ball.vertices * random.uniform(0.8, 1.2, (42, 1)), faces, process=False)
    for signed in (False, True):
        found = ask([mesh(surface.vertices, faces)], random.normal(size=(300, 3)), metric=metric, signed=signed)
        np.testing.assert_allclose(found.normal, surface.face_normals[found.part], atol=1e-12)
        assert_weights(found, surface.triangles[found.part])
        assert np.isnan(found.along).all()


def test_triangle_records_keep_their_corners_through_edits_and_files(tmp_path):
    random = np.random.default_rng(3)
    triangles, points = random.normal(size=(40, 3, 3)), random.normal(size=(200, 3))
    records = [{"type": "triangle", "points": corners.tolist()} for corners in triangles]
    edited = build(records[:30], effort="quick", max_tree_pieces=8).edited(put=records[30:])
    edited.save(tmp_path / "edited.gci")
    for index in (edited, edited.compacted(), Index.load(tmp_path / "edited.gci")):
        found = nearest(index, points)
        np.testing.assert_allclose(found.normal, trimesh.triangles.normals(triangles)[0][found.rows], atol=1e-12)
        assert_weights(found, triangles[found.rows])


@pytest.mark.parametrize("width", [1e-3, 1e-7, 1e-9, 1e-13, 1e-16, 0])
def test_slivers_have_weights_that_give_the_closest_point(width):
    random = np.random.default_rng(4)
    for apex in (0, 1e-9, 0.3, 1):
        flat = np.array([[0, 0, 0], [1, 0, 0], [apex, width, 0]])
        corners = random.permutation(Rotation.random(rng=random).apply(flat) + 1)
        points = (
            random.dirichlet([0.3] * 3, 200) @ corners
            + random.normal(size=(200, 3)) * np.logspace(-17, 0, 200)[:, None]
        )
        # Rounding tilts a sliver's plane, and so puts `closest` off it, until it is thin enough to be only edges.
        tolerance = 1e-15 / width if width > 1e-8 else 1e-12
        assert_weights(ask([mesh(corners, [[0, 1, 2]])], points), corners, tolerance)


def test_a_face_of_no_area_has_weights_but_no_normal():
    for face in ([0, 0, 0], [1, 0, 1], [0, 2, 1]):
        vertices = np.outer([0.0, 1, 2], [1, 2, 3])
        found = ask([mesh(vertices, [face])], [[1, 1, 1], [9, 9, 9]])
        assert_weights(found, vertices[face])
        assert np.isnan(found.normal).all()


@pytest.mark.parametrize("options", [{}, {"hollow": True}, {"signed": True}])
def test_a_flat_mesh_has_weights_too(options):
    vertices, faces = np.array([[0, 0], [3, 0], [3, 2], [0, 3.0]]), np.array([[2, 0, 1], [0, 3, 2]])
    found = ask([mesh(vertices, faces)], np.random.default_rng(5).uniform(-2, 5, (200, 2)), **options)
    assert_weights(found, vertices[faces[found.part]])
    assert np.isnan([*found.normal.T, found.along]).all()


def test_a_files_face_with_four_corners_has_a_normal_but_no_weights(tmp_path):
    (tmp_path / "roof.obj").write_text("v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 5 0 0\nf 4 3 2 1\nf 3 2 5\n")
    index = Index.build(Shapes.read(tmp_path / "roof.obj"), effort="quick")
    found = nearest(index, [[0.1, 0.5, 1], [0.9, 0.5, 1], [2, 0.5, 1]])
    np.testing.assert_allclose(found.normal, [[0, 0, -1], [0, 0, -1], [0, 0, 1]])
    np.testing.assert_allclose(found.barycentric, [[np.nan] * 3, [np.nan] * 3, [0.5, 0.25, 0.25]])
    (given,) = index.get([0])
    assert np.array(given["vertices"])[given["faces"][2]].tolist() == [[1, 1, 0], [1, 0, 0], [5, 0, 0]]


def test_a_file_that_kept_no_windings_gives_no_weights():
    ball = trimesh.creation.icosphere(1)
    index = build(
        [mesh(ball.vertices, ball.faces), {"type": "triangle", "points": (np.eye(3) + 9).tolist()}], effort="quick"
    )
    index.forest.trees[0].pieces.along[:] = np.nan
    found = nearest(index, [*ball.triangles_center * 2, [9, 9, 9]])
    np.testing.assert_allclose(found.normal, [*ball.face_normals[found.part[:-1]], [np.nan] * 3], atol=1e-12)
    assert np.isnan(found.barycentric).all()


def reach_of(shape, directions):
    """The most that each direction's dot product reaches on a convex shape."""
    if shape["type"] == "convex":
        return (directions @ np.transpose(shape["points"])).max(axis=1)
    if shape["type"] in ("ball", "capsule"):
        spine = [shape[name] for name in ("center", "a", "b") if name in shape]
        return (directions @ np.transpose(spine)).max(axis=1) + shape["radius"]
    turn, axes = shape.get("rotation", 0), directions.shape[1]
    rotation = Rotation.from_quat(turn) if np.ndim(turn) else Rotation.from_euler("z", turn, degrees=True)
    local = directions @ rotation.as_matrix()[:axes, :axes]
    extent = np.abs(local) @ shape["size"] / 2 if "size" in shape else np.linalg.norm(local * shape["radii"], axis=1)
    return directions @ shape["center"] + extent


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_solids_normal_is_that_of_a_plane_which_touches_it(dimensions, metric, hollow):
    random = np.random.default_rng(6)
    for kind in ["box", "box", "box", "ball", "capsule", "ellipse", *["convex"] * (dimensions == 3)]:
        centre = random.normal(size=dimensions) * 100
        shape, points = record(kind, random, centre), centre + random.normal(size=(200, dimensions))
        # A far ball gives every index the same form.
        index = build([shape, record("ball", random, centre + 1000)], effort="quick", hollow=hollow)
        on_surface = nearest(index, points, metric=metric, signed=True).closest
        for asked, signed in [(points, False), (points, True), (on_surface, False), (on_surface, True)]:
            found = nearest(index, asked, metric=metric, signed=signed)
            is_inside = found.part < 0 if kind == "convex" else (found.distances == 0) & (asked is points)
            assert np.isnan(found.normal[is_inside]).all()
            normals, closest = found.normal[~is_inside], found.closest[~is_inside]
            np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
            np.testing.assert_allclose((normals * closest).sum(axis=1), reach_of(shape, normals), rtol=0, atol=1e-9)
            assert np.isnan(found.barycentric).all()


def test_normals_are_exact_on_plain_solids():
    box, ball = {"type": "box", "center": [0, 0], "size": [2e6, 2]}, {"type": "ball", "center": [0, 50], "radius": 5}
    for metric in METRICS:
        found = ask([box, ball], [[9e5, 1], [3, -1], [-1e6, 0], [1e6 - 1e-3, -4], [3, 54], [-9, 41]], metric=metric)
        np.testing.assert_allclose(found.normal[:4], [[0, 1], [0, -1], [-1, 0], [0, -1]], atol=1e-15)
        np.testing.assert_allclose(found.normal[4:], units(found.closest[4:] - [0, 50]), atol=1e-12)


def test_a_hulls_faces_point_outward():
    random = np.random.default_rng(7)
    for _ in range(8):
        cloud = random.normal(size=(20, 3)) * [5, 1, 0.01]
        hull = ConvexHull(cloud)
        points = cloud[hull.simplices].mean(axis=1) + hull.equations[:, :3]
        found = ask([{"type": "convex", "points": cloud.tolist()}], points)
        np.testing.assert_allclose(found.normal, hull.equations[:, :3], atol=1e-9)


@pytest.mark.parametrize("records", [[], [line([0, 0], [1, 0])]])
def test_no_match_has_no_details(records):
    found = ask(records, [[5, 5]], max_distance=1)
    assert (found.side.tolist(), found.side.dtype, found.part.tolist()) == ([0], np.int64, [-1])
    assert np.isnan([*found.bearing, *found.normal[0], *found.barycentric[0]]).tolist() == [True] * 6


def test_a_radius_has_the_same_details_in_flat_columns():
    index = build([line([0, 0], [1, 0]), line([1, 2], [0, 2])], effort="quick")
    found = index.within([[0.5, 0.5], [0.5, 3]], 2, fields=FIELDS)
    assert (found.lists("bearing"), found.lists("side")) == ([[90, 270], [270]], [[1, 1], [-1]])
    assert (found.normal.shape, found.barycentric.shape) == ((3, 2), (3, 3))
