"""How plain Python functions become machine code.

A `kernel` or a `routine` allocates nothing and is written once: Numba compiles it into whichever CPU
or CUDA driver calls it, and the interpreter can run it too. A `compiled` function is a CPU entry point.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload

from geocluster_core.runtime.code_cache import FunctionCache
from geocluster_core.runtime.lane_type import Lanes
from geocluster_core.runtime.pipeline import EntryCompiler, KernelCompiler

# Without the runtime (`_nrt`), passing an array costs no reference counting. So a kernel must never
# return an array to a `compiled` function, which would release it once too often.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": KernelCompiler}
# The `compiled` functions that have been imported, by their full names.
ENTRY_POINTS: dict[str, Any] = {}
# Each function that is not to be inlined, and what chooses its code.
ROUTINES: dict[Callable[..., Any], Callable[..., Any]] = {}


def chosen_by_type[Function: Callable[..., Any]](
    function: Function, choose: Callable[..., Any], inline: bool = True
) -> Function:
    """In compiled code, replace `function` with what `choose` returns for the types of its arguments."""
    overload(function, jit_options={**OPTIONS, "forceinline": inline}, strict=False)(choose)
    if not inline:
        ROUTINES[function] = choose
    return function


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from compiled code, where it is inlined."""
    return chosen_by_type(function, lambda *_: function)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that is too long, or too rarely needed, to copy into each caller."""
    return chosen_by_type(function, lambda *_: function, inline=False)


def named[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """Name a closure. Numba links by name, so two cached closures that share one could be confused."""

    def rename(function: Function) -> Function:
        function.__name__ = function.__qualname__ = name
        return function

    return rename


def _cast(name: str, to: Any) -> Callable[[Any], int]:
    """A conversion of a lone integer. Lanes stay as they are."""
    convert, keep = named(name)(lambda number: to(number)), named(name)(lambda number: number)
    return chosen_by_type(convert, lambda number: keep if isinstance(number, Lanes) else convert)


# An unsigned index is not tested for being negative, which matters in the tightest loops.
unsigned, signed = _cast("unsigned", np.uint64), _cast("signed", np.int64)


def method(name: str) -> Callable[..., Any]:
    """A kernel that calls the method `name` of whichever class of named tuple it is given."""
    return chosen_by_type(
        named(name)(lambda value, *rest: getattr(value, name)(*rest)),
        lambda value, *_: getattr(value.instance_class, name),
    )


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of `compiled` functions that may make arrays."""
    overload(function, jit_options={**OPTIONS, "_nrt": True}, strict=False, target="cpu")(lambda *_: function)
    return function


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile for the CPU on first use, keep the result on disk, and run without the GIL."""
    name = f"{function.__module__}.{function.__qualname__}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": EntryCompiler}
    ENTRY_POINTS[name] = dispatcher = numba.njit(**options)(function)
    dispatcher._cache = FunctionCache(name, function.__code__.co_code)
    return cast(Function, dispatcher)
