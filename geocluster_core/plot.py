"""The paper's Figures 3 and 4 for any index: shapes, centroids and regions, a panel for each level."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from geocluster_core.errors import InputError, require
from geocluster_core.index import Index
from geocluster_core.inspect.drawing import Drawing
from geocluster_core.inspect.levels import clusters_of, lineage, raster, regions_at
from geocluster_core.inspect.survivors import alive, draw_living, living_bounds, untrained
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes.extents import extents_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PANELS_ACROSS, PANEL_INCHES = 3, 4.6
MARKS = {2: 400_000, 3: 120_000}
PIXELS = 700
MARGIN = 0.04
INK = "#14213d"
LIGHT = np.array([0.3, -0.5, 0.81])


class Wall(NamedTuple):
    """A flat cut through space, as pixels: their places and their deepest regions."""

    places: Floats
    regions: Ints


def plot(index: Index, levels: int | None = None) -> Figure:
    """A matplotlib figure of the first `levels` trained levels, or of all.

    Shapes take the colour of their cluster, and space a paler one by its region. In 3D the regions are
    shown where they meet the far walls of the data's box. A centroid is the mean of its pieces' middles.
    Deleted shapes are left out, and each tree that edits have added is one cluster.
    """
    if levels is not None and levels < 1:
        raise InputError("levels must be at least 1")
    require("matplotlib", "plot")
    from matplotlib.figure import Figure

    forest, info = index.forest, index.info
    if not info.pieces:
        raise InputError("the index is empty, so there is nothing to plot")
    bounds = living_bounds(index).copy()
    bounds += np.array([[-MARGIN], [MARGIN]]) * (np.ptp(bounds, axis=0).max() or 1)
    bounds = bounds.clip((-180, -90), (180, 90)) if info.on_earth else bounds
    drawing, clusters, living = draw_living(forest, MARKS[info.dimensions]), clusters_of(forest), alive(forest)
    middles = np.concatenate([extents_of(tree.pieces, info.dimensions, info.on_earth).centres for tree in forest.trees])
    walls = [Wall(places, regions_at(forest, places)) for places in _far_walls(*bounds)]

    ancestors = lineage(forest)[:levels]
    down = math.ceil(len(ancestors) / PANELS_ACROSS)
    across = math.ceil(len(ancestors) / down)
    aspect = 1 / max(math.cos(math.radians(bounds[:, 1].mean())), 0.05) if info.on_earth else 1
    width, height = np.ptp(bounds, axis=0) if info.dimensions == 2 else (1, 0.85)
    tall = PANEL_INCHES * np.clip(aspect * height / width, 0.3, 1.5) + 0.2
    figure = Figure((PANEL_INCHES * across, tall * down + 0.3), dpi=150, layout="constrained")
    sample = f" ({drawing.pieces:,} drawn)" if drawing.pieces < info.pieces else ""
    edits = f", {added:,} untrained since edits" if (added := untrained(index).sum()) else ""
    figure.suptitle(f"{info.pieces:,} pieces{sample}, {info.metric}, {info.effort} effort{edits}")
    for level, ancestor in enumerate(ancestors, 1):
        centroids = _centroids(middles[living], ancestor[clusters[living]])
        if info.dimensions == 2:
            axes = figure.add_subplot(down, across, level)
            _in_plane(axes, drawing, ancestor[clusters], ancestor[walls[0].regions], bounds)
            axes.set_aspect(aspect)
        else:
            axes = figure.add_subplot(down, across, level, projection="3d", computed_zorder=False)
            _in_space(axes, drawing, ancestor[clusters], bounds)
            for wall in walls:
                colours = _colours(ancestor[wall.regions], pale=True).reshape(-1, 3)
                axes.scatter(*wall.places.reshape(-1, 3).T, c=colours, s=6, lw=0, depthshade=False, zorder=0)
        size = max(1.5, 9 / len(centroids) ** 0.25)
        axes.plot(*centroids.T, "o", color=INK, markersize=size, mec="white", mew=size / 7, zorder=4)
        axes.set_title(f"Level {level}: {len(centroids):,} cluster{'s' * (len(centroids) != 1)}", fontsize=11)
        axes.tick_params(labelsize=7)
    return figure


def _far_walls(low: Floats, high: Floats) -> list[Floats]:
    """In 2D, the whole box. In 3D, the three sides behind the data in matplotlib's default view."""
    sides = np.diag(high - low)
    if len(low) == 2:
        return [raster(low, sides[0], sides[1], PIXELS, PIXELS)]
    x, y, z = sides[0], sides[1], sides[2]
    pixels = PIXELS // 6
    return [raster(*wall, pixels, pixels) for wall in [(low, x, y), (low, y, z), (low + y, x, z)]]


