"""Shapes read back as records, found by box, and placed in another coordinate system."""

import copy
import json
import math
from pathlib import Path

import msgspec
import numpy as np
import pyproj
import pytest
import shapely
import trimesh

from geocluster_core import Index, InputError, Shapes
from geocluster_core.errors import IndexFileError
from geocluster_core.shapes import records as structs
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.meeting import meeting_box
from geocluster_core.shapes.readback import records_of
from geocluster_core.shapes.sources import Sources
from geocluster_core.shapes.table import ends_of_records, parts_of, subset, tabulate
from geocluster_core.storage import format1
from tests.core import oracle, scenes
from tests.format1 import write

SQUARE = [[0.0, 0.0], [8.0, 0.0], [8.0, 8.0], [0.0, 8.0], [0.0, 0.0]]
HOLE = [[1.0, 1.0], [1.0, 5.0], [5.0, 5.0], [5.0, 1.0], [1.0, 1.0]]
DRAWN = [
    {"type": "point", "at": [1.5, 2.25]},
    {"type": "polyline", "points": [[3.1, 4.2], [-5.3, 6.4], [-5.3, 6.4], [7.123456, -8.654321], [3.1, 4.2]]},
    None,
    {"type": "polygon", "rings": [SQUARE, HOLE]},
    {
        "type": "collection",
        "parts": [
            {"type": "polygon", "rings": [SQUARE, HOLE]},
            {"type": "polygon", "rings": [[[2.0, 2.0], [3.0, 2.0], [2.0, 3.0], [2.0, 2.0]]]},
            {"type": "polyline", "points": [[10.0, 0.0], [11.0, 0.0], [11.0, 1.0], [10.0, 0.0]]},
            {"type": "point", "at": [-1.0, -1.0]},
        ],
    },
]
GEOMETRIES = [
    "POINT (1 2)",
    "LINESTRING (0 0, 1 1, 2 0)",
    "MULTIPOINT (1 2)",
    "MULTIPOINT (1 2, 3 4, 1 2)",
    "MULTILINESTRING ((0 0, 1 1), (2 2, 3 1, 4 4))",
    "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 0)), ((0 0, -4 0, -4 -4, 0 0), (-2 -1, -3 -1, -3 -2, -2 -1)))",
    "POLYGON ((0 0, 9 0, 9 9, 0 9, 0 0), (0 0, 2 1, 1 2, 0 0), (5 5, 6 5, 6 6, 5 5))",
    "GEOMETRYCOLLECTION (LINESTRING (-3 -3, 0 0), POLYGON ((0 0, 4 0, 4 4, 0 0)), MULTIPOINT (7 7, 8 8))",
]


def tables_of(shapes, hollow):
    return tabulate(parts_of(shapes, hollow), hollow, 3 if shapes.system.on_earth else shapes.dimensions)


def scattered(shapes, hollow=False):
    """Each table's pieces, shuffled and cut in two."""
    tables = []
    for table in tables_of(shapes, hollow):
        order = np.random.default_rng(0).permutation(len(table.rows))
        tables += [subset(table, half, ends_of_records(table)) for half in np.array_split(order, 2)]
    return tables


def read_back(shapes):
    tables = scattered(shapes)
    wanted = [np.flatnonzero(~shapes.sources.kept[table.rows]) for table in tables]
    tables = [subset(table, some, ends_of_records(table)) for table, some in zip(tables, wanted, strict=True)]
    return records_of(
        Sources.from_arrays(len(shapes), shapes.sources.arrays()), tables, shapes.dimensions, shapes.system
    )


def recover(shapes, hollow=False):
    records = records_of(Sources.not_kept(len(shapes)), scattered(shapes, hollow), shapes.dimensions, shapes.system)
    assert json.loads(json.dumps(records)) == records
    Shapes.from_records(records, shapes.system)
    return records


def plain(records):
    return json.loads(json.dumps(records, default=lambda value: value.tolist()))


def geometry_of(record):
    match record["type"]:
        case "collection":
            return shapely.GeometryCollection([geometry_of(part) for part in record["parts"]])
        case "polygon":
            return shapely.Polygon(record["rings"][0], record["rings"][1:])
        case "polyline":
            return shapely.LineString(record["points"])
    return shapely.Point(record["at"])


