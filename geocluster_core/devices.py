"""Choosing between the CPU and a GPU. Asking imports torch only where an NVIDIA driver may be present."""

import sys
from ctypes import CDLL
from functools import cache
from importlib.util import find_spec
from typing import get_args

from geocluster_core.errors import DeviceError, InputError
from geocluster_core.options import Device


@cache
def why_no_gpu() -> str | None:
    """What stands in the way of using a GPU, or None if nothing does."""
    if find_spec("numba_cuda") is None:
        return 'numba-cuda is not installed; in the GeoCluster checkout, run: pip install ".[gpu]"'
    try:
        CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    import torch

    if torch.version.cuda is None:
        return "this build of torch has no CUDA support"
    return None if torch.cuda.is_available() else "torch sees no GPU"


def require_device(device: str) -> None:
    if device not in get_args(Device):
        raise InputError(f"device must be one of {', '.join(get_args(Device))}, not {device!r}")
    if device == "cuda" and why_no_gpu():
        raise DeviceError(f"cannot use device cuda: {why_no_gpu()}")


def _in_use() -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and hasattr(torch, "cuda") and torch.cuda.is_initialized())


def gpu_memory() -> int:
    """The bytes of GPU memory that this process holds."""
    return int(sys.modules["torch"].cuda.memory_allocated()) if _in_use() else 0


def healthy() -> bool:
    """False once a GPU in use is lost. CUDA errors of that kind last until the process ends."""
    try:
        if _in_use():
            sys.modules["torch"].cuda.current_stream().query()
    except RuntimeError:
        return False
    return True
