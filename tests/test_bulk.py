"""Bulk jobs, and with them the readers of points and the writers of answers."""

import csv
import io
import json
import math

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely
import trimesh

from geocluster_core import Index, InputError, Shapes
from geocluster_core.bulk import runner
from geocluster_core.bulk.runner import BulkQuery, Runner
from geocluster_core.io import delimited, layer, maps, parquet
from geocluster_core.io.options import FileOptions
from geocluster_core.options import QueryOptions

GPX = """<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>
<trkpt lat="0" lon="3.001"><ele>12</ele><time>2020-01-02T03:04:05Z</time></trkpt></trkseg></trk></gpx>"""


def roads(crs=None, east=0):
    """Three roads that run north, at 0, 10 and 20 from `east`."""
    lines = [shapely.LineString([(east + x, -100), (east + x, 100)]) for x in (0, 10, 20)]
    properties = {"lanes": [1, 2, 2], "zone": ["1", "=A1", "1"]}
    return Index.build(Shapes.from_shapely(lines, crs).labelled(["007", 8, "9"], properties), effort="quick")


@pytest.fixture
def answer(tmp_path):
    """The CSV rows that answer a file, or CSV text."""

    def answer(source, index=None, **options):
        if isinstance(source, str):
            (tmp_path / "points.csv").write_text(source)
            source = tmp_path / "points.csv"
        asked = {name: options.pop(name) for name in BulkQuery.__annotations__ if name in options}
        job = BulkQuery(options=QueryOptions.parse(options), **asked)
        Runner(job, index or roads()).write(source, output := io.BytesIO())
        return output.getvalue().decode().splitlines()

    return answer


def test_rows_keep_their_columns_and_their_order_even_without_a_point_or_a_match(answer):
    text = 'Fixes\nid;X;Y;distance\n01;1,50;0;"a,""b"""\n02;;;\n03;500;0;\n04;9;0;far\n'
    assert answer(text, max_distance=5) == [
        "id,X,Y,distance,nearest_id,distance_2",
        '01,1.50,0,"a,""b""",007,1.5',
        "02,,,,,",
        "03,500,0,,,",
        "04,9,0,far,8,1",
    ]


def test_no_points_give_only_a_header(answer):
    assert answer("x,y\n", k=2) == answer("x,y", k=2) == ["x,y,nearest_id,rank,distance"]


def test_every_field_has_columns(answer):
    assert answer("x,y\n1,2\n", fields=["closest", "part", "along", "properties"]) == [
        "x,y,nearest_id,distance,part,along,closest_x,closest_y,nearest_lanes,nearest_zone",
        "1,2,007,1,0,102,0,2,1,1",
    ]


def test_text_is_never_a_formula_and_numbers_stay_numbers(answer):
    header, row = answer("x,y,@note,other\n11,-2,-2+3,-4.5\n", fields=["properties"])
    assert (header.split(",")[2], row) == ("'@note", "11,-2,'-2+3,-4.5,8,1,2,'=A1")


@pytest.mark.parametrize("options", [{"k": 3, "max_distance": 12}, {"radius": 12}])
def test_small_blocks_and_crowded_answers_change_nothing(answer, monkeypatch, options):
    xs = np.random.default_rng(0).uniform(-20, 40, 60).tolist()
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    monkeypatch.setattr(runner, "MAX_MATCHES", 2)
    rows = csv.DictReader(answer("x,y\n" + "".join(f"{x},0\n" for x in xs), **options))
    in_reach = {x: sorted(abs(x - road) for road in (0, 10, 20) if abs(x - road) <= 12) for x in xs}
    expected = [[x, distance] for x in xs for distance in in_reach[x] or [-1]]
    np.testing.assert_allclose([[float(row["x"]), float(row["distance"] or -1)] for row in rows], expected)


