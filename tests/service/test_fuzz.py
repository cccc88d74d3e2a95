import gzip
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import geopandas
import httpx
import numpy as np
import pyarrow as pa
import pytest
import shapely
import trimesh

from geocluster_core import Index, Shapes
from geocluster_service import packing
from tests.service import mutations
from tests.service.processes import PATIENCE
from tests.service.roads import ARROW, NPY, Roads, arrow, npy, scatter, write_map


def test_the_examples_in_the_openapi_document_work(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    upload, query = (paths[path]["post"]["requestBody"]["content"]["application/json"] for path in ("/index", "/query"))
    assert (
        server.http.post("/index?wait=true&effort=quick", json=upload["examples"]["records"]["value"]).status_code
        == 201
    )
    answers = [server.http.post("/query", json=example["value"]).json() for example in query["examples"].values()]
    assert [answer["ids"] for answer in answers] == [
        [["road"], ["path"]],
        [["road", "path"]],
        [["road"]],
        [["road"]],
        [["road"]],
        [["path"]],
    ]
    (example,) = paths["/index/{name}/pairs"]["post"]["requestBody"]["content"]["application/json"]["examples"].values()
    assert server.http.post("/index/example/pairs", json=example["value"]).json()["ids"] == [["road", "path"]]
    assert "/openapi.json" in server.http.get("/docs").text

    revisions = []
    for path in (path for path in paths if "/shapes" in path):
        for method, operation in paths[path].items():
            named = (each for each in operation["parameters"] if each["in"] == "path")
            url = path.format(**{each["name"]: next(iter(each["examples"].values()))["value"] for each in named})
            bodies = operation["requestBody"]["content"]["application/json"] if "requestBody" in operation else None
            for example in bodies["examples"].values() if bodies else [{"value": None}]:
                response = server.http.request(method, url, json=example["value"])
                assert response.status_code == 200, (method, url, response.text)
                revisions += [] if method == "get" else [response.json()["revision"]]
    assert revisions == list(range(1, 8))
    assert [shape["id"] for shape in server.http.get("/index/example/shapes").json()["shapes"]] == ["path", "road"]


def test_schemathesis_finds_no_server_error_and_no_undocumented_response(launch, roads, long_form):
    for name in ("default", "edited"):
        roads.publish(launch.models, name)
    server = launch.server(max_jobs=2)
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["--checks", checks, "--seed", "1", "--max-examples", "500" if long_form else "15"]
    command += [
        "--phases",
        "coverage,fuzzing,stateful" if long_form else "fuzzing",
        "--request-timeout",
        "600",
    ]
    variables = os.environ | {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzz_hooks.py"))}
    result = subprocess.run(
        command, cwd=launch.folder, env=variables, capture_output=True, text=True, timeout=6 * PATIENCE
    )
    print(result.stdout)
    assert result.returncode == 0, server.events("unexpected error")
    assert server.metric("request_seconds_count", route="/query") >= 15
    assert server.metric("edit_seconds_count") > 0


def post_mutants(server, requests, count):
    """Yields each response, having checked that it is no server error. A path may have another method before it."""
    statuses = Counter()
    for seed in range(count):
        path, headers, body = requests[seed % len(requests)]
        method, _, path = path.rpartition(" ")
        mutant = mutations.mutated(body, random.Random(seed))
        response = server.http.request(method or "POST", path, headers=headers, content=mutant)
        assert response.status_code < 500, (seed, response.text, server.events("unexpected error"))
        statuses[response.status_code] += 1
        yield response
    print(dict(statuses))
    assert min(statuses) < 300
    assert statuses[422]


def test_mutated_queries_crash_nothing(server, roads, long_form):
    points = scatter(4)
    plain = {"index": "roads", "points": points.tolist()}
    rich = {
        "k": 2,
        "where": {"width": {"gte": 2}},
        "fields": ["closest", "properties"],
        "exclude": ["0-1"] * 4,
    }
    near = {"radius": 90, "match": {"kind": ["road"] * 4}, "metric": "l1", "crs": "planar"}
    columns = {"x": points[:, 0], "y": points[:, 1], "exclude": roads.ids[:4]}
    each = {"heading": [0, 90, None, 10], "max_distance": [50, None, 9, 99], "exclude": [["0-1", "0-2"], [], 1, None]}
    field = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}
    shapes = {"index": "roads", "shapes": [roads.records[0], field], "fields": ["origin", "geometry"]}
    cells = shapely.to_wkb(roads.lines[:2])
    wkb = {"wkb": np.frombuffer(b"".join(cells), np.uint8), "offsets": np.cumsum([0, *map(len, cells)])}
    native = pa.table(geopandas.GeoDataFrame(geometry=roads.lines[:2]).to_arrow(geometry_encoding="geoarrow"))
    requests = [
        *(("/query", {}, json.dumps(plain | more).encode()) for more in ({}, rich, near, each)),
        ("/query", {}, json.dumps(shapes).encode()),
        ("/query", {"content-type": packing.MEDIA_TYPE}, packing.pack(shapes | {"shapes": []}, wkb)),
        ("/query?index=roads", ARROW, arrow(pa.table({"geometry": cells, "radius": [5.0, 9]}))),
        ("/query?index=roads", ARROW, arrow(native)),
        ("/index/roads/pairs", {}, json.dumps({"radius": 2, "differ": ["kind"], "fields": ["origin"]}).encode()),
        ("/query", {"content-encoding": "gzip"}, gzip.compress(json.dumps(plain).encode(), 0, mtime=0)),
        (
            "/query",
            {"content-type": packing.MEDIA_TYPE},
            packing.pack(plain | {"points": []}, {"points": points}),
        ),
        ("/query?index=roads&k=2", NPY, npy(points)),
        ("/query?index=roads", ARROW, arrow(pa.table(columns))),
        ("/query?index=roads", ARROW, arrow(pa.table({"at": points.tolist()}))),
    ]
    for response in post_mutants(server, requests, 10_000 if long_form else 1050):
        assert response.is_success or response.json()["code"]
    roads.check(points, server.query("roads", points))


def test_mutated_edits_are_applied_or_change_nothing(launch, roads, long_form):
    roads.publish(launch.models, "roads")
    server, path = launch.server(), "/index/roads/shapes"
    ball = {"type": "ball", "center": [5, 5], "radius": 2, "properties": {"kind": "pond"}}
    field = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]]]}
    feature = {"type": "Feature", "geometry": field, "properties": {"width": 3}}
    patch = {"properties": {"width": 9.5, "tags": ["a", {"b": None}]}}
    documents = [
        (path, {"put": [ball | {"id": 1}, *Roads(1, 1).records], "delete": ["0-7"], "patch": [{"id": "0-1"} | patch]}),
        (path, {"put": [feature | {"id": "field"}], "crs": "planar"}),
        (f"PUT {path}/pond?ttl=9000", ball),
        (f"PUT {path}/field", feature),
        (f"PATCH {path}/0-1", patch),
    ]
    table = pa.table({"id": ["a", "b"], "x": [1.5, 2], "y": [3, 4], "kind": ["stop", None]})
    requests = [*((url, {}, json.dumps(body).encode()) for url, body in documents), (path, ARROW, arrow(table))]
    revision, shapes, applied = 0, len(roads.ids), set()
    for number, response in enumerate(post_mutants(server, requests, 10_000 if long_form else 300)):
        state = server.http.get("/index/roads").json()
        if response.is_success:
            revision, shapes = revision + 1, state["info"]["shapes"]
            assert response.json()["revision"] == revision
            applied.add(number % len(requests))
        assert (state["revision"], state["info"]["shapes"]) == (revision, shapes), (number, response.text)
    assert len(applied) == len(requests)

    # Whatever was accepted can be read back, and a restart replays it.
    listed = server.http.get(path, params={"limit": 10_000}).json()
    assert len(listed["shapes"]) == shapes
    server.kill()
    assert server.start().ready().http.get(path, params={"limit": 10_000}).json() == listed


