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


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "answers.xlsx"], "must end in"),
        (["--where", "lit=true"], "`where` takes JSON"),
        (["--match", "line"], "no column 'line'"),
        (["--ray", "local"], "name a new one with -o"),
    ],
)
def test_bad_flags_are_refused(geocluster, flags, message):
    with pytest.raises(ValueError, match=message):
        geocluster("query", "stops", "fixes.csv", *flags)
