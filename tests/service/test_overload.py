import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from geocluster_core import Index, Shapes
from geocluster_service.builds import local
from geocluster_service.store import Store
from tests.service.processes import Launcher, eventually
from tests.service.roads import NPY, assert_problem, npy, post_npy, publish_slow, records_of, scatter

CAPACITY = 400_000
MB = 2**20


@pytest.fixture(scope="module")
def server(tmp_path_factory, roads):
    with closing(Launcher(tmp_path_factory.mktemp("overload"))) as launcher:
        roads.publish(launcher.models, "roads")
        publish_slow(launcher.models, "slow")
        yield launcher.server(max_queued_points=CAPACITY, threads=1)


def start_endless_query(server):
    """A query that would take minutes, on a connection that the caller closes."""
    body, before = npy(np.zeros((1_000_000, 2))), server.metric("batches_total")
    head = b"POST /query?index=slow HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/x-npy\r\n"
    connection = server.connect()
    connection.sendall(head + b"content-length: %d\r\n\r\n" % len(body) + body)
    eventually(lambda: server.metric("batches_total") > before)
    return connection


def test_a_huge_query_lets_small_ones_through_and_is_dropped_when_its_client_leaves(server, roads):
    with start_endless_query(server):
        for count in (1, 1000, 1):
            roads.check(scatter(count), server.query("roads", scatter(count)))
        refused = post_npy(server.http, scatter(100_000), index="roads")
        assert_problem(refused, 503, "overloaded")
        assert refused.headers["retry-after"] == "1"
        assert server.metric("queued_requests") == 1
    eventually(lambda: server.metric("errors_total", code="client_left") == 1)
    assert server.metric("queued_points") == 0
    assert post_npy(server.http, scatter(100_000), index="roads").status_code == 200


@pytest.mark.parametrize(("count", "seconds"), [(1, "0"), (200_000, "0.2")])
def test_a_query_past_its_deadline_is_dropped(server, count, seconds):
    before = server.metric("batch_points_sum")
    headers = NPY | {"x-timeout": seconds}
    response = server.http.post("/query?index=slow", content=npy(np.zeros((count, 2))), headers=headers)
    assert_problem(response, 503, "deadline_exceeded")
    assert server.metric("batch_points_sum") - before < count


def test_at_five_times_capacity_every_response_is_right_or_a_503(server, roads, long_form):
    points, k = scatter(10_000), 5
    body = npy(points)
    right = post_npy(server.http, body, index="roads", k=k)
    np.testing.assert_allclose(records_of(right)["distance"][:500], np.sort(roads.distances(points[:500]))[:, :k])
    until = time.monotonic() + (60 if long_form else 2)
    statuses = Counter()

    def client():
        with server.client() as http:
            while time.monotonic() < until or not statuses[503]:
                response = post_npy(http, body, index="roads", k=k)
                statuses[response.status_code] += 1
                if response.content != right.content:
                    assert_problem(response, 503, "overloaded")

    clients = 5 * CAPACITY // (len(points) * k)
    before = peak = server.memory()
    with ThreadPoolExecutor(clients) as threads:
        running = [threads.submit(client) for _ in range(clients)]
        while not any(each.done() for each in running):
            peak = max(peak, server.memory())
            roads.check(points[:1], server.query("roads", points[:1]))
            time.sleep(0.05)
        for each in running:
            each.result()
    print(f"{dict(statuses)}, memory grew by {(peak - before) / MB:.0f} MB")
    assert statuses[200]
    assert peak - before < 100 * MB
    assert post_npy(server.http, body, index="roads", k=k).content == right.content
    eventually(lambda: server.metric("queued_points") == 0)


def test_fifty_swaps_under_load_fail_no_request_and_leak_no_memory(server):
    """Even versions are a line at y = 0 and odd ones at y = 1, each of megabytes."""
    x = np.arange(100_000.0)
    starts = [np.column_stack([x, np.full_like(x, y)]) for y in (0, 1)]
    indexes = [Index.build(Shapes.segments(a, a + np.array([1, 0])), effort="quick") for a in starts]
    stopping = threading.Event()

    def swap(version):
        local.publish(Store(server.models), "swapped", indexes[version % 2], 0.0)
        assert server.http.get("/index/swapped").json()["version"] == version
        return server.memory()

    def client(count):
        versions = set()
        while not stopping.wait(0.01):
            answer = server.query("swapped", [[5.5, 10]] * count).json()
            assert answer["distances"] == [[10 - answer["version"] % 2]] * count
            versions.add(answer["version"])
        return versions

    swap(1)
    with ThreadPoolExecutor() as threads:
        running = [threads.submit(client, count) for count in (1, 5000)]
        try:
            memory = [swap(version) for version in range(2, 52)]
        finally:
            stopping.set()
        assert all(len(each.result()) > 1 for each in running)
    growth = min(memory[-10:]) - max(memory[:10])
    print(f"an index of {indexes[0].info.bytes / MB:.0f} MB; memory grew by {growth / MB:.0f} MB")
    assert growth < 5 * indexes[0].info.bytes
