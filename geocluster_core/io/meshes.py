"""OBJ, STL, PLY and GLB, through trimesh."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from geocluster_core.errors import InputError, require
from geocluster_core.io.layer import Layer, reading

trimesh = require("trimesh", "files")


class SceneObject(NamedTuple):
    name: str
    vertices: NDArray[np.float64]
    faces: NDArray[np.int64] | None  # None in a point cloud.


def read_scene(path: Path, format: str) -> list[SceneObject]:
    """Each object of the file, in its place in the scene."""
    scene = _load(path, format)
    nodes = scene.graph.nodes_geometry
    objects = []
    # trimesh works through these two formats from the end.
    for node in reversed(nodes) if format in ("obj", "glb") else nodes:
        transform, name = scene.graph[node]
        geometry = scene.geometry[name]
        if not isinstance(geometry, trimesh.Trimesh | trimesh.PointCloud):
            raise InputError(f"the object {node!r} is made of lines, and a scene may hold only surfaces")
        if geometry.vertices.shape[1:] != (3,):
            raise InputError(f"the object {node!r} has vertices without three coordinates")
        # Not `trimesh.transform_points`, which ignores transforms that it finds small.
        vertices = geometry.vertices @ transform[:3, :3].T + transform[:3, 3]
        if format == "stl":
            vertices = _without_noise(vertices)
        faces = getattr(geometry, "faces", None)
        if faces is not None and np.linalg.det(transform) < 0:
            faces = faces[:, ::-1]  # A mirror turns the surface inside out.
        objects.append(SceneObject(str(node), np.asarray(vertices), faces))
    return objects


def _without_noise(vertices: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round to 40 bits of the model's reach, so that a closed STL surface is seen to be closed.

    STL repeats a corner for each face, and CAD programs write it as 0 for one and as 1e-16 for another.
    """
    step = np.spacing(np.abs(vertices).max()) * 2**12
    return np.asarray((vertices / step).round() * step)


def open_vertices(path: Path, format: str) -> Layer:
    """The vertices as rows. A PLY file's keep their order and their other properties."""
    if format != "ply":
        vertices = np.concatenate([item.vertices for item in read_scene(path, format)])
        return Layer.of(pa.table(dict(zip("xyz", vertices.T, strict=True))), crs="planar")
    (geometry,) = _load(path, format).geometry.values()
    element = geometry.metadata["_ply_raw"]["vertex"]
    columns = {name: element["data"][name].reshape(-1) for name in element["properties"]}
    native = {name: values.astype(values.dtype.newbyteorder("=")) for name, values in columns.items()}
    return Layer.of(pa.table(native), crs="planar")


def _load(path: Path, format: str) -> Any:
    """Given bytes and no resolver, trimesh cannot follow a path to a material, texture or buffer."""
    content = io.BytesIO(path.read_bytes())
    with reading(path, format, Exception):  # Its parsers fail in every way on a damaged file.
        scene = trimesh.load_scene(
            content,
            file_type=format,
            process=False,
            skip_materials=True,
            group_material=False,
            split_objects=True,
            merge_primitives=True,
        )
    if not scene.graph.nodes_geometry:
        raise InputError(f"found no vertices in the {format} file")
    for geometry in scene.geometry.values():
        for name, element in geometry.metadata.get("_ply_raw", {}).items():
            _refuse_short_element(name, element)
    return scene


def _refuse_short_element(name: str, element: dict[str, Any]) -> None:
    """trimesh takes what there is of a PLY file in ASCII, whose data it keeps as a dict of columns."""
    columns = element.get("data")
    if isinstance(columns, dict) and any(len(column) < element["length"] for column in columns.values()):
        raise InputError(f"the file is cut short of its {element['length']:,} {name} lines")
