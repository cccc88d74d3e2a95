"""`edit`, `get` and `compact`, and what the other commands make of an edited index."""

import json
import shutil
import time
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

from geocluster_core import Index, InputError, Shapes
from geocluster_service.builds import local
from geocluster_service.builds.jobs import Jobs
from geocluster_service.cli import app, compacting
from geocluster_service.edits.journal import Journal
from geocluster_service.store import Store
from tests.service.processes import claim_oldest, eventually
from tests.service.roads import publish


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def records(*arguments):
    return [json.loads(line) for line in run("get", *arguments).splitlines()]


def ids(*arguments):
    return [record["id"] for record in records(*arguments)]


def info(name, *keys):
    report = json.loads(run("info", name))
    return [report[key] for key in keys]


def point(id_, x, y, **properties):
    return {"type": "point", "at": [x, y], "id": id_, "properties": properties}


def write(name, *lines):
    Path(name).write_text("".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines))
    return name


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stops = write("stops.csv", "id,x,y,line", "a,0,1,7", "b,0,2,7", "c,0,3,8", "d,0,4,7")
    run("build", stops, "--name", "stops", "--effort", "quick")
    return Store("models")


def test_one_edit_puts_deletes_and_patches():
    put = write("new.txt", "key,east,north,line", "b,5,5,9", "e,6,6,9")
    patch = write("patch.jsonl", {"id": "d", "properties": {"lit": True}})
    flags = "--columns", "east,north", "--id-column", "key"
    printed = run("edit", "stops", "--delete", "a", "absent", "c", "--put", put, "--patch", patch, *flags)
    assert printed == "stops version 1, revision 1\n"
    assert records("stops") == [point("b", 5, 5, line=9), point("d", 0, 4, line=7, lit=True), point("e", 6, 6, line=9)]


def test_a_file_of_shapes_patches_only_properties():
    run("edit", "stops", "--patch", write("patch.csv", "id,x,y,zone", "a,9,9,north"))
    assert records("stops", "a") == [point("a", 0, 1, line=7, zone="north")]


def test_a_number_names_the_id_that_exists():
    run("edit", "stops", "--put", write("new.jsonl", point(7, 1, 1), point("8", 1, 1), point(-9, 1, 1)))
    assert ids("stops", "8", "7", "8") == ["8", 7]
    run("edit", "stops", "--delete", "7", "8", "--delete", "-9")
    assert ids("stops") == ["a", "b", "c", "d"]


