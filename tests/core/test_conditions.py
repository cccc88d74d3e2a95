"""The forms of `where` that reach past one plain property, against plain Python."""

import operator
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geocluster_core import Index, InputError, Shapes
from geocluster_core.query.filters import Filters
from geocluster_core.search.living import flags_of


def records_of(properties):
    """From each id's properties."""
    return [{"type": "point", "at": [0, 0], "id": id_, "properties": own} for id_, own in properties.items()]


def index_of(properties):
    return Index.build(Shapes.from_records(records_of(properties)), effort="quick")


def test_the_words_for_one_way_streets_give_a_bit_for_each_stored_row():
    forward, backward = [True, 1, 1.0, "yes", "YES", "True", "1"], [-1, -1.0, "-1", "Reverse"]
    values = [*forward, *backward, False, 0, 2, "no", "", None, [1], {"yes": 1}]
    roads = [{"oneway": value} for value in values]
    index = index_of(dict(enumerate([*roads, *[{}] * 300]))).edited(put=records_of(dict(enumerate(roads, 1000))))
    filters, later = Filters(index.contents), index.contents.layers[1].first
    for bits, rows in [(filters.truthy("oneway"), range(7)), (filters.backward("oneway"), range(7, 11))]:
        assert np.flatnonzero(flags_of(bits, 0, 8 * len(bits))).tolist() == [*rows, *(later + row for row in rows)]
    assert filters.truthy("oneway") is filters.truthy("oneway")
    with pytest.raises(InputError, match="unknown property 'one_way'"):
        filters.truthy("one_way")


ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
SCALARS = ["a", "b", 1, 1.0, 2.5, True, None]
IDS = [0, 3, 7, "7", "8", 8, 299, 1001, 2001, 2**70, "a1", "b", "nobody", None]


@pytest.fixture(scope="module")
def revisions():
    """An index, and others with up to three layers."""
    random = np.random.default_rng(0)

    def pick(options):
        return options[random.integers(len(options))]

    def shapes(ids):
        def properties():
            tags = [pick(SCALARS) for _ in range(random.integers(4))]
            address = {"city": pick(SCALARS), "at": pick([{"floor": pick(SCALARS), "tags": tags[1:]}, "a", [1]])}
            every = {"kind": pick(SCALARS), "tags": pick([tags, tags, "a"]), "address": pick([address, address, 1])}
            return {name: value for name, value in every.items() if random.random() < 0.8}

        return [{"type": "point", "at": [0, 0], "id": id_, "properties": properties()} for id_ in ids]

    built = Index.build(Shapes.from_records(shapes([*range(700), "7", "a1", None])), effort="quick")
    second = built.edited(put=shapes([3, *range(1000, 1300), 2**70]), delete=[299, "7"])
    third = second.edited(put=shapes([2001, "8", "b"]), delete=[1001], patch={0: {"tags": ["b"]}})
    assert [len(index.contents.layers) for index in (built, second, third)] == [1, 2, 3]
    return [(index, index.within([[0, 0]], 1, fields=["properties"])) for index in (third, built, second)]


def equal(first, second):
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def meets(value, condition, living=None):
    """With `living`, the value is one of those ids."""
    if not isinstance(condition, dict):
        wanted = condition if isinstance(condition, list) else [condition]
        if living:
            wanted = [int(id_) if str(id_).isdecimal() and id_ not in living else id_ for id_ in wanted]
        return any(equal(value, each) for each in wanted)
    ((test, bound),) = condition.items()
    if test == "contains":
        return isinstance(value, list) and any(meets(member, bound) for member in value)
    if test == "ne":
        return not meets(value, bound, living)
    if living and type(value) is int and str(bound).isdecimal():
        bound = int(bound)
    return type(value) in ([str] if type(bound) is str else [int, float]) and ORDERINGS[test](value, bound)


def value_at(value, name):
    for key in name.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def passes(where, id_, properties, living):
    return all(
        any(passes(each, id_, properties, living) for each in condition)
        if name == "$or"
        else meets(id_, condition, living)
        if name == "$id"
        else meets(value_at(properties, name), condition)
        for name, condition in where.items()
    )


def one_or_several(values):
    return st.sampled_from(values) | st.lists(st.sampled_from(values), max_size=3)


def conditions(values, bounds):
    ordered = st.dictionaries(st.sampled_from(list(ORDERINGS)), st.sampled_from(bounds), min_size=1, max_size=1)
    return one_or_several(values) | ordered | st.fixed_dictionaries({"ne": one_or_several(values)})


plain = conditions(SCALARS, ["a", 1, 2.0])
containing = st.fixed_dictionaries({"contains": one_or_several(SCALARS)})
in_lists = containing | st.fixed_dictionaries({"ne": containing})
entries = st.one_of(
    st.tuples(st.sampled_from(["kind", "address.city", "address.at.floor"]), plain),
    st.tuples(st.sampled_from(["tags", "address.at.tags"]), in_lists),
    st.tuples(st.just("$id"), conditions(IDS, [5, 1000.5, "1100", "a", 2**65])),
)
wheres = st.recursive(
    st.lists(entries, min_size=1, max_size=2).map(dict),
    lambda inner: st.builds(
        lambda either, rest: {"$or": either, **dict(rest)}, st.lists(inner, max_size=3), st.lists(entries, max_size=1)
    ),
    max_leaves=5,
)


