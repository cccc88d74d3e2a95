"""The `geocluster` command. Each subcommand imports what it needs when it runs, so that help is instant."""

import signal
import sys
from typing import override

import click

from geocluster_core.errors import DeviceError, InputError, MissingExtraError
from geocluster_service.cli.commands import build, serve, worker
from geocluster_service.cli.compact import compact
from geocluster_service.cli.compile import compile_
from geocluster_service.cli.edit import edit
from geocluster_service.cli.evaluate import evaluate
from geocluster_service.cli.get import get
from geocluster_service.cli.info import info
from geocluster_service.cli.pairs import pairs
from geocluster_service.cli.plot import plot
from geocluster_service.cli.query import query
from geocluster_service.spelling import as_flags


class Commands(click.Group):
    @override
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)

    @override
    def invoke(self, context: click.Context) -> None:
        try:
            super().invoke(context)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)


app = Commands(
    help="Exact nearest-shape queries in 2D, 3D and on the Earth.",
    commands=[build, serve, query, pairs, edit, get, compact, info, evaluate, plot, worker, compile_],
    context_settings={"show_default": True},
)


def main() -> None:
    """Run a command. What the user can put right is reported in one line."""
    try:
        app(prog_name="geocluster")
    except (InputError, DeviceError, MissingExtraError, OSError) as error:
        sys.exit(f"error: {as_flags(str(error))}")
