"""Flags made from the fields of `Options` classes, so that an option is declared once."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
import msgspec.inspect as types

from geocluster_core.options import Options
from geocluster_service.settings import WorkerSettings

type Command = Callable[..., None]

METAVARS = {types.IntType: "N", types.FloatType: "NUMBER"}


def flags(parameter: str, kind: type[Options]) -> Callable[[Command], Command]:
    """Give a command one flag for each field of `kind`, and pass it the checked whole as `parameter`."""
    struct = types.type_info(kind)
    assert isinstance(struct, types.StructType)

    def add_to(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            values = {field: value for field in kind.__struct_fields__ if (value := given.pop(field)) is not None}
            command(**given, **{parameter: kind.parse(values, strict=False)})

        for field in reversed(struct.fields):
            _flag(field, from_environment=issubclass(kind, WorkerSettings))(run)
        return run

    return add_to


def _flag(field: types.Field, from_environment: bool) -> Callable[[Command], Command]:
    """Values stay text, for the `Options` class to convert and check."""
    described = field.type.types[0] if isinstance(field.type, types.UnionType) else field.type
    assert isinstance(described, types.Metadata)
    kind, name = described.type, field.name.replace("_", "-")
    switch = isinstance(kind, types.BoolType)
    return click.option(
        *[f"-{name}"] * (len(name) == 1),
        f"--{name}",
        is_flag=switch or None,
        default=None if switch or field.default is None else str(field.default),
        help=(described.extra_json_schema or {})["description"],
        metavar="|".join(map(str, kind.values)) if isinstance(kind, types.LiteralType) else METAVARS.get(type(kind)),
        envvar=f"GEOCLUSTER_{field.name.upper()}" if from_environment else None,
    )
