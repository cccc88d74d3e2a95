"""`geocluster pairs`."""

import sys
from pathlib import Path
from typing import Any, get_args

import click

from geocluster_core.options import Metric, PairField, PairOptions
from geocluster_core.runtime.files import replacing
from geocluster_service.cli.common import (
    WHERE_HELP,
    device_option,
    families_option,
    models_option,
    name_argument,
    open_index,
    output_format,
    parsed_fields,
    parsed_where,
)

OUTPUT_FORMATS = {".csv": "csv", ".parquet": "parquet"}


@click.command
@name_argument
@click.option("--radius", required=True, metavar="NUMBER", help="Write every pair this near")
@click.option("--match", multiple=True, metavar="PROPERTY", help="Only pairs that have this alike")
@click.option("--differ", multiple=True, metavar="PROPERTY", help="Only pairs that differ in this")
@click.option("--where", metavar="JSON", help=WHERE_HELP)
@click.option("--metric", metavar="|".join(get_args(Metric)), help="In place of the index's own")
@click.option("--fields", help=f"Some of {','.join(get_args(PairField))}")
@click.option("--text-ids", is_flag=True, help="Give integer ids as text")
@click.option("-o", "--output", type=Path, help="A .csv or .parquet file")
@models_option
@families_option
@device_option
def pairs(
    name: str,
    where: str | None,
    fields: str | None,
    output: Path | None,
    models: Path,
    families: str | None,
    device: str,
    **asking: Any,
) -> None:
    """Find each pair of an index's own shapes within a radius, once. Writes CSV to standard output by default."""
    from geocluster_core.bulk.pairs import write_pairs

    options = PairOptions.parse(asking | {"where": parsed_where(where), "fields": parsed_fields(fields)}, strict=False)
    format, index = output_format(output, OUTPUT_FORMATS), open_index(name, models, families, device)
    if output is None:
        write_pairs(index, options, sys.stdout.buffer, format)
        return
    output.parent.stat()  # Else the error would name the hidden draft.
    with replacing(output) as file:
        count = write_pairs(index, options, file, format)
    click.echo(f"wrote {count:,} pairs to {output}", err=True)
