"""The outlines and insides of circles and capsules on the Earth, in degrees."""

from collections.abc import Iterator

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints
from geocluster_core.shapes.earth import places_of
from geocluster_core.shapes.kinds.cap import HOLLOW, JOINED, RADIUS


def marks_of_caps(geometry: Floats, corners: int) -> Iterator[tuple[Floats, Ints]]:
    """Segments, and then triangles, each with the cap that it belongs to. A rim has about so many `corners`.

    A rim that crosses the antimeridian runs off the map there. One that goes around a pole is filled up to the pole.
    """
    rims, drawn = _rims(geometry, corners // 2 + 1)
    edges = np.stack([rims[:, :-1], rims[:, 1:]], axis=2)
    is_polar = np.abs(rims[:, -1, 0] - rims[:, 0, 0]) > 180
    edges[is_polar, ..., 0] -= 360 * np.round(edges[is_polar, ..., 0].mean(axis=2, keepdims=True) / 360)
    owners, is_solid = np.indices(drawn.shape)[0], geometry[:, HOLLOW] == 0
    yield edges[drawn], owners[drawn]

    fans, caps = edges[is_solid & ~is_polar], edges[is_solid & is_polar]
    hubs = np.broadcast_to(fans.mean(axis=(1, 2), keepdims=True), fans[:, :, :1].shape)
    yield np.concatenate([fans, hubs], axis=2).reshape(-1, 3, 2), owners[is_solid & ~is_polar].ravel()
    tops = np.stack([caps[..., 0], np.copysign(90, caps[..., 1])], axis=3)
    strips = np.concatenate([caps, tops], axis=2)[:, :, [[0, 1, 3], [0, 3, 2]]]
    yield strips.reshape(-1, 3, 2), owners[is_solid & is_polar].repeat(2)


def _rims(geometry: Floats, each_end: int) -> tuple[Floats, Flags]:
    """Each cap's closed ring of places, and which of its edges are outline. A joined end is cut straight across."""
    import pyproj

    earth = pyproj.Geod(ellps="WGS84")
    start, stop = (places_of(np.ascontiguousarray(geometry[:, at : at + 3])) for at in (0, 3))
    ahead, back, _ = earth.inv(*start.T, *stop.T)
    turns, joined = np.linspace(-90, 90, each_end), geometry[:, JOINED : JOINED + 2, None] != 0
    headings = np.stack([ahead, back], axis=1)[..., None] + 180 + np.where(joined, np.copysign(90, turns), turns)
    ends = np.stack([start, stop], axis=1)[:, :, None]
    x, y, headings, radii = np.broadcast_arrays(ends[..., 0], ends[..., 1], headings, geometry[:, RADIUS, None, None])
    rims = np.stack(earth.fwd(x, y, headings, radii)[:2], axis=-1).reshape(len(geometry), -1, 2)
    rims = np.concatenate([rims, rims[:, :1]], axis=1)
    rims[..., 0] = np.unwrap(rims[..., 0], period=360)
    rims[..., 0] -= 360 * np.round((rims[:, :1, 0] - start[:, :1]) / 360)
    # The edge that follows an end's last corner is a side, which a circle does not have.
    is_side, has_sides = np.arange(each_end) == each_end - 1, (start != stop).any(axis=1)[:, None, None]
    return rims, np.where(is_side, has_sides, ~joined).reshape(len(geometry), -1)
