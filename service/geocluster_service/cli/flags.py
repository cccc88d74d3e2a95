"""Flags made from the fields of `Options` classes, so that an option is declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import msgspec.inspect as types
import typer

from geocluster_core.options import Options
from geocluster_service.settings import WorkerSettings

Command = Callable[..., None]


def with_flags(command: Command) -> Command:
    """Replace each parameter whose type is an `Options` class by one flag for each of its fields."""
    signature = inspect.signature(command)
    groups = {
        name: parameter.annotation
        for name, parameter in signature.parameters.items()
        if isinstance(parameter.annotation, type) and issubclass(parameter.annotation, Options)
    }

    @wraps(command)
    def run(**given: Any) -> None:
        for name, kind in groups.items():
            values = {field: value for field in kind.__struct_fields__ if (value := given.pop(field)) is not None}
            given[name] = kind.parse(values, strict=False)
        command(**given)

    parameters = [parameter for name, parameter in signature.parameters.items() if name not in groups]
    for kind in groups.values():
        struct = types.type_info(kind)
        assert isinstance(struct, types.StructType)
        parameters += [flag(field, from_environment=issubclass(kind, WorkerSettings)) for field in struct.fields]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def flag(field: types.Field, from_environment: bool) -> inspect.Parameter:
    """Values stay text, for the `Options` class to convert and check."""
    described = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
    assert isinstance(described, types.Metadata)
    kind = described.type
    switch = isinstance(kind, types.BoolType)
    metavars = {types.IntType: "N", types.FloatType: "NUMBER", types.StrType: "TEXT"}
    option = typer.Option(
        f"--{field.name.replace('_', '-')}",
        help=(described.extra_json_schema or {})["description"],
        metavar="|".join(map(str, kind.values)) if isinstance(kind, types.LiteralType) else metavars.get(type(kind)),
        envvar=f"GEOCLUSTER_{field.name.upper()}" if from_environment else None,
        show_envvar=False,
    )
    annotation = Annotated[bool | None if switch else str | None, option]  # type: ignore[valid-type]
    default = None if switch or field.default is None else str(field.default)
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
