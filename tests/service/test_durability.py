import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil

from geocluster_service.store import Store
from tests.service.processes import eventually, is_gone
from tests.service.roads import Roads, assert_problem, post_npy, publish_slow, records_of, scatter

POINTS = scatter(20)


def test_accepted_uploads_are_built_in_order_although_the_server_is_killed(launch, roads):
    server = launch.server()
    last = Roads(seed=1)
    ids = [server.upload("a", each.records, wait=False).json()["id"] for each in (roads, last)]
    building = eventually(server.build_process)
    server.kill()
    eventually(lambda: is_gone(building))
    server.start().ready()
    assert [server.ended(id)["version"] for id in ids] == [1, 2]
    last.check(POINTS, server.query("a", POINTS))
    eventually(lambda: not list(launch.models.glob(".work/*")))


def test_a_canceled_build_is_stopped_and_changes_nothing(server, roads):
    job = server.upload("roads", roads.records[:1], wait=False).json()
    building = eventually(server.build_process)
    building.suspend()
    assert server.job(job["id"])["status"] == "processing"
    assert server.http.delete(f"/jobs/{job['id']}").json()["status"] == "canceled"
    eventually(lambda: is_gone(building))
    assert server.job(job["id"])["status"] == "canceled"
    roads.check(POINTS, server.query("roads", POINTS))


def test_a_full_disk_changes_nothing_that_is_served(launch, roads):
    """A limit on the size of files fails writes as a full disk does, and the build process inherits it."""
    roads.publish(launch.models, "a")
    server = launch.server()
    process = psutil.Process(server.child.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (30_000, resource.RLIM_INFINITY))
    assert_problem(server.upload("a", roads.records), 507, "disk_full")
    fits_until_built = {"type": "polyline", "points": [[x, x % 2] for x in range(2000)]}
    assert_problem(server.upload("a", [fits_until_built]), 507, "disk_full")
    assert server.metric("jobs", status="failed") == 1
    roads.check(POINTS, server.query("a", POINTS))
    assert not list(launch.models.glob(".work/*"))


def test_a_damaged_file_takes_down_only_its_own_index(launch, roads):
    store = Store(launch.models)
    for name in ("good", "cut", "cut", "lost", "garbled"):
        roads.publish(launch.models, name)
    store.current_path("cut").write_bytes(store.current_path("cut").read_bytes()[:-100])
    store.current_path("lost").unlink()
    (launch.models / "garbled" / "pointer.json").write_text("[]")
    server = launch.server()

    roads.check(POINTS, server.query("good", POINTS))
    for name in ("cut", "lost", "garbled"):
        assert_problem(response := server.query(name, POINTS), 503, "index_unavailable", name)
        assert str(launch.models) not in response.text
    states = {state["name"]: state["status"] for state in server.http.get("/index").json()["indexes"]}
    assert states == {"good": "ready", "cut": "unavailable", "lost": "unavailable", "garbled": "unavailable"}
    assert server.metric("index_failures") == 3

    assert server.http.post("/index/cut/rollback").json()["status"] == "ready"
    roads.check(POINTS, server.query("cut", POINTS))
    state = server.http.post("/index/cut/rollback").json()
    assert (state["version"], state["error"]["code"]) == (1, "bad_index_file")
    roads.check(POINTS, server.query("cut", POINTS))


def test_a_query_finishes_on_its_version_through_a_swap_and_a_sigterm(launch, roads):
    publish_slow(launch.models, "slow", radius=1)
    publish_slow(launch.models, "slow", radius=2)
    server = launch.server()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(server.upload, "a", roads.records)
        eventually(server.build_process).suspend()
        query = threads.submit(post_npy, server.http, np.zeros((10_000, 2)), index="slow")
        eventually(lambda: server.metric("batches_total"))
        assert server.http.post("/index/slow/rollback").json()["version"] == 1
        assert not query.done()
        assert server.stop(signal.SIGTERM) == 0

    assert query.result().headers["x-index-version"] == "2"
    np.testing.assert_allclose(records_of(query.result())["distance"], 2)
    assert waiting.result().status_code == 202
    job = server.start().ready().ended(waiting.result().json()["id"])
    assert (job["status"], job["attempts"]) == ("succeeded", 1)
