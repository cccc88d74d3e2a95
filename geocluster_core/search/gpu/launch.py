"""Launching kernels over tensors.

At each launch numba-cuda would work out the type of every array in the tree, and unpack it. That takes longer
than searching millions of points, so here the tree is typed and unpacked once.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from cuda.core import LaunchConfig, Stream, launch
from torch import Tensor

from geocluster_core.search.batch import Batch
from geocluster_core.search.tree import Tree

Nested = TypeVar("Nested")
BLOCK = 128


def each_array(value: Nested, convert: Callable[[Any], Any]) -> Nested:
    """Nested named tuples, with every array or tensor in them converted."""
    converted: Any = value
    if isinstance(value, np.ndarray | Tensor):
        converted = convert(value)
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        converted = value._make(each_array(field, convert) for field in value)
    return converted  # type: ignore[no-any-return]


def parameters(values: tuple[Any, ...]) -> list[int | float]:
    """Values in Numba's calling convention. Tuples are flattened, and an array starts with two unused pointers."""
    flat: list[int | float] = []
    for value in values:
        if isinstance(value, tuple):
            flat += parameters(value)
        elif isinstance(value, int | float):
            flat.append(value)
        else:
            width = value.element_size()
            flat += 0, 0, value.numel(), width, value.data_ptr(), *value.shape
            flat += [stride * width for stride in value.stride()]
    return flat


def _array_like(tensor: Tensor) -> Any:
    return torch.empty((2,) * tensor.ndim, dtype=tensor.dtype, device="cpu").numpy()


class Launcher:
    """Runs entry points on one tree. Tensors must be contiguous, and an entry's arguments must keep their types."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self._tree_parameters, self._libraries = tree, parameters(tree), dict[Any, Any]()

    def __call__(self, entry: Any, stream: int, batch: Batch, *more: Any) -> None:
        """Queue one thread for each point."""
        if entry not in self._libraries:
            arguments = (each_array(argument, _array_like) for argument in (self._tree, batch, *more))
            self._libraries[entry] = entry.compile(tuple(map(entry.typeof_pyval, arguments))).library
        # This also makes the GPU's context current on this thread.
        kernel = self._libraries[entry].get_cufunc().kernel
        config = LaunchConfig(grid=-(-batch.points.shape[0] // BLOCK), block=BLOCK)
        launch(Stream.from_handle(stream), config, kernel, *self._tree_parameters, *parameters((batch, *more)))
