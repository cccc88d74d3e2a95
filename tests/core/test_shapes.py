"""Reading shapes: what is refused, and what awkward geometry means."""

import numpy as np
import pytest
import shapely
import torch
import trimesh

from geocluster_core import Index, InputError, Shapes
from tests.core.scenes import build, by_walk

POINT = {"type": "point", "at": [0, 0]}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"type": "point", "at": [np.nan, 0]}, "a coordinate is NaN"),
        ({"type": "polyline", "points": [[0, 0], [np.inf, 0]]}, "a coordinate is infinite"),
        ({"type": "convex", "points": [[0, 0], [1e40, 0]]}, "a coordinate is beyond the limit"),
        ({"type": "point", "at": [0, 0, 0]}, "has 3D coordinates among 2D ones"),
        ({"type": "point", "at": [0]}, "length >= 2"),
        ({"type": "point", "at": [0, 0], "colour": "red"}, "unknown field `colour`"),
        ({"type": "blob"}, "'blob'"),
        ({"type": "ball", "center": [0, 0]}, "missing required field `radius`"),
        ({"type": "ball", "center": [0, 0], "radius": -1}, "the radius is negative"),
        ({"type": "cylinder", "a": [1, 2], "b": [1, 2], "radius": 1}, "has no axis"),
        ({"type": "cylinder", "a": [1, 2], "b": [1, 3], "radius": -1}, "the radius is negative"),
        ({"type": "rectangle", "low": [0, 2], "high": [1, 1]}, "`low` is above `high`"),
        ({"type": "mesh", "vertices": np.eye(3, 2), "faces": np.array([[0, 1, 3]])}, "face 0 names vertex 3"),
        ({"type": "mesh", "vertices": np.eye(3, 2), "faces": np.array([[0, 1, 1.5]])}, "Expected `int`"),
        ({"type": "mesh", "vertices": np.eye(3, 2), "faces": np.array([[0, 1]])}, "length 3"),
        ({"type": "mesh", "vertices": np.eye(3), "faces": np.array([[0, 1, 2]])}, "has 3D coordinates"),
        ({"type": "mesh", "vertices": np.eye(3, 2)}, "missing required field `faces`"),
        ({"type": "polyline", "points": np.eye(4)}, "length <= 3"),
        ({"type": "polyline", "points": np.eye(2, dtype=bool)}, "got `bool`"),
        ({"type": "polyline", "points": np.ma.masked_equal(np.eye(2), 0)}, "got `null`"),
        ({"type": "polygon", "rings": [np.full((3, 2), np.nan)]}, "a coordinate is NaN"),
        ({"type": "box", "center": [0, 0], "size": [1, -1]}, "size or radius is negative"),
        ({"type": "box", "center": [0, 0], "size": [1, 1], "rotation": [0, 0, 0, 1]}, "degrees in 2D"),
        ({"type": "mesh", "vertices": [[0, 0], [1, 1]], "faces": [[0, 1, 2]]}, "face 0 names vertex 2"),
        ({"type": "point", "at": [1, 1], "id": "first"}, "duplicate id 'first'"),
    ],
)
def test_a_bad_record_names_its_row_and_cause(record, message):
    with pytest.raises(InputError, match=f"^row 1: .*{message}"):
        Shapes.from_records([POINT | {"id": "first"}, record])


def test_shapes_that_are_all_null_are_refused():
    with pytest.raises(InputError, match="null or empty"):
        build([None])


def test_array_constructors_equal_records():
    centres, points = np.array([[0.0, 0], [5, 1], [2, 7]]), np.random.default_rng(0).uniform(-3, 9, (50, 2))
    made = Shapes.concat(
        [
            Shapes.boxes(centres, [1, 2], [0, 30, 90]),
            Shapes.balls(centres + 2, 0.5),
            Shapes.ellipses(centres - 2, [[1, 2]] * 3, 45),
            Shapes.segments(centres, centres[::-1] + 1).labelled(["a", "b", "c"], {"n": [1, 2, 3]}),
        ]
    )
    records = [
        *(
            {"type": "Box", "center": c, "size": [1, 2], "rotation": r}
            for c, r in zip(centres, (0, 30, 90), strict=True)
        ),
        *({"type": "ball", "center": c, "radius": 0.5} for c in centres + 2),
        *({"type": "ellipse", "center": c, "radii": [1, 2], "rotation": 45} for c in centres - 2),
        *({"type": "segment", "a": a, "b": b} for a, b in zip(centres, centres[::-1] + 1, strict=True)),
    ]
    found, expected = (
        Index.build(made, effort="quick").query(points, k=12),
        build(records, effort="quick").query(points, k=12),
    )
    np.testing.assert_array_equal(found.distances, expected.distances)
    assert made.ids[8:] == [None, "a", "b", "c"]
    assert made.properties == {"n": [None] * 9 + [1, 2, 3]}


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_rectangles_keep_their_corners_exactly(dimensions, hollow):
    random = np.random.default_rng(0)
    low = random.normal(0, 100, (40, dimensions))
    high = low + random.uniform(0, 2, low.shape)
    index = Index.build(Shapes.rectangles(low, high), hollow=hollow, effort="quick")
    for each in (index, index.edited(put=index.get(range(40)))):
        assert not each.query(np.concatenate([low, high])).distances.any()
        assert each.query(np.nextafter([low, high], [[[-np.inf]], [[np.inf]]]).reshape(80, -1)).distances.all()
    with pytest.raises(InputError, match="row 1: `low` is above `high`"):
        Shapes.rectangles([[0, 0], [0, 2]], [1, 1])


