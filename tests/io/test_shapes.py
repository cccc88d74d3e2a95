import io

import numpy as np
import pytest

from geocluster_core import InputError
from geocluster_core.io.options import FORMATS
from tests.io.samples import distances, vertices

STREET = 'id,WKT\na,"LINESTRING (24.94 60.17, 24.95 60.17)"\n'


@pytest.mark.parametrize("text", [STREET, "x,y\n24.95,60.17\n"])
def test_a_table_that_could_be_degrees_needs_its_crs(read, text):
    with pytest.raises(InputError, match="`crs="):
        read("table.csv", text)
    assert distances(read("table.csv", text, crs="EPSG:4326"), [24.95, 60.18]) == pytest.approx([1114.2], 1e-4)
    assert distances(read("table.csv", text, crs="planar"), [24.95, 60.18]) == pytest.approx([0.01])


@pytest.mark.parametrize("row", ["376028.5,4704687.5", "0.25,0.75", "30,40"])
def test_a_table_that_is_no_map_in_degrees_is_planar(read, row):
    assert read("table.csv", f"x,y\n{row}\n").crs is None


def test_three_coordinates_are_not_degrees_and_heights_on_the_earth_need_no_option(read):
    text = "x,y,z\n10.5,20.5,30.5\n"
    assert vertices(read("table.csv", text)) == [[10.5, 20.5, 30.5]]
    assert vertices(read("table.csv", text, crs="EPSG:4326")) == [[10.5, 20.5]]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("x,y,side\n0,0,1\n", "squares, from the column side"),
        ("x,y,z,radius\n0,0,0,1\n", "spheres, from the column radius"),
        ("lat,lon\n1,2\n", "points, from the columns lon and lat"),
        ("wkt\nPOINT (1 2)\n", "geometries, from the column wkt"),
    ],
)
def test_a_reader_says_what_it_took_the_file_for(read, text, phrase):
    assert read("table.csv", text).read_as == phrase


@pytest.mark.parametrize(("name", "content"), [("a.dwg", b"AC10\xff\0"), ("a.ini", b"[roads]"), ("a", b"roads")])
def test_an_unknown_format_is_called_unknown(read, name, content):
    with pytest.raises(InputError, match=r"unknown format.*geojson"):
        read(name, content)
    assert len(read(name, '[{"type": "point", "at": [1, 2]}]')) == 1


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("start", [b"", b"\x01\x02,\x03\n", b"x,y\n1,\x01,\x02\n", b"wkt\n\x01\x02\n"])
def test_messages_show_no_raw_bytes(read, format, start):
    with pytest.raises(InputError) as error:
        read(f"noise.{format}", start or bytes(range(255, -1, -1)))
    assert str(error.value).isprintable()
    assert "\\x" not in str(error.value)


def test_the_crs_chooses_between_two_pairs_of_coordinates(read):
    text = "x,y,lon,lat\n500000,0,3,0\n"
    assert read("table.csv", text).properties == {"x": [500000], "y": [0]}
    assert read("table.csv", text, crs="EPSG:32631").properties == {"lon": [3], "lat": [0]}


def test_options_name_the_columns(read):
    shapes = read("table.csv", "code,E,N,side\nb,3,4,left\n", columns="e,n", id_column="Code")
    assert (shapes.ids, shapes.properties, distances(shapes, [0, 0])) == (["b"], {"side": ["left"]}, [5])
    assert read("table.csv", "id,x,y\na,0,0\na,1,1\n", id_column="none").properties == {"id": ["a", "a"]}


@pytest.mark.parametrize("text", ["id,x,y\na,,\nb,3,4\n", "id,geometry\na,\nb,POINT (3 4)\n"])
def test_a_row_without_a_position_is_kept_and_never_matches(read, text):
    shapes = read("table.csv", text)
    assert (shapes.ids, distances(shapes, [0, 0])) == (["a", "b"], [np.inf, 5])