@given(wheres)
def test_every_form_agrees_with_python_in_every_revision(revisions, where):
    for index, every in revisions:
        living, shapes = set(every.ids), zip(every.rows.tolist(), every.ids, every.properties, strict=True)
        expected = {row: id_ for row, id_, properties in shapes if passes(where, id_, properties, living)}
        assert index.within([[0, 0]], 1, where=where).rows.tolist() == list(expected)
        listed = {shape["id"] for shape in index.shapes(where=where, limit=2000).shapes}
        assert listed == set(expected.values())


def test_match_follows_paths(revisions):
    cities, kinds = [*SCALARS, "nowhere"], ["a", 1] * 4
    for index, every in revisions:
        found = index.within([[0, 0]] * 8, 1, match={"kind": kinds, "address.city": cities})
        assert found.lists("rows") == [
            [
                row
                for row, own in enumerate(every.properties)
                if passes({"kind": kind, "address.city": city}, 0, own, {})
            ]
            for kind, city in zip(kinds, cities, strict=True)
        ]


def ids_where(index, where):
    return index.within([[0, 0]], 1, where=where).ids.tolist()


def test_shapes_that_go_by_their_rows_have_those_as_ids():
    index = Index.build(Shapes.points(np.zeros((5, 2))), effort="quick")
    assert ids_where(index, {"$id": {"gte": 1, "lt": "4", "ne": 2.0}}) == [1, 3]
    assert ids_where(index, {"$id": np.array([4, 0])}) == [0, 4]


def test_times_inside_objects_and_lists_are_instants():
    index = index_of({"a": {"log": {"at": "2024-05-01T02:00+02:00"}, "days": ["2024-05-01"]}, "b": {"days": []}})
    assert ids_where(index, {"log.at": {"gte": "2024-05", "lte": "2024-05-01"}}) == ["a"]
    assert ids_where(index, {"days": {"contains": "2024-05-01T00:00:00Z"}}) == ["a"]


def test_a_propertys_own_name_comes_first():
    nested = index_of({**{row: {} for row in range(300)}, "inner": {"a": {"b": 1}}, "deep": {"x.y": {"z": 1}}})
    assert [ids_where(nested, where) for where in ({"a.b": 1}, {"x.y.z": 1}, {"$id": 1})] == [["inner"], ["deep"], [1]]
    literal = nested.edited(put=records_of({"own": {"a.b": 1, "$id": 1, "$or": 1}}))
    assert [ids_where(literal, {name: 1}) for name in ("a.b", "$id", "$or")] == [["own"]] * 3


def test_an_empty_index_takes_every_form():
    index = Index.build(Shapes.points(np.empty((0, 2))), effort="quick")
    assert ids_where(index, {"$or": [{"a.b": 1}, {"c": {"contains": 1}}, {"$id": {"gt": 1}}, {"$id": [None, 1]}]}) == []


def nested_or(depth):
    return {"$or": [nested_or(depth - 1)]} if depth else {"$id": "a"}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"$or": {"name": "x"}}, "needs a list of filters"),
        ({"$or": ["x"]}, "needs a list of filters"),
        ({"$or": [{"colour": 1}]}, "unknown property 'colour'"),
        (nested_or(9), "nest 8 deep"),
        ({"name": reduce(lambda inner, _: {"ne": inner}, range(9), "x")}, "nest 8 deep"),
        ({"$or": [{}] * 1001}, "1,000 alternatives"),
        ({"$and": []}, r"unknown property '\$and'"),
        ({"$id": True}, "an id is a string or an integer, not True"),
        ({"$id": [1.5]}, "an id is a string or an integer, not 1.5"),
        ({"$id": {"contains": "a"}}, "contains looks in lists"),
        ({"$id": {"gt": None}}, "gt needs a number"),
        ({"name": {"contains": "x"}}, "contains looks in lists, and it holds text"),
        ({"tags": {"contains": {"gt": 1}}}, "contains needs a value"),
        ({"tags": {"contains": "1"}}, "holds numbers, which text"),
        ({"tags": {"has": 1}}, "unknown comparison 'has'.*contains"),
        ({"address.town": "x"}, "no shape's 'address' has 'town'"),
        ({"name.first": "x"}, "no shape's 'name' has 'first'"),
        ({"address.city": 5}, "holds text, which numbers"),
    ],
)
def test_a_bad_form_says_what_is_wrong(where, message):
    index = index_of({"a": {"name": "x", "tags": [1], "address": {"city": "Oslo"}}})
    assert ids_where(index, nested_or(8)) == ["a"]
    with pytest.raises(InputError, match=message):
        ids_where(index, where)