def test_each_point_may_match_a_property_and_exclude_an_id(answer):
    def ids(cells, **job):
        rows = csv.DictReader(answer("x,y,cell\n" + "".join(f"{x},0,{cell}\n" for x, cell in cells), **job))
        return [row["nearest_id"] for row in rows]

    assert ids([(0, "2"), (20, "1.0"), (0, "7")], match={"lanes": "Cell"}) == ["8", "007", ""]
    assert ids([(11, "1"), (0, "=A1")], match={"zone": "cell"}) == ["9", "8"]
    assert ids([(0, "007"), (11, "8"), (20, "9"), (20, "")], exclude="cell") == ["8", "9", "8", "9"]


def test_degrees_are_brought_into_the_crs_of_the_index(answer, tmp_path):
    (track := tmp_path / "track.gpx").write_text(GPX)
    east, _ = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform(3.001, 0)
    for source in (track, "Lat,Lon\n0,3.001\n"):
        (row,) = csv.DictReader(answer(source, roads("EPSG:32631", 500_000)))
        assert float(row["distance"]) == pytest.approx(east - 500_020)
        with pytest.raises(InputError, match="index has no CRS"):
            answer(source)
    (row,) = csv.DictReader(answer(track, crs="planar"))
    assert (row["time"], row["ele"], row["distance"]) == ("2020-01-02T03:04:05Z", "12", "3.001")


def test_degrees_that_nothing_names_are_not_taken_for_the_metres_of_a_projected_index(answer):
    index = roads("EPSG:32631", 500_000)
    with pytest.raises(InputError, match="could be degrees: pass `crs="):
        answer("x,y\n3.001,42.5\n", index)
    assert answer("x,y\n3.5,42.5\n", index, crs="EPSG:32631")[1] == "3.5,42.5,007,499996.5"


def test_an_error_counts_rows_from_the_start_of_the_file(answer, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    index = Index.build(Shapes.points([[0, 0]], "EPSG:4326"), effort="quick")
    for last in ("1,95", "1,north"):
        with pytest.raises(InputError, match=r"^row 100: "):
            answer("lon,lat,name\n" + "1,2,a\n,,b\n" * 50 + f"{last},c\n", index)


def test_heights_are_dropped_only_on_request(answer, tmp_path):
    trimesh.PointCloud([[1, 2, 3]], colors=[[9, 8, 7, 6]]).export(scan := tmp_path / "scan.ply")
    with pytest.raises(InputError, match="`drop_z=True`"):
        answer(scan)
    assert answer(scan, reading=FileOptions(drop_z=True))[1] == "1,2,3,9,8,7,6,007,1"


def test_arrays_and_json_lists_are_points(answer, tmp_path):
    np.save(tmp_path / "points.npy", np.array([[9, 0]], np.float32))
    (tmp_path / "points.json").write_text("[[9, 0]]")
    assert answer(tmp_path / "points.npy")[1] == answer(tmp_path / "points.json")[1] == "9,0,8,1"


@pytest.mark.parametrize("output_format", ["parquet", "geojson"])
@pytest.mark.parametrize("name", ["fixes.gpkg", "fixes.geojson", "fixes.parquet"])
def test_a_map_of_points_is_answered_as_a_map(tmp_path, name, output_format):
    points = [shapely.Point(1, 0), None, shapely.Point(18, 0)]
    fixes = geopandas.GeoDataFrame({"note": ['"a"\n\\', None, "ö"]}, geometry=points, crs=32631)
    (fixes.to_parquet if name.endswith("parquet") else fixes.to_file)(tmp_path / name)
    target = tmp_path / f"answers.{output_format}"
    Runner(BulkQuery(output_format=output_format), roads("EPSG:32631")).write_file(tmp_path / name, target)
    answers = (geopandas.read_parquet if output_format == "parquet" else geopandas.read_file)(target)
    assert (answers["note"].equals(fixes["note"]), answers.geometry.tolist()) == (True, points)
    assert (answers.crs, answers["distance"].fillna(-1).tolist()) == (fixes.crs, [1, -1, 2])


def test_coordinates_from_csv_are_numbers_in_other_formats(tmp_path):
    (source := tmp_path / "points.csv").write_text("id,lon,lat\n007,0,0\n")
    index = Index.build(Shapes.points([[0, 0]], "EPSG:4326"), effort="quick")
    for output_format in ("parquet", "geojson"):
        Runner(BulkQuery(output_format=output_format), index).write_file(source, tmp_path / output_format)
    properties = {"id": "007", "nearest_id": 0, "distance": 0}
    assert pq.read_table(tmp_path / "parquet").to_pylist() == [{"lon": 0, "lat": 0, **properties}]
    feature = {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [0, 0]},
        "properties": properties,
    }
    assert json.loads((tmp_path / "geojson").read_text()) == {
        "type": "FeatureCollection",
        "features": [feature],
    }


