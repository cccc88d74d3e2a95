"""Arguments that several commands take."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geocluster_core.options import Device
from geocluster_service.settings import FAMILIES_HELP

if TYPE_CHECKING:
    from geocluster_core.index import Index

IndexName = Annotated[str, typer.Argument(help="An index in the models folder, or a .gci file")]
Models = Annotated[Path, typer.Option(help="The folder of indexes", envvar="GEOCLUSTER_MODELS", show_envvar=False)]
Families = Annotated[
    str | None, typer.Option(metavar="MODULES", help=FAMILIES_HELP, envvar="GEOCLUSTER_FAMILIES", show_envvar=False)
]


def index_path(name: str, models: Path) -> Path:
    from geocluster_service.store import Store

    store = Store(models)
    return Path(name) if name.endswith(".gci") and not store.has(name) else store.current_path(name)


def open_index(name: str, models: Path, families: str | None, device: Device = "cpu") -> "Index":
    from geocluster_core.index import Index
    from geocluster_core.shapes.families import load_families

    path = index_path(name, models)
    load_families(families)
    return Index.load(path, device)
