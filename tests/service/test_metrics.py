import pytest

from tests.service.processes import eventually
from tests.service.roads import scatter


def test_a_query_is_counted_at_every_stage(server):
    expected = {
        "batch_points_sum": 3,
        "batch_requests_sum": 1,
        "batches_total": 1,
        "engine_seconds_count": 1,
        "queue_wait_seconds_count": 1,
        "errors_total": 1,
    }
    server.query("roads", scatter(3))
    before = {name: server.metric(name) for name in expected}
    answered = server.metric("request_seconds_count", route="/query")
    server.query("roads", scatter(3))
    server.query("rivers", scatter(3))
    assert {name: server.metric(name) - before[name] for name in expected} == expected
    assert server.metric("request_seconds_count", route="/query") == answered + 2
    assert server.metric("index_bytes", index="roads") == server.http.get("/index/roads").json()["info"]["bytes"]


def test_buckets_resolve_tens_of_microseconds_and_clients_cannot_add_labels(server):
    server.query("stranger", [[1, 2]])
    for path in ("/stranger", "/index/stranger", "/jobs/stranger"):
        server.http.get(path)
    text = server.http.get("/metrics").text
    assert "stranger" not in text
    assert 'route="/index/{name}"' in text
    assert all(f'geocluster_engine_seconds_bucket{{le="{step}e-05"}}' in text for step in (1, 2, 3, 5))


def test_edits_are_counted_where_they_are_made_followed_and_checkpointed(launch, roads):
    roads.publish(launch.models, "roads")
    server, replica = launch.server(max_log_bytes=10**6, checkpoint_bytes=10**6), launch.server()
    path, points = "/index/roads/shapes", [{"type": "point", "at": [id_, 0], "id": id_} for id_ in range(4)]
    edit = {"put": points, "delete": ["0-1", "0-2", "0-3"], "patch": [{"id": "0-4", "properties": {"width": 1}}]}
    assert server.http.post(path, json=edit).is_success
    assert server.http.patch(f"{path}/0?ttl=0.01", json={"properties": {}}).is_success
    assert server.http.post(path, json={"put": [{"type": "blob"}]}).status_code == 422

    # Either server may be the one to expire the shape.
    eventually(lambda: sum(each.metric("edited_shapes_total", action="expire") for each in (server, replica)) == 1)
    assert all(each.query("roads", scatter(1), min_revision=3).is_success for each in (server, replica))
    counts = {action: server.metric("edited_shapes_total", action=action) for action in ("put", "delete", "patch")}
    assert counts == {"put": 4, "delete": 3, "patch": 2}
    expected = {
        "edit_seconds_count": 2,
        "commit_edits_sum": 2,
        "queued_edits": 0,
        "index_revision": 3,
        "index_shapes": 300,
        "index_trees": 2,
        # Four roads of three segments each have left the build's 900.
        "index_edited_share": pytest.approx(12 / 900),
        "log_bytes": sum(log.stat().st_size for log in launch.models.glob("roads/*.log")),
        "log_bytes_limit": 10**6,
        "upkeep_failures_total": 0,
    }
    assert {name: server.metric(name) for name in expected} == expected
    assert sum(each.metric("replica_lag_seconds_count") for each in (server, replica)) == 3
    assert (replica.metric("edit_seconds_count"), replica.metric("index_revision", index="roads")) == (0, 3)

    assert server.http.post("/index/roads/compact").status_code == 202
    assert [server.metric("compactions_total", kind=kind) for kind in ("checkpoint", "training")] == [1, 1]
    assert (server.metric("checkpoint_seconds_count"), server.metric("log_bytes")) == (1, 0)
    eventually(lambda: (server.metric("index_edited_share"), server.metric("index_trees")) == (0, 1))
