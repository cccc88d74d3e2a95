"""Every option of a search, asked with shapes, against a sort of shapely's distances."""

import geopandas
import numpy as np
import pytest
import shapely
import trimesh

from geocluster_core import Index, InputError, LimitError, Shapes, family
from geocluster_core.errors import OverdueError
from geocluster_core.query.request import Request
from geocluster_core.runtime.deadline import deadline_in


def drawn(count, seed):
    """Points, short and long lines, rings with holes, and several of these together. Few of them tie but at 0."""
    random = np.random.default_rng(seed)
    places = random.uniform(0, 100, (count, 2))
    discs = shapely.buffer(shapely.points(places), random.uniform(1, 7, count), quad_segs=8)
    sorts = [
        shapely.points(places),
        shapely.linestrings(places[:, None] + random.normal(0, 2, (count, 3, 2))),
        shapely.linestrings(places[:, None] + random.normal(0, 1, (count, 30, 2)).cumsum(axis=1)),
        discs,
        shapely.difference(discs, shapely.buffer(shapely.points(places), 0.9)),
    ]
    sorts.append(shapely.geometrycollections(np.column_stack([discs, sorts[1][::-1]])))
    return np.array(sorts)[np.arange(count) % len(sorts), np.arange(count)]


TARGETS, ASKED = drawn(240, 0), drawn(120, 1)
DISTANCES = shapely.distance(ASKED[:, None], TARGETS)
LAYERS, NETS = np.arange(240) % 4, np.arange(240) % 7


def indexed(**options):
    shapes = Shapes.from_shapely(TARGETS).labelled(properties={"layer": LAYERS, "net": NETS})
    return Index.build(shapes, effort="quick", device="cpu", **options)


@pytest.fixture(scope="module", params=[None, 150], ids=["tree", "forest"])
def index(request):
    return indexed(max_tree_pieces=request.param)