def mapped(value, function):
    """Records with a function applied to each position."""
    if isinstance(value, dict):
        return {name: mapped(member, function) for name, member in value.items()}
    if not isinstance(value, list):
        return value
    return list(function(*value)) if isinstance(value[0], float) else [mapped(each, function) for each in value]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_every_type_comes_back_as_given(dimensions):
    records = plain(scenes.scatter(scenes.types_in(dimensions), dimensions, 60))
    ones = [1.0] * dimensions
    records += [None, {"type": "box", "center": ones, "size": ones}, {"type": "polyline", "points": [ones]}]
    mesh = next(record for record in records if record["type"] == "mesh")
    records.append({"type": "collection", "parts": [{"type": "segment", "a": ones, "b": ones}, mesh]})
    shapes = Shapes.from_records(records)
    assert read_back(shapes) == records
    assert read_back(Shapes.concat([shapes, Shapes.points([ones]), shapes]).labelled(range(129)))[65:] == records
    rows = np.array([63, 5, 5, 61])
    taken = records_of(shapes.sources.take(rows), [], dimensions, Crs())
    assert taken == [records[row] if shapes.sources.kept[row] else None for row in rows]


@pytest.mark.parametrize("hollow", [False, True])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_every_type_is_recovered_with_the_same_distances(dimensions, hollow):
    records = scenes.scatter(scenes.types_in(dimensions), dimensions, 24)
    random = np.random.default_rng(2)
    for given, found in zip(records, recover(Shapes.from_records(records), hollow), strict=True):
        centre = np.mean(structs.parse([given])[0].positions()[0:1], axis=0)
        points = centre + random.normal(0, 1, (4, dimensions))
        if hollow and found["type"] == "mesh" and given["type"] in ("box", "cylinder"):
            # The oracle measures only the first face of a flat mesh.
            surface = trimesh.Trimesh(np.pad(found["vertices"], ((0, 0), (0, 3 - dimensions))), found["faces"])
            measure = surface.area if dimensions == 2 else abs(surface.volume)
            size = given.get("size") or (2 * given["radius"], math.dist(given["a"], given["b"]))
            assert measure == pytest.approx(np.prod(size))
            found = {"type": "convex", "points": found["vertices"]}
        assert oracle.to_outline(found, points) == pytest.approx(oracle.to_outline(given, points), abs=1e-6), given
        assert np.array_equal(oracle.contains(found, points), oracle.contains(given, points)), given


def test_constructors_keep_what_they_were_given():
    a, b = [1.0, 2.0], [3.0, 4.0]
    mesh = {"type": "mesh", "vertices": [a, b, [0.0, 9.0], [7.0, 7.0]], "faces": [[2, 0, 1]]}
    cases = [
        (Shapes.points([a]), {"type": "point", "at": a}),
        (Shapes.points([[*a, 9]], 4326), {"type": "point", "at": a}),
        (Shapes.segments([b], [a], 3857), {"type": "segment", "a": b, "b": a}),
        (Shapes.boxes([a], [b]), {"type": "box", "center": a, "size": b}),
        (Shapes.ellipses([a], [b], 400), {"type": "ellipse", "center": a, "radii": b, "rotation": 400}),
        (Shapes.balls([a], 2), {"type": "ball", "center": a, "radius": 2}),
        (Shapes.balls([[*a, 9]], 2, 4326), {"type": "ball", "center": a, "radius": 2}),
        (Shapes.capsules([b], [a], 2), {"type": "capsule", "a": b, "b": a, "radius": 2}),
        (Shapes.capsules([b], [a], 2, 3857), {"type": "capsule", "a": b, "b": a, "radius": 2}),
        (Shapes.cylinders([b], [a], 2), {"type": "cylinder", "a": b, "b": a, "radius": 2}),
        (Shapes.rectangles([a], [b]), {"type": "rectangle", "low": a, "high": b}),
        (Shapes.mesh(mesh["vertices"], mesh["faces"]), mesh),
        (Shapes.custom(write.hoop, [[0, 0, 5]]), {"type": "custom", "family": "old_hoop", "parameters": [0, 0, 5]}),
    ]
    assert [read_back(shapes) for shapes, _ in cases] == [[record] for _, record in cases]
    assert Shapes.points([a]).sources.arrays() == Shapes.from_records([cases[0][1]]).sources.arrays() == {}
    assert read_back(Shapes.mesh([a, b, [0, 9], [np.nan, 0]], [[0, 1, 2]]))[0]["vertices"] == mesh["vertices"][:3]


