"""From a call's arguments to a request. All is checked here, so that running it cannot fail the others in its batch."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from geocluster_core.errors import InputError
from geocluster_core.options import QueryOptions
from geocluster_core.query.arguments import PerPoint, per_point
from geocluster_core.query.filters import Filters
from geocluster_core.query.places import Places
from geocluster_core.query.plan import Plan, Planner, plan_for_shapes
from geocluster_core.query.request import Request
from geocluster_core.query.shapes import MAX_QUERY_PIECES, lone_points, table_of, with_large_cells
from geocluster_core.runtime.arrays import Floats, places_in_runs
from geocluster_core.search.askers import Askers, askers_of, with_anchors
from geocluster_core.search.batch import NO_MATCH
from geocluster_core.search.course import Course
from geocluster_core.search.filter import FIRST_LIST, PieceFilter
from geocluster_core.shapes.forms import Pieces
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.table import parts_of
from geocluster_core.sorts import are_shapes
from geocluster_core.storage.contents import Contents
from geocluster_core.storage.lookup import rows_to_exclude

# A line at exactly the tolerance passes, however its cosine rounds.
COSINE_SLACK = 1e-12


class Preparer:
    def __init__(self, contents: Contents, planner: Planner) -> None:
        self.contents, self.planner = contents, planner

    @cached_property
    def places(self) -> Places:
        return Places(self.contents.info)

    @cached_property
    def filters(self) -> Filters:
        return Filters(self.contents)

    def request(
        self, asking: Any, options: Mapping[str, Any] | QueryOptions, values: tuple[Any, ...], max_pieces: int
    ) -> Request:
        """`values` are those of `PerPoint`, as they were given."""
        plan, shapes, absent = self.planner.plan(options), None, None
        if (type(asking) is np.ndarray and asking.ndim == 2) or not are_shapes(asking):
            points = self.places.of(asking, plan.options.crs)
        else:
            given = self.places.of_shapes(asking, plan.options.crs)
            if (points := lone_points(given, self.contents.report.dimensions)) is None:
                plan = plan_for_shapes(plan, self.contents.families)
                shapes, points = self._askers(given, plan, min(max_pieces, MAX_QUERY_PIECES))
            elif (missing := np.isnan(points[:, 0])).any():
                points[missing], absent = self.places.bounds[0], missing
        exclude, match, heading, limits = values
        is_plain = exclude is None and match is None and heading is None and limits is None
        if is_plain and shapes is None and absent is None and plan.options.oneway is None:
            return Request(points, plan, self.filters.for_all(plan.where), plan.text)

        each = per_point(len(points), *values)
        if each.heading is not None and shapes:
            raise InputError("`heading` is for points, not for other shapes")
        limits = _checked_limits(each.limits, plan)
        if absent is not None:
            limits = np.where(absent, -math.inf, plan.limit if limits is None else limits)
        key = plan.text, *each.match, *(part is None for part in (each.exclude, each.heading, limits, shapes))
        return Request(points, plan, self._allowed(plan, each), key, limits=limits, shapes=shapes)

    def askers(self, pieces: Pieces, count: int, plan: Plan) -> tuple[Askers, Floats]:
        askers, places = askers_of(pieces, count, self.contents.report.dimensions, self.contents.report.on_earth)
        return with_anchors(askers) if plan.looks_inside else askers, places

    def _askers(self, shapes: ShapeSet, plan: Plan, most: int) -> tuple[Askers, Floats]:
        if shapes.families:
            raise InputError("a family gives only its distance from a point, so its shapes cannot be queries")
        parts = parts_of(with_large_cells(shapes), False, most)
        return self.askers(table_of(parts, False, self.contents.report.axes), len(shapes), plan)

    def _allowed(self, plan: Plan, each: PerPoint) -> PieceFilter:
        allowed = self.filters.matching(plan.where, each.match) if each.match else self.filters.for_all(plan.where)
        if each.exclude is not None:
            allowed = self._excluding(allowed, each.exclude)
        if each.heading is not None:
            return allowed._replace(course=self._course(plan, each.heading))
        if plan.options.oneway is not None:
            raise InputError("`oneway` applies only with `heading`")
        return allowed

    def _excluding(self, allowed: PieceFilter, exclude: Sequence[Any]) -> PieceFilter:
        if {list, tuple}.isdisjoint(map(type, exclude)):
            return allowed._replace(skipped=rows_to_exclude(self.contents, exclude))
        lists = [ids if isinstance(ids, list | tuple) else [ids] for ids in exclude]
        sizes = np.array(list(map(len, lists)))
        rows, owners = (
            rows_to_exclude(self.contents, [id_ for ids in lists for id_ in ids]),
            np.arange(len(lists)).repeat(sizes),
        )
        starts, flat = (sizes + 1).cumsum() - sizes - 1, np.empty(len(rows) + len(lists), np.int32)
        flat[starts], flat[starts[owners] + 1 + places_in_runs(owners)] = sizes, rows[np.lexsort((rows, owners))]
        skipped = np.where(sizes > 0, FIRST_LIST - starts, NO_MATCH).astype(np.int32)
        return allowed._replace(skipped=skipped, skip_lists=flat)

    def _course(self, plan: Plan, degrees: Floats) -> Course:
        if plan.looks_inside:
            raise InputError("`heading` is for lines, so it goes with none of `signed`, `contains` and a `solid` index")
        angles, options = np.radians(degrees % 360), plan.options
        headings = np.nan_to_num(np.column_stack([np.sin(angles), np.cos(angles)]))
        course = Course(headings, math.cos(math.radians(options.heading_tolerance)) - COSINE_SLACK)
        if options.oneway is None:
            return course
        return course._replace(
            forward=~self.filters.backward(options.oneway), backward=~self.filters.truthy(options.oneway)
        )


def _checked_limits(limits: Floats | None, plan: Plan) -> Floats | None:
    """A missing `max_distance` is none."""
    if limits is None:
        return None
    name = "max_distance" if plan.options.radius is None else "radius"
    if plan.options.contains:
        raise InputError("`contains` has no distances: leave out `radius` and `max_distance`")
    if name == "max_distance":
        limits = np.where(np.isnan(limits), math.inf, limits)
    for point in np.flatnonzero(~(limits >= (-math.inf if plan.options.signed else 0)))[:1]:
        raise InputError(f"`{name}` must be a number, and only with `signed` a negative one", point, "point")
    return np.minimum(limits, plan.limit)
