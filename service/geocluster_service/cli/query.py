"""`geocluster query`. It imports what it needs when it runs, so that help is instant."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from msgspec import Meta
from msgspec.structs import asdict

from geocluster_core.errors import InputError
from geocluster_core.io.options import FORMATS, FileOptions
from geocluster_core.options import Device, QueryOptions
from geocluster_service.cli.common import Families, IndexName, Models, index_path, open_index
from geocluster_service.cli.flags import with_flags

OUTPUT_FORMATS = {".csv": "csv", ".parquet": "parquet", ".geojson": "geojson", ".json": "geojson"}


class QueryFlags(QueryOptions, frozen=True, kw_only=True):
    """The options of a query, with the two that are not scalars as text."""

    where: Annotated[Any, Meta(description='A filter, as JSON: {"lanes": {"gte": 2}}')] = None
    fields: Annotated[Any, Meta(description="Some of closest,part,along,properties")] = None

    def parsed(self) -> QueryOptions:
        try:
            where = msgspec.json.decode(self.where) if self.where else None
        except msgspec.DecodeError as error:
            raise InputError(f'`where` takes JSON, such as {{"kind": "road"}}: {error}') from None
        fields = [field.strip() for field in self.fields.split(",")] if self.fields else []
        return QueryOptions.parse(asdict(self) | {"where": where, "fields": fields})


@with_flags
def query(
    name: IndexName,
    points: Annotated[Path, typer.Argument(help="A file of points, or a folder of Parquet files")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .csv, .parquet or .geojson file; for a folder, a new folder"),
    ] = None,
    models: Models = Path("models"),
    families: Families = None,
    format: Annotated[str | None, typer.Option(help=f"If not the suffix: {', '.join(FORMATS)}")] = None,
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="PROPERTY[=COLUMN]", help="Only shapes that share this value with the point"),
    ] = None,
    exclude: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Leave out the shape with this id, for each point")
    ] = None,
    device: Annotated[Device, typer.Option(help="Where to search")] = "auto",
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster; local starts one")] = None,
    *,
    asking: QueryFlags,
    reading: FileOptions,
) -> None:
    """Find the nearest shapes of every point in a file. Writes CSV to standard output by default."""
    from geocluster_core import bulk, cluster

    is_folder = bool(ray) or points.is_dir()
    job = bulk.Job(
        options=asking.parsed(),
        reading=reading,
        format=format,
        output_format="parquet" if is_folder else _output_format(output),
        match={pair.partition("=")[0]: pair.split("=", 1)[-1] for pair in match or []},
        exclude=exclude,
        families=families,
    )
    path = index_path(name, models)
    if output is None and is_folder:
        raise InputError("the answers to a folder are a folder too: name a new one with -o")

    with _progress_bar(hidden=output is None and sys.stdout.isatty()) as progress:
        if ray and output:
            with cluster.connected(ray):
                count = cluster.write_folder(job, path, points, output, device, progress)
        else:
            runner = bulk.Runner(job, open_index(name, models, families, device))
            if output is None:
                count = runner.write(points, sys.stdout.buffer, progress)
            else:
                count = (runner.write_folder if is_folder else runner.write_file)(points, output, progress)
    if output:
        typer.echo(f"answered {count:,} points in {output}", err=True)


def _output_format(output: Path | None) -> str:
    suffix = output.suffix.lower() if output else ".csv"
    if suffix not in OUTPUT_FORMATS:
        raise InputError(f"the output's name must end in one of {', '.join(OUTPUT_FORMATS)}")
    return OUTPUT_FORMATS[suffix]


@contextmanager
def _progress_bar(hidden: bool) -> Iterator[Callable[[int, int], None]]:
    """On standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = hidden or not console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task("querying", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