@pytest.mark.parametrize("crs", [None, 4326, 3857])
def test_lines_and_polygons_come_back_exactly_either_way(crs):
    records = mapped(DRAWN, lambda x, y: (round(x * 1e5, 2), round(y * 1e5, 2))) if crs == 3857 else DRAWN
    shapes = Shapes.from_records(records, crs)
    assert read_back(shapes) == recover(shapes) == recover(shapes, hollow=True) == records


def test_heights_are_dropped_and_decoded_records_are_left_alone():
    raised = mapped(DRAWN, lambda x, y: (x, y, 5.0))
    decoded = msgspec.convert(raised, list[structs.AnyRecord | None])
    before = copy.deepcopy(decoded)
    assert read_back(Shapes.from_records(decoded, 4326)) == DRAWN
    assert read_back(Shapes.from_records(decoded[:1], 4326)) == DRAWN[:1]
    assert decoded == before


@pytest.mark.parametrize("crs", [None, 4326])
def test_multi_geometries_are_collections(crs):
    geometries = shapely.from_wkt([*GEOMETRIES, "POLYGON EMPTY", None])
    shapes = Shapes.from_shapely(geometries, crs)
    kept, probes = read_back(shapes), shapely.points(np.random.default_rng(0).uniform(-5, 10, (300, 2)))
    assert [record["type"] for record in kept[:4]] == ["point", "polyline", "collection", "collection"]
    for records in (kept, recover(shapes), recover(Shapes.from_records(kept, crs))):
        assert records[-2:] == [None, None]
        for record, geometry in zip(records[:-2], geometries, strict=False):
            assert shapely.distance(geometry_of(record), probes) == pytest.approx(shapely.distance(geometry, probes))
    assert read_back(Shapes.from_records(kept, crs)) == kept


def test_the_objects_of_a_mesh_file_keep_their_faces_and_lines(tmp_path):
    ball = trimesh.creation.icosphere(1)
    ball.export(tmp_path / "ball.ply")
    (record,) = read_back(Shapes.read(tmp_path / "ball.ply"))
    found = trimesh.Trimesh(record["vertices"], record["faces"], process=False)
    assert found.face_normals == pytest.approx(ball.face_normals, abs=1e-6)

    (tmp_path / "flag.obj").write_text("v 0 0 0\nv 0 0 2\nv 1 0 2\nv 0 0 3\nf 2 3 4\nl 1 2\n")
    shapes = Shapes.read(tmp_path / "flag.obj")
    for (record,) in (read_back(shapes), recover(shapes)):
        assert [part["type"] for part in record["parts"]] == ["mesh", "polyline"]
        assert record["parts"][1]["points"] == [[0, 0, 0], [0, 0, 2]]


@pytest.mark.parametrize("name", ["roads", "solids", "open", "earth", "hoops"])
def test_format_1_files_give_their_shapes_back(name):
    contents = format1.load(Path(write.__file__).with_name(f"{name}.gci"))
    shapes, tables = write.scenes()[name][0], [tree.pieces for tree in contents.forest.trees]
    found = records_of(Sources.not_kept(len(shapes)), tables, shapes.dimensions, shapes.system)
    points = np.random.default_rng(0).uniform(-1, 2, (5, 3))
    for given, record in zip(read_back(shapes), found, strict=True):
        if given and given["type"] in ("mesh", "convex"):
            assert record["type"] == given["type"]
            assert oracle.to_outline(record, points) == pytest.approx(oracle.to_outline(given, points))
        elif given and given["type"] == "polygon":
            assert record["rings"] == [[*ring, ring[0]] for ring in given["rings"]]
        else:
            assert record == given


def test_a_geodesic_is_recovered_as_a_line_that_stays_near_it():
    ends, earth = [[170.0, 50.0], [-172.0, 55.0]], pyproj.Geod(ellps="WGS84")
    (record,) = recover(Shapes.segments(ends[:1], ends[1:], 4326, "geodesic"))
    line = np.array(record["points"])
    assert line[[0, -1]].tolist() == [[170, 50], [188, 55]]
    middles, start = (line[1:] + line[:-1]) / 2, np.tile(ends[0], (len(line) - 1, 1))
    headings, _, lengths = earth.inv(*start.T, *middles.T)
    assert np.abs(np.radians(headings - earth.inv(*ends[0], *ends[1])[0]) * lengths).max() < 0.02


