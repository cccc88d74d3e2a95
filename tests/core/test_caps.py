"""Circles and capsules on the Earth, against pyproj's geodesics."""

import numpy as np
import pytest
from pyproj import Transformer

from geocluster_core import Index, InputError, Shapes
from geocluster_core.errors import IndexFileError
from geocluster_core.shapes import earth
from geocluster_core.shapes.crs import Crs
from tests.core.forgery import rewriting
from tests.core.scenes import build, by_brute_force, by_walk
from tests.core.test_earth import WGS84, along_edge, anywhere, assert_metres, geodesics, to_edge
from tests.core.test_readback import read_back, recover, rows_meeting

TO_MERCATOR = Transformer.from_crs(4326, 3857, always_xy=True).transform


def around(places, metres, seed=0):
    """A place so many metres from each, in any direction."""
    longitudes, latitudes, metres = np.broadcast_arrays(*np.transpose(places), metres)
    headings = np.random.default_rng(seed).uniform(0, 360, len(metres))
    return np.column_stack(WGS84.fwd(longitudes, latitudes, headings, metres)[:2])


def assert_beyond_radius(shapes, points, to_spine, radius):
    """`to_spine` gives the true metres from places."""
    beyond = to_spine(points) - radius
    for hollow in (False, True):
        index = Index.build(shapes, hollow=hollow, effort="quick")
        assert_metres(index.query(points).distances[:, 0], np.abs(beyond) if hollow else beyond.clip(0))
        found = index.query(points, signed=True, fields=["closest"])
        assert_metres(found.distances[:, 0], beyond)
        np.testing.assert_allclose(to_spine(found.closest[:, 0]), radius, rtol=0, atol=0.01)
        near = beyond < 1.7e7
        assert_metres(geodesics(points, found.closest)[near, 0], np.abs(beyond[near]))
        assert (index.info.bounds[0] <= found.closest).all()
        assert (found.closest <= index.info.bounds[1]).all()


@pytest.mark.parametrize("radius", [0.5, 5000, 1e6])
@pytest.mark.parametrize("centre", [(2.18, 41.4), (-179.999, -3), (30, 90), (-70, -89.98)])
def test_circles_match_geodesics_at_any_range(centre, radius):
    steps = np.logspace(-7, 0, 40)
    nearby = around([centre], radius * np.concatenate([1 - steps, [1] * 20, 1 + steps]))
    points = np.concatenate([nearby, anywhere(60, 0), around([centre], 2e7 - 1e6 * steps), [centre]])
    shapes = Shapes.balls([centre], radius, crs=4326)
    assert_beyond_radius(shapes, points, lambda places: geodesics(places, [centre])[:, 0], radius)


@pytest.mark.parametrize(
    ("a", "b", "edges", "radius"),
    [
        ((1.5, 42.5), (1.5004, 42.5002), "linear", 10),
        ((-95, 49), (-100, 51), "linear", 3e4),
        ((179, -20), (-178, -17), "geodesic", 200),
        ((10, 85), (-170, 80), "geodesic", 1e6),
    ],
)
def test_capsules_match_geodesics_and_have_no_outline_where_their_pieces_join(a, b, edges, radius):
    random = np.random.default_rng(0)
    spine = along_edge(a, b, random.uniform(-0.2, 1.2, 300).clip(0, 1), edges)
    metres = radius * np.concatenate([random.uniform(0, 2, 200), 1 + random.normal(0, 1e-5, 100)])
    points = np.concatenate([around(spine, metres), spine[:20], [a, b], anywhere(30, 1)])
    shapes = Shapes.capsules([a], [b], radius, 4326, edges)
    assert_beyond_radius(shapes, points, lambda places: to_edge(places, a, b, edges), radius)


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize(("middle", "span"), [((2, 41), 2e4), ((180, 0), 3e6), ((0, 90), 3e5)])
def test_the_descent_and_the_walk_agree_among_lines_and_polygons(middle, span, hollow):
    random = np.random.default_rng(0)
    places = around([middle], span * random.random(200) ** 0.5)
    radii, others = span * 10 ** random.uniform(-3, -0.8, 200), [around(places, span / 30, seed) for seed in (1, 2)]
    records = [
        [
            {"type": "ball", "center": a, "radius": radius},
            {"type": "capsule", "a": a, "b": b, "radius": radius / 2},
            {"type": "ball", "center": a, "radius": radius * (row % 2)},
            {"type": "segment", "a": a, "b": b},
            {"type": "polygon", "rings": [[a, b, c]]},
        ][row % 5]
        for row, (a, b, c, radius) in enumerate(zip(places, *others, radii, strict=True))
    ]
    index = build(records, 4326, "geodesic", hollow=hollow)
    points = np.concatenate([around([middle], 1.2 * span * random.random(3000) ** 0.5, 3), places, anywhere(50, 0)])
    points = np.concatenate([points, index.query(points[:1000], fields=["closest"]).closest[:, 0]])
    rows, distances = by_brute_force(index, points, k=3)
    assert index.info.shortlists
    for found in (index.query(points), by_walk(index, points), index.query(points, k=3)):
        np.testing.assert_array_equal(found.rows, rows[:, : found.rows.shape[1]])
        np.testing.assert_array_equal(found.distances, distances[:, : found.rows.shape[1]])


def test_each_circle_is_one_piece_and_those_that_hold_a_point_are_ranked_by_depth():
    random = np.random.default_rng(0)
    centres, radii = random.normal([2, 41], 0.05, (500, 2)), random.uniform(10, 3000, 500)
    index, points = (
        Index.build(Shapes.balls(centres, radii, 4326), effort="quick"),
        random.normal([2, 41], 0.1, (99, 2)),
    )
    assert index.info.pieces == 500
    assert_metres(index.query(points, k=9, signed=True).distances, np.sort(geodesics(points, centres) - radii)[:, :9])