def test_a_failure_leaves_the_old_output_and_the_input_is_never_the_output(tmp_path):
    files = {tmp_path / "points.csv": "x,y\n1,2\n3,bad\n", tmp_path / "answers.csv": "old"}
    for path, text in files.items():
        path.write_text(text)
    for target, message in zip(files, ("is the input", "'bad'"), strict=True):
        with pytest.raises(InputError, match=message):
            Runner(BulkQuery(), roads()).write_file(tmp_path / "points.csv", target)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_folder_is_answered_by_a_whole_folder_or_by_nothing(tmp_path):
    source, runner = tmp_path / "fixes", Runner(BulkQuery(output_format="parquet"), roads())
    (source / "day=1").mkdir(parents=True)
    pq.write_table(pa.table({"x": [9], "y": [0]}), source / "day=1" / "a.parquet")
    assert runner.write_folder(source, tmp_path / "answers", print) == 1
    row = {"x": 9, "y": 0, "nearest_id": "8", "distance": 1, "day": 1}
    assert pq.read_table(tmp_path / "answers").to_pylist() == [row]

    (source / "z.parquet").write_text("damaged")
    for target, message in (("answers", "new or empty"), ("fixes/in", "outside"), ("other", r"z\.parquet")):
        with pytest.raises(InputError, match=message):
            runner.write_folder(source, tmp_path / target, print)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["answers", "fixes"]


def test_vectors_have_a_column_for_each_part_and_a_record_is_json_text(answer):
    fields = ["geometry", "normal", "origin", "side", "bearing", "barycentric"]
    row, blank = csv.DictReader(answer("x,y\n1,2\n50,0\n", fields=fields, max_distance=5))
    assert json.loads(row.pop("nearest_geometry")) == roads().get(["007"])[0]
    assert list(row)[4:] == [
        *("bearing", "side", "origin_x", "origin_y", "normal_x", "normal_y"),
        *("barycentric_0", "barycentric_1", "barycentric_2"),
    ]
    assert (list(row.values())[4:8], set(list(blank.values())[2:])) == (["0", "-1", "1", "2"], {""})


def test_columns_give_each_row_its_heading_and_its_limit(answer):
    def ids(cells, **job):
        rows = csv.DictReader(answer("x;y;cell\n;;\n" + "".join(f"1;0;{cell}\n" for cell in cells), **job))
        return [row["nearest_id"] for row in rows]

    assert ids(["180", "90", "", "NA", "12,5"], heading="cell") == ["007", "", "007", "007", "007"]
    assert ids(["0.5", "1", ""], limits="cell") == ["", "007", "007"]
    assert ids(["0", "9"], limits="cell", radius=math.inf) == ["", "007", "8"]
    with pytest.raises(InputError, match="row 1: 'cell' is 'north'"):
        ids(["0", "north"], heading="cell")
    with pytest.raises(InputError, match="row 1: `radius` must be a number"):
        ids(["0", ""], limits="cell", radius=math.inf)


ASSORTED = [shapely.Point(1, 0), shapely.Point(2, 0), None, shapely.box(12, 0, 17.125, 1), shapely.Point(23, 0)]
ASSORTED += [shapely.MultiLineString([[(-9, 0), (-4, 0)], [(50, 0), (60, 0)]]), shapely.LineString([(5, 0), (15, 0)])]


