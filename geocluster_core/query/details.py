"""The columns that `fields` adds to an answer."""

import math

from geocluster_core.query.merge import launch_by_hit, matches_of
from geocluster_core.query.request import Request
from geocluster_core.results import Array
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.collect import Kept
from geocluster_core.search.describe import Details, describe
from geocluster_core.search.driver import Driver


def blank_details(driver: Driver, points: Array, names: tuple[str, ...]) -> Details:
    (count, axes), types = points.shape, driver.library
    return Details(
        driver.empty((count * ("closest" in names), axes), types.float64),
        driver.empty((count * ("part" in names),), types.int64),
        driver.empty((count * ("along" in names),), types.float64),
        driver.empty((count * ("bearing" in names),), types.float64),
        driver.empty((count * ("side" in names),), types.int64),
        driver.empty((count * ("normal" in names), axes), types.float64),
        driver.empty((count * ("barycentric" in names), 3), types.float64),
    )


def details_of(driver: Driver, request: Request, points: Array, found: Kept) -> dict[str, Array]:
    """Flat columns, from the place that each match was measured from. The engine adds `origin` itself."""
    names = tuple(name for name in request.plan.details if name != "origin")
    details = blank_details(driver, points, names)
    if not driver.forest.trees:
        for name in names:
            getattr(details, name)[:] = {"part": NO_MATCH, "side": 0}.get(name, math.nan)
    launch_by_hit(driver, describe, matches_of(driver, request, points, found), details)
    return {name: getattr(details, name) for name in names}
