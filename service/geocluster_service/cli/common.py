"""Arguments that several commands take."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from geocluster_core.errors import InputError
from geocluster_core.io.options import FORMATS
from geocluster_service.settings import DEVICE_HELP, FAMILIES_HELP

if TYPE_CHECKING:
    from geocluster_core.index import Index

WHERE_HELP = 'A filter, as JSON: {"lanes": {"gte": 2}}'

name_argument = click.argument("name", help="An index in the models folder, or a .gci file")
models_option = click.option(
    "--models", type=Path, default="models", envvar="GEOCLUSTER_MODELS", help="The folder of indexes"
)
families_option = click.option("--families", metavar="MODULES", envvar="GEOCLUSTER_FAMILIES", help=FAMILIES_HELP)
device_option = click.option("--device", default="auto", envvar="GEOCLUSTER_DEVICE", help=DEVICE_HELP)
format_option = click.option("--format", help=f"If not the suffix: {', '.join(FORMATS)}")


def parsed_where(text: str | None) -> Any:
    try:
        return msgspec.json.decode(text) if text else None
    except msgspec.DecodeError as error:
        raise InputError(f'`where` takes JSON, such as {{"kind": "road"}}: {error}') from None


def parsed_fields(text: str | None) -> list[str]:
    return [field.strip() for field in text.split(",")] if text else []


def output_format(output: Path | None, formats: Mapping[str, str]) -> str:
    """From the format for each suffix. Standard output is CSV."""
    suffix = output.suffix.lower() if output else ".csv"
    if suffix not in formats:
        raise InputError(f"the output's name must end in one of {', '.join(formats)}")
    return formats[suffix]


def open_index(name: str, models: Path, families: str | None, device: str = "cpu") -> Index:
    """A file, or an index in the models folder with its edits."""
    from geocluster_core.index import Index
    from geocluster_core.shapes.families import load_families
    from geocluster_service.edits.journal import current_index
    from geocluster_service.store import Store

    load_families(families)
    store = Store(models)
    return (
        Index.load(name, device)
        if name.endswith(".gci") and not store.has(name)
        else current_index(store, name, device)
    )