def test_mutated_uploads_crash_no_server(launch, long_form):
    """With no worker, nothing is built. The next test covers what the build would read."""
    server = launch.server(redis=f"unix://{launch.folder}/absent")
    body = json.dumps({"name": "a", "metric": "l1", "shapes": Roads(2).records}).encode()
    form = httpx.Request("POST", server.url, data={"seed": "1"}, files={"file": ("a.csv", b"x,y\n1,2\n")})
    requests = [("/index", {}, body), ("/index", {"content-type": form.headers["content-type"]}, form.read())]
    for response in post_mutants(server, requests, 10_000 if long_form else 200):
        if response.is_success:
            assert server.http.delete(response.headers["location"]).is_success
    assert not list(launch.models.glob(".work/*"))


def write_indexes(folder):
    shapes = Shapes.from_records(Roads(40).records)
    for effort in ("quick", "standard"):
        Index.build(shapes, effort=effort).save(folder / f"{effort}.gci")


def write_uploads(folder):
    for format in ("csv", "parquet", "jsonl", "geojson", "gpkg", "fgb", "zip"):
        write_map(Roads(5), folder, format)
    for format in ("obj", "stl", "ply", "glb"):
        trimesh.creation.box().export(folder / f"box.{format}")
    np.save(folder / "points.npy", scatter(5))


@pytest.mark.parametrize(("sort", "write"), [("index", write_indexes), ("upload", write_uploads)])
def test_mutated_files_are_read_or_refused(tmp_path, long_form, sort, write):
    write(tmp_path)
    command = [sys.executable, "-P", mutations.__file__, sort, tmp_path, "10000" if long_form else "240"]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=2 * PATIENCE)
    assert result.returncode == 0, (tmp_path / "last").read_text() + result.stderr[-3000:]
    print(result.stdout)
    assert set(json.loads(result.stdout)) == {"read", "refused"}
