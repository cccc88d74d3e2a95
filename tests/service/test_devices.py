"""What the server makes of a failing GPU. The faults are injected, so no GPU is needed."""

import sys

from tests.service.processes import geocluster
from tests.service.roads import assert_problem, scatter

FAULTY_SERVER = """
import os
from pathlib import Path
from geocluster_core import DeviceError, Index, devices
from geocluster_service.cli import main

load, run = Index.load, Index.run

def load_unless_huge(path, **options):
    if path.parent.name == "huge":
        raise DeviceError("out of GPU memory")
    return load(path, **options)

def run_unless_seven(index, request, **options):
    if request.options.k == 7:
        raise DeviceError("out of GPU memory")
    return run(index, request, **options)

Index.load, Index.run = load_unless_huge, run_unless_seven
devices.healthy = lambda: not Path(os.environ["GEOCLUSTER_MODELS"], "lost").exists()
main()
"""


def test_asking_for_a_gpu_that_is_not_there_fails_at_start(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
    result = geocluster("serve", "--device", "cuda", models=tmp_path, port=0)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith("error: cannot use device cuda: ")


def test_a_full_gpu_fails_one_load_or_request_and_a_lost_one_fails_liveness(launch, roads):
    for name in ("huge", "roads"):
        roads.publish(launch.models, name)
    server = launch.server(command=[sys.executable, "-c", FAULTY_SERVER])
    points = scatter(5)
    assert_problem(server.query("huge", points), 503, "index_unavailable", "GPU memory")
    assert_problem(server.query("roads", points, k=7), 503, "device_error", "GPU memory")
    roads.check(points, server.query("roads", points))
    assert server.http.get("/healthz").status_code == 200
    (launch.models / "lost").touch()
    assert_problem(server.http.get("/healthz"), 503, "device_error")
