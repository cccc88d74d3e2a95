import numpy as np
import pyproj
import pytest
import shapely
from shapely import affinity

from geocluster_core import Index, Shapes
from geocluster_core.inspect import drawing
from geocluster_core.inspect.drawing import draw
from geocluster_core.inspect.survivors import draw_living, rows_in_answers

FRAME = shapely.box(0, 0, 9, 9) - shapely.box(3, 3, 5, 5)
ELLIPSE = affinity.rotate(affinity.scale(shapely.Point(1, 2).buffer(1, quad_segs=64), 6, 1), 30)
FLAT = [
    ({"type": "polygon", "rings": [FRAME.exterior.coords[:], FRAME.interiors[0].coords[:]]}, FRAME),
    ({"type": "triangle", "points": [[0, 0], [4, 0], [0, 3]]}, shapely.Polygon([[0, 0], [4, 0], [0, 3]])),
    ({"type": "box", "center": [1, 2], "size": [4, 2]}, shapely.box(-1, 1, 3, 3)),
    (
        {"type": "box", "center": [1, 2], "size": [4, 2], "rotation": 20},
        affinity.rotate(shapely.box(-1, 1, 3, 3), 20),
    ),
    ({"type": "ball", "center": [1, 2], "radius": 3}, shapely.Point(1, 2).buffer(3)),
    ({"type": "ellipse", "center": [1, 2], "radii": [6, 1], "rotation": 30}, ELLIPSE),
    (
        {"type": "capsule", "a": [0, 0], "b": [8, 3], "radius": 1},
        shapely.LineString([[0, 0], [8, 3]]).buffer(1),
    ),
    (
        {"type": "cylinder", "a": [0, 0], "b": [8, 3], "radius": 1},
        shapely.LineString([[0, 0], [8, 3]]).buffer(1, cap_style="flat"),
    ),
]


def tree_of(records, hollow=False, **read):
    return Index.build(Shapes.from_records(records, **read), effort="quick", hollow=hollow).forest


def area(triangles):
    a, b, c = np.moveaxis(triangles, 1, 0)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize("hollow", [False, True])
def test_flat_shapes_are_outlined_and_filled_unless_hollow(hollow):
    forest = tree_of([record for record, _ in FLAT], hollow)
    _, segments, triangles, _ = draw(forest)
    for row, (record, expected) in enumerate(FLAT):
        lines = shapely.multilinestrings(segments.corners[forest.piece_rows()[segments.pieces] == row])
        fills = shapely.polygons(triangles.corners[forest.piece_rows()[triangles.pieces] == row])
        assert shapely.hausdorff_distance(lines, expected.boundary, densify=0.25) < 0.08, record
        assert shapely.area(fills).sum() == pytest.approx(0 if hollow else expected.area, rel=0.02), record


def test_a_kind_with_no_outline_is_traced_through_its_distance(monkeypatch):
    record, expected = FLAT[3]
    monkeypatch.setattr(drawing, "OUTLINES", {})
    lines = shapely.multilinestrings(draw(tree_of([record])).segments.corners)
    assert shapely.hausdorff_distance(lines, expected.boundary) < 0.08


def test_shapes_with_no_size_are_dots():
    records = [
        {"type": "point", "at": [1, 2]},
        {"type": "segment", "a": [3, 4], "b": [3, 4]},
        {"type": "ball", "center": [5, 6], "radius": 0},
    ]
    assert np.unique(draw(tree_of(records)).dots.corners[:, 0], axis=0).tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"type": "ball", "center": [1, 2, 3], "radius": 2}, 16 * np.pi),
        ({"type": "capsule", "a": [0, 0, 0], "b": [0, 3, 4], "radius": 1}, 14 * np.pi),
        ({"type": "cylinder", "a": [0, 0, 0], "b": [0, 3, 4], "radius": 1}, 12 * np.pi),
        ({"type": "box", "center": [0, 0, 0], "size": [1, 2, 3], "rotation": [1, 2, 3, 4]}, 22),
    ],
)
def test_solids_are_drawn_as_their_whole_surface(record, expected):
    assert area(draw(tree_of([record])).triangles.corners) == pytest.approx(expected, rel=0.04)


