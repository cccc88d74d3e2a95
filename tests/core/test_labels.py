"""Ids and properties come back as they were given, and filters on them agree with plain Python."""

import json
import operator
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocluster_core import Index, InputError, Shapes
from geocluster_core.runtime.cache import OVERHEAD, BoundedCache

numbers = st.one_of(
    st.integers(-2, 2),
    st.sampled_from(
        [0.0, -0.0, 1.0, 1.5, -2.5, 2.0**53, 2**53 + 1, 2**63 - 1, 2**63, -(2**63) - 1, 1e20, 10**20, 1e300]
    ),
)
texts = st.sampled_from(["", "1", "a", "a\0", "ab", "é", "\uffff", "😀", "null", "2024-13-45"])
scalars = st.one_of(numbers, texts, st.none(), st.booleans())
values = st.one_of(scalars, st.sampled_from([[], [1, "a"], {"b": 1, "a": 2}, {"a": 2, "b": 1}]))
records = st.lists(st.dictionaries(st.sampled_from(["a", "b", "c", ""]), values), min_size=1, max_size=12)
OF_EACH_SORT = [None, 9, "z", True, [9], {"z": 9}]


def row_of_points(properties, ids=None):
    """The shapes lie in order, so the origin finds them all by row."""
    ids = ids or [None] * len(properties)
    given = [
        {"type": "point", "at": [row, 0], "id": ids[row], "properties": each} for row, each in enumerate(properties)
    ]
    return Index.build(Shapes.from_records(given), effort="quick")


def found_rows(index, **options):
    return index.within([[0, 0]], np.inf, **options).rows.tolist()


def equal(first, second):
    return first == second and isinstance(first, bool) == isinstance(second, bool)


@given(records)
def test_a_shape_returns_the_properties_that_it_was_given(properties):
    returned = row_of_points(properties).within([[0, 0]], np.inf, fields=["properties"]).properties
    # As text, 1 differs from 1.0 and from true, and the order of an object's keys shows.
    assert [{name: json.dumps(value) for name, value in each.items()} for each in returned] == [
        {name: json.dumps(value) for name, value in each.items()} for each in properties
    ]


@given(records, st.lists(values, max_size=3), st.one_of(numbers, texts), st.sampled_from(["gt", "gte", "lt", "lte"]))
def test_where_agrees_with_python(properties, wanted, bound, test):
    properties = [*properties, *({"a": value} for value in OF_EACH_SORT)]
    index, column = row_of_points(properties), [each.get("a") for each in properties]
    is_wanted = [any(equal(value, other) for other in wanted) for value in column]
    assert found_rows(index, where={"a": wanted}) == np.flatnonzero(is_wanted).tolist()
    assert found_rows(index, where={"a": {"ne": wanted}}) == np.flatnonzero(np.logical_not(is_wanted)).tolist()
    compare, alike = getattr(operator, test.replace("te", "e")), (str,) if isinstance(bound, str) else (int, float)
    passes = [type(value) in alike and compare(value, bound) for value in column]
    assert found_rows(index, where={"a": {test: bound}}) == np.flatnonzero(passes).tolist()


@given(records, st.lists(st.tuples(values, values), min_size=1, max_size=4))
def test_match_agrees_with_python(properties, wanted):
    properties = [*properties, {"a": wanted[0][0], "b": wanted[0][1]}]
    match = dict(zip("ab", map(list, zip(*wanted, strict=True)), strict=True))
    assert row_of_points(properties).within([[0, 0]] * len(wanted), np.inf, match=match).lists("rows") == [
        [row for row, each in enumerate(properties) if equal(each.get("a"), a) and equal(each.get("b"), b)]
        for a, b in wanted
    ]


@given(st.lists(st.one_of(texts, st.integers(-3, 3), st.integers(2**63 - 2, 2**64)), min_size=1, unique=True), scalars)
def test_ids_come_back_and_can_be_excluded(ids, other):
    for index, expected in ((row_of_points([{}] * len(ids), ids), ids), (row_of_points([{}] * 3), [0, 1, 2])):
        assert json.dumps(index.ids.tolist()) == json.dumps(expected)
        for left_out in (expected[-1], other):
            named = [r for r, id_ in enumerate(expected) if equal(id_, left_out)]
            named = named or [r for r, id_ in enumerate(expected) if str(id_) == left_out]
            assert found_rows(index, exclude=[left_out]) == [r for r in range(len(expected)) if r not in named]


def test_no_id_is_invented_and_long_ones_can_be_had_and_given_as_text():
    index = row_of_points([{}] * 3, [2**53 + 1, None, 1])
    assert index.query([0, 0], 4).ids.tolist() == [[2**53 + 1, None, 1, None]]
    assert index.query([0, 0], 4, text_ids=True).ids.tolist() == [["9007199254740993", None, "1", None]]
    assert found_rows(index, exclude=["9007199254740993"]) == [1, 2]
    assert found_rows(index, exclude=[None]) == [0, 1, 2]


