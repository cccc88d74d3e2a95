"""`geocluster plot`. It imports what it needs when it runs, so that help is instant."""

from pathlib import Path
from typing import Annotated

import typer

from geocluster_core.errors import InputError, require
from geocluster_core.files import replacing
from geocluster_service.cli.common import Families, IndexName, Models, open_index

SUFFIXES = (".png", ".svg", ".pdf")


def plot(
    name: IndexName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .png, .svg or .pdf file; NAME.png if left out")
    ] = None,
    models: Models = Path("models"),
    families: Families = None,
    levels: Annotated[int | None, typer.Option(metavar="N", help="Only the first N levels")] = None,
) -> None:
    """Draw the shapes, centroids and regions of each level of an index."""
    output = output or Path(f"{Path(name).name.removesuffix('.gci')}.png")
    if output.suffix.lower() not in SUFFIXES:
        raise InputError(f"the output's name must end in one of {', '.join(SUFFIXES)}")
    if not output.parent.is_dir():
        raise InputError(f"there is no folder {output.parent}")
    require("matplotlib", "plot")
    from geocluster_core import plot as figures

    figure = figures.plot(open_index(name, models, families), levels)
    with replacing(output) as file:
        figure.savefig(file, format=output.suffix[1:].lower())
    typer.echo(f"wrote {output}")
