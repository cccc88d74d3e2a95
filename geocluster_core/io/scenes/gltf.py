"""glTF 2, as GLB or as JSON with embedded buffers."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from geocluster_core.errors import InputError, LimitError
from geocluster_core.io.layer import Layer
from geocluster_core.io.scenes.gltf_accessors import Arrays
from geocluster_core.io.scenes.gltf_document import Primitive
from geocluster_core.io.scenes.gltf_nodes import Placed, instance_count, instance_matrices, placed_nodes
from geocluster_core.io.scenes.objects import SceneObject, distinct_names
from geocluster_core.io.scenes.polygons import check_indices, strip_triangles
from geocluster_core.io.scenes.rows import NO_VERTICES, batch_of
from geocluster_core.runtime.arrays import Floats, Ints

POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = range(7)
# Nodes and instances repeat a mesh, so a small file can ask for any amount.
LIMITS = {"triangles and points": 100_000_000, "vertices": 300_000_000, "lines": 10_000_000, "primitives": 2_000_000}

type Weights = tuple[float, ...]


def read_objects(path: Path) -> list[SceneObject]:
    arrays = Arrays(path)
    meshes: dict[tuple[int, Weights], SceneObject] = {}
    objects = []
    for placed in _nodes(arrays):
        key = placed.mesh, _weights(arrays, placed)
        if key not in meshes:
            meshes[key] = _mesh(arrays, *key)
        mesh = meshes[key]
        if len(mesh.triangles) or mesh.lines or len(mesh.points):
            for number, matrix in enumerate(instance_matrices(arrays, placed)):
                name = f"{placed.name}_{number}" if placed.node.extensions.instancing else placed.name
                objects.append(_moved(mesh, matrix, name))
    if len(objects) == 1 and not (len(objects[0].triangles) or objects[0].lines):
        return []
    names = distinct_names(item.name for item in objects)
    return [item._replace(name=name) for item, name in zip(objects, names, strict=True)]


def open_vertices(path: Path) -> Layer:
    """The vertices of each node and instance, in their places. Their other attributes are as the file stores them."""
    arrays = Arrays(path)
    nodes = _nodes(arrays)
    _check_attributes(arrays, nodes)
    tables = [table for placed in nodes for table in _vertex_tables(arrays, placed)]
    if not tables:
        raise InputError(NO_VERTICES)
    return Layer.of(pa.concat_tables(tables, promote_options="permissive"), crs="planar")


def _nodes(arrays: Arrays) -> list[Placed]:
    """The nodes to read, once what they declare is seen to be within the limits."""
    nodes = placed_nodes(arrays)
    demands = {mesh: _demand(arrays, mesh) for mesh in {placed.mesh for placed in nodes}}
    totals = sum(
        (demands[placed.mesh] * instance_count(arrays, placed.node) for placed in nodes), np.zeros(len(LIMITS))
    )
    for (subject, limit), total in zip(LIMITS.items(), totals, strict=True):
        if total > limit:
            raise LimitError(f"the scene has {total:,.0f} {subject}, and the limit is {limit:,}")
    return nodes


def _check_attributes(arrays: Arrays, nodes: list[Placed]) -> None:
    """Every row has a column for every attribute of the scene."""
    meshes = {mesh: _sources(arrays, mesh) for mesh in {placed.mesh for placed in nodes}}
    names = {name for primitives in meshes.values() for primitive in primitives for name in primitive.attributes}
    counts = {
        mesh: sum(max(arrays.describe(primitive.attributes["POSITION"]).count, 1) for primitive in primitives)
        for mesh, primitives in meshes.items()
    }
    values = len(names) * sum(counts[placed.mesh] * instance_count(arrays, placed.node) for placed in nodes)
    if values > LIMITS["vertices"]:
        raise LimitError(f"the scene has {values:,} vertex attributes, and the limit is {LIMITS['vertices']:,}")


def _demand(arrays: Arrays, mesh: int) -> Floats:
    """How much of each of `LIMITS` one copy of a mesh takes."""
    pieces = lines = 0
    vertices = {}
    for primitive in _primitives(arrays, mesh):
        count = arrays.describe(primitive.attributes["POSITION"]).count
        corners = count if primitive.indices is None else arrays.describe(primitive.indices).count
        pieces += corners // 3 if primitive.mode == TRIANGLES else corners
        lines += corners // 2 if primitive.mode == LINES else 0
        vertices[_source(primitive)] = count * (1 + len(primitive.targets))
    return np.array([pieces, sum(vertices.values()), lines, len(_primitives(arrays, mesh)) or 1], np.float64)


def _primitives(arrays: Arrays, mesh: int) -> list[Primitive]:
    """The specification has those without positions skipped."""
    return [primitive for primitive in arrays.document.meshes[mesh].primitives if "POSITION" in primitive.attributes]


def _source(primitive: Primitive) -> tuple[int | None, ...]:
    """The same for primitives that share their vertices, as those that differ only in material often do."""
    draco = primitive.extensions.draco
    targets = (target.get("POSITION") for target in primitive.targets)
    return primitive.attributes["POSITION"], draco.buffer_view if draco else None, *targets


def _sources(arrays: Arrays, mesh: int) -> list[Primitive]:
    """One primitive for each set of vertices."""
    return list({_source(primitive): primitive for primitive in _primitives(arrays, mesh)}.values())


def _weights(arrays: Arrays, placed: Placed) -> Weights:
    return placed.node.weights or arrays.document.meshes[placed.mesh].weights


def _positions(arrays: Arrays, primitive: Primitive, weights: Weights) -> Floats:
    positions = arrays.attribute(primitive, "POSITION").astype(np.float64)
    if positions.shape[1:] != (3,):
        raise InputError("a mesh has vertices without three coordinates")
    for target, weight in zip(primitive.targets, weights, strict=False):
        if weight and "POSITION" in target:
            shifts = arrays.floats(target["POSITION"], 3)
            if len(shifts) != len(positions):
                raise InputError("a morph target and its mesh differ in their count of vertices")
            positions += weight * shifts
    return positions


def _mesh(arrays: Arrays, mesh: int, weights: Weights) -> SceneObject:
    triangles: list[Floats] = [np.empty((0, 3, 3))]
    faces: list[Ints] = [np.empty(0, np.int64)]
    points: list[Floats] = [np.empty((0, 3))]
    lines: list[Floats] = []
    sources: dict[tuple[int | None, ...], Floats] = {}
    first_face = 0
    for primitive in _primitives(arrays, mesh):
        if (source := _source(primitive)) not in sources:
            sources[source] = _positions(arrays, primitive, weights)
        vertices, indices, mode = sources[source], arrays.indices(primitive), int(primitive.mode)
        if indices is None or (primitive.extensions.draco and not len(indices)):
            indices = np.arange(len(vertices))
        elif primitive.extensions.draco and mode == TRIANGLE_STRIP:
            mode = TRIANGLES  # Draco gives triangles, whatever went in.
        check_indices(indices, len(vertices))
        if len(indices) % {LINES: 2, TRIANGLES: 3}.get(mode, 1):
            raise InputError(f"a primitive of mesh {mesh} has {len(indices):,} corners, which leaves some over")
        if mode == POINTS:
            points.append(vertices[indices])
        elif mode == LINES:
            lines.extend(vertices[indices.reshape(-1, 2)])
        elif mode in (LINE_LOOP, LINE_STRIP) and len(indices) > 1:
            lines.append(vertices[np.append(indices, indices[0]) if mode == LINE_LOOP else indices])
        elif mode >= TRIANGLES and len(indices) > 2:
            count = len(indices) // 3 if mode == TRIANGLES else len(indices) - 2
            corners, numbers = _triangles(indices, mode)
            triangles.append(vertices[corners])
            faces.append(first_face + numbers)
            first_face += count
    return SceneObject("", np.concatenate(triangles), np.concatenate(faces), lines, np.concatenate(points))


def _triangles(indices: Ints, mode: int) -> tuple[Ints, Ints]:
    """A primitive's triangles, and the number of each."""
    if mode == TRIANGLE_STRIP:
        return strip_triangles(indices, np.array([len(indices)]))
    if mode == TRIANGLE_FAN:
        indices = np.stack([indices[1:-1], indices[2:], np.full(len(indices) - 2, indices[0])], axis=1)
    return indices.reshape(-1, 3), np.arange(indices.size // 3)


def _moved(mesh: SceneObject, matrix: Floats, name: str) -> SceneObject:
    triangles = _transformed(mesh.triangles, matrix)
    if np.linalg.slogdet(matrix[:3, :3]).sign < 0:
        triangles = triangles[:, ::-1]  # A mirror turns the surface inside out.
    lines = [_transformed(line, matrix) for line in mesh.lines]
    return SceneObject(name, triangles, mesh.faces, lines, _transformed(mesh.points, matrix))


def _transformed(points: Floats, matrix: Floats) -> Floats:
    """Not a matrix product, whose rounding may depend on a point's row, and so part the copies of a corner."""
    moved = points[..., :1] * matrix[:3, 0]
    moved += points[..., 1:2] * matrix[:3, 1]
    moved += points[..., 2:] * matrix[:3, 2]
    moved += matrix[:3, 3]
    return moved


def _vertex_tables(arrays: Arrays, placed: Placed) -> Iterator[pa.Table]:
    parts = []
    for primitive in _sources(arrays, placed.mesh):
        positions = _positions(arrays, primitive, _weights(arrays, placed))
        others = [(name, arrays.attribute(primitive, name)) for name in primitive.attributes if name != "POSITION"]
        if any(len(values) != len(positions) for _, values in others):
            raise InputError(f"the attributes of mesh {placed.mesh} differ in length")
        parts.append((positions, [(name, values[:, 0] if values.shape[1] == 1 else values) for name, values in others]))
    for matrix in instance_matrices(arrays, placed):
        for positions, others in parts:
            yield pa.table(batch_of(list(_transformed(positions, matrix).T), others))