def test_heights_are_dropped_only_on_request(read):
    text = 'wkt\n"POLYGON Z ((3 4 9, 9 4 9, 9 9 9))"\n'
    with pytest.raises(InputError, match="drop_z"):
        read("roofs.csv", text)
    assert distances(read("roofs.csv", text, drop_z=True), [0, 0]) == [5]
    assert read("table.csv", "x,y,z\n1,2,3\n").dimensions == 3
    assert read("table.csv", "x,y,z\n1,2,3\n", drop_z=True).properties == {"z": [3]}


@pytest.mark.parametrize(
    ("text", "point", "distance"),
    [
        ("x,y,side,rotation\n10,0,2,45", [0, 0], 10 - 2**0.5),
        ("x,y,size_x,size_y,rotation\n10,0,2,8,90", [0, 0], 6),
        ("X;Y;Radius\n10;0;2,5", [0, 0], 7.5),
        ("x,y,radius_x,radius_y\n10,0,3,1", [0, 0], 7),
        ("x,y,z,size_x,size_y,size_z\n0,0,10,2,4,6", [0, 0, 0], 7),
        ("x,y,z,size_x,size_y,size_z,qx,qy,qz,qw\n0,0,10,2,4,6,.5,.5,.5,.5", [0, 0, 0], 8),
    ],
)
def test_size_columns_make_boxes_balls_and_ellipses(read, text, point, distance):
    shapes = read("solids.csv", text)
    assert (distances(shapes, point), shapes.properties) == (pytest.approx([distance]), {})


def test_a_radius_beside_degrees_is_in_metres(read):
    shapes = read("fences.csv", "id,lon,lat,Radius (m),side\nport,0,0,5000,east\nnone,,,,\n")
    assert (shapes.ids, shapes.properties) == (["port", "none"], {"side": ["east", None]})
    assert distances(shapes, [1, 0])[0] == pytest.approx(111_319.49 - 5000, rel=1e-5)
    assert read("stops.csv", "lon,lat,radius\n0,0,wide\n", columns="lon,lat").properties == {"radius": ["wide"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lon,lat,radius (km)\n0,0,5\n", "in metres, and the column 'radius .km.'"),
        ("lon,lat,radius\n0,0,5\n1,1,\n", "row 1: 'radius' is blank"),
    ],
)
def test_a_radius_that_is_not_metres_is_refused_on_the_earth(read, text, message):
    with pytest.raises(InputError, match=message):
        read("fences.csv", text)


def test_half_a_size_is_refused(read):
    with pytest.raises(InputError, match="'size_x', 'size_y' go together"):
        read("boxes.csv", "x,y,size_x\n0,0,1\n")


def test_an_array_is_points_and_a_pickle_is_refused(read):
    def saved(array):
        np.save(file := io.BytesIO(), array)
        return file.getvalue()

    assert distances(read("points.npy", saved(np.array([[3, 4]]))), [0, 0]) == [5]
    with pytest.raises(InputError, match="cannot read the file as npy"):
        read("points.npy", saved(np.array([[3, None]])))


def test_options_that_cannot_apply_are_refused(read):
    with pytest.raises(InputError, match="`layer` option does not apply to csv"):
        read("table.csv", STREET, layer="roads")
    with pytest.raises(InputError, match="unknown format 'vrt'"):
        read("table.csv", STREET, format="vrt")


@pytest.mark.parametrize("format", ["json", "jsonl", "csv", "parquet", "npy", "gpkg", "zip", "fgb", "obj", "glb"])
@pytest.mark.parametrize("untrusted", [False, True])
def test_a_damaged_file_is_an_input_error_that_hides_its_folder(read, tmp_path, format, untrusted):
    with pytest.raises(InputError) as error:
        read(f"damaged.{format}", "not what it claims to be", untrusted=untrusted)
    assert str(tmp_path.parents[-2]) not in str(error.value)
