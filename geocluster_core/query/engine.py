"""From a request to the columns of its answer, on one device."""

import math
from dataclasses import replace

from geocluster_core.options import QueryOptions
from geocluster_core.query.details import blank_details, details_of
from geocluster_core.query.holders import list_holders, place_held
from geocluster_core.query.inside import add_containers
from geocluster_core.query.merge import launch_by_hit, matches_of, new_batch, search_forest
from geocluster_core.query.radius import all_within
from geocluster_core.query.request import Request
from geocluster_core.results import Array
from geocluster_core.runtime.deadline import NEVER
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.collect import Kept
from geocluster_core.search.describe import describe
from geocluster_core.search.driver import Driver, Sink
from geocluster_core.search.learned import follow_critics
from geocluster_core.search.lists import keep_list
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.route import RUN, finish, renumber
from geocluster_core.search.shape_walk import Origins, find_origin

type Columns = dict[str, Array]


def answer(driver: Driver, request: Request, max_results: int | None = None) -> Columns:
    """The columns of a `Found` or a `Within`. The request's arrays are on the driver's device."""
    is_radius = request.plan.options.radius is not None
    columns = _within(driver, request, max_results) if is_radius else _nearest(driver, request)
    if driver.forest.is_edited:
        _renumber(driver, request, columns["rows"], columns["distances"])
    return columns


def _renumber(driver: Driver, request: Request, rows: Array, distances: Array) -> None:
    """A run of rows at a time, whichever points they are of."""
    flat, distances = rows.reshape(-1, 1), distances.reshape(-1, 1)
    batch = driver.batch(request.points, request.plan.settings, (flat, distances, flat[:0]), NEVER)
    driver.sweep(renumber, batch, 0, driver.numbers(-(-len(flat) // RUN)))


def _nearest(driver: Driver, request: Request) -> Columns:
    plan, points, k = request.plan, request.points, request.plan.options.k
    batch = new_batch(driver, request, k)
    search_forest(driver, plan, batch, request.allowed)
    if plan.looks_inside and request.shapes:
        driver.sweep(keep_list, batch, list_holders(driver, plan, batch, request.allowed), None)
    elif plan.looks_inside:
        add_containers(driver, plan, batch, request.allowed)
    columns = {"rows": batch.rows, "distances": batch.distances}
    if plan.details:
        owners = driver.numbers(k * len(points), driver.library.int64) // k if k > 1 or request.shapes else slice(None)
        for name, flat in _details(driver, request, owners, Kept(batch.rows, batch.distances, batch.hits)).items():
            columns[name] = flat.reshape(len(points), k, *flat.shape[1:])
    return columns


def _within(driver: Driver, request: Request, max_results: int | None) -> Columns:
    plan, types = request.plan, driver.library
    offsets, found = all_within(driver, plan, new_batch(driver, request, 0), request.allowed, max_results)
    columns = {"rows": found.rows, "distances": found.ranks, "offsets": offsets}
    if plan.details:
        owners = types.searchsorted(offsets[1:], driver.numbers(len(found.rows), types.int64), side="right")
        columns |= _details(driver, request, owners, found)
    return columns


def _details(driver: Driver, request: Request, owners: Array, found: Kept) -> Columns:
    """Flat columns. `owners` picks the point or shape that each match is of."""
    origins = request.points[owners]
    if request.shapes:
        matches = matches_of(driver, request, origins, found)._replace(shapes=request.shapes)
        launch_by_hit(driver, find_origin, matches, Origins(owners, origins))
        if request.plan.looks_inside:
            place_held(matches, owners, origins)
    columns = details_of(driver, request, origins, found)
    if "origin" in request.plan.details:
        columns["origin"] = driver.library.where(found.rows.reshape(-1, 1) >= 0, origins, math.nan)
    return columns


def load_kernels(driver: Driver, example: Request) -> None:
    """Run every kernel that a query may need, for each tree, on a plain request for one point."""
    allowed, plan = example.allowed, replace(example.plan, details=("part",))
    no_details = blank_details(driver, example.points, ())
    batch, no_columns = (new_batch(driver, replace(example, plan=plan), k)._replace(max_distance=0.0) for k in (1, 0))
    for tree, proof in enumerate(driver.forest.proofs):
        driver.load_kernels(tree, batch, allowed)
        driver.gather(tree, no_columns, allowed, None, Sink(lambda _: None, wants_hits=False))
        for search in (follow_critics, walk_nearest, describe):
            driver.launch(search, tree, batch, no_details if search is describe else allowed, None)
        if proof:
            driver.descend(tree, batch, allowed, None)
    batch.rows[:] = NO_MATCH
    for step in (finish, renumber):
        driver.sweep(step, batch, 0, None)
    for options in (QueryOptions(signed=True), QueryOptions(signed=True, radius=0.0)):
        answer(driver, replace(example, plan=replace(plan, options=options, looks_inside=True)))
