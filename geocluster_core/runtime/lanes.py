"""What a kernel needs so that one source serves a lone number and lanes.

A kernel's `float`, `int` or `bool` may be lanes, unless the kernel branches on it. In place of a branch it uses
`select`, or asks `any_of` whether the work can be skipped. Each function here is written for a lone number, which is
also what a GPU runs, and is followed by its form for lanes.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from geocluster_core.runtime import gather  # noqa: F401
from geocluster_core.runtime.jit import chosen_by_type, unsigned
from geocluster_core.runtime.lane_type import LANES, MASK, Lanes, flags_of, lanes_for


def _or_lanes[Function: Callable[..., Any]](
    form: Callable[..., Any], is_wide: Callable[..., bool] | None = None
) -> Callable[[Function], Function]:
    """Use `form` in place of a function where `is_wide` says so of its arguments' types, or else where one is lanes."""
    wide = is_wide or (lambda *kinds: any(isinstance(kind, Lanes) for kind in kinds))
    return lambda function: chosen_by_type(function, lambda *kinds: form if wide(*kinds) else function)


@intrinsic  # type: ignore[untyped-decorator]
def _blend(context: Any, mask: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags, sides = flags_of(builder, values[0]), zip(values[1:], signature.args[1:], strict=True)
        return builder.select(flags, *(context.cast(builder, *side, signature.return_type) for side in sides))

    return lanes_for(a, b)(mask, a, b), emit


@_or_lanes(lambda condition, a, b: _blend(condition, a, b), lambda condition, *_: isinstance(condition, Lanes))
def select[Value](condition: bool, a: Value, b: Value) -> Value:
    return a if condition else b


@intrinsic  # type: ignore[untyped-decorator]
def bits_of(context: Any, mask: Any) -> Any:
    """A bit for each lane of a mask."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(flags_of(builder, values[0]), ir.IntType(LANES)), cgutils.intp_t)

    return types.intp(mask), emit


@_or_lanes(lambda mask: bits_of(mask) != 0)
def any_of(mask: bool) -> bool:
    return mask


@_or_lanes(lambda mask: bits_of(mask) == (1 << LANES) - 1)
def all_of(mask: bool) -> bool:
    return mask


@intrinsic  # type: ignore[untyped-decorator]
def _least(context: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, width = values[0], LANES
        compare = builder.fcmp_ordered if lanes.element == types.float64 else builder.icmp_signed
        while width := width // 2:
            halves = (ir.VectorType(cgutils.int32_t, width)([*range(start, start + width)]) for start in (0, width))
            low, high = (builder.shuffle_vector(vector, vector, half) for half in halves)
            vector = builder.select(compare("<", high, low), high, low)
        return builder.extract_element(vector, cgutils.int32_t(0))

    return lanes.element(lanes), emit


@_or_lanes(lambda value: LANES)
def width_of(value: Any) -> int:
    return 1


@_or_lanes(lambda value: _least(value))
def least_of[Value](value: Value) -> Value:
    return value


@_or_lanes(lambda value: -_least(-value))
def most_of[Value](value: Value) -> Value:
    return value


def _narrowed(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types([*map(_narrowed, kind)], getattr(kind, "instance_class", None))
    return kind.element if isinstance(kind, Lanes) else kind


@intrinsic  # type: ignore[untyped-decorator]
def _lane(context: Any, value: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def narrow(kind: Any, whole: Any) -> Any:
            if _narrowed(kind) == kind:
                return whole
            if isinstance(kind, Lanes):
                return builder.extract_element(flags_of(builder, whole) if kind == MASK else whole, values[1])
            members = map(narrow, kind, cgutils.unpack_tuple(builder, whole, len(kind)), strict=True)
            return context.make_tuple(builder, _narrowed(kind), [*members])

        return narrow(value, values[0])

    return _narrowed(value)(value, types.intp), emit


@_or_lanes(lambda value, lane: _lane(value, lane), lambda value, _: _narrowed(value) != value)
def in_lane[Value](value: Value, lane: int) -> Value:
    """One lane of a number, or of every number in nested tuples."""
    return value


@intrinsic  # type: ignore[untyped-decorator]
def _lowest_bit(context: Any, bits: Any) -> Any:
    return types.intp(types.intp), lambda context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic  # type: ignore[untyped-decorator]
def lane_numbers(context: Any) -> Any:
    """Lanes that count from 0."""
    return Lanes(types.intp)(), lambda *_: ir.VectorType(cgutils.intp_t, LANES)([*range(LANES)])


def _for_lanes(function: Any, wanted: Any, arguments: Any) -> None:
    bits = bits_of(wanted | (lane_numbers() < 0))
    while bits:
        function(*in_lane(arguments, _lowest_bit(bits)))
        bits &= bits - 1


def _each_lane(function: Any, wanted: Any, arguments: Any, otherwise: Any) -> Any:
    bits = bits_of(wanted | (lane_numbers() < 0))
    while bits:
        lane = _lowest_bit(bits)
        otherwise = select(lane_numbers() == lane, function(*in_lane(arguments, lane)), otherwise)
        bits &= bits - 1
    return otherwise


def _has_lanes(function: Any, wanted: Any, arguments: Any, *_: Any) -> bool:
    return isinstance(wanted, Lanes) or bool(_narrowed(arguments) != arguments)


@_or_lanes(_for_lanes, _has_lanes)
def for_lanes(function: Callable[..., Any], wanted: bool, arguments: tuple[Any, ...]) -> None:
    """Call a kernel that takes only lone numbers, for each wanted lane."""
    if wanted:
        function(*arguments)


@_or_lanes(_each_lane, _has_lanes)
def each_lane[Value](
    function: Callable[..., Value], wanted: bool, arguments: tuple[Any, ...], otherwise: Value
) -> Value:
    """As `for_lanes`, keeping the results."""
    return function(*arguments) if wanted else otherwise


def _lanes_from(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]], inbounds=True)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array.dtype), LANES).as_pointer())


def _holds_lanes(array: Any) -> bool:
    return bool(array.layout == "C" and array.dtype in (types.float64, types.int64))


@intrinsic  # type: ignore[untyped-decorator]
def read_lanes(context: Any, array: Any, start: Any) -> Any:
    """The numbers that follow one another from a place in an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_from(context, builder, signature, values), align=8)

    return (Lanes(array.dtype)(array, types.intp), emit) if _holds_lanes(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def write_lanes(context: Any, array: Any, start: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = context.cast(builder, values[2], value, Lanes(array.dtype))
        builder.store(lanes, _lanes_from(context, builder, signature, values), align=8)

    return (types.void(array, types.intp, value), emit) if _holds_lanes(array) else None


@_or_lanes(lambda array, start, like: read_lanes(array, start))
def read_from(array: Any, start: int, like: Any) -> Any:
    """As many numbers from a place in an array as `like` has lanes."""
    return array[unsigned(start)]


@_or_lanes(lambda table, at: read_lanes(table, at * LANES), lambda table, _: table.ndim == 2)
def load(table: Any, at: int) -> Any:
    """An entry of working memory. That has one axis for lone numbers, and for lanes the shape (entries, LANES)."""
    return table[unsigned(at)]


@_or_lanes(lambda table, at, value: write_lanes(table, at * LANES, value), lambda table, *_: table.ndim == 2)
def store(table: Any, at: int, value: Any) -> None:
    table[unsigned(at)] = value
