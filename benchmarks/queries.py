"""Queries from Python, beside the fastest peer, with the answers checked."""

import sys
from functools import partial

import numpy as np

from benchmarks.peers import peers_for
from benchmarks.report import Plot, Table, figure, seconds, seconds_each
from benchmarks.workloads import chosen
from geocluster_core import Index

# Peers are timed on as many of the same points as they answer in about this many seconds.
PEER_SECONDS = 0.15


def asking(index, points, **options):
    if "properties" in options.get("fields", ()):
        # They are looked up only when they are read.
        return lambda: index.query(points, **options).properties
    return partial(index.within if "radius" in options else index.query, points, **options)


def rate(index, points, **options):
    """Millions of points a second."""
    ask = asking(index, points, **options)
    ask()
    return len(points) / seconds(ask) / 1e6


def fastest_peer(workload, peers, points, **options):
    """The name of the quickest peer that offers the query, its call, and how many points that answers."""
    entrants = {}
    for name, prepare in peers.items():
        if trial := prepare(workload.project(points[:500]), **options):
            some = points[: max(500, int(500 * PEER_SECONDS / seconds(trial[0], 0)))]
            run, distances = prepare(workload.project(some), **options)
            if distances:
                _check(name, workload, some, distances(run()), options)
            entrants[name, run, len(some)] = len(some) / seconds(run, 0)
    return max(entrants, key=entrants.get, default=None)


def _check(name, workload, points, theirs, options):
    ours = workload.index.query(points, **options).distances
    # Some peers are float32, and the signs of those that use normals are sometimes wrong.
    size = np.ptp(workload.project(np.array(workload.index.info.bounds)), axis=0).max()
    tolerance = 1e-4 if "mesh" in workload.for_peers else 1e-9
    # An edge that is straight in degrees is centimetres from the one that is straight on the peer's map.
    bend = 0.05 if workload.distortion else 0
    close = np.isclose(
        np.reshape(theirs, ours.shape), ours, rtol=tolerance + workload.distortion, atol=tolerance * size + bend
    )
    if close.mean() < (0.999 if "mesh" in workload.for_peers else 1):
        raise AssertionError(f"{name} disagrees on {(~close).sum()} of {close.size} answers")


def race(workload, peers, points, **options):
    """Our rate, the fastest peer, its rate and the ratio."""
    if not (fastest := fastest_peer(workload, peers, points, **options)):
        return [rate(workload.index, points, **options), "none", "", ""]
    peer, run, count = fastest
    # Each takes two turns in a row, so that the second finds its own tree in the cache.
    ask = asking(workload.index, points, **options)
    times = seconds_each([ask, ask, run, run], 3)
    ours, theirs = len(points) / min(times[:2]) / 1e6, count / min(times[2:]) / 1e6
    return [ours, peer, theirs, ours / theirs]


RACE = ["GeoCluster", "Fastest peer", "Its rate", "Ratio"]


def one_core(options):
    rows = []
    for name, workload in chosen(options):
        peers = peers_for(workload)
        for spread in ("uniform", "near", *["far"] * (name in ("roads", "points", "spot"))):
            print(name, spread, file=sys.stderr)
            rows.append([name, spread, *race(workload, peers, workload.queries(spread))])
    yield Table("queries", ["Workload", "Queries", *RACE], rows)


OPTIONS = {
    "points": [{"k": 10}, {"radius": 0.018}, {"metric": "l1"}, {"metric": "linf"}],
    "roads": [
        {"k": 10},
        {"radius": 100.0},
        {"fields": ["closest"]},
        {"fields": ["part"]},
        {"fields": ["along"]},
        {"fields": ["properties"]},
        {"where": {"class": {"lt": 50}}},
        {"where": {"class": 7}},
        {"mode": "learned"},
    ],
    "lon/lat roads": [{"k": 10}],
    "spot": [{"signed": True}],
}


def options(settings):
    rows = []
    for name, workload in chosen(settings, OPTIONS):
        peers, points = peers_for(workload), workload.queries("uniform")
        for asked in OPTIONS[name]:
            label = ", ".join(f"`{key}={value!r}`" for key, value in asked.items())
            rows.append([name, label, *race(workload, peers, points, **asked)])
    for name, workload in chosen(settings, ["cuboids L2"]):
        walker = Index.build(workload.shapes, effort="quick", device="cpu")
        rows.append([name, '`effort="quick"`: the walk', rate(walker, workload.queries("uniform")), "none", "", ""])
    yield Table("options", ["Workload", "Option", *RACE], rows)


BATCHES = (1, 100, 10_000, 1_000_000)


def batches(options):
    rows = []
    for name, workload in chosen(options, ["roads", "points", "spot"]):
        peers, points = peers_for(workload), workload.queries("uniform", 1_000_000)
        for k in (1, 10) if name == "points" else (1,):
            for size in BATCHES:
                rows.append([name, k, f"{size:,}", *_race_in_batches(workload, peers, points, size, k)])
    yield Table("batches", ["Workload", "k", "Batch", "GeoCluster, µs", "Fastest peer", "Its µs", "Ratio"], rows)

    drawn, panels = figure(len(cases := dict.fromkeys((name, k) for name, k, *_ in rows)), width=2.8)
    for (name, k), axes in zip(cases, panels, strict=True):
        ours, theirs = np.array([(row[3], row[5]) for row in rows if row[:2] == [name, k]]).T / BATCHES
        axes.loglog(BATCHES, ours, "o-", label="GeoCluster")
        axes.loglog(BATCHES, theirs, "s--", label="fastest peer")
        axes.set(title=f"{name}, k = {k}", xlabel="points in the batch", ylim=(0.01, 30))
    panels[0].set_ylabel("µs for each point")
    panels[0].legend()
    yield Plot("batches", drawn)


def _race_in_batches(workload, peers, points, size, k):
    """Many different batches, so that neither side answers from a warm cache line."""
    asked = {"k": k} if k > 1 else {}
    if size == len(points):
        ours, peer, theirs, ratio = race(workload, peers, points, **asked)
        return [size / ours, peer, size / theirs, ratio]
    groups = points[: min(size * 500, 50_000)].reshape(-1, size, points.shape[1])
    calls = {"ours": [partial(workload.index.query, group, k) for group in groups]}
    calls |= {name: [prepare(group, **asked)[0] for group in groups] for name, prepare in peers.items()}
    totals = seconds_each([lambda some=some: [call() for call in some] for some in calls.values()], 1)
    times = {name: total / len(groups) * 1e6 for name, total in zip(calls, totals, strict=True)}
    ours, peer = times.pop("ours"), min(times, key=times.get)
    return [ours, peer, times[peer], times[peer] / ours]


def all_cores(options):
    rows = []
    for name, workload in chosen(options, ["seg10k", "roads", "points", "spot"]):
        points = workload.queries("uniform", 2_000_000)
        serial = Index.build(workload.shapes, device="cpu", threads=1)
        alone, together = seconds_each([asking(index, points) for index in (serial, workload.index)], 4)
        rows.append([name, *race(workload, peers_for(workload), points), alone / together])
    yield Table("threads", ["Workload", *RACE, "Against one thread"], rows)