NOON = [
    "2024-05-01T12:00:00Z",
    "2024-05-01 14:00+02",
    "2024/05/01 7:00:00.000-05:00",
    datetime(2024, 5, 1, 12, tzinfo=UTC),
    np.datetime64("2024-05-01T12", "ns"),
    pd.Timestamp("2024-05-01 21:00", tz="Asia/Tokyo"),
]


@pytest.mark.parametrize("noon", NOON)
def test_times_compare_as_instants(tmp_path, noon):
    others = ["2024-05-01T13:00:00+02:00", "2024-05-01T12:00:00.000000001", date(9999, 12, 31), pd.NaT]
    row_of_points([{"seen": time} for time in NOON + others]).save(tmp_path / "seen.gci")
    index = Index.load(tmp_path / "seen.gci")
    assert found_rows(index, where={"seen": noon}) == found_rows(index, match={"seen": [noon]}) == [*range(6)]
    assert found_rows(index, where={"seen": {"lt": noon}}) == [6]
    assert found_rows(index, where={"seen": {"gt": noon}}) == [7, 8]
    assert found_rows(index, where={"seen": {"gte": "2024-06"}}) == [8]
    assert found_rows(index, where={"seen": {"lt": "2024"}}) == []
    assert index.properties["seen"][[1, 9]].tolist() == ["2024-05-01 14:00+02", None]


def test_columns_of_times_come_from_numpy_and_pandas():
    times = np.array(["2024-05-01T12", "NaT", "2025-01-01"], "datetime64[ns]")
    for column in (times, times.astype("datetime64[s]"), pd.Series(times).dt.tz_localize("UTC")):
        index = Index.build(Shapes.points(np.eye(3)).labelled(properties={"seen": column}), effort="quick")
        assert index.query(np.zeros((3, 3)), match={"seen": column}).rows[:, 0].tolist() == [0, 1, 2]
        assert index.query([0, 0, 0], where={"seen": {"gt": times[0]}}).rows.item() == 2


def test_ids_that_spell_one_instant_stay_apart():
    assert found_rows(row_of_points([{}] * 2, NOON[:2]), exclude=[NOON[1]]) == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"lanes": "2"}}, "'lanes' holds numbers, which text such as '2'"),
        ({"where": {"lanes": {"ne": True}}}, "'lanes' holds numbers, which booleans"),
        ({"where": {"zip": {"gt": 5}}}, "'zip' holds text, which numbers such as 5"),
        ({"where": {"seen": {"lt": "May"}}}, "'seen' holds times, which text"),
        ({"match": {"zip": [8001]}}, "'zip' holds text, which numbers"),
    ],
)
def test_a_filter_that_can_never_match_names_both_types(options, message):
    index = row_of_points([{"lanes": 2, "zip": "8001", "seen": NOON[0]}, {}])
    with pytest.raises(InputError, match=message):
        found_rows(index, **options)
    assert found_rows(index, where={"lanes": [3, "2"], "zip": "x", "seen": "2030-01-01"}) == []


def test_rare_keys_cost_what_they_hold():
    random = np.random.default_rng(0)
    tags = [{f"tag{key}": f"v{key * row % 50}" for key in random.choice(1000, 3)} for row in range(5000)]
    tagged, bare = row_of_points(tags), row_of_points([{}] * len(tags))
    assert tagged.info.bytes - bare.info.bytes < len(json.dumps(tags))
    assert found_rows(tagged, where={"tag7": {"ne": None}}) == [row for row, each in enumerate(tags) if "tag7" in each]
    assert tagged.properties["tag7"].tolist() == [each.get("tag7") for each in tags]


def test_joined_shapes_keep_what_each_was_given():
    first, second = (Shapes.points([[row, 0]]).labelled(properties={name: [None]}) for row, name in enumerate("ab"))
    found = Index.build(Shapes.concat([first, second]), effort="quick").query([[0, 0]], 3, fields=["properties"])
    assert found.properties.tolist() == [[{"a": None}, {"b": None}, None]]


def test_many_filters_in_rotation_are_all_remembered():
    index = row_of_points([{"a": row} for row in range(100)])
    first, again = ([index.prepare([[0, 0]], {"where": {"a": row}}).allowed for row in range(100)] for _ in range(2))
    assert all(map(operator.is_, first, again, strict=True))


@pytest.mark.parametrize(("size", "kept"), [(100, 10), (10**6, 1)])
def test_a_cache_stays_within_its_bytes(size, kept):
    cache = BoundedCache(10 * (100 + OVERHEAD))
    assert [cache.keep(key, key + 1, size) for key in range(50)] == list(range(1, 51))
    assert sum(cache.get(key) is not None for key in range(50)) == kept
