"""The GPU worker, on the devices that the CPU hosts and on hardware, and what happens with no usable GPU."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from geocluster_core import DeviceError, Index, InputError, Shapes
from geocluster_core.build.training.placement import train_on
from geocluster_core.query.request import check_range
from geocluster_core.runtime.devices import only_gpu, why_no_gpu
from tests.core.scenes import scatter
from tests.gpu import hosted
from tests.service.processes import geocluster, program

SUITES = ["agreement.py", "serving.py"]


def run(suite, variables):
    pytest.importorskip("numba_cuda", reason="the gpu extra is not installed")
    command = [sys.executable, "-m", "pytest", "-q", "-x", Path(__file__).with_name(suite)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]


@pytest.mark.parametrize("suite", SUITES)
def test_on_the_hosted_devices(suite, tmp_path):
    program("cc")
    run(suite, hosted.variables(tmp_path))


@pytest.mark.skipif(why_no_gpu() is not None, reason="needs a GPU")
@pytest.mark.parametrize("suite", SUITES)
def test_on_a_gpu(suite):
    run(suite, {})


@pytest.mark.skipif(why_no_gpu() is None, reason="there is a GPU")
def test_asking_for_a_missing_gpu_says_why(tmp_path):
    with pytest.raises(DeviceError, match=f"cannot use device cuda:1: {why_no_gpu()}"):
        Index.build(Shapes.points([[0, 0]]), device="cuda:1")
    result = geocluster("serve", "--device", "cuda", models=tmp_path, port=0)
    assert (result.returncode, result.stderr) == (1, f"error: cannot use device cuda: {why_no_gpu()}\n")


def test_an_unknown_device_is_bad_input():
    with pytest.raises(InputError, match="auto, cpu, cuda or cuda:N, not 'gpu'"):
        Index.build(Shapes.points([[0, 0]]), device="gpu")


@pytest.mark.skipif(why_no_gpu() is None, reason="there is a GPU")
def test_a_gpu_that_torch_sees_but_cannot_use_fails_only_a_build_that_demands_it(monkeypatch):
    shapes = Shapes.from_records(scatter(["segment"], 2, 300))
    expected = Index.build(shapes, device="cpu").info
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
    assert Index.build(shapes, device="cpu").info == expected
    with pytest.warns(UserWarning, match="training runs on the CPU"):
        assert Index.build(shapes).info == expected
    with pytest.raises(DeviceError, match="training on the GPU failed"):
        train_on("cuda", lambda: torch.zeros(1, device="cuda"))


@pytest.mark.parametrize(
    ("visible", "device", "seen"), [(None, "cuda:2", "2"), ("5,3", "cuda:1", "3"), ("5", "auto", None)]
)
def test_a_build_process_sees_only_the_gpu_that_was_named(monkeypatch, visible, device, seen):
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    assert only_gpu(device).get("CUDA_VISIBLE_DEVICES") == seen


@pytest.mark.parametrize(
    ("point", "geographic", "message"),
    [([1, np.nan], False, "NaN"), ([-np.inf, 0], False, "infinite"), ([120, -91], True, "degrees")],
)
def test_a_tensors_points_are_checked(point, geographic, message):
    check_range(torch.tensor([[120.0, 0.0]] * 3, dtype=torch.float64), geographic)
    with pytest.raises(InputError, match=f"point 1: .*{message}"):
        check_range(torch.tensor([[0, 0], point, [5, 5]], dtype=torch.float64), geographic)
