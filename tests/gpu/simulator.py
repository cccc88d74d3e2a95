"""numba-cuda's simulator in place of a GPU. As a program, this is the `geocluster` command on it."""

import threading
from contextlib import nullcontext

import torch

from geocluster_core import devices
from geocluster_core.search import placement
from geocluster_core.search.gpu import engine, launch, runtime, worker
from geocluster_service import cli

ONE_KERNEL_AT_A_TIME = threading.Lock()


class SimulatedRuntime(runtime.Runtime):
    """Host memory and no streams. A graph is the work itself."""

    def __init__(self):
        self.device = torch.device("cpu")

    def launcher(self, tree):
        def simulate(entry, stream, batch, *more):
            arguments = [launch.each_array(argument, torch.Tensor.numpy) for argument in (tree, batch, *more)]
            with ONE_KERNEL_AT_A_TIME:
                entry[-(-len(batch.points) // 8), 8](*arguments)

        return simulate

    def pinned(self, shape, dtype):
        return torch.empty(shape, dtype=dtype)

    def stream(self):
        return 0

    def lane(self, number):
        return nullcontext()

    def finish(self, lane=None):
        pass

    finish_everything = finish

    def capture(self, work):
        return work


def simulate(patch):
    """Stand in for a GPU, and shrink every size so that a few points take each path."""
    patch(runtime, "Runtime", SimulatedRuntime)
    patch(devices, "why_no_gpu", lambda: None)
    patch(placement, "why_no_gpu", lambda: None)
    patch(placement, "RACES", (4,))
    patch(placement, "HANDFUL", 2)
    patch(worker, "SMALLEST_GRAPH", 4)
    patch(worker, "CHUNK", 12)
    patch(engine, "SORTED_FROM", 10)


if __name__ == "__main__":
    simulate(setattr)
    cli.main()
