"""The options of a build and of a query, stated once for Python, the command line and HTTP."""

import math
import sys
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta
from msgspec.structs import force_setattr

from geocluster_core.errors import InputError

MAX_K = 10_000
MAX_PROBES = 32
DEVICE_PATTERN = r"^(auto|cpu|cuda(:[0-9]{1,3})?)$"

Metric = Literal["l2", "l1", "linf"]
Effort = Literal["quick", "standard", "thorough"]
# The fields that are columns of numbers, and then all.
Detail = Literal["closest", "origin", "part", "along", "bearing", "side", "normal", "barycentric"]
Field = Literal[Detail, "properties", "geometry"]
PairField = Literal["origin", "closest", "properties", "geometry"]
Edges = Literal["linear", "geodesic", "spherical"]


def plain(value: Any) -> Any:
    """A value of NumPy's or pandas' as the Python value that it stands for; msgspec's `enc_hook`."""
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if numpy and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype == "datetime64[ns]":
        # Its `tolist` would give integers.
        return numpy.where(numpy.isnat(value), None, value.astype(str)).tolist()
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} is not a JSON value")
    return value.tolist()


def as_builtins(value: Any, subject: str) -> Any:
    """A copy that is made only of Python's own numbers, text and containers."""
    try:
        return msgspec.to_builtins(value, enc_hook=plain)
    except TypeError as error:
        raise InputError(f"{subject}: {error}") from None


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A set of named options that checks itself."""

    @classmethod
    def parse(cls, values: Mapping[str, Any], strict: bool = True) -> Self:
        """Check `values`. With `strict=False`, text such as a query string's becomes numbers and booleans."""
        try:
            return msgspec.convert(as_builtins(dict(values), "bad option"), cls, strict=strict)
        except msgspec.ValidationError as error:
            raise InputError(f"bad option: {error}".replace("`$.", "`")) from None


class BuildOptions(Options, frozen=True, kw_only=True):
    """How an index is built."""

    metric: Annotated[Metric, Meta(description="The metric that queries are fastest in")] = "l2"
    effort: Annotated[Effort, Meta(description="quick skips training and proof")] = "standard"
    hollow: Annotated[bool, Meta(description="Measure to the outlines of solid shapes")] = False
    solid: Annotated[bool, Meta(description="Give meshes distance 0 inside")] = False
    seed: Annotated[int, Meta(ge=0, lt=2**32, description="The same seed gives the same index")] = 0
    memory_budget: Annotated[int, Meta(ge=0, le=2**33, description="Bytes for shortlists")] | None = None
    max_tree_pieces: Annotated[int, Meta(ge=1, description="Split by space into trees this small")] | None = None
    branching: Annotated[int, Meta(ge=2, le=4, description="Most children of a trained node")] = 4
    hidden_layers: Annotated[int, Meta(ge=0, le=3, description="In each critic; exact queries then walk")] = 0
    lattice: Annotated[bool, Meta(description="Snap centroids to the lattice that the shapes lie on")] = False

    def __post_init__(self) -> None:
        if self.effort == "quick" and (self.hidden_layers or self.lattice):
            raise InputError('`hidden_layers` and `lattice` are parts of training, which `effort="quick"` skips')
        if self.hollow and self.solid:
            raise InputError("shapes are either `hollow` or `solid`")


class QueryOptions(Options, frozen=True, kw_only=True, omit_defaults=True):
    """What a query asks of each of its points. Requests with equal options can share a batch."""

    k: Annotated[int, Meta(ge=1, le=MAX_K, description="How many distinct shapes")] = 1
    radius: Annotated[float, Meta(description="Return every shape this near, in place of k")] | None = None
    max_distance: Annotated[float, Meta(description="Leave out shapes further than this")] | None = None
    mode: Annotated[Literal["exact", "learned"], Meta(description="learned is approximate")] = "exact"
    epsilon: Annotated[float, Meta(ge=0, le=1e6, description="Accept 1 + epsilon times the distance")] = 0.0
    probes: Annotated[int, Meta(ge=1, le=MAX_PROBES, description="Clusters scanned in learned mode")] = 1
    metric: Annotated[Metric, Meta(description="In place of the index's own")] | None = None
    where: Annotated[dict[str, Any], Meta(description="A filter on properties, applied before k")] | None = None
    signed: Annotated[bool, Meta(description="Negative inside a shape, and ranked so")] = False
    fields: Annotated[tuple[Field, ...], Meta(description="More to return about each match")] = ()
    text_ids: Annotated[bool, Meta(description="Give integer ids as text, for JavaScript")] = False
    crs: Annotated[str | int, Meta(description="The points' CRS, if it is not the index's")] | None = None
    contains: Annotated[bool, Meta(description="Return every shape that holds the point, in place of k")] = False
    heading_tolerance: Annotated[float, Meta(ge=0, le=180, description="Degrees that a line may be off")] = 45.0
    oneway: Annotated[str, Meta(description="The property that bars travel against a line")] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.crs, int) or (self.crs and self.crs.isdecimal()):
            force_setattr(self, "crs", f"EPSG:{self.crs}")
        if self.contains:
            if self.radius or self.signed or self.k != 1 or self.max_distance is not None:
                raise InputError("`contains` has no distances: leave out `k`, `radius`, `max_distance` and `signed`")
            force_setattr(self, "radius", 0.0)
        for name, limit in (("radius", self.radius), ("max_distance", self.max_distance)):
            if limit is not None and not limit >= (-math.inf if self.signed else 0):
                raise InputError(f"`{name}` must be a number, and only with `signed` a negative one")
        if self.radius is not None and (
            self.k != 1 or self.max_distance is not None or self.epsilon or self.mode != "exact"
        ):
            raise InputError(
                "`radius` returns every shape in reach: leave out `k`, `max_distance`, `epsilon` and `mode`"
            )
        if self.mode == "exact" and self.probes != 1:
            raise InputError('`probes` applies only to `mode="learned"`')
        if self.mode == "learned" and self.epsilon:
            raise InputError('`epsilon` applies only to `mode="exact"`')


class PairOptions(Options, frozen=True, kw_only=True, omit_defaults=True):
    """Which pairs of an index's own shapes are wanted."""

    radius: Annotated[float, Meta(ge=0, description="Return every pair this near")]
    match: Annotated[tuple[str, ...], Meta(description="Properties that both must have alike")] = ()
    differ: Annotated[tuple[str, ...], Meta(description="Properties that must each differ")] = ()
    where: Annotated[dict[str, Any], Meta(description="A filter that both must pass")] | None = None
    metric: Annotated[Metric, Meta(description="In place of the index's own")] | None = None
    fields: Annotated[tuple[PairField, ...], Meta(description="More to return about each pair")] = ()
    text_ids: Annotated[bool, Meta(description="Give integer ids as text, for JavaScript")] = False


def for_nearest(k: int, options: dict[str, Any]) -> dict[str, Any]:
    """The options that the arguments of `query` stand for."""
    if options.get("contains"):
        raise InputError("for every shape that holds a point, call contains")
    if options.get("radius") is not None:
        raise InputError("for every shape within a radius, call within; to limit k, pass max_distance")
    return {"k": k, **options}


def for_radius(radius: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options that the arguments of `within` stand for."""
    if radius is None:
        raise InputError("radius must be a number")
    return {"radius": radius, **options}
