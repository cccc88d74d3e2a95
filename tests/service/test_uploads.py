import gzip
import json

import igl
import numpy as np
import psutil
import pyproj
import pytest
import shapely
import trimesh

from tests.service.roads import SIDE, assert_problem, post_npy, records_of, scatter, write_map


def test_an_upload_is_served_exactly_and_survives_a_restart(launch, roads):
    server = launch.server()
    accepted = server.http.post("/index", json={"shapes": roads.records})
    assert accepted.status_code == 202
    assert accepted.headers["location"] == f"/jobs/{accepted.json()['id']}"
    job = server.ended(accepted.json()["id"])
    assert (job["status"], job["progress"], job["version"]) == ("succeeded", 1, 1)
    assert (job["info"]["shapes"], job["info"]["effort"]) == (300, "standard")

    random = np.random.default_rng(1)
    on_roads = shapely.line_interpolate_point(
        random.choice(roads.lines, 30_000), random.random(30_000), normalized=True
    )
    points = np.concatenate(
        [scatter(50_000), shapely.get_coordinates(on_roads), random.normal(0, 1e3 * SIDE, (20_000, 2))]
    )
    _, expected = roads.nearest(points)
    before = records_of(post_npy(server.http, points))[:, 0]
    np.testing.assert_allclose(before["distance"], expected, rtol=1e-12, atol=1e-9)
    to_named = shapely.distance(shapely.points(points), roads.lines[before["row"]])
    np.testing.assert_allclose(to_named, expected, rtol=1e-12, atol=1e-9)
    assert not [each for each in psutil.Process(server.child.pid).memory_maps() if "torch" in each.path]

    assert server.stop() == 0
    server.start().ready()
    np.testing.assert_array_equal(records_of(post_npy(server.http, points))[:, 0], before)
    assert server.job(job["id"]) == job


def test_an_index_is_listed_replaced_rolled_back_and_deleted(server, roads):
    roads.publish(server.models, "life")
    assert_problem(server.http.post("/index/life/rollback"), 409, "conflict")
    created = server.upload("life", roads.records[:5], metric="linf")
    assert (created.status_code, created.headers["location"]) == (201, "/index/life")
    state = server.http.get("/index/life").json()
    assert (state["version"], state["previous_version"], state["info"]["metric"]) == (2, 1, "linf")
    assert state in server.http.get("/index").json()["indexes"]
    assert_problem(server.http.delete(f"/jobs/{created.json()['id']}"), 409, "conflict", "succeeded")

    assert server.http.post("/index/life/rollback").json()["version"] == 1
    roads.check(scatter(10), server.query("life", scatter(10)))

    assert server.http.delete("/index/life").status_code == 204
    assert not (server.models / "life").exists()
    for response in (
        server.query("life", [[1, 2]]),
        server.http.get("/index/life"),
        server.http.delete("/index/life"),
    ):
        assert_problem(response, 404, "unknown_index")


def test_geojson_is_geographic_and_may_be_compressed(server):
    line = {"type": "LineString", "coordinates": [[10, 50], [10, 51]]}
    body = json.dumps(
        {
            "type": "FeatureCollection",
            "name": "not an option",
            "features": [{"type": "Feature", "id": "007", "properties": {}, "geometry": line}],
        }
    )
    headers = {"content-encoding": "gzip"}
    job = server.http.post(
        "/index?name=earth&effort=quick&wait=true", content=gzip.compress(body.encode()), headers=headers
    )
    assert job.json()["info"]["geographic"]
    answer = server.query("earth", [[10, 52]]).json()
    assert answer["ids"] == [["007"]]
    assert answer["distances"] == [[pytest.approx(pyproj.Geod(ellps="WGS84").inv(10, 51, 10, 52)[2], rel=1e-4)]]