@pytest.mark.parametrize("output_format", ["csv", "parquet", "geojson"])
@pytest.mark.parametrize("name", ["shapes.gpkg", "shapes.geojson", "shapes.parquet", "shapes.csv"])
def test_shapes_keep_their_geometry_even_if_the_first_batch_has_only_points(tmp_path, monkeypatch, name, output_format):
    for module in (layer, maps, parquet):
        monkeypatch.setattr(module, "BATCH_ROWS", 2)
    given, source = geopandas.GeoDataFrame({"n": range(7)}, geometry=ASSORTED, crs=32631), tmp_path / name
    {".parquet": given.to_parquet, ".csv": given.to_csv}.get(source.suffix, given.to_file)(source)
    target = tmp_path / f"answers.{output_format}"
    job = BulkQuery(options=QueryOptions(crs=32631, fields=("origin", "geometry")), output_format=output_format)
    Runner(job, roads("EPSG:32631")).write_file(source, target)
    if output_format == "csv":
        answers = pd.read_csv(target)
        drawn = geopandas.GeoSeries.from_wkt(answers["geom" if name.endswith("gpkg") else "geometry"])
    else:
        answers = (geopandas.read_parquet if output_format == "parquet" else geopandas.read_file)(target)
        drawn = answers.geometry
    assert drawn.tolist() == ASSORTED
    assert answers["distance"].fillna(-1).tolist() == [1, 2, -1, 2, 3, 4, 0]
    assert answers["origin_x"].fillna(-1).tolist() == [1, 2, -1, 12, 23, -4, 10]
    assert answers["nearest_geometry"].isna().tolist() == [shape is None for shape in ASSORTED]


def test_shapes_in_a_column_of_categories_come_out_as_wkt(answer, tmp_path):
    pq.write_table(pa.table({"wkt": pa.array(["LINESTRING (1 1, 2 2)"]).dictionary_encode()}), tmp_path / "a.parquet")
    assert answer(tmp_path / "a.parquet")[1] == '"LINESTRING (1 1, 2 2)",007,1'


def test_shapes_in_degrees_are_brought_into_the_crs_of_the_index_without_their_heights(answer):
    east, _ = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform(3.001, 0)
    text = 'wkt\n"SRID=4326;LINESTRING Z (3.002 0 5, 3.001 0 5)"\n'
    (row,) = csv.DictReader(answer(text, roads("EPSG:32631", 500_000)))
    assert float(row["distance"]) == pytest.approx(east - 500_020)


def test_a_fault_among_shapes_names_its_row_in_the_file(answer, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 128)
    points = "n,wkt\n" + "1,POINT (1 2)\n1,\n" * 20
    with pytest.raises(InputError, match=r"^row 40: "):
        answer(points + '1,"LINESTRING (0 0, inf 1)"\n')
    with pytest.raises(InputError, match=r"^row 40: `heading` is for points"):
        answer(points + '1,"LINESTRING (0 0, 1 1)"\n', heading="n")


def test_records_are_asked_with_their_ids_and_properties(answer, tmp_path):
    ball, box = {"type": "ball", "center": [4, 0], "radius": 1}, {"type": "box", "center": [26, 0], "size": [4, 4]}
    records = [ball | {"id": "a", "properties": {"lanes": 2}}, None, box | {"id": "a", "properties": {"lanes": 2}}]
    (source := tmp_path / "solids.json").write_text(json.dumps(records))
    rows = list(csv.DictReader(answer(source, match={"lanes": "lanes"})))
    assert [json.loads(row.pop("geometry") or "null") for row in rows] == [ball, None, box]
    assert [list(row.values()) for row in rows] == [["a", "2", "8", "5"], [""] * 4, ["a", "2", "9", "4"]]
    features = json.loads("".join(answer(source, output_format="geojson")))["features"]
    assert [feature["properties"]["distance"] for feature in features] == [3, None, 4]


def test_a_table_gives_sizes_only_on_request(answer):
    text = "x,y,radius\n4,0,1\n,,7\n"
    assert (answer(text)[1], answer(text, as_shapes=True)[1:]) == ("4,0,1,007,4", ["4,0,1,007,3", ",,7,,"])
    with pytest.raises(InputError, match=r"^row 2: "):
        answer(text + "4,0,-1\n", as_shapes=True)
    with pytest.raises(InputError, match="no column gives a size"):
        answer("x,y\n4,0\n", as_shapes=True)


