"""From arcs on the Earth to paths whose edges are straight in the index's coordinates."""

from collections.abc import Iterator

import numpy as np

from geocluster_core.runtime.arrays import Flags, Floats, Ints, places_in_runs
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.earth import places_of, points_at
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.kinds.arc import BULGE
from geocluster_core.shapes.recovery.lines import Path, are_points, drawn_ends, runs

# Decimals, of a degree and of a map's unit, that survive the way to Earth-centred metres and back. Each is a micron.
DEGREE_DECIMALS, MAP_DECIMALS = 11, 6
# In metres: how far a straight edge may stray from the arcs that it stands for.
STRAY = 0.01
# The most straight edges for one arc.
MOST_STEPS = 256
POLE = 90 - 1e-9
# A Mercator map has no poles. This share of the way to one is a centimetre short of it.
MERCATOR_REACH = 1 - 1e-9


def coordinates_of(points: Floats, system: Crs) -> Floats:
    """Earth-centred points in the index's coordinates."""
    return _rounded(_places(points), system) if len(points) else np.empty((0, 2))


def paths_of(arcs: Pieces, filled: bool, system: Crs) -> list[Path]:
    """The paths of one shape. Longitudes run on past the antimeridian, so that no edge goes the long way."""
    starts, stops = drawn_ends(arcs, 3)
    halfway = arcs.along + arcs.turns * np.linalg.norm(stops - starts, axis=1) / 2
    order = np.lexsort((halfway, arcs.parts))
    starts, stops, parts, points = starts[order], stops[order], arcs.parts[order], are_points(arcs)[order]
    bulges, paths = arcs.geometry[order, BULGE : BULGE + 3], []
    for run, is_loop in runs(starts, stops, points, filled):
        if points[run[0]]:
            paths.append(Path(coordinates_of(starts[run], system)))
            continue
        places = _halved(_followed(starts[run], stops[run], bulges[run], parts[run], system), system)
        stretches = [_closed(places, system)] if is_loop else _stretches(places)
        paths += [Path(_rounded(_on_the_map(stretch), system), is_loop) for stretch in stretches]
    return paths


def _places(points: Floats) -> Floats:
    return places_of(np.ascontiguousarray(points))


def _rounded(places: Floats, system: Crs) -> Floats:
    return system.from_places(places).round(MAP_DECIMALS if system.mercator else DEGREE_DECIMALS) + 0.0


def _along_a_pole(places: Floats) -> Flags:
    return np.asarray(np.abs(places[1:, 1] + places[:-1, 1]) > 2 * POLE)


def _unwrapped(places: Floats) -> Floats:
    """Arcs are short, but for those along a pole, which keep their longitudes."""
    turns = np.where(_along_a_pole(places), 0, np.round(np.diff(places[:, 0]) / 360))
    return np.asarray(places - np.outer(np.append(0, turns.cumsum()), (360, 0)))


def _followed(starts: Floats, stops: Floats, bulges: Floats, parts: Ints, system: Crs) -> Floats:
    """The places of a path: the ends of each straight edge, and enough to follow each other one."""
    middles = (starts + stops) / 2 + bulges
    ends = system.from_places(_unwrapped(_places(np.vstack([starts, stops[-1:]]))))
    firsts = np.flatnonzero(np.diff(parts, prepend=parts[0] - 1))
    sizes = np.diff(firsts, append=len(parts))
    edge = ends[firsts.repeat(sizes)], ends[(firsts + sizes).repeat(sizes)]
    inner = (ends[:-1] + ends[1:]) / 2
    off_edge = np.maximum(_stray(starts, ends[:-1], *edge, system), _stray(middles, inner, *edge, system))
    is_curved = np.logical_or.reduceat(off_edge > STRAY, firsts).repeat(sizes)

    # A chord's stray falls with the square of its length.
    needed = np.sqrt(_stray(middles, inner, ends[:-1], ends[1:], system) / STRAY)
    steps = np.where(is_curved, np.ceil(needed).clip(1, MOST_STEPS), places_in_runs(parts) == 0).astype(np.int64)
    arcs = np.arange(len(parts)).repeat(steps)
    ways = (places_in_runs(arcs) / steps[arcs])[:, None]
    chords = np.where(ways > 0, starts[arcs] + ways * (stops - starts)[arcs], starts[arcs])
    places, known = _places(chords + 4 * ways * (1 - ways) * bulges[arcs]), system.to_places(ends)
    places[:, 0] -= 360 * np.round((places[:, 0] - known[arcs, 0]) / 360)
    return np.vstack([places, known[-1:]])


def _stray(points: Floats, near: Floats, first: Floats, last: Floats, system: Crs) -> Floats:
    """About how many metres each point is from a line on the map. `near` is roughly where it is on that map."""
    step = last - first
    ways = np.einsum("ij,ij->i", near - first, step) / np.maximum(np.einsum("ij,ij->i", step, step), 1e-300)
    foot = first + ways[:, None] * step
    beside, ahead = (points_at(system.to_places(each)) for each in (foot, foot + 1e-5 * step))
    offset, heading = points - beside, ahead - beside
    heading /= np.maximum(np.linalg.norm(heading, axis=1, keepdims=True), 1e-300)
    return np.asarray(np.linalg.norm(offset - np.einsum("ij,ij->i", offset, heading)[:, None] * heading, axis=1))


def _halved(places: Floats, system: Crs) -> Floats:
    """With no edge that rounding could take past 180 degrees of longitude, for which a record needs `edges`."""
    while not system.mercator:
        long = np.flatnonzero((np.abs(np.diff(places[:, 0])) > 180 - 1e-9) & ~_along_a_pole(places))
        if not len(long):
            break
        places = np.insert(places, long + 1, (places[long] + places[long + 1]) / 2, axis=0)
    return places


def _closed(ring: Floats, system: Crs) -> Floats:
    """A ring that goes around a pole encloses the smaller side, and is closed along that pole."""
    laps = round((ring[-1, 0] - ring[0, 0]) / 360)
    if not laps:
        return np.vstack([ring[:-1], ring[:1]])
    pole = np.copysign(90, laps * np.trapezoid(np.sin(np.radians(ring[:, 1])), ring[:, 0]))
    pole = pole * MERCATOR_REACH if system.mercator else pole
    return np.vstack([ring, (ring[-1, 0], pole), (ring[0, 0], pole), ring[0]])


def _stretches(line: Floats) -> Iterator[Floats]:
    """A line that circles the Earth is cut, to keep its longitudes in range."""
    if np.abs(_on_the_map(line)[:, 0]).max() <= 360 + 1e-9 or len(line) < 3:
        yield line
    else:
        yield from _stretches(line[: len(line) // 2 + 1])
        yield from _stretches(line[len(line) // 2 :])


def _on_the_map(places: Floats) -> Floats:
    """If a longitude is out of range, moved by whole turns to have its middle from -180 to 180."""
    middle = (places[:, 0].min() + places[:, 0].max()) / 2
    return places if np.abs(places[:, 0]).max() <= 360 else places - (360 * round(middle / 360), 0)