def assert_nearest(found, distances):
    k = found.rows.shape[1]
    rows = distances.argsort(axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(distances, rows, axis=1)
    np.testing.assert_allclose(found.distances, expected, atol=1e-12)
    np.testing.assert_array_equal(found.rows, np.where(expected < np.inf, rows, -1))


def lists_within(distances, radii):
    ordered = zip(
        distances, distances.argsort(axis=1, kind="stable"), np.broadcast_to(radii, len(distances)), strict=True
    )
    return [rows[line[rows] <= radius].tolist() for line, rows, radius in ordered]


@pytest.mark.parametrize("k", [1, 5, 100])
def test_the_k_nearest_are_shapelys_and_ties_go_to_the_lower_row(index, k):
    assert_nearest(index.query(ASKED, k), DISTANCES)


@pytest.mark.parametrize("radius", [0.0, 4.0, 200.0, np.linspace(0, 60, 120)], ids=["touching", "near", "all", "each"])
def test_a_radius_gives_each_shape_once(index, radius):
    assert index.within(ASKED, radius).lists("rows") == lists_within(DISTANCES, radius)


def test_filters_and_limits_apply_before_k(index):
    wanted, limits = np.arange(120) % 7, np.linspace(0, 30, 120)
    excluded = DISTANCES.argsort(axis=1)[:, :40:2]
    distances = np.where((LAYERS > 0) & (wanted[:, None] == NETS) & (limits[:, None] >= DISTANCES), DISTANCES, np.inf)
    np.put_along_axis(distances, excluded, np.inf, axis=1)
    options = {"where": {"layer": {"gt": 0}}, "match": {"net": wanted}, "exclude": excluded, "max_distance": limits}
    assert_nearest(index.query(ASKED, 3, **options), distances)


def test_an_approximate_answer_is_within_its_bound(index):
    found = index.query(ASKED, 3, epsilon=0.5)
    assert not found.exact
    assert (found.distances <= 1.5 * np.sort(DISTANCES)[:, :3] + 1e-12).all()


def test_origin_and_closest_lie_on_the_two_shapes_as_far_apart_as_they_are(index):
    found = index.query(ASKED, 4, max_distance=3, fields=["origin", "closest", "geometry"])
    asked, matched = np.nonzero(found.rows >= 0)[0], found.rows >= 0
    origins, closest = found.origin[matched], found.closest[matched]
    assert shapely.distance(shapely.points(origins), ASKED[asked]).max() < 1e-12
    assert shapely.distance(shapely.points(closest), TARGETS[found.rows[matched]]).max() < 1e-12
    np.testing.assert_allclose(np.linalg.norm(origins - closest, axis=1), found.distances[matched], atol=1e-12)
    assert np.isnan(found.origin[~matched]).all()
    assert found.geometry[matched].tolist() == index.get(found.rows[matched].tolist())
    assert set(found.geometry[~matched]) == {None}
    within = index.within(ASKED, 0.5, fields=["origin"])
    assert shapely.distance(shapely.points(within.origin), ASKED.repeat(np.diff(within.offsets))).max() < 1e-12


def test_an_edited_index_answers_as_a_fresh_one(index):
    later = index.edited(delete=range(0, 240, 3), put=ASKED[:20])
    assert_nearest(
        later.query(ASKED, 3),
        np.hstack([np.delete(DISTANCES, slice(0, 240, 3), 1), shapely.distance(ASKED[:, None], ASKED[:20])]),
    )
    found = later.query(ASKED[:3], fields=["geometry"])
    assert found.geometry[:, 0].tolist() == later.get(found.ids[:, 0])


def test_requests_with_shapes_slice_and_join(index):
    def prepared(some):
        excluded = [[row, row + 1] if row % 2 else row for row in range(120)]
        return index.prepare(ASKED[some], {"k": 2, "fields": ["origin"]}, excluded[some], limits=np.arange(120)[some])

    whole = prepared(slice(None))
    joined = Request.join([prepared(slice(0, 50))[:30], whole[30:31], whole[31:31], prepared(slice(31, 120))])
    assert joined.pieces == whole.pieces > 120
    for column in ("rows", "distances", "origin"):
        np.testing.assert_array_equal(getattr(index.run(joined), column), getattr(index.run(whole), column))


def test_null_and_empty_shapes_match_nothing(index):
    for some in (ASKED[0], ASKED[1]):
        found = index.query([None, some, shapely.Polygon(), shapely.Point()])
        assert (found.rows[:, 0] >= 0).tolist() == [False, True, False, False]
    assert index.within(geopandas.GeoSeries([None, None]), 1e9).lists("rows") == [[], []]
    assert index.query([None]).rows.tolist() == [[-1]]
    assert index.query(geopandas.GeoSeries([])).rows.shape == (0, 1)
    assert Index.build(Shapes.points(np.empty((0, 2)))).query(ASKED[:3], fields=["origin"]).rows.tolist() == [[-1]] * 3


def test_shapes_may_come_in_any_form_and_any_crs():
    roads = geopandas.GeoSeries(TARGETS, crs=3067).translate(385_000, 6_672_000)
    asked = geopandas.GeoSeries(ASKED, crs=3067).translate(385_000, 6_672_000)
    index, degrees = Index.build(roads, effort="quick"), asked.to_crs(4326)
    for given, options in (
        (asked, {}),
        (degrees, {}),
        (degrees.to_frame("shape"), {}),
        (Shapes.from_shapely(degrees), {}),
        (list(degrees), {"crs": 4326}),
        (Shapes.from_shapely(degrees.to_numpy()), {"crs": 4326}),
        ([shape.__geo_interface__ for shape in asked], {}),
    ):
        np.testing.assert_allclose(index.query(given, **options).distances[:, 0], DISTANCES.min(axis=1), atol=1e-6)
    np.testing.assert_allclose(index.query(asked[1]).distances, [[DISTANCES[1].min()]], atol=1e-6)
    with pytest.raises(InputError, match="could be degrees"):
        index.query(list(degrees))
    with pytest.raises(InputError, match="the shapes are in EPSG:3067, but `crs` is EPSG:4326"):
        index.query(Shapes.from_shapely(asked), crs=4326)


def test_points_given_as_shapes_take_the_options_of_points(index):
    places = np.random.default_rng(0).uniform(0, 100, (50, 2))
    for given in (shapely.points(places), Shapes.points(places)):
        np.testing.assert_array_equal(
            index.query(given, signed=True).distances, index.query(places, signed=True).distances
        )


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([ASKED[1], {"type": "point", "at": [0, 0]}], {}, "shape 1: not a shapely geometry"),
        ([{"type": "ball", "center": [0, 0], "radius": -1}], {}, "shape 0: the radius is negative"),
        ([None, {"type": "segment", "a": [0, 0], "b": [1, float("inf")]}], {}, "shape 1: a coordinate is infinite"),
        ([{"type": "ball", "center": [0, 0, 0], "radius": 1}], {}, "shape 0: the shape is 3D, but the index is 2D"),
        (ASKED, {"signed": True}, "`signed` is for points"),
        (ASKED, {"mode": "learned"}, "is for points"),
        (ASKED, {"heading": 0}, "`heading` is for points"),
        (ASKED, {"exclude": [1]}, "one value for each of the 120"),
    ],
)
def test_bad_shapes_and_options_for_points_are_refused(index, shapes, options, message):
    with pytest.raises(InputError, match=message):
        index.query(shapes, **options)


def test_a_request_is_limited_by_its_pieces_and_stopped_by_its_deadline(index):
    with pytest.raises(LimitError, match="pieces"):
        index.prepare(ASKED[2], {}, max_pieces=28)
    request = index.prepare(ASKED[2], {}, max_pieces=29)
    request.deadline = deadline_in(-1)
    with pytest.raises(OverdueError):
        index.run(request)