@pytest.mark.parametrize(("x", "radius", "gap"), [(-4, "1,5", 2.5), ("-1504,5", "1.500", 4.5), (-4.5, "1.500", 3)])
def test_sizes_and_limits_have_the_files_decimal_mark(answer, x, radius, gap):
    text = f"x;y;radius\n{x};0;{radius}\n"
    assert answer(text, as_shapes=True)[1].endswith(f",007,{gap}")
    assert ",007," in answer(f"x;y;limit\n{x};0;{radius.replace('1', '5')}\n", limits="limit")[1]


def test_a_mesh_is_its_vertices_unless_its_objects_are_asked_for(answer, tmp_path):
    text = "o low\nv -9 -9 1\nv 9 -9 1\nv 0 9 1\nf 1 2 3\no high\nv -9 -9 5\nv 9 -9 5\nv 0 9 5\nf 4 5 6\n"
    (source := tmp_path / "plates.obj").write_text(text)
    index = Index.build(Shapes.points([[0, 0, 0]]), effort="quick")
    assert len(answer(source, index)) == 7
    assert answer(source, index, as_shapes=True) == ["id,nearest_id,distance", "low,0,1", "high,0,5"]


def deviations(source, index, color_limit=None, **options):
    """The scale, what trimesh makes of the answers, and their vertices' properties."""
    job = BulkQuery(options=QueryOptions.parse(options), output_format="ply", color_limit=color_limit)
    (runner := Runner(job, index)).write_file(source, target := source.with_name("deviations.ply"))
    read = trimesh.load(target, process=False)
    return runner.scale, read, read.metadata["_ply_raw"]["vertex"]["data"]


def test_a_ply_file_keeps_large_coordinates_and_colours_each_distance(tmp_path):
    east = 500_000.001
    xs = [east, east - 2, east - 4, east - 50]
    (source := tmp_path / "scan.csv").write_text("x,y,distance\n,,blank\n" + "".join(f"{x},1,own\n" for x in xs))
    scale, cloud, properties = deviations(source, roads(east=east), max_distance=9, fields=["along"])
    assert (scale.limit, cloud.vertices.tolist()) == (4, [[x, 1, 0] for x in xs])
    np.testing.assert_equal([properties["distance"], properties["along"]], [[0, 2, 4, np.nan], [101] * 3 + [np.nan]])
    pale, middle, dark, unmatched = cloud.colors[:, :3].tolist()
    assert (sum(pale) > sum(middle) > sum(dark), unmatched) == (True, [128] * 3)
    assert deviations(source, roads(east=east), color_limit=2)[1].colors[1:, :3].tolist() == [dark] * 3


@pytest.mark.parametrize("suffix", ["ply", "stl", "obj", "glb"])
def test_a_mesh_keeps_its_faces_and_signed_colours_diverge_about_zero(tmp_path, suffix):
    mesh = trimesh.Trimesh([[0, 0, -1], [1, 0, 0], [0, 1, 0.5], [1, 1, 1]], [[0, 1, 2], [2, 1, 3]])
    mesh.export(source := tmp_path / f"part.{suffix}")
    block = Index.build(Shapes.boxes([[0, 0, -50]], [[100, 100, 100]]), effort="quick")
    scale, read, properties = deviations(source, block, signed=True)
    assert (scale.limit, read.triangles.tolist()) == (1, mesh.triangles.tolist())
    assert properties["distance"].tolist() == [-1, 0, 0.5, 1]
    inside, on, _, outside = read.visual.vertex_colors[:, :3]
    assert (inside.argmax(), on.tolist(), outside.argmax()) == (2, [255] * 3, 0)


def test_a_ply_file_of_shapes_is_refused(answer):
    with pytest.raises(InputError, match="a PLY file shows points"):
        answer('wkt\n"LINESTRING (0 0, 1 1)"\n', output_format="ply")
