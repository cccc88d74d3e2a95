"""The CUDA kernels: their answers in the simulator and on hardware, and their types through the compiler."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from geocluster_core import DeviceError, Index, Shapes, family
from geocluster_core.devices import why_no_gpu
from geocluster_core.search.batch import OPEN_SIEVE, Batch
from geocluster_core.search.describe import Details, describe
from tests.core.scenes import scatter

pytest.importorskip("numba_cuda", reason="the gpu extra is not installed")


def run_agreement(**variables):
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-W", "ignore", Path(__file__).with_name("agreement.py")]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


def test_the_simulator_agrees_with_the_cpu():
    run_agreement(NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.skipif(why_no_gpu() is not None, reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu():
    run_agreement()


@pytest.mark.skipif(why_no_gpu() is None, reason="there is a GPU")
def test_asking_for_a_missing_gpu_says_why():
    with pytest.raises(DeviceError, match=f"cannot use device cuda: {why_no_gpu()}"):
        Index.build(Shapes.points([[0, 0]]), device="cuda")


@family(dimensions=2, parameters=2, true_distance=True, metric="l1")
def crossroads(shape, point):
    return abs(point[0] - shape[0]) + abs(point[1] - shape[1])


@pytest.mark.parametrize(
    "shapes",
    [
        pytest.param(lambda: Shapes.from_records(scatter(["polygon", "ball"], 2, 4)), id="every 2D kind"),
        pytest.param(lambda: Shapes.from_records(scatter(["convex", "ball"], 3, 4)), id="every 3D kind"),
        pytest.param(lambda: Shapes.points([[0, 0]], crs=4326), id="the Earth"),
        pytest.param(lambda: Shapes.custom(crossroads, [[0, 0]]), id="a family"),
    ],
)
def test_every_kernel_compiles_to_ptx(shapes, monkeypatch):
    from numba import cuda

    from geocluster_core.search.gpu import kernels

    # numba-cuda asks the current device what to compile a callee for.
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    shapes = shapes()
    tree = Index.build(shapes, effort="quick", device="cpu", metric="l1" if shapes.family else "l2").tree
    floats, longs, ints = (np.empty((2, 2), dtype) for dtype in (float, np.int64, np.int32))
    batch, order = Batch(floats, 0, 1.0, 0.0, 1, longs, floats, ints), ints[0]
    details = Details(np.empty((2, 2, 2)), longs, floats, True)
    launches = {kernels.drive_descent: [order], kernels.count_buckets: [order] * 2, kernels.fill_buckets: [order] * 3}
    launches |= {
        driver: [details if search is describe else OPEN_SIEVE, order] for search, driver in kernels.DRIVERS.items()
    }
    for entry, more in launches.items():
        ptx, _ = cuda.compile_ptx(entry.py_func, tuple(map(numba.typeof, (tree, batch, *more))), cc=(9, 0))
        assert ".visible .entry" in ptx