@pytest.mark.parametrize(
    ("wkt", "edges", "inside", "outside"),
    [
        ("POLYGON ((0 85, 120 85, -120 85, 0 85))", "geodesic", (50, 89), (60, 85)),
        ("POLYGON ((-180 -90, 180 -90, 180 -80, -180 -80, -180 -90))", None, (3, -85), (3, -79)),
        ("POLYGON ((178 0, 183 0, 183 4, 178 4, 178 0), (181 1, 182 1, 182 2, 181 1))", None, (181, 3), (181.8, 1.2)),
        ("POLYGON ((-100 0, 100 0, 100 1, -100 1, -100 0))", "linear", (0, 0.5), (170, 0.5)),
    ],
)
def test_polygons_at_the_seams_of_the_map_are_recovered(wkt, edges, inside, outside):
    (record,) = recover(Shapes.from_shapely([shapely.from_wkt(wkt)], 4326, edges))
    assert record["type"] == "polygon"
    holds = [
        any(geometry_of(record).contains(shapely.Point(x + turn, y)) for turn in (-360, 0, 360))
        for x, y in (inside, outside)
    ]
    assert holds == [True, False]


def test_damaged_sources_raise_only_their_own_errors():
    records = [*plain(scenes.scatter(scenes.types_in(2), 2, 12)), *DRAWN]
    records.append({"type": "rectangle", "low": [1, 2], "high": [3, 4]})
    arrays, random, refused = Shapes.from_records(records).sources.arrays(), np.random.default_rng(0), 0
    for name in [*arrays] * 60:
        damaged = arrays[name].copy()
        damaged[random.integers(len(damaged))] = np.nan if name == "source numbers" else random.integers(16)
        try:
            sources = Sources.from_arrays(len(records), arrays | {name: damaged})
        except ValueError:
            continue
        try:
            structs.parse(records_of(sources, [], 2, Crs()))
        except IndexFileError:
            refused += 1
    assert refused > 60
    for name in arrays:
        with pytest.raises(ValueError, match="source"):
            Sources.from_arrays(len(records), {other: array for other, array in arrays.items() if other != name})


def test_collections_are_checked_and_no_records_make_an_empty_index():
    with pytest.raises(InputError, match=r"row 1: .*unknown field `id`"):
        Shapes.from_records([None, {"type": "collection", "parts": [{"type": "point", "at": [0, 0], "id": 1}]}])
    with pytest.raises(InputError, match="row 0: has 3D"):
        Shapes.from_records([{"type": "collection", "parts": [DRAWN[0], {"type": "point", "at": [0, 0, 0]}]}])
    assert Index.build(Shapes.from_records([]), effort="quick").info.dimensions == 2


def rows_meeting(shapes, low, high):
    tables = tables_of(shapes, False)
    return {row for each in tables for row in each.rows[meeting_box(each, shapes.dimensions, shapes.system, low, high)]}


@pytest.mark.parametrize(("crs", "unit"), [(None, 1), (4326, 1), (3857, 1e5)])
def test_a_box_finds_what_it_touches_and_nothing_beyond_an_envelope(crs, unit):
    geometries = shapely.transform(shapely.from_wkt(GEOMETRIES), lambda xy: xy * unit)
    shapes, random = Shapes.from_shapely(geometries, crs), np.random.default_rng(0)
    for _ in range(60):
        low = random.integers(-10, 20, 2) / 2 * unit
        high = low + random.integers(0, 5, 2) / 2 * unit
        box = shapely.envelope(shapely.multipoints([low, high])).buffer(1e-12 * unit)
        least, most = (set(np.flatnonzero(box.intersects(each))) for each in (geometries, shapely.envelope(geometries)))
        assert least <= rows_meeting(shapes, low, high) <= most