def test_a_files_crs_is_kept(store):
    publish(store.folder, "map", Shapes.points([[0, 0]], "EPSG:3857").labelled(["zero"]))
    feature = {"type": "Feature", "id": "east", "geometry": {"type": "Point", "coordinates": [1, 0]}}
    run("edit", "map", "--put", write("east.geojson", feature))
    assert records("map", "east")[0]["at"] == pytest.approx([111_319.49, 0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["edit", "stops"], "nothing to do"),
        (["edit", "absent", "--delete", "a"], "no index named"),
        (["edit", "stops", "--delete", "a", "--ttl", "5"], "only to --put and --patch"),
        (["edit", "stops", "--put", "stops.csv", "--ttl", "nan"], "ttl must be"),
        (["edit", "stops", "--put", "stops.csv", "--delete", "b"], "delete 0: the id 'b' is in another part"),
        (["edit", "stops", "--delete", "b", "--patch", "unknown.jsonl"], "patch 1: no shape has the id 'z'"),
        (["edit", "stops", "--patch", "twice.jsonl"], "patch 1: duplicate id"),
        (["edit", "stops", "--patch", "odd.jsonl"], "patch 1: a patch has"),
        (["edit", "stops", "--patch", "nameless.csv"], "no ids to patch by"),
        (["edit", "stops", "--put", "nameless.csv"], "row 0: it needs an id"),
        (["get", "stops", "a", "z"], "no shape has the id 'z'"),
        (["get", "stops", "a", "--bbox", "0,0,1,1"], "cannot go with"),
        (["get", "stops", "--bbox", "0,0,1"], "4 numbers"),
        (["get", "stops", "--where", "line=7"], "takes JSON"),
        (["compact", "stops"], "no edits to compact"),
        (["compact", "absent"], "no index named"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(arguments, message):
    first = {"id": "a", "properties": {}}
    for name, second in {"unknown": first | {"id": "z"}, "twice": first, "odd": {"id": "b"}}.items():
        write(f"{name}.jsonl", first, second)
    write("nameless.csv", "x,y", "1,2")
    with pytest.raises(InputError, match=message):
        run(*arguments)
    assert info("stops", "revision") == [0]


def test_what_get_prints_builds_and_puts(monkeypatch):
    monkeypatch.setattr(import_module("geocluster_service.cli.get"), "PAGE_SHAPES", 2)
    run("edit", "stops", "--put", write("new.jsonl", {"type": "segment", "a": [0, 0], "b": [9, 9], "id": 1}))
    assert ids("stops", "--bbox", "-1,1.5,1,9", "--where", '{"line": 7}') == ["b", "d"]
    Path("all.jsonl").write_text(printed := run("get", "stops"))
    run("build", "all.jsonl", "--name", "copy", "--effort", "quick")
    run("edit", "stops", "--put", "all.jsonl")
    assert (printed.count("\n"), run("get", "copy"), run("get", "stops")) == (5, printed, printed)


def test_shapes_expire_with_no_server(monkeypatch):
    run("edit", "stops", "--put", write("new.jsonl", point("e", 1, 1)), "--ttl", 900)
    assert info("stops", "shapes") == [5]
    later = time.time() + 1000
    monkeypatch.setattr(time, "time", lambda: later)
    assert (ids("stops"), info("stops", "shapes")) == (["a", "b", "c", "d"], [4])
    with pytest.raises(InputError, match="no shape has the id 'e'"):
        run("edit", "stops", "--patch", write("patch.jsonl", {"id": "e", "properties": {}}), "--ttl", 900)


def test_an_edit_goes_to_the_version_that_takes_over_meanwhile(store, monkeypatch):
    def replaced_first(journal, *arguments):
        if journal.version.number == 1:
            publish(store.folder, "stops", Shapes.from_records([point("a", 0, 0), point("new", 0, 0)]))
        return commit(journal, *arguments)

    commit = Journal.commit
    monkeypatch.setattr(Journal, "commit", replaced_first)
    assert run("edit", "stops", "--delete", "a") == "stops version 2, revision 1\n"
    assert ids("stops") == ["new"]


def test_info_counts_edits_and_says_whether_the_file_has_them():
    keys = "revision", "shapes", "file_revision", "file_lacks_edits"
    assert info("stops", *keys) == [0, 4, 0, False]
    run("edit", "stops", "--delete", "a")
    assert info("stops", *keys) == [1, 3, 0, True]
    assert run("info") == "stops\tversion 1\t3 shapes\trevision 1\n"
    assert run("compact", "stops").startswith("stops version 1, compacted at revision 1: 3 shapes")
    assert info("stops", *keys) == [1, 3, 1, False]
    assert Index.load(*info("stops", "file")).ids.tolist() == ["b", "c", "d"]


def test_a_compaction_loses_no_edit_made_meanwhile(store, monkeypatch):
    def edited_meanwhile(*arguments):
        run("edit", "stops", "--delete", "b", "--put", write("new.jsonl", point("e", 1, 1)))
        return compact(*arguments)

    compact = local.compact
    monkeypatch.setattr(local, "compact", edited_meanwhile)
    run("edit", "stops", "--delete", "a")
    run("compact", "stops")
    assert (ids("stops"), info("stops", "revision", "file_revision")) == (["c", "d", "e"], [2, 1])
    assert not list(store.folder.glob(".work/*"))


@pytest.mark.parametrize(("mishap", "status"), [(KeyboardInterrupt(), "canceled"), (InputError("no"), "failed")])
def test_a_compaction_that_stops_ends_its_job_and_keeps_the_edits(store, monkeypatch, mishap, status):
    def stop(*_):
        raise mishap

    monkeypatch.setattr(local, "compact", stop)
    run("edit", "stops", "--delete", "a")
    assert CliRunner().invoke(app, ["compact", "stops"]).exit_code
    assert [job.status for job in Jobs(store).recorded()] == [status]
    assert (ids("stops"), store.pointer("stops").current.compaction) == (["b", "c", "d"], None)


def test_compact_waits_for_a_worker_that_has_the_job_and_takes_over_when_it_dies(store, monkeypatch):
    run("edit", "stops", "--delete", "a")
    compacting._queued(jobs := Jobs(store), "stops")
    _, held = claim_oldest(jobs, 1)
    monkeypatch.setattr(time, "sleep", lambda _: held.lock.close())
    assert "at revision 1: 3 shapes" in run("compact", "stops")
    assert [(job.status, job.attempts) for job in jobs.recorded()] == [("succeeded", 2)]


def test_a_running_server_follows_the_commands_and_they_follow_it(launch):
    def served():
        return server.query("stops", [[0, 0]], k=9).json()["ids"][0]

    server = launch.server()
    run("edit", "stops", "--delete", "a")
    eventually(lambda: served() == ["b", "c", "d"])
    assert server.http.delete("/index/stops/shapes/b").json()["revision"] == 2
    assert "at revision 2: 2 shapes" in run("compact", "stops")
    assert server.http.delete("/index/stops/shapes/c").json()["revision"] == 3
    assert served() == ids("stops") == ["d"]


def test_query_matches_excludes_and_gives_properties_with_edits():
    put = write("new.jsonl", point("e", 0, 0.5, line=7), point("f", 0, 2.5, line=7, name="Quay"))
    patch = write("patch.jsonl", {"id": "c", "properties": {"line": 7}})
    run("edit", "stops", "--put", put, "--delete", "a", "b", "--patch", patch)
    fixes = write("fixes.csv", "x,y,route,last", "0,0,7,e", "0,0,8,")
    flags = "-k", 2, "--match", "line=route", "--exclude", "last", "--fields", "properties"
    assert run("query", "stops", fixes, *flags).splitlines() == [
        "x,y,route,last,nearest_id,rank,distance,nearest_line,nearest_name",
        "0,0,7,e,f,1,2.5,7,Quay",
        "0,0,7,e,c,2,3,7,",
        "0,0,8,,,,,,",
    ]


def test_an_index_from_the_first_format_is_edited_and_compacted():
    shutil.copytree(Path(__file__).parent.parent / "format1/models", "old")
    old = "--models", "old"
    assert run("edit", "town", "--put", write("new.jsonl", point("new", 3, 4)), *old) == "town version 2, revision 1\n"
    expected = [point("new", 3, 4), point("second", 0, 0)]
    assert records("town", *old) == expected
    run("compact", "town", *old)
    assert records("town", *old) == expected
