"""Exact nearest-shape queries in 2D, 3D and on the Earth.

Names load on first use, so that a client or a help screen does not pay for Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from geocluster_core.errors import DeviceError, IndexFileError, InputError, LimitError

if TYPE_CHECKING:
    from geocluster_core.index import Index
    from geocluster_core.inputs import Shapes
    from geocluster_core.results import Found, Pairs, Within
    from geocluster_core.shapes.families import family

__all__ = [
    "DeviceError",
    "Found",
    "Index",
    "IndexFileError",
    "InputError",
    "LimitError",
    "Pairs",
    "Shapes",
    "Within",
    "family",
]

_MODULES = {
    "Found": "results",
    "Index": "index",
    "Pairs": "results",
    "Shapes": "inputs",
    "Within": "results",
    "family": "shapes.families",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