@pytest.mark.parametrize(
    ("format", "as_form", "options"),
    [
        ("gpkg", True, {"layer": "roads", "id_column": "label"}),
        ("csv", False, {"crs": "planar", "id_column": "label"}),
        ("zip", False, {"id_column": "label"}),
        ("fgb", False, {"id_column": "label"}),
        ("parquet", True, {"id_column": "label"}),
        ("jsonl", True, {}),
    ],
)
def test_a_file_is_uploaded_raw_or_in_a_form(server, roads, tmp_path, format, as_form, options):
    content = write_map(roads, tmp_path, format).read_bytes()
    params = {"name": format, "wait": True, "effort": "quick"} | options
    if as_form:
        response = server.http.post("/index", params=params, files={"file": (f"../Roads.{format.upper()}", content)})
    else:
        response = server.http.post("/index", params=params | {"format": format}, content=content)
    assert response.status_code == 201, response.text
    roads.check(scatter(100), server.query(format, scatter(100)))


def test_a_mesh_takes_its_options_from_the_form_and_agrees_with_libigl(server):
    mesh = trimesh.creation.icosphere(2)
    fields = {"name": "mesh", "wait": "true", "effort": "quick"}
    response = server.http.post(
        "/index", data=fields, files={"file": ("ball.obj", mesh.export(file_type="obj", digits=17))}
    )
    assert response.status_code == 201, response.text
    points = np.random.default_rng(0).normal(size=(2000, 3))
    found = records_of(post_npy(server.http, points, index="mesh", signed=True))["distance"][:, 0]
    np.testing.assert_allclose(found, igl.signed_distance(points, mesh.vertices, mesh.faces)[0], atol=1e-9)


def test_an_upload_cannot_make_the_server_read_a_local_file(server, roads, tmp_path):
    private = write_map(roads, tmp_path, "fgb")
    layer = f'<OGRVRTLayer name="roads"><SrcDataSource>{private}</SrcDataSource></OGRVRTLayer>'
    response = server.http.post(
        "/index?name=leak&format=gpkg&wait=true", content=f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"
    )
    assert_problem(response, 422, "invalid_input")
    assert str(server.models) not in response.text


POINT = {"type": "point", "at": [0, 0]}


@pytest.mark.parametrize(
    ("shapes", "phrase"),
    [
        ([POINT, {"type": "point", "at": [float("nan"), 0]}], "is NaN"),
        ([POINT, {"type": "point", "at": [0, 0, 0]}], "3D"),
        ([POINT, {"type": "ball", "center": [0, 0], "radius": -1}], "negative"),
        ([POINT, POINT | {"colour": 1}], "colour"),
        ([POINT | {"id": "a"}, POINT | {"id": "a"}], "id"),
    ],
)
def test_a_bad_record_is_told_its_row_and_cause(server, shapes, phrase):
    response = server.http.post("/index", content=json.dumps({"name": "bad", "shapes": shapes}))
    assert_problem(response, 422, "invalid_input", "row 1", phrase)


def test_a_failed_build_changes_nothing_that_is_served(server, roads):
    accepted = server.http.post("/index?name=roads&format=csv&crs=planar", content="x,y\n1,2\n3,four\n")
    job = server.ended(accepted.json()["id"])
    assert (job["status"], job["error"]["code"]) == ("failed", "invalid_input")
    assert "row 1" in job["error"]["detail"]
    roads.check(scatter(10), server.query("roads", scatter(10)))


@pytest.mark.parametrize(
    ("query", "body", "status", "phrase"),
    [
        ("", {"shapes": [POINT], "metrik": "l1"}, 422, "metrik"),
        ("", {"shapes": [POINT], "metric": "l7"}, 422, "metric"),
        ("", {"shapes": [POINT], "name": "../escape"}, 422, "name"),
        ("name=.jobs", {"shapes": [POINT]}, 422, "name"),
        ("format=xlsx", {}, 422, "xlsx"),
        ("", b"", 422, "empty"),
        ("", b"PK\x03\x04", 400, "format="),
    ],
)
def test_a_bad_upload_is_refused_before_it_is_queued(server, query, body, status, phrase):
    response = server.http.post(f"/index?{query}", content=body if isinstance(body, bytes) else json.dumps(body))
    assert (response.status_code, phrase in response.json()["detail"]) == (status, True), response.text
    assert not list(server.models.glob(".work/*"))
