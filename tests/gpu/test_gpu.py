"""The CUDA kernels: their answers in the simulator and on hardware, and their launches against a stand-in driver."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from geocluster_core import DeviceError, Index, InputError, Shapes, family
from geocluster_core.devices import why_no_gpu
from geocluster_core.request import check_range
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
def test_every_kernel_compiles_for_an_h100_and_gets_what_numba_cuda_would_pass(shapes, monkeypatch):
    from tests.gpu.rehearsal import Rehearsal

    shapes = shapes()
    index = Index.build(shapes, effort="quick", device="cpu", metric="l1" if shapes.family else "l2")
    rehearsal = Rehearsal(monkeypatch)
    rehearsal.launch_every_kernel(index)
    assert len({ours.kernel for ours, _ in rehearsal.launches}) == 7
    for ours, theirs in rehearsal.launches:
        assert ours.kernel.startswith(b"\x7fELF")
        assert ours == theirs


@pytest.mark.parametrize(
    ("point", "geographic", "message"),
    [([1, np.nan], False, "NaN"), ([-np.inf, 0], False, "infinite"), ([120, -91], True, "degrees")],
)
def test_a_tensors_points_are_checked(point, geographic, message):
    check_range(torch.tensor([[120.0, 0.0]] * 3, dtype=torch.float64), geographic)
    with pytest.raises(InputError, match=f"point 1: .*{message}"):
        check_range(torch.tensor([[0, 0], point, [5, 5]], dtype=torch.float64), geographic)
