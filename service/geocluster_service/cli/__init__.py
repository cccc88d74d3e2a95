"""The `geocluster` command."""

import sys

import typer

from geocluster_core.errors import DeviceError, InputError, MissingExtraError
from geocluster_service.cli.commands import build, info, serve, worker
from geocluster_service.cli.evaluate import evaluate
from geocluster_service.cli.plot import plot
from geocluster_service.cli.query import query

app = typer.Typer(
    help="Exact nearest-shape queries in 2D, 3D and on the Earth.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (build, serve, query, info, evaluate, plot, worker):
    app.command()(command)


def main() -> None:
    """Run a command. What the user can put right is reported in one line."""
    try:
        app(prog_name="geocluster")
    except (InputError, DeviceError, MissingExtraError, OSError) as error:
        sys.exit(f"error: {error}")
