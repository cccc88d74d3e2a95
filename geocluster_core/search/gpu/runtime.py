"""GPU memory, streams and graphs, which torch owns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from geocluster_core.errors import DeviceError
from geocluster_core.search.gpu.launch import Launcher
from geocluster_core.search.tree import Tree

LANES = 3


class Runtime:
    """One GPU. A *lane* is a stream of our own; work outside a lane runs on the caller's stream."""

    def __init__(self) -> None:
        self.device = torch.device("cuda", torch.cuda.current_device())
        self._lanes = [torch.cuda.Stream(self.device) for _ in range(LANES)]  # type: ignore[no-untyped-call]

    def launcher(self, tree: Tree) -> Callable[..., None]:
        return Launcher(tree)

    def pinned(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, pin_memory=True)

    def stream(self) -> int:
        return int(torch.cuda.current_stream(self.device).cuda_stream)

    @contextmanager
    def lane(self, number: int) -> Iterator[None]:
        with torch.cuda.stream(self._lanes[number % LANES]):
            yield

    def finish(self, lane: int | None = None) -> None:
        """Wait for a lane, or for the current stream."""
        (torch.cuda.current_stream(self.device) if lane is None else self._lanes[lane % LANES]).synchronize()

    def finish_everything(self) -> None:
        torch.cuda.synchronize(self.device)

    def capture(self, work: Callable[[], None]) -> Callable[[], None]:
        """Record `work`, whose kernels are already compiled, as a graph that replays in one launch."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            work()
        return graph.replay


@contextmanager
def memory_guard() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DeviceError("the GPU is out of memory") from error
