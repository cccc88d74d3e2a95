import json
import subprocess
import sys

import pytest

from geocluster_core.io.options import ReadOptions
from geocluster_core.options import BuildOptions
from geocluster_service import demo
from geocluster_service.store import Store
from tests.service.processes import eventually, geocluster
from tests.service.roads import scatter


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "geocluster_service", "build", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert not imported & {"numpy", "numba", "torch", "fastapi", "pydantic", "pyarrow"}
    for option in (*BuildOptions.__struct_fields__, *ReadOptions.__struct_fields__):
        assert f"--{option.replace('_', '-')}" in result.stdout


def test_a_built_index_appears_in_a_running_server_and_in_info(server, roads, tmp_path):
    roads.publish(server.models, "built")
    assert server.query("built", [[1, 2]]).json()["version"] == 1
    file = tmp_path / "roads.json"
    file.write_text(json.dumps(roads.records[:7]))
    options = ["--effort", "quick", "--metric", "l1", "--seed", "3", "--hollow"]
    result = geocluster("build", file, "--name", "built", "--models", server.models, *options)
    assert result.stdout.startswith("built version 2: 7 shapes"), result.stderr
    eventually(lambda: server.query("built", [[1, 2]]).json()["version"] == 2)

    info = json.loads(geocluster("info", "built", models=server.models).stdout)
    assert [info[name] for name in ("version", "shapes", "metric", "seed", "hollow")] == [2, 7, "l1", 3, True]
    assert "built\tversion 2\t7 shapes" in geocluster("info", models=server.models).stdout


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["build", "absent.geojson"], "absent.geojson"),
        (["build", "a.csv", "--name", "../a"], "bad index name"),
        (["build", "a.csv", "--seed", "many"], "seed"),
        (["info", "absent"], "no index named 'absent'"),
        (["edit", "absent", "--delete", "a"], "no index named 'absent'"),
        (["worker"], "--redis"),
        (["worker", "--redis", "nowhere"], "redis://"),
        (["serve", "--port", "70000"], "port"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, phrase):
    result = geocluster(*arguments, models=tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1
    assert phrase in result.stderr


def test_a_port_in_use_gets_one_line(server, tmp_path):
    result = geocluster("serve", "--port", server.port, models=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "in use" in result.stderr


def test_the_demo_is_served_as_default(launch):
    server = launch.server(demo=True)
    answer = server.http.post("/query", json={"points": [[5000, 5000]], "fields": ["properties"]}).json()
    street = {record["id"]: record for record in demo.streets()}[answer["ids"][0][0]]
    assert answer["properties"] == [[street["properties"]]]
    assert answer["distances"][0][0] < demo.SIDE / demo.BLOCKS


def test_the_demo_never_replaces_a_users_index(launch, roads):
    roads.publish(launch.models, "default")
    server = launch.server(demo=True)
    roads.check(scatter(5), server.query("default", scatter(5)))
    assert len(Store(launch.models).versions("default")) == 1


def test_a_csv_query_imports_nothing_that_it_does_not_use(roads, tmp_path):
    roads.publish(tmp_path, "roads")
    (tmp_path / "fixes.csv").write_text("x,y\n1,2\n")
    command = [sys.executable, "-X", "importtime", "-m", "geocluster_service", "query", "roads", "fixes.csv"]
    # The first run may have to compile.
    for _ in range(2):
        result = subprocess.run([*command, "--models", "."], cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.stdout.startswith("x,y,nearest_id,distance\n1,2,")
    assert not imported & {
        "scipy.linalg",
        "pydantic",
        "pyproj",
        "rich",
        "shapely",
        "torch",
        "geocluster_core.build.builder",
    }