@pytest.mark.parametrize("crs", [None, 4326])
@pytest.mark.parametrize("as_array", [np.array, np.asfortranarray, torch.tensor])
def test_arrays_in_records_are_read_as_lists_are_but_not_number_by_number(as_array, crs, monkeypatch):
    def records(array):
        ring, hole = [[0, 0], [8, 0], [0, 8]], [[1.5, 1], [2, 1], [1, 2]]
        mesh = {"type": "Mesh", "vertices": array(hole), "faces": array([[2, 0, 1]])}
        line = {"type": "polyline", "points": array([[1, 2, 3], [4, 5, 6]] if crs else ring)}
        flat = [
            {"type": "polygon", "rings": [array(ring), array(hole)]},
            {"type": "polygon", "rings": array([ring, hole])},
            {"type": "convex", "points": array(ring)},
            {"type": "polyline", "points": hole},
        ]
        return [*flat, None, line, {"type": "collection", "parts": [POINT, line]}] + (
            [] if crs else [mesh, {"type": "collection", "parts": [mesh]}]
        )

    def as_lists(value):
        raise AssertionError("an array was turned into lists")

    expected, given = build(records(list), crs, effort="quick"), records(as_array)
    monkeypatch.setattr("geocluster_core.shapes.records.plain", as_lists)
    shapes = Shapes.from_records(given, crs)
    given[0]["rings"][0][:] = 0
    found, points = Index.build(shapes, effort="quick"), np.random.default_rng(0).uniform(-2, 9, (20, 2))
    assert found.get(range(len(given))) == expected.get(range(len(given)))
    np.testing.assert_array_equal(found.query(points, k=9).distances, expected.query(points, k=9).distances)


def test_null_and_empty_geometries_keep_their_rows_and_never_match():
    index = Index.build(Shapes.from_shapely([None, shapely.Polygon(), shapely.LineString([(1, 1), (2, 2)])]))
    assert index.query([[0, 0]], k=3).rows.tolist() == [[2, -1, -1]]
    assert (index.info.shapes, index.info.empty_shapes) == (3, 2)


def test_z_is_never_dropped_silently_off_the_earth():
    roof = shapely.Polygon([(0, 0, 9), (1, 0, 9), (0, 1, 9)])
    wire = shapely.LineString([(0, 0, 4), (1, 0, 4)])
    for geometries in ([roof], [wire, shapely.Point(0, 0)]):
        with pytest.raises(InputError, match="drop_z=True"):
            Shapes.from_shapely(geometries)
        assert Shapes.from_shapely(geometries, drop_z=True).dimensions == 2
    assert Shapes.from_shapely([wire]).dimensions == 3


def awkward_geometries(random):
    def blob():
        return shapely.MultiPoint(random.uniform(0, 40, 2) + random.normal(0, 2, (5, 2))).buffer(1.5, quad_segs=2)

    # On a small lattice, random rings cross and touch themselves.
    tangles = [shapely.Polygon(random.integers(0, 34, 2) + random.integers(0, 7, (8, 2))) for _ in range(25)]
    rings = [shapely.difference(outer := blob(), outer.buffer(-0.7)) for _ in range(10)]
    overlapping = shapely.MultiPolygon([shapely.box(0, 0, 4, 4), shapely.box(2, 2, 6, 6)])
    nested = shapely.GeometryCollection([shapely.GeometryCollection([blob(), shapely.Point(50, 50)]), blob().boundary])
    return np.array([*tangles, *rings, overlapping, nested])


@pytest.mark.parametrize("seed", range(3))
def test_holes_multiples_collections_and_invalid_polygons_match_shapely(seed):
    random = np.random.default_rng(seed)
    geometries, points = awkward_geometries(random), random.uniform(-5, 55, (3000, 2))
    truth = shapely.distance(shapely.points(points)[:, None], geometries)
    index = Index.build(Shapes.from_shapely(geometries))
    for found in (index.query(points), by_walk(index, points)):
        assert found.distances[:, 0] == pytest.approx(truth.min(axis=1), abs=1e-12)
        inside = truth.min(axis=1) == 0
        assert (found.rows[inside, 0] == truth.argmin(axis=1)[inside]).all()
    assert index.query(points, k=3).distances == pytest.approx(np.sort(truth)[:, :3], abs=1e-12)


def test_a_hollow_polygon_is_signed_by_its_inside():
    frame = shapely.box(0, 0, 10, 10).difference(shapely.box(4, 4, 6, 6))
    index = Index.build(Shapes.from_shapely([frame]), hollow=True)
    found = index.query([[1, 5], [5, 4.5], [12, 5], [0, 3]], signed=True)
    assert found.distances[:, 0].tolist() == [-1, 0.5, 2, 0]


@pytest.mark.parametrize("flipped", [slice(0), slice(None), slice(None, None, 3)])
def test_a_closed_mesh_is_signed_however_its_faces_wind(flipped):
    cube = trimesh.creation.box((4, 4, 4)).subdivide()
    faces = cube.faces.copy()
    faces[flipped] = faces[flipped, ::-1]
    # Rays from lattice points run through vertices, along edges and within faces.
    points = np.indices((9, 9, 9)).reshape(3, -1).T - 4.0
    gaps = np.abs(points) - 2
    expected = np.linalg.norm(gaps.clip(0), axis=1) + gaps.max(axis=1).clip(None, 0)
    assert Index.build(Shapes.mesh(cube.vertices, faces)).query(points, signed=True).distances[:, 0] == pytest.approx(
        expected
    )


def test_overlapping_solids_in_one_mesh_are_inside_both():
    parts = trimesh.util.concatenate([trimesh.creation.box((4, 4, 4)), trimesh.creation.icosphere(1)])
    assert Index.build(Shapes.mesh(parts.vertices, parts.faces)).query([[0, 0, 0.1]], signed=True).distances < 0
