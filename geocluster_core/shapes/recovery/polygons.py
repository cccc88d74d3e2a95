"""Telling shells, holes and closed lines apart, by asking a shape's fills what is inside."""

from typing import Any

import numpy as np

from geocluster_core.runtime.arrays import Floats
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.decoding import Geometry
from geocluster_core.shapes.fills import fill_holds
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.meeting import fill_boxes
from geocluster_core.shapes.recovery.lines import Path, records_of


def assembled(paths: list[Path], fills: Pieces, system: Crs) -> list[Geometry]:
    """The records of a shape with an inside, from its paths in the order drawn: each shell comes before its holes."""
    loops = [path.vertices for path in paths if path.is_loop]
    if len(loops) == 1 or len(paths) == 1:
        return [_polygon(path.vertices) if path.is_loop or len(paths) == 1 else records_of([path])[0] for path in paths]
    import shapely

    loops = _beside_shells(loops, system) if system.on_earth else loops
    areas = np.array([_area(loop) for loop in loops], object)
    search, boxes = shapely.STRtree(areas), fill_boxes(fills, 2)
    records: list[Geometry] = []
    shells: dict[int, Geometry] = {}
    numbers = iter(range(len(loops)))
    shapely.prepare(areas)
    for path in paths:
        if not path.is_loop:
            records += records_of([path])
            continue
        number = next(numbers)
        sample = _sample(number, areas, search)
        if sample is not None and _is_filled(fills, boxes, sample, system):
            shells[number] = _polygon(loops[number])
            records.append(shells[number])
            continue
        around = [] if sample is None else search.query(shapely.points(sample), "intersects").tolist()
        if owners := [other for other in around if other in shells]:
            shells[max(owners)]["rings"].append(loops[number].tolist())
        else:
            records += records_of([path])
    return records


def _polygon(shell: Floats) -> Geometry:
    return {"type": "polygon", "rings": [shell.tolist()]}


def _beside_shells(loops: list[Floats], system: Crs) -> list[Floats]:
    """Move each loop by a turn of the Earth, if that brings it within the last one that may be a shell."""
    turn = np.diff(system.from_places(np.array([[-180.0, 0], [180, 0]])), axis=0)[0] * (1, 0)
    moved, low, high = [], np.full(2, np.inf), np.full(2, -np.inf)
    for loop in loops:
        copies = (loop + turns * turn for turns in (0, 1, -1))
        within = next((copy for copy in copies if ((low <= copy) & (copy <= high)).all()), None)
        if within is None:
            low, high = loop.min(axis=0), loop.max(axis=0)
        moved.append(loop if within is None else within)
    return moved


def _area(loop: Floats) -> Any:
    """What a loop goes around an odd number of times."""
    import shapely

    valid = shapely.make_valid(shapely.polygons(loop)) if len(loop) > 3 else shapely.Polygon()
    parts = shapely.get_parts(shapely.get_parts(valid))
    return shapely.multipolygons(parts[shapely.area(parts) > 0]) if valid.area else shapely.Polygon()


def _sample(number: int, areas: Any, search: Any) -> Floats | None:
    """A position within a loop, and within as few others as can be. None if it has no area."""
    import shapely

    area = areas[number]
    if area.is_empty:
        return None
    near = areas[search.query(area)]
    # Of the loops that cover it, the fills alone can say which it is a hole in.
    bare = shapely.difference(area, shapely.union_all(near[~shapely.covers(near, area)]))
    return np.asarray(shapely.get_coordinates(shapely.point_on_surface(area if bare.is_empty else bare))[0])


def _is_filled(fills: Pieces, boxes: Floats, sample: Floats, system: Crs) -> bool:
    x, y = system.to_places(sample[None])[0].tolist()
    place = ((x + 180) % 360 - 180 if system.on_earth else x), y
    near = np.flatnonzero(((boxes[0] <= place) & (place <= boxes[1])).all(axis=1))
    return any(fill_holds(fills, piece, place) for piece in near.tolist())
