"""An edited index gives the answers of one that is built from what is left."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from geocluster_core import Index, InputError, LimitError, Shapes, family
from geocluster_core.edit import revise
from geocluster_core.query import clearance, cpu
from tests.core.scenes import holed_ball, probes, scatter, types_in

OLD = Path(__file__).parents[1] / "format1"


@pytest.fixture(autouse=True)
def _many_layers(monkeypatch):
    monkeypatch.setattr(revise, "SMALLEST", 1)


def point(id_, x, y=0, **properties):
    return {"type": "point", "at": [x, y], "id": id_, "properties": properties}


def quick(records, crs=None, **options):
    return Index.build(Shapes.from_records(records, crs), effort="quick", **options)


def apply(model, put=(), delete=(), patch=None):
    """To a dictionary of records, in which a changed shape moves to the end."""
    changed = [model[id_] | {"properties": model[id_]["properties"] | given} for id_, given in (patch or {}).items()]
    for id_ in delete:
        model.pop(id_, None)
    for record in [*put, *changed]:
        model.pop(record["id"], None)
        model[record["id"]] = record


def every_option(model, count):
    ids = np.resize(np.array(list(model), object), count)
    return [
        {},
        {"k": 4, "fields": ["part", "closest", "properties"]},
        {"k": 70, "max_distance": 9.0},
        {"k": 2, "signed": True},
        {"radius": 3.0, "fields": ["part"], "signed": True},
        {"where": {"lane": {"ne": 1}}},
        {"k": 2, "where": {"lane": ["new", 2]}},
        {"k": 2, "match": {"lane": [[0, 1, 2.0, "new", None][at % 5] for at in range(count)]}, "exclude": ids},
    ]


def assert_like_a_fresh_build(index, model, points, crs=None, **build):
    fresh = quick(list(model.values()), crs, **build)
    assert index.ids.tolist() == list(model)
    assert (len(index), index.info.empty_shapes) == (len(model), fresh.info.empty_shapes)
    assert index.properties["lane"].tolist() == fresh.properties["lane"].tolist()
    for some in (points, points[:5]):
        for options in every_option(model, len(some)):
            ask = Index.within if "radius" in options else Index.query
            ours, theirs = ask(index, some, **options), ask(fresh, some, **options)
            for column in ("rows", "ids", "distances", *options.get("fields", ())):
                np.testing.assert_array_equal(getattr(ours, column), getattr(theirs, column), str(options)[:80])


def labelled(records, first=0):
    return [
        record | {"id": row if row % 2 else f"s{row}", "properties": {"lane": row % 3}}
        for row, record in enumerate(records, first)
    ]


def edits_for(model, spare, random):
    """Shrinking batches, which leave several layers."""
    for size in (2, 9, 3, 1):
        ids = [list(model)[at] for at in random.permutation(len(model))[: 3 * size]]
        moved = [spare.pop() | {"id": id_} for id_ in ids[:size]]
        patch = {id_: {"lane": "new", "extra": [size]} for id_ in ids[size : 2 * size]}
        yield {"put": [*moved, spare.pop()], "patch": patch, "delete": ids[2 * size :]}


@pytest.mark.parametrize(
    ("dimensions", "crs", "build"),
    [
        (2, None, {}),
        (2, None, {"hollow": True, "metric": "l1", "max_tree_pieces": 150}),
        (3, None, {"solid": True}),
        (2, "EPSG:4326", {}),
    ],
)
def test_every_type_and_option_through_edits_a_file_and_a_compaction(dimensions, crs, build):
    # In the plane a cylinder is a box.
    planar = [kind for kind in types_in(dimensions) if dimensions == 3 or kind != "cylinder"]
    kinds = ["point", "polyline", "polygon"] if crs else planar
    records = labelled(scatter(kinds, dimensions, 150, scale=0.001 if crs else 1.0, lattice="metric" in build))
    if dimensions == 3:
        for row in (3, 8, 21, 149, 140):
            vertices, faces = holed_ball(row)
            mesh = {"type": "mesh", "vertices": (3 * vertices + 8).tolist(), "faces": faces.tolist()}
            records[row] = mesh | {"id": records[row]["id"], "properties": {"lane": 0}}
    model, spare = {record["id"]: record for record in records[:120]}, records[120:]
    index = Index.build(Shapes.from_records(records[:120], crs), **build)
    first, points = index, probes(index, 100)
    for edit in edits_for(model, spare, np.random.default_rng(0)):
        index = index.edited(**edit)
        apply(model, **edit)
    assert index.forest.added >= (2 if dimensions == 2 else 1)
    reloaded = pickle.loads(pickle.dumps(index))
    for each in (index, reloaded, index.compacted()):
        assert_like_a_fresh_build(each, model, points, crs, **build)
        assert each.get(list(model)) == list(model.values())

    last = {"patch": {id_: {"lane": 2} for id_ in [*model][::-7]}, "delete": [*model][-2::-7]}
    apply(model, **last)
    assert_like_a_fresh_build(reloaded.edited(**last), model, points, crs, **build)
    assert_like_a_fresh_build(first, {record["id"]: record for record in records[:120]}, points, crs, **build)


ids = st.sampled_from([0, 1, 2, 3, "0", "a", "b", "é", 2**70])
shapes = st.tuples(st.integers(0, 9), st.integers(0, 9), st.sampled_from([0, 1, None]))


@settings(max_examples=60)
@given(st.lists(st.tuples(st.dictionaries(ids, shapes | st.none(), max_size=5), st.integers(0, 9)), max_size=12))
def test_any_history_and_any_branch_of_it_agrees_with_a_dictionary(steps):
    revisions = [(Index.build(Shapes.points(np.empty((0, 2)))), {})]
    for changes, back in steps:
        index, model = revisions[-1 - min(back // 7, len(revisions) - 1)]
        put = [point(id_, *to[:2], lane=to[2]) for id_, to in changes.items() if to]
        edit, model = {"put": put, "delete": [id_ for id_, to in changes.items() if not to]}, dict(model)
        apply(model, **edit)
        revisions.append((index.edited(**edit) if back else pickle.loads(pickle.dumps(index)).edited(**edit), model))
    for index, model in revisions:
        ranked = sorted(model, key=lambda id_: np.hypot(*np.subtract(model[id_]["at"], [4, 5])))
        assert index.query([4, 5], k=3).lists("ids") == [ranked[:3]]
        passing = [id_ for id_ in ranked if model[id_]["properties"]["lane"] is None]
        assert index.within([4, 5], 99, where={"lane": None}).lists("ids") == [passing]
        assert index.get(["a", 0, "0", 2**70]) == [model.get(id_) for id_ in ("a", 0, "0", 2**70)]


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
@pytest.mark.parametrize("metric", ["l2", "l1"])
def test_points_that_skip_the_added_trees_lose_nothing(crs, metric, monkeypatch):
    monkeypatch.setattr(clearance, "MOST_CELLS", 4096)
    random, metric = np.random.default_rng(0), "l2" if crs else metric
    at, points = random.uniform(50, 51, (3000, 2)), random.uniform(49.9, 51.1, (9000, 2))
    index = Index.build(Shapes.points(at, crs), metric=metric, effort="quick")
    for moved in (np.arange(40), np.arange(100, 110)):
        at[moved] = random.uniform(50, 51, (len(moved), 2))
        index = index.edited(put=Shapes.points(at[moved]).labelled(moved))
    spared, disturbed = [], cpu.Clearance.disturbed

    def counting(*arguments):
        again = disturbed(*arguments)
        spared.append(len(points) - len(again))
        return again

    monkeypatch.setattr(cpu.Clearance, "disturbed", counting)
    fresh = Index.build(Shapes.points(at, crs), metric=metric, effort="quick")
    for options in ({}, {"k": 3, "fields": ["closest"]}, {"max_distance": 900 if crs else 0.01}):
        ours, theirs = index.query(points, **options), fresh.query(points, **options)
        np.testing.assert_array_equal(ours.ids, theirs.ids)
        np.testing.assert_array_equal(ours.distances, theirs.distances)
    assert len(spared) == 3
    assert min(spared) > len(points) / 3


def test_a_fleet_of_ever_new_ids_keeps_few_layers_rows_and_ids():
    random = np.random.default_rng(0)
    at = random.random((60_000, 2))
    index = Index.build(Shapes.points(at[:5000]), effort="quick")
    for start in range(5000, 60_000, 500):
        new = np.arange(start, start + 500)
        index = index.edited(put=Shapes.points(at[new]).labelled(new), delete=new - 1000 if start > 5500 else None)
        contents = index.contents
        assert len(contents.layers) <= 4
        assert contents.layers[-1].stop < 2 * len(index)
        assert len(contents.register.roster) < 10_000
    alive, points = np.r_[:5000, 59_000:60_000], random.random((200, 2))
    assert index.query(points).ids[:, 0].tolist() == alive[cKDTree(at[alive]).query(points)[1]].tolist()


def test_a_district_that_is_deleted_in_one_branch_stays_in_the_other():
    at = np.random.default_rng(0).random((2000, 2))
    index, west = Index.build(Shapes.points(at), effort="quick"), at[:, 0].argsort()
    for gone in (west[:400], west[-400:]):
        left = np.setdiff1d(west, gone)
        assert index.edited(delete=gone).query(at).ids[:, 0].tolist() == left[cKDTree(at[left]).query(at)[1]].tolist()


def test_the_last_shape_can_go_and_its_properties_stay_known():
    empty = quick([point("a", 1, free=True)]).edited(delete=["a", "never there"])
    for index in (empty, empty.compacted(), pickle.loads(pickle.dumps(empty))):
        assert (len(index), index.query([0, 0], where={"free": True}).lists("ids")) == (0, [[]])
        again = index.edited(put=[point("b", 3, 4)])
        assert again.query([0, 0]).distances.tolist() == [[5]]
        assert again.query([0, 0], where={"free": True}).lists("ids") == [[]]


def test_shapes_that_go_by_numbers_keep_them_and_new_ones_count_on():
    index = Index.build(Shapes.points([[0, 0], [1, 0], [2, 0]]), effort="quick").edited(delete=[0, 2]).compacted()
    index = pickle.loads(pickle.dumps(index)).edited(put=Shapes.points([[5, 0], [6, 0]]))
    assert index.ids.tolist() == [1, 3, 4]
    assert index.edited(put=[point(9, 0), point(None, 1)]).ids.tolist() == [1, 3, 4, 9, 10]
    with pytest.raises(InputError, match="row 1: it needs an id"):
        index.edited(put=[point("a", 0), point(None, 1)])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"put": [point("x", 1), point("y", float("nan"))]}, "row 1: a coordinate is NaN"),
        ({"put": [point("x", 1), point("x", 2)]}, "row 1: duplicate id"),
        ({"put": [{"type": "point", "at": [1, 2, 3], "id": "x"}]}, "row 0: the shape is 3D, but the index is 2D"),
        ({"put": Shapes.points([[1, 2]], crs=4326).labelled(["x"])}, "crs"),
        ({"put": point("x", 1)}, "a list of records"),
        ({"delete": "a"}, "a list of ids"),
        ({"delete": ["a", 1.5]}, "delete 1: an id must be"),
        ({"patch": {"a": {}, "z": {"open": 1}}}, "patch 1: no shape has the id 'z'"),
        ({"patch": {"a": [1]}}, "patch 0: the properties must"),
        ({"patch": {"a": {"open": object()}}}, "patch 0: property 'open'"),
        ({"put": [point("a", 1)], "delete": ["b", "a"]}, "delete 1: the id 'a' is in another part"),
        ({"put": [point("x", 1)], "ttl": 0}, "ttl must be a positive"),
    ],
)
def test_a_bad_edit_names_its_row(edit, message):
    with pytest.raises(InputError, match=message):
        quick([point("a", 0), point("b", 1)]).edited(**edit)


def test_a_feature_is_put_as_its_record():
    feature = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": {"id": "f"}}
    assert quick([point("a", 0)]).edited(put=[feature]).get(["f"]) == [point("f", 1, 2, id="f")]


def test_an_edit_past_the_limit_on_pieces_is_refused():
    with pytest.raises(LimitError, match="3 pieces"):
        quick([point("a", 0), point("b", 1)]).edited(put=[point("a", 1), point("c", 1)], max_pieces=2)


def test_a_projected_index_takes_degrees_only_if_they_are_named():
    index = quick([point("a", 385_000, 6_672_000)], "EPSG:32635")
    with pytest.raises(InputError, match="these shapes could be degrees"):
        index.edited(put=[point("b", 24.94, 60.17)])
    later = index.edited(put=Shapes.points([[24.94, 60.17]], crs=4326).labelled(["b"]))
    assert later.query([24.94, 60.17], crs="EPSG:4326").distances[0, 0] < 1e-6


def test_expiry_is_renewed_kept_and_cleared_and_outlasts_files_and_compaction():
    index = quick([point("never", 0)]).edited(put=[point(name, 1) for name in "abcd"], ttl=10, now=100)
    index = index.edited(patch={"a": {"x": 1}}, now=105).edited(patch={"b": {}}, ttl=10, now=105)
    index = index.edited(put=[point("c", 2)]).edited(delete=["d"])
    for each in (index, index.compacted(), pickle.loads(pickle.dumps(index))):
        assert [sorted(each.expired(now)) for now in (109, 110, 115, 1e18)] == [[], ["a"], ["a", "b"], ["a", "b"]]


def test_pages_list_each_shape_once_while_others_move():
    names = [7, "7", -3, "a", "[0]", '"q"', "é", 2**70, 12, "b"]
    index = quick([point(id_, at, odd=at % 2) for at, id_ in enumerate([*names, None, None, None])])
    for limit in (1, 2, 5, 20):
        listed, after, later = [], None, index
        while after is not None or not listed:
            page = later.shapes(limit=limit, after=after)
            listed, after = listed + [record["id"] for record in page.shapes], page.next
            later = later.edited(put=[point(names[len(listed) % len(names)], 99)])
        assert listed == [-3, 7, 12, '"q"', "7", "[0]", "a", "b", "é", 2**70, None, None, None]
    chosen = index.edited(put=[point("new", 2.5, odd=1)]).shapes(bbox=[1, -1, 4, 0], where={"odd": 1}).shapes
    assert [record["id"] for record in chosen] == ["7", "a", "new"]
    assert index.shapes(after="b", limit=1).shapes[0]["id"] == "é"


def test_a_family_joins_built_in_shapes():
    @family(dimensions=2, parameters=1, true_distance=True, bounds=lambda p: ((p[0], 0), (p[0], 0)), name="peg")
    def peg(shape, point):
        return ((point[0] - shape[0]) ** 2 + point[1] ** 2) ** 0.5

    record = {"type": "custom", "family": "peg", "parameters": [5.0], "id": "b", "properties": {}}
    index = quick([point("a", 0)]).edited(put=[record])
    assert (index.query([4, 0], k=2).ids.tolist(), index.get(["b"])) == ([["b", "a"]], [record])
    with pytest.raises(InputError, match="measures in l2"):
        index.query([4, 0], metric="l1")


@pytest.mark.parametrize("name", ["roads", "solids", "earth", "open"])
def test_a_file_of_format_1_can_be_read_back_edited_and_compacted(name):
    old = Index.load(OLD / f"{name}.gci")
    points, ids = probes(old, 60)[:90], old.ids.tolist()
    expected, records = old.query(points, k=2), old.get(ids)
    again = old.edited(put=records[:1], patch={id_: {"seen": True} for id_ in ids[1:2]})
    for index in (again, again.compacted(effort="quick"), old.edited(delete=ids).edited(put=records)):
        np.testing.assert_allclose(
            index.query(points, k=2).distances, expected.distances, atol=1e-3 * (name == "earth") + 1e-9
        )
    if name == "roads":
        lines = [shapely.LineString(record["points"]) for record in records]
        np.testing.assert_allclose(
            shapely.distance(shapely.points(points)[:, None], lines).min(1), expected.distances[:, 0], atol=1e-9
        )
