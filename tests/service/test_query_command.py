import csv
import json

import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from geocluster_service.cli import app


@pytest.fixture
def geocluster(tmp_path, monkeypatch):
    """Run a command in a folder with an index of stops, and give its standard output."""

    def geocluster(*arguments):
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "stops.csv").write_text("id,x,y,line,lit\na,0,1,7,true\nb,0,2,7,false\nc,0,3,8,true\nd,0,4,7,true\n")
    (tmp_path / "fixes.csv").write_text("x,y,route,last\n0,0,7,a\n")
    geocluster("build", "stops.csv", "--name", "stops", "--effort", "quick")
    return geocluster


def test_every_kind_of_flag_reaches_the_query(geocluster):
    flags = "-k", "2", "--where", '{"lit": true}', "--match", "line=route", "--exclude", "last"
    assert geocluster("query", "stops", "fixes.csv", *flags, "--fields", "closest, part").splitlines() == [
        "x,y,route,last,nearest_id,rank,distance,part,closest_x,closest_y",
        "0,0,7,a,d,1,4,0,0,4",
    ]


def test_an_index_file_may_stand_for_the_name_and_the_suffix_picks_the_output(geocluster, tmp_path):
    (file,) = tmp_path.glob("models/stops/*.gci")
    assert geocluster("query", str(file), "fixes.csv", "--models", "elsewhere", "-o", "answers.parquet") == ""
    assert pq.read_table("answers.parquet")["nearest_id"].to_pylist() == ["a"]


def test_columns_give_limits_and_a_bare_code_is_a_crs(geocluster, tmp_path):
    (tmp_path / "fixes.csv").write_text("x,y,reach\n0,0,2\n0,0,0.5\n")
    for flag, ids in (("--radius-column", ["a", "b", ""]), ("--max-distance-column", ["a", ""])):
        rows = csv.DictReader(geocluster("query", "stops", "fixes.csv", flag, "reach").splitlines())
        assert [row["nearest_id"] for row in rows] == ids
    (tmp_path / "zones.csv").write_text('id,wkt\nzone,"POLYGON ((4e5 -9, 6e5 -9, 5e5 9, 4e5 -9))"\n')
    (tmp_path / "fixes.csv").write_text("x,y\n3,0\n3,1\n")
    geocluster("build", "zones.csv", "--name", "zones", "--effort", "quick", "--crs", "EPSG:32631")
    answers = geocluster("query", "zones", "fixes.csv", "--contains", "--crs", "4326")
    assert answers.splitlines()[1:] == ["3,0,zone,1,0", "3,1,,,"]


def test_a_heading_keeps_a_fix_off_the_other_carriageway(geocluster, tmp_path):
    (tmp_path / "roads.csv").write_text(
        'id,wkt,one\nup,"LINESTRING (0 0, 0 9)",true\ndown,"LINESTRING (3 9, 3 0)",true\n'
    )
    (tmp_path / "fixes.csv").write_text("x,y,course\n1,5,170\n")
    geocluster("build", "roads.csv", "--name", "roads", "--effort", "quick")
    for flags, road in (([], "up"), (["--oneway", "one"], "down"), (["--heading-tolerance", "5"], "")):
        answers = geocluster("query", "roads", "fixes.csv", "--heading", "course", *flags)
        assert answers.splitlines()[1].split(",")[3] == road


def test_the_range_of_a_ply_files_colours_is_told(geocluster):
    told = CliRunner().invoke(app, ["query", "stops", "fixes.csv", "-o", "a.ply", "--color-limit", "2.5"]).stderr
    assert "pale yellow at 0, dark red at 2.5" in told


def test_pairs_come_out_once_with_text_kept_from_being_a_formula(geocluster, tmp_path):
    assert geocluster("pairs", "stops", "--radius", "2", "--match", "line", "--differ", "lit").splitlines() == [
        "first_id,second_id,distance",
        "a,b,1",
        "b,d,2",
    ]
    (tmp_path / "sums.csv").write_text("id,x,y,note\n=a,0,1,+b\nb,0,2,\n")
    geocluster("build", "sums.csv", "--name", "sums", "--effort", "quick")
    assert geocluster("pairs", "sums", "--radius", "1", "--fields", "properties,closest,origin").splitlines() == [
        "first_id,second_id,distance,closest_x,closest_y,origin_x,origin_y,first_note,second_note",
        "'=a,b,1,0,2,0,1,'+b,",
    ]


def test_pairs_go_to_parquet_even_if_there_are_none(geocluster):
    for radius, ids in (("1", ["c"]), ("0", [])):
        flags = "--radius", radius, "--where", '{"lit": true}', "--fields", "geometry"
        geocluster("pairs", "stops", *flags, "-o", "pairs.parquet")
        table = pq.read_table("pairs.parquet")
        assert table["first_id"].to_pylist() == ids
        assert [json.loads(text)["at"] for text in table["second_geometry"].to_pylist()] == [[0, 4]] * len(ids)
    with pytest.raises(ValueError, match=r"must end in one of \.csv, \.parquet"):
        geocluster("pairs", "stops", "--radius", "1", "-o", "pairs.geojson")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "answers.xlsx"], "must end in"),
        (["--where", "lit=true"], "`where` takes JSON"),
        (["--match", "line"], "no column 'line'"),
        (["--ray", "local"], "name a new one with -o"),
        (["--ray", "local", "-o", "answers.ply"], "not a .ply file"),
        (["-o", "answers.ply", "-k", "2"], "one distance for each point"),
        (["-o", "answers.ply", "--fields", "properties"], "only numbers"),
        (["-o", "answers.ply", "--color-limit", "0"], "positive number"),
        (["--color-limit", "1"], "only a .ply output"),
        (["--radius-column", "route", "--max-distance-column", "route"], "neither a radius"),
        (["--radius-column", "route", "--contains"], "has no distances"),
        (["--oneway", "lit"], "only with `heading`"),
    ],
)
def test_bad_flags_are_refused(geocluster, flags, message):
    with pytest.raises(ValueError, match=message):
        geocluster("query", "stops", "fixes.csv", *flags)
