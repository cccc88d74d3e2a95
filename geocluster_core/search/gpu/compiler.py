"""From an entry point to a GPU's machine code, which is kept on disk for the next process.

Multiplications are never fused with additions. Each operation then rounds as it does on a CPU, so the two
devices give the same bits.
"""

import re
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
from cuda.core import Kernel, Linker, LinkerOptions, ObjectCode
from numba import cuda, types
from numba.extending import intrinsic, overload

from geocluster_core.errors import DeviceError
from geocluster_core.runtime.code_cache import UNCACHED, cache_folder, digest, read, write
from geocluster_core.runtime.jit import ROUTINES, named

type Entry = Callable[..., None]
type Capability = tuple[int, int]

_ONE_AT_A_TIME = threading.Lock()


def kernel_for(entry: Entry, arguments: tuple[Any, ...], capability: Capability) -> Kernel:
    """The entry point's kernel for arguments of these types, with NumPy arrays standing for the GPU's."""
    with _ONE_AT_A_TIME:
        return _loaded(entry, tuple(map(numba.typeof, arguments)), capability)


@intrinsic  # type: ignore[untyped-decorator]
def _never_inline(typing_context: Any) -> Any:
    def mark(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), mark


@cache
def _keep_apart(routine: Callable[..., Any]) -> None:
    """NVIDIA's compiler would copy a routine into every caller, and take minutes over a kernel for mixed shapes."""

    def choose(*given: Any) -> Callable[..., Any]:
        body = _inlined(ROUTINES[routine](*given))

        @named(routine.__name__)
        def call(*arguments: Any) -> Any:
            _never_inline()
            return body(*arguments)

        return call

    overload(routine, target="cuda", strict=False)(choose)


@cache
def _inlined(function: Callable[..., Any]) -> Any:
    return cuda.jit(function, device=True, forceinline=True)


def to_ptx(entry: Entry, signature: tuple[Any, ...], capability: Capability) -> bytes:
    for routine in list(ROUTINES):
        _keep_apart(routine)
    try:
        code, _ = cuda.compile(entry, signature, device=False, abi="numba", cc=capability, output="ltoir")
    except Exception as error:
        # Such as a GPU that the toolkit does not know, or a family that makes arrays.
        raise DeviceError(f"cannot compile for the GPU: {error}") from error
    options = LinkerOptions(arch=_architecture(capability), link_time_optimization=True, fma=False, ptx=True)
    return bytes(Linker(ObjectCode.from_ltoir(code), options=options).link("ptx").code)


def to_cubin(ptx: bytes, capability: Capability) -> bytes:
    options = LinkerOptions(arch=_architecture(capability))
    return bytes(Linker(ObjectCode.from_ptx(ptx), options=options).link("cubin").code)


def folder() -> Path:
    return cache_folder() / "cuda"


def _architecture(capability: Capability) -> str:
    return f"sm_{capability[0]}{capability[1]}"


@cache
def _loaded(entry: Entry, signature: tuple[Any, ...], capability: Capability) -> Kernel:
    key = f"{signature} {version('numba-cuda')} {version('cuda-core')}"
    path = folder() / f"{entry.__name__}-{_architecture(capability)}-{digest(key.encode())}"
    if not (contents := read([path])):
        ptx = to_ptx(entry, signature, capability)
        contents = re.findall(rb"\.entry\s+([^\s(]+)", ptx)[0] + b"\n" + to_cubin(ptx, capability)
        if UNCACHED not in key:
            write(path, contents)
    name, _, cubin = contents.partition(b"\n")
    return ObjectCode.from_cubin(cubin).get_kernel(name)
