"""Launching kernels over tensors, at once or as the steps of a graph.

At each launch numba-cuda would work out the type of every array in the tree, and unpack it. That takes longer
than searching millions of points, so here the tree is typed and unpacked once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from cuda.core import Kernel, LaunchConfig
from torch import Tensor

from geocluster_core.search.gpu.compiler import Capability, Entry, kernel_for

BLOCK = 128


class Launch(NamedTuple):
    config: LaunchConfig
    kernel: Kernel
    parameters: list[int | float]
    # What the parameters point to.
    arguments: tuple[Any, ...]


def each_array[Nested](value: Nested, convert: Callable[[Any], Any]) -> Nested:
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
        elif value is not None:
            width = value.element_size()
            flat += 0, 0, value.numel(), width, value.data_ptr(), *value.shape
            flat += [stride * width for stride in value.stride()]
    return flat


def _array_like(tensor: Tensor) -> Any:
    return torch.empty((2,) * tensor.ndim, dtype=tensor.dtype, device="cpu").numpy()


class Launcher:
    """Entry points whose first arguments are fixed. Tensors must be contiguous, and arguments keep their types."""

    def __init__(self, capability: Capability, *fixed: Any) -> None:
        self._capability, self._fixed, self._fixed_parameters = capability, fixed, parameters(fixed)
        self._kernels: dict[Entry, Kernel] = {}

    def __call__(self, entry: Entry, threads: int, *arguments: Any) -> Launch:
        if entry not in self._kernels:
            examples = tuple(each_array(argument, _array_like) for argument in (*self._fixed, *arguments))
            self._kernels[entry] = kernel_for(entry, examples, self._capability)
        config = LaunchConfig(grid=-(-threads // BLOCK), block=BLOCK)
        return Launch(config, self._kernels[entry], self._fixed_parameters + parameters(arguments), arguments)