def test_a_geodesic_follows_its_curve_over_the_antimeridian():
    start, stop, earth = (170, 40), (-120, 50), pyproj.Geod(ellps="WGS84")
    forest = tree_of([{"type": "segment", "a": start, "b": stop}], crs="EPSG:4326", edges="geodesic")
    corners = draw(forest).segments.corners
    assert np.abs(corners[:, 0] - corners[:, 1]).max() < 1
    lengths = earth.inv(*corners[:, 0].T, *corners[:, 1].T)[2]
    assert lengths.sum() == pytest.approx(earth.inv(*start, *stop)[2], rel=1e-7)


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize(
    ("a", "b"), [((2, 41), (2, 41)), ((179.9, -20), (179.9, -20)), ((40, 89.8), (40, 89.8)), ((5, 50), (-3, 52))]
)
def test_capsules_on_the_earth_are_outlined_and_filled_unless_hollow(a, b, hollow):
    records, earth = [{"type": "capsule", "a": a, "b": b, "radius": 5e4}], pyproj.Geod(ellps="WGS84")
    dots, segments, triangles, _ = draw(
        tree_of([*records, {"type": "point", "at": a}], hollow, crs=4326, edges="geodesic")
    )
    length, corners = earth.inv(*a, *b)[2], segments.corners
    assert len(dots.corners) == 1
    assert np.abs(corners[:, 0] - corners[:, 1]).max() < 20
    assert earth.inv(*corners[:, 0].T, *corners[:, 1].T)[2].sum() == pytest.approx(2 * length + np.pi * 1e5, rel=0.01)
    flat = shapely.segmentize(shapely.polygons(triangles.corners), 0.1)
    covered = sum(abs(earth.geometry_area_perimeter(triangle)[0]) for triangle in flat)
    assert covered == pytest.approx(0 if hollow else 1e5 * length + np.pi * 25e8, rel=0.01)


def test_a_crowd_is_sampled_evenly_and_listed_by_row():
    starts = np.column_stack([np.arange(50_000), np.zeros(50_000)])
    forest = Index.build(Shapes.segments(starts, starts + 1), effort="quick").forest
    sample = draw(forest, budget=10_000)
    rows = forest.piece_rows()[sample.segments.pieces]
    assert sample.pieces == len(rows) == 10_000
    assert (np.diff(rows) > 0).all()
    assert np.histogram(rows, 10)[0].min() > 800
    np.testing.assert_array_equal(sample.segments.corners[:, 0], starts[rows])


def test_an_edited_forest_is_drawn_without_its_dead_and_by_the_rows_of_answers():
    starts = np.column_stack([np.arange(1000), np.zeros(1000)])
    index = Index.build(Shapes.segments(starts, starts + np.array([0, 1])), effort="quick")
    moved = [{"type": "segment", "id": id_, "a": [id_, 5], "b": [id_, 6]} for id_ in (1, 500)]
    index = index.edited(put=moved, delete=range(0, 999, 3), patch={4: {"open": True}}).edited(delete=[1])
    drawn = draw_living(index.forest, 10_000)
    rows = rows_in_answers(index.forest)[drawn.segments.pieces]
    assert rows.tolist() == list(range(len(index))) == list(range(drawn.pieces))
    found = index.query(drawn.segments.corners.mean(axis=1))
    assert (found.rows.ravel().tolist(), found.distances.max()) == (rows.tolist(), 0)
    emptied = draw_living(index.edited(delete=range(1000)).forest, 10_000)
    assert [len(marks.pieces) for marks in emptied[:3]] == [0, 0, 0]
