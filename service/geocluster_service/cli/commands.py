"""`build`, `info`, `serve` and `worker`. Each imports what it needs when it runs, so that help is instant."""

import signal
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from msgspec.structs import asdict

from geocluster_core.errors import InputError
from geocluster_core.io.options import FORMATS, ReadOptions
from geocluster_core.options import BuildOptions
from geocluster_service.cli.common import Families, Models
from geocluster_service.cli.flags import with_flags
from geocluster_service.settings import Settings, WorkerSettings


@with_flags
def build(
    shapes: Annotated[Path, typer.Argument(help="A file of shapes")],
    name: Annotated[str, typer.Option(help="The index; an existing one gets a new version")] = "default",
    models: Models = Path("models"),
    format: Annotated[str | None, typer.Option(help=f"If not the suffix: {', '.join(FORMATS)}")] = None,
    families: Families = None,
    *,
    building: BuildOptions,
    reading: ReadOptions,
) -> None:
    """Build an index from a file, and publish it in the models folder."""
    from geocluster_core.io import read_shapes
    from geocluster_core.shapes.families import load_families
    from geocluster_service.builds import local
    from geocluster_service.store import Store, check_name

    check_name(name)
    load_families(families)
    index, seconds = local.build(lambda: read_shapes(shapes, format, **asdict(reading)), **asdict(building))
    version = local.publish(Store(models), name, index, seconds)
    report = version.info
    empty = f" ({report.empty_shapes:,} empty)" if report.empty_shapes else ""
    typer.echo(
        f"{name} version {version.number}: {report.shapes:,} shapes{empty}, {report.pieces:,} pieces, "
        f"{report.bytes / 1e6:.1f} MB; unit of distance: {report.unit or 'that of the coordinates'}"
    )


def info(
    name: Annotated[str | None, typer.Argument(help="An index; if left out, all are listed")] = None,
    models: Models = Path("models"),
) -> None:
    """Print the report of an index's build as JSON, or list the indexes."""
    from geocluster_service.store import Store

    store = Store(models)
    if name is None:
        for each in store.names():
            states = [f"version {version.number}\t{version.info.shapes:,} shapes" for version in store.versions(each)]
            typer.echo(f"{each}\t{states[0] if states else 'damaged'}")
        return
    version = store.pointer(name).current
    report = {"name": name, "version": version.number, "created": version.created}
    report |= {"build_seconds": version.build_seconds, **asdict(version.info)}
    typer.echo(msgspec.json.format(msgspec.json.encode(report | {"file": str(store.path(name, version))})))


@with_flags
def serve(settings: Settings) -> None:
    """Serve the indexes over HTTP. Every option is also a variable, such as GEOCLUSTER_API_KEY."""
    from geocluster_service import server

    server.serve(settings)


@with_flags
def worker(settings: WorkerSettings) -> None:
    """Run the builds that servers queue in Redis. Every option is also a GEOCLUSTER_* variable."""
    from geocluster_service import logs
    from geocluster_service.builds.bus import RedisBus
    from geocluster_service.builds.jobs import Jobs
    from geocluster_service.builds.worker import Worker
    from geocluster_service.store import Store

    if not settings.redis:
        raise InputError("a worker needs --redis URL; without Redis, a server runs its own builds")
    logs.configure(settings.log_level)
    loop = Worker(settings, Jobs(Store(settings.models)), RedisBus(settings.redis))
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: loop.stop())
    logs.log.info("waiting for builds")
    loop.run()