def _centroids(middles: Floats, slots: Ints) -> Floats:
    sizes = np.bincount(slots)
    sums = np.column_stack([np.bincount(slots, axis) for axis in middles.T])
    return sums[sizes > 0] / sizes[sizes > 0, None]


def _colours(slots: Ints, pale: bool = False) -> Floats:
    """Hues a golden angle apart, so that siblings differ."""
    from matplotlib.colors import hsv_to_rgb

    shade = (0.15, 1.0) if pale else (0.7, 0.72)
    hues = (0.58 + 0.381966 * np.arange(slots.max(initial=0) + 1)) % 1
    return hsv_to_rgb(np.column_stack(np.broadcast_arrays(hues, *shade)))[slots]


def _in_plane(axes: Any, drawing: Drawing, slots: Ints, regions: Ints, bounds: Floats) -> None:
    from matplotlib.collections import LineCollection, PolyCollection

    picture = _colours(regions, pale=True)
    picture[1:, 1:][(regions[1:, 1:] != regions[:-1, 1:]) | (regions[1:, 1:] != regions[1:, :-1])] = 0.55
    axes.imshow(picture, extent=bounds.T.ravel(), origin="lower")
    dots, segments, triangles, _ = drawing
    fills, lines = _colours(slots[triangles.pieces]), _colours(slots[segments.pieces])
    # Smoothing would show the seams between the triangles of one shape.
    inside = PolyCollection(list(triangles.corners), facecolors=(1 + fills) / 2, lw=0, antialiased=False)
    for collection in (inside, LineCollection(list(segments.corners), colors=lines, lw=0.5)):
        axes.add_collection(collection, autolim=False).set_rasterized(True)
    axes.scatter(*dots.corners[:, 0].T, c=_colours(slots[dots.pieces]), s=3, lw=0, rasterized=True)
    axes.set(xlim=bounds[:, 0], ylim=bounds[:, 1])


def _in_space(axes: Any, drawing: Drawing, slots: Ints, bounds: Floats) -> None:
    art3d = require("mpl_toolkits.mplot3d.art3d", "plot")
    dots, segments, triangles, _ = drawing
    a, b, c = np.moveaxis(triangles.corners, 1, 0)
    normals = np.cross(b - a, c - a)
    lit = np.abs(normals @ LIGHT) / np.linalg.norm(normals, axis=1).clip(min=1e-300)
    faces = _colours(slots[triangles.pieces]) * (0.7 + 0.6 * lit[:, None])
    if len(faces):
        axes.add_collection(art3d.Poly3DCollection(triangles.corners, facecolors=faces, lw=0, antialiased=False))
    if len(segments.pieces):
        axes.add_collection(art3d.Line3DCollection(segments.corners, colors=_colours(slots[segments.pieces]), lw=0.5))
    axes.scatter(*dots.corners[:, 0].T, c=_colours(slots[dots.pieces]), s=3, lw=0)
    axes.set(xlim=bounds[:, 0], ylim=bounds[:, 1], zlim=bounds[:, 2], rasterization_zorder=3)
    axes.set_box_aspect(np.ptp(bounds, axis=0), zoom=0.92)
    axes.locator_params(nbins=4)
    axes.grid(False)