def test_a_box_may_cross_the_antimeridian_hold_a_pole_or_be_endless():
    shapes = Shapes.points([[179.5, 0], [-179.5, 0], [0, 0], [180, 5], [10, 90], [200, 0]], 4326)
    assert rows_meeting(shapes, [179, -1], [-179, 1]) == {0, 1}
    assert rows_meeting(shapes, [-180, 4], [-170, 90]) == {3, 4}
    assert rows_meeting(shapes, [-161, -1], [-159, 1]) == {5}
    assert len(rows_meeting(shapes, [-180, -90], [180, 90])) == 6
    assert rows_meeting(Shapes.points([[0, 1e6], [0, -1e6]], 3857), [-np.inf, 0], [np.inf, np.inf]) == {0}
    # A geodesic bows toward the pole.
    assert rows_meeting(Shapes.segments([[-30, 60]], [[30, 60]], 4326, "geodesic"), [-1, 63.4], [1, 64]) == {0}
    assert rows_meeting(Shapes.custom(write.hoop, [[0, 0, 5], [9, 0, 1]]), [5, 0], [6, 1]) == {0}
    assert rows_meeting(Shapes.balls([[0, 0, 0], [3, 0, 0]], 1), [1, 0, 0], [1.5, 1, 1]) == {0}


@pytest.mark.parametrize(("old", "new"), [(4326, 32631), (4326, 3857), (32631, 4326), (3857, 4326), (32631, 32632)])
def test_placing_reprojects_every_vertex(old, new):
    records = mapped(DRAWN, pyproj.Transformer.from_crs(4326, old, always_xy=True).transform)
    expected = mapped(records, pyproj.Transformer.from_crs(old, new, always_xy=True).transform)
    shapes = Shapes.concat([Shapes.from_records(records[:2], old), Shapes.from_records(records[2:], old)])
    placed = shapes.placed(Crs.parse(new), None)
    assert (placed.crs, read_back(placed)) == (f"EPSG:{new}", expected)
    assert recover(placed) == recover(Shapes.from_records(expected, new))


def test_shapes_with_no_crs_are_taken_to_be_in_the_system():
    earth, shapes = Crs.parse(4326), Shapes.from_records(DRAWN)
    placed = shapes.placed(earth, "geodesic")
    assert (read_back(placed), placed.edges, shapes.edges) == (DRAWN, "geodesic", None)
    assert placed.placed(Crs.parse("OGC:CRS84"), None) is placed
    assert shapes.placed(Crs.parse(32631), None).crs == "EPSG:32631"
    raised = [{"type": "point", "at": [0.1, 1 / 3, 9]}, {"type": "triangle", "points": np.eye(3).tolist()}]
    for records in (raised, raised[:1], []):
        flat, expected = Shapes.from_records(records).placed(earth, None), Shapes.from_records(records, earth)
        assert (flat.dimensions, read_back(flat)) == (2, read_back(expected))


@pytest.mark.parametrize(
    ("shapes", "crs", "message"),
    [
        (Shapes.concat([Shapes.points([[0, 0]]), Shapes.boxes([[0, 0]], 1)]), 4326, "row 1: a box needs a planar"),
        (Shapes.cylinders([[0, 0]], [1, 1], 1), 4326, "row 0: a cylinder needs a planar"),
        (Shapes.balls([[0, 0]], 1, 32631), 4326, "row 0: a ball in EPSG:32631 cannot go into"),
        (Shapes.balls([[0, 0]], 1, 4326), 32631, "row 0: a ball in EPSG:4326 cannot go into"),
        (Shapes.concat([Shapes.points([[0, 0]]), Shapes.points([[0, 99]])]), 4326, "row 1: .* cannot be degrees"),
        (Shapes.segments([[-170, 0]], [[170, 0]]), 4326, "row 0: an edge spans"),
        (Shapes.boxes([[0, 0]], 1, crs=32631), 32632, "row 0: a box in EPSG:32631 .* only points, lines and polygons"),
        (Shapes.segments([[0, 0], [3, 0]], [[1, 0], [93, 0]], 4326), 32631, "row 1: .* has no place in"),
        (Shapes.points([[0, 0]], 4326), None, "the index has no crs"),
        (Shapes.points([[0, 0]], "planar"), 3857, "the index is on the Earth"),
    ],
)
def test_shapes_that_cannot_be_placed_are_refused(shapes, crs, message):
    with pytest.raises(InputError, match=message):
        shapes.placed(Crs.parse(crs), None)
