"""Meshes and scans, each read to its format's specification.

Every file is taken for an untrusted upload: no reader opens another file or a URL. Importing this package loads
nothing heavy.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from geocluster_core.errors import InputError
from geocluster_core.io.scenes.dialects import is_headerless
from geocluster_core.io.scenes.objects import SceneObject

if TYPE_CHECKING:
    from geocluster_core.io.layer import Layer

__all__ = ["SceneObject", "is_headerless", "open_vertices", "read_objects"]

_MESH_READERS = {"obj": "obj", "stl": "stl", "ply": "ply", "off": "off", "glb": "gltf", "gltf": "gltf"}
_SCAN_READERS = {"xyz": "xyz", "pts": "xyz", "pcd": "pcd", "las": "las", "laz": "las"}


def read_objects(path: Path, format: str) -> list[SceneObject]:
    """Each object of the file, in its place in the scene. A file that is only a cloud of points has none."""
    import numpy as np

    from geocluster_core.io.layer import reading

    if format in _SCAN_READERS:
        return []
    with reading(path, format, ValueError, OverflowError), np.errstate(all="ignore"):
        objects: list[SceneObject] = _reader(format).read_objects(path)
    for item in objects:
        if not (np.isfinite(item.triangles).all() and np.isfinite(np.concatenate([item.points, *item.lines])).all()):
            raise InputError(f"the object {item.name!r:.60} has a vertex whose coordinates are not finite")
    return objects


def open_vertices(path: Path, format: str, encoding: str | None = None) -> Layer:
    """A row for each vertex, in the file's order. `encoding` is that of XYZ and PTS text."""
    import numpy as np

    from geocluster_core.io.layer import reading

    options = {"encoding": encoding} if format in ("xyz", "pts") else {}
    with reading(path, format, ValueError, OverflowError), np.errstate(all="ignore"):
        layer: Layer = _reader(format).open_vertices(path, **options)
    return layer


def _reader(format: str) -> ModuleType:
    return import_module(f"{__name__}.{(_MESH_READERS | _SCAN_READERS)[format]}")
