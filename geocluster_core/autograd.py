"""Distances that torch can differentiate.

A distance is a minimum over the points of a shape, so its gradient is that of the distance to the closest point, held
still. On a mesh that point is held by its barycentric weights, and so moves with the vertices.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from geocluster_core.errors import InputError
from geocluster_core.index import Index
from geocluster_core.inputs import Shapes
from geocluster_core.results import Found
from geocluster_core.shapes import checks

__all__ = ["distance", "point_to_mesh"]

# Each corner of a face that only pads a batch.
PADDING = -1


def distance(index: Index, points: Any, *, k: int | None = None, squared: bool = False, **options: Any) -> Tensor:
    """The L2 distance from points of shape (..., dimensions) to their nearest shapes, with their dtype and device.

    The options are those of `Index.query`. With `k`, the result has a last axis of that length. The gradient is zero
    where the distance is zero, and where it is infinite because nothing matches.
    """
    _check_options(index, options)
    points = _as_floats(points, "points")
    flat, width = _flattened(points, index.info.dimensions), 1 if k is None else k
    found = index.query(flat, width, fields=["closest"], **options)
    distances = _attached(found, flat, flat[:, None].expand(-1, width, -1), squared)
    return distances.reshape(points.shape[:-1] + (() if k is None else (k,)))


def point_to_mesh(
    points: Any,
    vertices: Any,
    faces: Any,
    *,
    signed: bool = False,
    squared: bool = False,
    max_distance: float | None = None,
) -> Tensor:
    """As `distance`, to a mesh whose vertices have gradients too. Each call builds an index, and searches on the CPU.

    Vertices of shape (batch, v, 3) are a mesh for each of the points' first axis. Faces are then shared, or have the
    shape (batch, f, 3) and may be padded with rows of -1.
    """
    device = next((given.device for given in (points, vertices) if isinstance(given, Tensor)), None)
    points, vertices = _as_floats(points, "points").to(device), _as_floats(vertices, "vertices").to(device)
    faces = checks.numbers(faces, "faces")
    options = {"signed": signed, "max_distance": max_distance}
    if vertices.ndim != 3:
        return _to_one_mesh(points, vertices, faces, squared, options)
    if points.ndim < 3 or len(points) != len(vertices) or (faces.ndim == 3 and len(faces) != len(vertices)):
        raise InputError(
            f"a batch of {len(vertices)} meshes needs points of shape ({len(vertices)}, n, 3) and faces of shape (f, 3)"
            f" or ({len(vertices)}, f, 3), not {tuple(points.shape)} and {faces.shape}"
        )
    each = [own[(own != PADDING).any(axis=1)] for own in faces] if faces.ndim == 3 else [faces] * len(vertices)
    distances = [_to_one_mesh(*mesh, squared, options) for mesh in zip(points, vertices, each, strict=True)]
    return torch.stack(distances) if distances else points.sum(-1)


def _to_one_mesh(points: Tensor, vertices: Tensor, faces: Any, squared: bool, options: dict[str, Any]) -> Tensor:
    shapes = Shapes.mesh(vertices.double(), faces)
    if not len(faces):
        raise InputError("the mesh has no faces")
    index = Index.build(shapes, effort="quick", device="cpu", progress=lambda stage, fraction: None)
    flat = _flattened(points, vertices.shape[1])
    found = index.query(flat, fields=["closest", "part", "barycentric"], **options)
    corners = torch.tensor(faces, device=flat.device).long()[torch.as_tensor(found.part, device=flat.device)]
    weights = torch.as_tensor(found.barycentric).nan_to_num().to(vertices)
    offsets = flat[:, None] - (weights[..., None] * vertices[corners]).sum(-2)
    return _attached(found, flat, offsets, squared).reshape(points.shape[:-1])


def _check_options(index: Index, options: dict[str, Any]) -> None:
    if index.info.on_earth:
        raise InputError("distances on the Earth have no gradients: project the shapes and the points to a planar crs")
    if (metric := options.get("metric") or index.info.metric) not in ("l2", 2):
        raise InputError(f'only L2 distances have gradients, not {metric!r:.40}: pass `metric="l2"`')
    for name in ("crs", "fields"):
        if name in options:
            raise InputError(f"the `{name}` option does not apply to a distance with gradients")


def _as_floats(given: Any, name: str) -> Tensor:
    """Whatever is not yet a tensor of floats becomes one of float64."""
    if isinstance(given, Tensor):
        return given if given.is_floating_point() else given.double()
    return torch.tensor(checks.numbers(given, name))


def _flattened(points: Tensor, dimensions: int) -> Tensor:
    if points.shape[-1:] != (dimensions,):
        raise InputError(f"points must have shape (..., {dimensions}), not {tuple(points.shape)}")
    return points.reshape(-1, dimensions)


def _attached(found: Found, points: Tensor, offsets: Tensor, squared: bool) -> Tensor:
    """The distances, as functions of `offsets`, which change as the points' offsets from `closest` do."""
    distances, closest = (torch.as_tensor(column, device=points.device) for column in (found.distances, found.closest))
    away = points.detach().double()[:, None] - closest
    slopes = 2 * away if squared else away * (distances.sign() / away.norm(dim=-1))[..., None]
    slopes = torch.where(slopes.isfinite() & (distances != 0)[..., None], slopes, 0)
    values = (distances.square() if squared else distances).to(points.dtype)
    attached: Tensor = _WithSlopes.apply(offsets, values, slopes.to(offsets.dtype))
    return attached


class _WithSlopes(torch.autograd.Function):
    """Values whose gradients are known. Second derivatives need the shapes' curvature, so they are an error."""

    @staticmethod
    def forward(context: Any, offsets: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
        context.save_for_backward(slopes)
        return values.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, incoming: Tensor) -> tuple[Tensor, None, None]:
        (slopes,) = context.saved_tensors
        # An infinite distance may have made the incoming gradient infinite too.
        return torch.where(slopes == 0, 0, incoming[..., None] * slopes), None, None
