"""Launches that stop just short of the driver: numba-cuda really compiles, links and packs the arguments."""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import Mock

import numpy as np
import torch
from numba import cuda
from numba.cuda.cudadrv import devices, driver

from geocluster_core.search.batch import OPEN_SIEVE, Batch
from geocluster_core.search.describe import Details, describe
from geocluster_core.search.engine import SEARCHES
from geocluster_core.search.gpu import engine, launch, runtime

STREAM = 0x1000
# How cuda.core passes Python's numbers.
C_TYPES = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}


class Launch(NamedTuple):
    stream: int
    grid: tuple
    block: tuple
    kernel: bytes
    parameters: list


class Context:
    """An H100's, whose loaded kernels are just their binaries."""

    device = SimpleNamespace(compute_capability=(9, 0), id=0)
    create_external_stream = driver.Context.create_external_stream

    def create_module_image(self, cubin, *_):
        return Mock(get_function=lambda name: Mock(kernel=bytes(cubin.code)))


def as_device_array(tensor):
    array = tensor.numpy()
    strides = tuple(stride * array.itemsize for stride in tensor.stride())
    interface = array.__array_interface__ | {"data": (tensor.data_ptr(), False), "strides": strides}
    return cuda.from_cuda_array_interface(interface)


class Rehearsal(runtime.Runtime):
    """`launches` pairs each of ours with numba-cuda's own launch of the same call."""

    def __init__(self, monkeypatch):
        self.device, self._seen = torch.device("cpu"), []
        monkeypatch.setattr(devices._runtime, "get_or_create_context", lambda *_: Context())
        monkeypatch.setattr(devices._runtime, "ensure_context", nullcontext)
        monkeypatch.setattr(cuda.dispatcher, "launch", self._record)
        monkeypatch.setattr(launch, "launch", self._record)
        monkeypatch.setattr(cuda.dispatcher.config, "CUDA_LOW_OCCUPANCY_WARNINGS", False)
        monkeypatch.setattr(engine, "SORTED_FROM", 0)

    def _record(self, stream, config, kernel, *parameters):
        packed = [bytes(C_TYPES[type(value)](value) if type(value) in C_TYPES else value) for value in parameters]
        self._seen.append(Launch(int(stream.handle), config.grid, config.block, kernel, packed))

    @property
    def launches(self):
        return list(zip(self._seen[::2], self._seen[1::2], strict=True))

    def stream(self):
        return STREAM

    def finish(self, lane=None):
        pass

    def launcher(self, tree):
        ours = super().launcher(tree)

        def both(entry, stream, batch, *more):
            ours(entry, stream, batch, *more)
            arguments = [launch.each_array(argument, as_device_array) for argument in (tree, batch, *more)]
            entry[2, launch.BLOCK, cuda.external_stream(stream)](*arguments)

        return both

    def launch_every_kernel(self, index):
        gpu, count = engine.GpuEngine(index.tree, self), launch.BLOCK + 1
        points = torch.zeros((count, index.info.dimensions), dtype=torch.float64)
        batch, sieve = Batch(points, 0, np.inf, 0.0, 1, *gpu.outputs(count, 3)), gpu.upload_sieve(OPEN_SIEVE)
        details = Details(gpu.empty((0, 3, points.shape[1]), torch.float64), batch.rows, batch.distances, True)
        gpu.descend(batch, sieve)
        for search in SEARCHES:
            gpu.launch(search, batch, details if search is describe else sieve)
