"""`geocluster query`."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import click
from msgspec import Meta
from msgspec.structs import asdict

from geocluster_core.errors import InputError
from geocluster_core.io.options import FileOptions
from geocluster_core.options import QueryOptions
from geocluster_core.runtime.progress import progress_bar
from geocluster_service.cli.common import (
    WHERE_HELP,
    device_option,
    families_option,
    format_option,
    models_option,
    name_argument,
    open_index,
    parsed_where,
)
from geocluster_service.cli.flags import flags

OUTPUT_FORMATS = {".csv": "csv", ".parquet": "parquet", ".geojson": "geojson", ".json": "geojson"}


class QueryFlags(QueryOptions, frozen=True, kw_only=True):
    """The options of a query, with the two that are not scalars as text."""

    where: Annotated[Any, Meta(description=WHERE_HELP)] = None
    fields: Annotated[Any, Meta(description="Some of closest,part,along,properties")] = None

    def parsed(self) -> QueryOptions:
        fields = [field.strip() for field in self.fields.split(",")] if self.fields else []
        return QueryOptions.parse(asdict(self) | {"where": parsed_where(self.where), "fields": fields})


@click.command
@name_argument
@click.argument("points", type=Path, help="A file of points, or a folder of Parquet files")
@click.option("-o", "--output", type=Path, help="A .csv, .parquet or .geojson file; for a folder, a new folder")
@models_option
@families_option
@format_option
@click.option(
    "--match", multiple=True, metavar="PROPERTY[=COLUMN]", help="Only shapes that share this value with the point"
)
@click.option("--exclude", metavar="COLUMN", help="Leave out the shape with this id, for each point")
@device_option
@click.option("--ray", metavar="ADDRESS", help="Run on a Ray cluster; local starts one")
@flags("asking", QueryFlags)
@flags("reading", FileOptions)
def query(
    name: str,
    points: Path,
    output: Path | None,
    models: Path,
    families: str | None,
    format: str | None,
    match: tuple[str, ...],
    exclude: str | None,
    device: str,
    ray: str | None,
    asking: QueryFlags,
    reading: FileOptions,
) -> None:
    """Find the nearest shapes of every point in a file. Writes CSV to standard output by default."""
    from geocluster_core.bulk.runner import BulkQuery, Runner

    # What was imported lasts, so the collector need not scan it.
    gc.freeze()
    is_folder = bool(ray) or points.is_dir()
    asked = BulkQuery(
        options=asking.parsed(),
        reading=reading,
        format=format,
        output_format="parquet" if is_folder else _output_format(output),
        match={pair.partition("=")[0]: pair.split("=", 1)[-1] for pair in match},
        exclude=exclude,
        families=families,
    )
    if output is None and is_folder:
        raise InputError("the answers to a folder are a folder too: name a new one with -o")

    answers_on_screen = output is None and sys.stdout.isatty()
    with progress_bar((lambda *_: None) if answers_on_screen else None) as report:

        def progress(done: int, total: int) -> None:
            report("querying", done / max(total, 1))

        if ray and output:
            from geocluster_core.bulk import cluster

            index = open_index(name, models, families)
            with cluster.connected(ray):
                count = cluster.write_folder(asked, index, points, output, device, progress)
        else:
            runner = Runner(asked, open_index(name, models, families, device))
            if output is None:
                count = runner.write(points, sys.stdout.buffer, progress)
            else:
                count = (runner.write_folder if is_folder else runner.write_file)(points, output, progress)
    if output:
        click.echo(f"answered {count:,} points in {output}", err=True)


def _output_format(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else ".csv"
    if suffix not in OUTPUT_FORMATS:
        raise InputError(f"the output's name must end in one of {', '.join(OUTPUT_FORMATS)}")
    return OUTPUT_FORMATS[suffix]