def test_long_edges_on_the_earth_are_refused_before_they_are_all_cut_up():
    index = Index.build(Shapes.points([[0, 0]], crs=4326), effort="quick")
    with pytest.raises(LimitError, match="over 1,000 more pieces"):
        index.prepare([shapely.LineString([(-80, 0), (80, 50)] * 20)], {}, max_pieces=1000)


def test_a_familys_shapes_cannot_ask(index):
    @family(dimensions=2, parameters=1, true_distance=True)
    def floor(shape, point):
        return abs(point[1] - shape[0])

    with pytest.raises(InputError, match="cannot be queries"):
        index.query(Shapes.custom(floor, [[0]]))


@pytest.mark.parametrize("edited", [False, True])
def test_pairs_are_each_found_once(index, edited):
    living = np.flatnonzero(np.arange(240) % 5 > 0) if edited else np.arange(240)
    if edited:
        index = index.edited(delete=range(0, 240, 5)).edited(patch={row: {"new": True} for row in living[:9].tolist()})
    ids = index.ids.astype(int)
    apart, layers, nets = shapely.distance(TARGETS[ids, None], TARGETS[ids]), LAYERS[ids], NETS[ids]
    for options, allowed in (
        ({}, True),
        ({"match": ["layer"], "differ": ["net"]}, (layers[:, None] == layers) & (nets[:, None] != nets)),
        (
            {"where": {"net": {"lt": 4}}, "match": ["layer"]},
            (layers[:, None] == layers) & (nets[:, None] < 4) & (nets < 4),
        ),
    ):
        pairs = index.pairs(3.0, fields=["origin", "closest"], **options)
        assert sorted(pairs.rows.tolist()) == np.argwhere(np.triu((apart <= 3) & allowed, 1)).tolist()
        np.testing.assert_allclose(pairs.distances, apart[tuple(pairs.rows.T)], atol=1e-12)
        for places, side in zip((pairs.origin, pairs.closest), pairs.ids.T.astype(int), strict=True):
            assert shapely.distance(shapely.points(places), TARGETS[side]).max() < 1e-12


def test_pairs_of_hollow_shapes_are_between_outlines():
    polygons = TARGETS[3::6]
    pairs = Index.build(polygons, hollow=True, effort="quick").pairs(1.0)
    apart = shapely.distance(shapely.boundary(polygons)[:, None], shapely.boundary(polygons))
    assert sorted(pairs.rows.tolist()) == np.argwhere(np.triu(apart <= 1, 1)).tolist()
    assert len(Index.build(Shapes.points(np.empty((0, 2)))).pairs(1.0, match=["layer"])) == 0


def test_hollow_circles_are_apart_when_nested_and_meet_where_they_cross():
    circles = Shapes.balls([[0, 0], [1, 0.3], [9, 0], [9.5, 0]], [1, 1, 1, 2])
    pairs = Index.build(circles, hollow=True, effort="quick").pairs(1.0, fields=["origin", "closest"])
    assert pairs.rows.tolist() == [[0, 1], [2, 3]]
    np.testing.assert_allclose(pairs.distances, [0, 0.5], atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(pairs.origin - pairs.closest, axis=1), [0, 0.5], atol=1e-9)


def cube(centre, size):
    box = trimesh.creation.box([size] * 3)
    return {"type": "mesh", "vertices": (box.vertices + centre).tolist(), "faces": box.faces.tolist()}


@pytest.mark.parametrize("most", [None, 5])
def test_solid_meshes_hold_shapes_and_each_other(most):
    cubes = [cube(0, 2), cube(0, 10), cube(3, 2), cube(20, 2)]
    surfaces, solids = (
        Index.build(cubes, solid=solid, effort="quick", max_tree_pieces=most) for solid in (False, True)
    )
    far, inner = {"type": "point", "at": [9, 0, 0]}, {"type": "segment", "a": [0, 0, 0], "b": [0.5, 0, 0]}
    asked = [{"type": "collection", "parts": [far, inner]}, None, cube(20, 1)]
    np.testing.assert_allclose(surfaces.query(asked).distances[:, 0], [0.5, np.inf, 0.5])
    found = solids.query(asked, k=3, exclude=[None, None, 1], fields=["origin", "closest"])
    assert found.rows.tolist() == [[0, 1, 2], [-1] * 3, [3, 2, 0]]
    assert (found.distances == 0).sum(axis=1).tolist() == [2, 0, 1]
    assert found.origin[0, :2].tolist() == found.closest[0, :2].tolist() == [[0, 0, 0]] * 2
    assert solids.within(asked, 0.0).lists("rows") == [[0, 1], [], [3]]
    assert len(surfaces.pairs(0.5)) == 0
    pairs = solids.pairs(2.0)
    assert pairs.rows.tolist() == [[0, 1], [0, 2], [1, 2]]
    np.testing.assert_allclose(pairs.distances, [0, 3**0.5, 0])
