"""Indexing an array by lanes: `column[at]` reads or writes a number for each, and `table[at]` gives their rows.

Arrays must be in C order, and no index may be negative.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from geocluster_core.runtime.lane_type import INTEGERS, LANES, Lanes, lanes_for, packed, unpacked


class Rows(types.Type):  # type: ignore[misc]
    """A row for each lane. It is indexed by a lone column, and its `len` is the table's width."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"rows({dtype})")


@register_model(Rows)
class _RowsModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Rows) -> None:
        starts = ir.ArrayType(manager.lookup(kind.dtype).get_data_type().as_pointer(), LANES)
        super().__init__(manager, kind, ir.LiteralStructType([starts, cgutils.intp_t]))


type_callable(len)(lambda _: lambda rows: types.intp if isinstance(rows, Rows) else None)
lower_builtin(len, Rows)(lambda context, builder, signature, values: builder.extract_value(values[0], 1))


def _item_of(source: Any, index: Any) -> Any:
    if isinstance(source, Rows):
        return Lanes(source.dtype)
    if index == INTEGERS and isinstance(source, types.Array) and source.layout == "C" and source.ndim <= 2:
        return (Lanes if source.ndim == 1 else Rows)(source.dtype)
    return None


type_callable(operator.getitem)(lambda _: lambda source, index: _item_of(source, index))
type_callable(operator.setitem)(
    lambda _: lambda source, index, value: types.none if isinstance(_item_of(source, index), Lanes) else None
)


def _addresses(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    source, index = signature.args[:2]
    if isinstance(source, Rows):
        column = context.cast(builder, values[1], index, types.intp)
        starts = cgutils.unpack_tuple(builder, builder.extract_value(values[0], 0), LANES)
        return [builder.gep(start, [column], inbounds=True) for start in starts]
    array = context.make_array(source)(context, builder, values[0])
    width = builder.extract_value(array.shape, 1) if source.ndim == 2 else cgutils.intp_t(1)
    return [builder.gep(array.data, [builder.mul(at, width)], inbounds=True) for at in unpacked(builder, values[1])]


@lower_builtin(operator.getitem, types.Array, Lanes)  # type: ignore[untyped-decorator]
@lower_builtin(operator.getitem, Rows, types.Integer)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    addresses, item = _addresses(context, builder, signature, values), signature.return_type
    if isinstance(item, Rows):
        width = builder.extract_value(context.make_array(signature.args[0])(context, builder, values[0]).shape, 1)
        return cgutils.make_anonymous_struct(builder, [cgutils.pack_array(builder, addresses), width])
    stored = signature.args[0].dtype
    return packed(builder, [context.cast(builder, builder.load(at), stored, item.element) for at in addresses])


@lower_builtin(operator.setitem, types.Array, Lanes, types.Any)  # type: ignore[untyped-decorator]
@lower_builtin(operator.setitem, Rows, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    stored, given = signature.args[0].dtype, lanes_for(signature.args[2])
    numbers = unpacked(builder, context.cast(builder, values[2], signature.args[2], given))
    for at, number in zip(_addresses(context, builder, signature, values), numbers, strict=True):
        builder.store(context.cast(builder, number, given.element, stored), at)
    return context.get_dummy_value()
