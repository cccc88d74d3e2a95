"""`geocluster query`."""

import gc
import math
import sys
from pathlib import Path
from typing import Annotated, Any, get_args

import click
from msgspec import Meta

from geocluster_core.errors import InputError
from geocluster_core.io.options import FileOptions
from geocluster_core.options import Field, QueryOptions
from geocluster_core.runtime.progress import progress_bar
from geocluster_service.cli.common import (
    WHERE_HELP,
    device_option,
    families_option,
    format_option,
    models_option,
    name_argument,
    open_index,
    output_format,
    parsed_fields,
    parsed_where,
)
from geocluster_service.cli.flags import flags

OUTPUT_FORMATS = {".csv": "csv", ".parquet": "parquet", ".geojson": "geojson", ".json": "geojson", ".ply": "ply"}


class QueryFlags(QueryOptions, frozen=True, kw_only=True):
    """The options of a query, with the two that are not scalars as text, and with limits that columns give."""

    where: Annotated[Any, Meta(description=WHERE_HELP)] = None
    fields: Annotated[Any, Meta(description=f"Some of {', '.join(get_args(Field))}")] = None
    radius_column: Annotated[str, Meta(description="The column with each row's own radius")] | None = None
    max_distance_column: Annotated[str, Meta(description="The column with each row's own max-distance")] | None = None

    def parsed(self) -> QueryOptions:
        given = {name: getattr(self, name) for name in QueryOptions.__struct_fields__}
        if self.radius_column and self.radius is None:
            given["radius"] = math.inf
        if self.max_distance_column and given["radius"] is not None:
            raise InputError("--max-distance-column limits `k`, so it goes with neither a radius nor `contains`")
        return QueryOptions.parse(given | {"where": parsed_where(self.where), "fields": parsed_fields(self.fields)})


@click.command
@name_argument
@click.argument("points", type=Path, help="A file of points or shapes, or a folder of Parquet files")
@click.option("-o", "--output", type=Path, help="A .csv, .parquet, .geojson or .ply file, or a new folder")
@models_option
@families_option
@format_option
@click.option(
    "--match", multiple=True, metavar="PROPERTY[=COLUMN]", help="Only shapes that share this value with the point"
)
@click.option("--exclude", metavar="COLUMN", help="Leave out the shape with this id, for each point")
@click.option("--heading", metavar="COLUMN", help="Only lines that run this way, in degrees clockwise from north")
@click.option("--as-shapes", is_flag=True, help="Ask with a mesh's objects, a GPX file's tracks or a table's sizes")
@click.option("--color-limit", type=float, metavar="NUMBER", help="The distance at which a .ply file's colours end")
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
    heading: str | None,
    as_shapes: bool,
    color_limit: float | None,
    device: str,
    ray: str | None,
    asking: QueryFlags,
    reading: FileOptions,
) -> None:
    """Find the nearest shapes of every point or shape in a file. Writes CSV to standard output by default."""
    from geocluster_core.bulk.runner import BulkQuery, Runner

    # What was imported lasts, so the collector need not scan it.
    gc.freeze()
    is_folder = bool(ray) or points.is_dir()
    asked = BulkQuery(
        options=asking.parsed(),
        reading=reading,
        format=format,
        output_format="parquet" if is_folder else output_format(output, OUTPUT_FORMATS),
        match={pair.partition("=")[0]: pair.split("=", 1)[-1] for pair in match},
        exclude=exclude,
        heading=heading,
        limits=asking.radius_column or asking.max_distance_column,
        as_shapes=as_shapes,
        color_limit=color_limit,
        families=families,
    )
    if output is None and is_folder:
        raise InputError("the answers to a folder are a folder too: name a new one with -o")
    if output and is_folder and output.suffix.lower() == ".ply":
        raise InputError("the answers to a folder, or from Ray, are a folder of Parquet files and not a .ply file")

    scale = None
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
            scale = runner.scale
    if output:
        click.echo(f"answered {count:,} rows in {output}", err=True)
    if scale:
        click.echo(f"colours: {scale}; --color-limit sets the range", err=True)
