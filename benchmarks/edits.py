"""Edits in the library: moving points beside Boost's R-tree, and queries of an index that is partly edited."""

from ctypes import CDLL, c_double, c_int, c_size_t, c_void_p
from functools import partial

import numpy as np

from benchmarks.native.compiler import compiled
from benchmarks.race import asking
from benchmarks.report import Table, seconds_each, timed
from benchmarks.workloads import WORKLOADS
from geocluster_core import Index, Shapes

BOOST_SETTINGS = range(4)
# Each case: points in the index, moves in a batch, batches, whether ids are text, and the CRS.
MOVES = {
    "100,000 points, batches of 1,000": (100_000, 1000, 400, False, None),
    "The same, with text for ids": (100_000, 1000, 400, True, None),
    "The same, with numbers, on the Earth": (100_000, 1000, 400, False, "EPSG:4326"),
    "100,000 points, batches of 10,000": (100_000, 10_000, 40, False, None),
    "100,000 points, one at a time": (100_000, 1, 3000, False, None),
    "A million points, batches of 1,000": (1_000_000, 1000, 2000, False, None),
}
# Each case: the workload, where the points lie, their number, and the options.
QUERIES = [
    ("road segments", "uniform", 400_000, {}),
    ("road segments", "near", 400_000, {}),
    ("roads", "uniform", 400_000, {}),
    ("roads", "near", 400_000, {}),
    ("lon/lat roads", "near", 400_000, {}),
    ("buildings", "near", 400_000, {}),
    ("points", "uniform", 400_000, {}),
    ("points3d", "uniform", 400_000, {}),
    ("points100k", "uniform", 400_000, {}),
    ("road segments", "near", 400_000, {"k": 10}),
    ("road segments", "near", 400_000, {"radius": 100.0}),
    ("road segments", "near", 1000, {}),
    ("road segments", "near", 1, {}),
]


def _boost(setting, places, rows, targets, probes):
    """Its seconds, and the distances from the probes afterwards."""
    move = CDLL(str(compiled("boost_moves"))).move_points
    move.restype, move.argtypes = c_double, [c_int, c_void_p, c_size_t, *[c_void_p, c_void_p, c_size_t] * 2]
    places, distances = places.copy(), np.empty(len(probes))
    moves = rows.ctypes.data, targets.ctypes.data, rows.size
    asked = probes.ctypes.data, distances.ctypes.data, len(probes)
    return move(setting, places.ctypes.data, len(places), *moves, *asked), distances


def _moved(index, ids, targets):
    for some, places in zip(ids, targets, strict=True):
        index = index.edited(put=Shapes.points(places).labelled(some))
    return index


def _moves_row(name, count, batch, batches, as_text, crs):
    """Random points jump to random places. We have been through one pass already, as a live index has."""
    random = np.random.default_rng(0)
    places, probes, targets = random.random((count, 2)), random.random((1000, 2)), random.random((batches, batch, 2))
    rows = np.array([random.choice(count, batch, replace=False) for _ in range(batches)])
    names = np.array([f"driver-{row}" for row in range(count)], object) if as_text else np.arange(count)
    index = Index.build(Shapes.points(places, crs).labelled(names), effort="quick", device="cpu")
    index, ours, theirs = _moved(index, names[rows], targets), [], []
    for _ in range(3):
        index, seconds = timed(partial(_moved, index, names[rows], targets))
        ours.append(seconds)
        for setting in () if crs else BOOST_SETTINGS:
            seconds, distances = _boost(setting, places, rows, targets, probes)
            np.testing.assert_allclose(index.query(probes).distances[:, 0], distances)
            theirs.append(seconds)
    rate = rows.size / min(ours) / 1e6
    return [name, rate, *([rows.size / min(theirs) / 1e6, min(theirs) / min(ours)] if theirs else ["none", ""])]


def _nudged(record, step):
    """The same shape, a little to one side."""
    moved = {name: (np.array(record[name]) + step).tolist() for name in ("at", "a", "b", "points") if name in record}
    if "rings" in record:
        moved["rings"] = [(np.array(ring) + step).tolist() for ring in record["rings"]]
    if "parts" in record:
        moved["parts"] = [_nudged(part, step) for part in record["parts"]]
    return record | moved


def _one_in_a_hundred_edited(index):
    """In ten edits, each of which moves random shapes by about a thousandth of the data's extent."""
    random, size = np.random.default_rng(2), np.ptp(index.info.bounds, axis=0)
    for ids in np.array_split(random.choice(len(index), -(-len(index) // 100), replace=False), 10):
        index = index.edited(put=[_nudged(record, random.normal(0, size / 1000)) for record in index.get(ids)])
    return index


def _queries_row(workload, name, spread, count, options):
    points, edited = workload.queries(spread)[:count], _one_in_a_hundred_edited(workload.index)
    rebuilt = edited.compacted(effort="quick")
    expected, found = (asking(index, points[:20_000], **options)() for index in (rebuilt, edited))
    np.testing.assert_array_equal(found.distances, expected.distances)
    calls = [asking(index, points, **options) for index in (workload.index, edited)]
    before, after = seconds_each([partial(_repeat, call, 1 + 2000 // count) for call in calls], 2)
    rate, asked = count * (1 + 2000 // count) / 1e6, [spread, *(f"{key} = {value}" for key, value in options.items())]
    asked += [f"batches of {count:,}"] * (count < 400_000)
    return [name, ", ".join(asked), rate / before, rate / after, before / after]


def _repeat(call, times):
    for _ in range(times):
        call()


def in_library(options):
    if not options.only:
        yield Table("moves", ["Moves", "GeoCluster", "Boost", "Ratio"], [_moves_row(n, *c) for n, c in MOVES.items()])
    cases = [case for case in QUERIES if not options.only or case[0] in options.only]
    workloads = {name: WORKLOADS[name](options.data) for name in {case[0] for case in cases}}
    rows = [_queries_row(workloads[case[0]], *case) for case in cases]
    yield Table("edited", ["Workload", "Queries", "Unedited", "Edited", "Ratio"], rows)
