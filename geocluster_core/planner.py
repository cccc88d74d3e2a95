"""From a query's options to a plan, refusing those that an index cannot serve."""

from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Number
from typing import Any

from geocluster_core.errors import InputError
from geocluster_core.options import USUAL_QUERY, QueryOptions
from geocluster_core.results import IndexInfo
from geocluster_core.search.engine import Plan
from geocluster_core.shapes import families
from geocluster_core.shapes.families import Family


class Planner:
    def __init__(self, info: IndexInfo, open_row: int | None) -> None:
        """`open_row` is that of a mesh with a hole in it."""
        family = None if info.family is None else families.find(info.family)
        self.check = partial(_check, info, family, open_row)
        # A simple plan is not checked again, so the usual one is simple only where it is sure to pass.
        self.usual = Plan.of(USUAL_QUERY, info, filtered=False)._replace(simple=not family or family.true_distance)
        # Parsing takes longer than a small query. Nothing here refers to `self`, so no cycle delays its release.
        self._parse = partial(_parse, info, self.check)
        self._recall = lru_cache(maxsize=64, typed=True)(partial(_if_immutable, self._parse))

    def nearest(self, k: int, options: dict[str, Any]) -> Plan:
        """The plan for the arguments of `Index.query`."""
        try:
            return self._recall(k, **options)
        except TypeError:
            return self._parse(k, **options)


def _if_immutable(parse: Callable[..., Plan], k: int, /, **given: Any) -> Plan:
    """A tensor, unlike a list, can be a cache's key, and then change."""
    if not all(isinstance(value, Number | str | tuple | None) for value in (k, *given.values())):
        raise TypeError
    return parse(k, **given)


def _parse(info: IndexInfo, check: Callable[[QueryOptions], None], k: int, /, **given: Any) -> Plan:
    if given.get("radius") is not None:
        raise InputError("for every shape within a radius, call within; to limit k, pass max_distance")
    options = QueryOptions.parse({"k": k, **given})
    check(options)
    return Plan.of(options, info, filtered=bool(options.where))


def _check(info: IndexInfo, family: Family | None, open_row: int | None, options: QueryOptions) -> None:
    if options.metric:
        check_metric(options.metric, info.geographic, family)
    if family:
        _check_family(family, options)
    if options.signed and open_row is not None:
        raise InputError(f"row {open_row}: the mesh has a hole, so it has no inside; close it, or leave out signed")


def check_metric(metric: str, geographic: bool, family: Family | None) -> None:
    if geographic and metric != "l2":
        raise InputError(f'metric "{metric}" needs a planar crs: on the Earth, distances are geodesic')
    if family and metric != family.metric:
        raise InputError(f'family {family.name!r} measures in {family.metric}, so pass metric="{family.metric}"')


def _check_family(family: Family, options: QueryOptions) -> None:
    if options.mode == "exact" and not family.true_distance:
        raise InputError(
            f"family {family.name!r} is not declared a true distance, so nothing bounds the shapes that a search "
            'skips: ask with mode="learned", or define it with true_distance=True'
        )
    if "closest" in options.fields and not (family.true_distance and family.metric == "l2"):
        raise InputError(f"closest needs a true L2 distance, which family {family.name!r} is not")
