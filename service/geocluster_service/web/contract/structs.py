"""Models made from msgspec's structs, so that each member, limit and description is stated once."""

from functools import cache, reduce
from operator import or_
from types import GenericAlias
from typing import Annotated, Any, Literal

import msgspec
import msgspec.inspect as types
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, create_model, model_validator

Fields = dict[str, Any]

PLAIN: dict[type, Any] = {
    types.AnyType: Any,
    types.NoneType: None,
    types.BoolType: bool,
    types.DateTimeType: AwareDatetime,
}


class Strict(BaseModel):
    """Part of a request. Like the decoders, it converts nothing and refuses unknown members."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def request_model(name: str, base: type[BaseModel], /, *structs: type[msgspec.Struct], **narrower: Any) -> Any:
    """`base` with the members of `structs`, and their rules about which go together.

    `narrower` gives a member a type in place of a looser one that its struct has.
    """

    def check(self: BaseModel) -> BaseModel:
        for struct in structs:
            struct(**{name: getattr(self, name) for name in self.model_fields_set & {*struct.__struct_fields__}})
        return self

    validators: Fields = {"check": model_validator(mode="after")(check)}
    fields = _request_fields(structs, narrower, nullable=True)
    return create_model(name, __base__=base, __doc__=base.__doc__, __validators__=validators, **fields)


def parameters_model(name: str, base: type[BaseModel], /, *structs: type[msgspec.Struct], **narrower: Any) -> Any:
    """As `request_model`, for a query string, which has no null."""
    return create_model(name, __base__=base, **_request_fields(structs, narrower, nullable=False))


@cache
def response_model(struct: type[msgspec.Struct]) -> Any:
    """A member with a default is always there, unless the struct omits defaults."""
    omits = struct.__struct_config__.omit_defaults
    fields: Fields = {
        field.name: (_annotation(field.type), None if omits and not field.required else ...)
        for field in _members(struct)
    }
    return create_model(struct.__name__, __doc__=struct.__doc__, **fields)


def optional(description: str, default: Any = None) -> Any:
    """A member that may be left out.

    Its default is told in words. Given JSON Schema's `default`, generators of TypeScript make the member required,
    and the docs page sends it in the query string, where it overrides the body.
    """
    if default not in (None, (), msgspec.NODEFAULT):
        description += f". Default: `{msgspec.json.encode(default).decode()}`"
    return Field(None, description=description) if description else Field(None)


def _members(struct: type[msgspec.Struct]) -> tuple[types.Field, ...]:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    return info.fields


def _request_fields(structs: tuple[type[msgspec.Struct], ...], narrower: Fields, nullable: bool) -> Fields:
    fields: Fields = {}
    for field in (field for struct in structs for field in _members(struct)):
        choices = field.type.types if isinstance(field.type, types.UnionType) else (field.type,)
        values = [choice for choice in choices if not isinstance(choice, types.NoneType)]
        annotation = narrower.get(field.name) or _annotation(types.UnionType(tuple(values)))
        if nullable and len(values) < len(choices):
            annotation |= None
        about = values[0].extra_json_schema if isinstance(values[0], types.Metadata) else None
        description = (about or {}).get("description", "")
        fields[field.name] = annotation, ... if field.required else optional(description, field.default)
    return fields


def _annotation(kind: types.Type) -> Any:
    """The annotation by which pydantic accepts the JSON that msgspec does."""
    match kind:
        case types.Metadata():
            return _annotation(kind.type)
        case types.UnionType():
            return reduce(or_, map(_annotation, kind.types))
        case types.LiteralType():
            return Literal[kind.values]
        case types.StructType():
            return response_model(kind.cls)
        case types.IntType() | types.FloatType():
            number = int if isinstance(kind, types.IntType) else float
            return _limited(number, gt=kind.gt, ge=kind.ge, lt=kind.lt, le=kind.le)
        case types.StrType():
            return _limited(str, pattern=kind.pattern, min_length=kind.min_length, max_length=kind.max_length)
        case types.ListType() | types.VarTupleType():
            return _limited(
                GenericAlias(list, _annotation(kind.item_type)), min_length=kind.min_length, max_length=kind.max_length
            )
        case types.TupleType(item_types=(first, *rest)) if all(item == first for item in rest):
            return _annotation(types.ListType(first, min_length=1 + len(rest), max_length=1 + len(rest)))
        case types.DictType():
            return GenericAlias(dict, (str, _annotation(kind.value_type)))
    return PLAIN[type(kind)]


def _limited(annotation: Any, **limits: Any) -> Any:
    given = {name: limit for name, limit in limits.items() if limit is not None}
    return Annotated[annotation, Field(**given)] if given else annotation
