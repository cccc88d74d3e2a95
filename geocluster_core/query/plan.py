"""From a query's options to a plan, refusing those that an index cannot serve."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec

from geocluster_core.errors import InputError
from geocluster_core.options import QueryOptions, as_builtins, plain
from geocluster_core.results import DETAILS, IndexInfo
from geocluster_core.runtime.cache import BoundedCache
from geocluster_core.search.batch import UNLIMITED, Settings
from geocluster_core.search.collect import FEW
from geocluster_core.shapes.families import Family
from geocluster_core.shapes.metrics import METRICS

CACHE_BYTES = 1 << 23
# Decoded options take up to this many times the room of their bytes.
INFLATION = 40

# Unlike a dict's own equality, this tells 1 from true and from 1.0, and it takes a tensor's present value.
_to_bytes = msgspec.msgpack.Encoder(enc_hook=plain).encode


@dataclass(frozen=True, slots=True)
class Plan:
    """Options, as one index will run them."""

    options: QueryOptions
    # Plans with the same text are the same. As text, a filter for true differs from one for 1.
    text: str
    where: bytes | None
    # Whether a tree's proof can stand in for the search.
    descends: bool
    settings: Settings
    # The radius or max_distance, which may be negative.
    limit: float
    # Whether the shapes that hold a point are found too.
    looks_inside: bool
    # The fields that the geometry gives.
    details: tuple[str, ...]
    exact: bool
    # It walks or descends for a few nearest, and then there is nothing more to do.
    one_step: bool

    @classmethod
    def of(cls, options: QueryOptions, info: IndexInfo) -> Self:
        metric, learned, within = options.metric or info.metric, options.mode == "learned", options.radius is not None
        limit = next(given for given in (options.radius, options.max_distance, math.inf) if given is not None)
        looks_inside = options.signed or (info.solid and info.dimensions == 3)
        looks_inside |= options.contains and (info.hollow or info.dimensions == 3)
        details = tuple(name for name in DETAILS if name in options.fields)
        return cls(
            options,
            text=repr(options),
            where=msgspec.json.encode(options.where, order="sorted") if options.where else None,
            descends=options.k == 1 and metric == info.metric and not (learned or within),
            settings=(
                METRICS[metric],
                max(float(limit), 0.0),
                float(options.epsilon),
                options.probes if learned else UNLIMITED,
            ),
            limit=float(limit),
            looks_inside=looks_inside,
            details=details,
            exact=not (learned or options.epsilon),
            one_step=options.k <= FEW and not (learned or within or details or looks_inside),
        )


class Planner:
    def __init__(self, info: IndexInfo, families: Sequence[Family], unsigned_row: int | None) -> None:
        self._info, self._families, self._unsigned_row = info, families, unsigned_row
        self._plans = BoundedCache[Plan](CACHE_BYTES)

    def plan(self, options: Mapping[str, Any] | QueryOptions) -> Plan:
        """Options that have been seen before are known by their bytes, which is quicker than checking them."""
        try:
            key = _to_bytes(options)
        except (TypeError, UnicodeError) as error:
            raise InputError(f"bad option: {error}") from None
        except OverflowError:
            # An integer past 64 bits, which a filter may hold.
            return self._checked(options)
        return self._plans.get(key) or self._plans.keep(key, self._checked(options), INFLATION * len(key))

    def _checked(self, given: Mapping[str, Any] | QueryOptions) -> Plan:
        options = QueryOptions.parse(as_builtins(given, "bad option"))
        if options.metric:
            check_metric(options.metric, self._info.on_earth, self._families)
        for family in self._families:
            _check_family(family, options)
        if options.signed and self._unsigned_row is not None:
            raise InputError(
                "an earlier release did not keep this mesh's inside; build the index again for `signed`",
                self._unsigned_row,
            )
        return Plan.of(options, self._info)


def plan_for_shapes(plan: Plan, families: Sequence[Family]) -> Plan:
    """Shapes always walk."""
    options = plan.options
    for name, given in (
        ("signed", options.signed),
        ("contains", options.contains),
        ('mode="learned"', options.mode == "learned"),
    ):
        if given:
            raise InputError(f"`{name}` is for points, not for other shapes")
    for family in families:
        raise InputError(f"family {family.name!r} gives only its distance from a point, so only points can ask")
    return replace(plan, descends=False, one_step=False)


def check_metric(metric: str, geographic: bool, families: Sequence[Family]) -> None:
    if geographic and metric != "l2":
        raise InputError(
            f'metric "{metric}" needs a planar crs, such as `crs="planar"`: on the Earth, distances are geodesic'
        )
    for family in families:
        if metric != family.metric:
            raise InputError(f'family {family.name!r} measures in {family.metric}, so pass `metric="{family.metric}"`')


def _check_family(family: Family, options: QueryOptions) -> None:
    if options.mode == "exact" and not family.true_distance:
        raise InputError(
            f"family {family.name!r} is not declared a true distance, so nothing bounds the shapes that a search "
            'skips: ask with `mode="learned"`, or define it with true_distance=True'
        )
    if {"closest", "normal"}.intersection(options.fields) and not (family.true_distance and family.metric == "l2"):
        raise InputError(f"closest needs a true L2 distance, which family {family.name!r} is not")