def test_on_a_mercator_map_the_radius_is_on_the_ground():
    centre, places = (10, 84), around([(10, 84)], np.linspace(0, 9e4, 20))
    for radius in (5e4, 1e6):
        index = Index.build(Shapes.balls([TO_MERCATOR(*centre)], radius, 3857), effort="quick")
        found = index.query(np.column_stack(TO_MERCATOR(*places.T)), signed=True)
        assert_metres(found.distances, geodesics(places, [centre]) - radius)
        assert np.isfinite(index.info.bounds).all()


def test_circles_are_put_among_lines_saved_and_read_back(tmp_path):
    fences = [
        {"type": "ball", "center": [1, 0], "radius": 500, "id": "yard"},
        {"type": "capsule", "a": [3, 1], "b": [3, -1], "radius": 900, "id": "strait"},
    ]
    roads = Index.build(Shapes.segments([[0, 5]], [[0.1, 5]], 4326).labelled(["road"]), effort="quick")
    edited = roads.edited(put=fences).edited(put=Shapes.balls([[-1, 0]], 70).labelled(["shop"]))
    edited.save(tmp_path / "fences.gci")
    expected = geodesics([[0, 0]], [[1, 0], [-1, 0], [3, 0], [0, 5]]) - [500, 70, 900, 0]
    for index in (edited, edited.compacted(), Index.load(tmp_path / "fences.gci")):
        assert_metres(index.query([[0, 0]], k=4).distances, expected)
        found = index.get(["yard", "strait"])
        assert [{name: record[name] for name in fence} for record, fence in zip(found, fences, strict=True)] == fences


def test_capsules_are_recovered_from_their_pieces_and_keep_their_radii_when_reprojected():
    def records(move):
        return [
            {"type": "ball", "center": list(move(1.5, 2.0)), "radius": 5},
            {"type": "point", "at": list(move(0.0, 7.0))},
            {"type": "capsule", "a": list(move(3.0, 1.0)), "b": list(move(5.0, -1.0)), "radius": 900},
        ]

    shapes = Shapes.from_records(records(lambda *place: place), 4326)
    assert recover(shapes) == read_back(shapes) == records(lambda *place: place)
    assert read_back(shapes.placed(Crs.parse(3857), None)) == records(TO_MERCATOR)
    raised = Shapes.from_records(records(lambda *place: (*place, 9.0)))
    assert read_back(raised.placed(Crs.parse(4326), None)) == read_back(shapes)


def test_a_box_finds_the_circles_that_reach_it():
    shapes = Shapes.balls([[0, 60], [179.9, 0], [0, -89.5]], 1e5, 4326)
    assert rows_meeting(shapes, [1.75, 59], [3, 61]) == rows_meeting(shapes, [-1, 60.89], [1, 70]) == {0}
    assert rows_meeting(shapes, [1.85, 59], [3, 61]) == rows_meeting(shapes, [-1, 60.92], [1, 70]) == set()
    assert rows_meeting(shapes, [-179.3, -1], [-170, 1]) == {1}
    assert rows_meeting(shapes, [170, -89.9], [171, -89.7]) == {2}


@pytest.mark.parametrize(
    ("b", "radius", "message"),
    [
        ([1, 1], 1.1e6, "at most 1,000,000 metres"),
        ([1, 1], -1, "the radius is negative"),
        ([1, 1], np.nan, "the radius is NaN"),
        ([1, 99], 1, "cannot be degrees"),
        ([190, 0], 1, "spans more than 180 degrees"),
    ],
)
def test_a_bad_capsule_names_its_row(b, radius, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        Shapes.capsules([[0, 0], [0, 0]], [[0, 1], b], [1, radius], 4326)


def test_a_file_whose_caps_lack_columns_is_refused(tmp_path):
    Index.build(Shapes.balls([[0, 0]], 5, 4326), effort="quick").save(path := tmp_path / "fence.gci")
    with rewriting(path) as sections:
        (tree,) = (section for section in sections if "geometry" in section)
        tree["geometry"] = tree["geometry"][:, :10].copy()
    with pytest.raises(IndexFileError, match="pieces are damaged"):
        Index.load(path)


@pytest.mark.parametrize("metres", [0, 0.01, -700, 3e5, -1e6, 1e6])
def test_going_toward_a_place_follows_the_geodesic(metres):
    starts = np.concatenate([anywhere(40, 0), [[0, 90], [0, 0]]])
    stops = around(starts, max(abs(metres), 100))
    expected = np.column_stack(WGS84.fwd(*starts.T, WGS84.inv(*starts.T, *stops.T)[0], np.full(42, metres))[:2])
    a, b = earth.points_at(starts), earth.points_at(stops)
    for others in (a, -a, b):
        reached = earth.places_of(np.array([earth.toward(*pair, metres) for pair in zip(a, others, strict=True)]))
        assert geodesics(starts, reached[:, None]) == pytest.approx(abs(metres), abs=1e-3)
    # Going away, the way is the same plane's, which strays sideways from the geodesic.
    assert geodesics(expected, reached[:, None]).max() < (1e-3 if metres >= 0 else 1e-4 * -metres)


def test_the_chord_under_an_arc_has_that_arc_over_it():
    chords = [0, 1e-3, 1e3, 1.4e6, earth.NEAR, 1.51e6, 2e7, np.inf]
    assert [earth.chord_under(earth.arc_over(chord)) for chord in chords] == pytest.approx(chords, rel=1e-14)
