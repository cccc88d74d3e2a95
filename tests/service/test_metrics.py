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
