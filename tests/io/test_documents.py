import json

import numpy as np
import pytest

from geocluster_core import InputError
from tests.io.samples import distances, vertices

LINE = {"type": "LineString", "coordinates": [[0, 0], [1, 0]]}
FEATURE = {"type": "Feature", "geometry": LINE, "properties": None}
RECORDS = [{"type": "point", "at": [3, 4], "id": "007"}, {"type": "segment", "a": [1, 1], "b": [1, -1]}]


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members})


@pytest.mark.parametrize("text", [collection(FEATURE), json.dumps(FEATURE), json.dumps(LINE)])
def test_geojson_is_geographic_unless_told_otherwise(read, text):
    assert distances(read("upload", text), [0.5, 0.01]) == pytest.approx([1105.74], abs=0.1)
    assert distances(read("upload", text, crs="planar"), [0.5, 0.01]) == [0.01]


def test_a_named_crs_is_used_and_a_linked_one_is_not_followed(read):
    named = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32631"}}
    assert read("a.geojson", collection(FEATURE, crs=named)).crs == "EPSG:32631"
    with pytest.raises(InputError, match="must name a CRS"):
        read("a.geojson", collection(FEATURE, crs={"type": "link", "properties": {"href": "a.prj"}}))


def test_a_crs_may_be_on_a_feature_or_its_geometry(read):
    crs = {"type": "name", "properties": {"name": "EPSG:25831"}}
    features = {**FEATURE, "crs": crs}, {**FEATURE, "geometry": {**LINE, "crs": crs}}, {**FEATURE, "geometry": None}
    assert read("a.geojson", collection(*features)).crs == "EPSG:25831"
    with pytest.raises(InputError, match=r"row 3: .*EPSG:4326.*EPSG:25831"):
        read("a.geojson", collection(*features, FEATURE))
    assert read("a.geojson", collection(*features, FEATURE), crs="EPSG:32631").crs == "EPSG:32631"


@pytest.mark.parametrize("name", ["shapes", "points", "edges", "features", "geometries", "coordinates"])
@pytest.mark.parametrize("item", [LINE, FEATURE, {"type": "FeatureCollection", "features": [FEATURE]}])
def test_foreign_members_are_ignored(read, name, item):
    assert vertices(read("a.geojson", json.dumps({name: [[5, 5], [6, 6]], **item}))) == [[0, 0], [1, 0]]


def test_a_fourth_number_is_ignored_and_a_line_of_one_position_is_a_point(read):
    lines = {"type": "MultiLineString", "coordinates": [[[1, 2, 3, 1e9], [4, 5, 6, 2e9]], [[7, 8, 9, 3e9]]]}
    assert vertices(read("a.geojson", json.dumps(lines))) == [[1, 2], [4, 5], [7, 8]]
    assert vertices(read("a.geojson", json.dumps(lines), crs="planar")) == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]


def test_no_id_is_invented(read):
    assert read("a.geojson", collection({**FEATURE, "id": 1}, FEATURE)).ids == [1, None]


def test_features_keep_their_rows_ids_and_properties(read):
    open_ring = {"type": "Polygon", "coordinates": [[[3, 4], [9, 4], [9, 9]]]}
    text = collection(
        {**FEATURE, "id": "007", "geometry": None, "properties": {"width": float("nan")}},
        {**FEATURE, "id": 7, "geometry": open_ring, "properties": {"width": "wide", "tags": [1]}},
    )
    shapes = read("a.geojson", "\ufeff" + text, crs="planar")
    assert (shapes.ids, shapes.properties) == (["007", 7], {"width": [None, "wide"], "tags": [None, [1]]})
    assert distances(shapes, [0, 0]) == [np.inf, 5]


def test_ids_may_come_from_a_property(read):
    text = collection({**FEATURE, "properties": {"id": 4.0, "ref": "A1"}})
    assert read("a.geojson", text).ids == [4]
    assert read("a.geojson", text, id_column="ref").ids == ["A1"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list", json.dumps(RECORDS)),
        ("body", json.dumps({"name": "roads", "shapes": RECORDS})),
        ("lines.ndjson", "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS))),
        ("lines.json", "\n".join(map(json.dumps, RECORDS))),
        ("table.json", '[{"id": "007", "X": 3, "Y": 4}, {"X": 1, "Y": 0}]'),
    ],
)
def test_records_come_as_a_list_a_body_lines_or_a_table(read, name, text):
    shapes = read(name, text)
    assert (shapes.ids, distances(shapes, [0, 0])) == (["007", None], [5, 1])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"shapes": [1 2]}', "line 1 column 15"),
        ("a.jsonl", "{}\n\n{]", "line 3 is not JSON"),
        ("a.json", '{"roads": []}', "must be GeoJSON"),
        ("a.json", "[" * 100_000, "cannot read"),
        ("a.json", collection(FEATURE, {"type": "Feature"}), "row 1: not a GeoJSON feature"),
        ("a.json", collection(FEATURE, {**LINE, "coordinates": [1]}), "row 1: cannot read the geometry"),
    ],
    ids=range(6),
)
def test_bad_json_is_refused_with_its_place(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)
