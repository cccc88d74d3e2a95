"""`build`, `serve` and `worker`."""

import signal
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource
from msgspec.structs import asdict

from geocluster_core.errors import InputError
from geocluster_core.io.options import SOURCE_FORMATS, ReadOptions, format_of, is_index_file, refuse_beside_index_file
from geocluster_core.options import BuildOptions
from geocluster_service.cli.common import device_option, families_option, format_option, models_option
from geocluster_service.cli.flags import flags
from geocluster_service.settings import Settings, WorkerSettings


@click.command
@click.argument("shapes", type=Path, help="A file of shapes, or a .gci file to restore")
@click.option("--name", default="default", help="The index; an existing one gets a new version")
@models_option
@format_option
@families_option
@device_option
@flags("building", BuildOptions)
@flags("reading", ReadOptions)
def build(
    shapes: Path,
    name: str,
    models: Path,
    format: str | None,
    families: str | None,
    device: str,
    building: BuildOptions,
    reading: ReadOptions,
) -> None:
    """Build or restore an index from a file, and publish it in the models folder."""
    from geocluster_core.io import read_shapes
    from geocluster_core.shapes.families import load_families
    from geocluster_service.builds import local
    from geocluster_service.folder import check_name
    from geocluster_service.store import Store

    check_name(name)
    load_families(families)
    store, context = Store(models), click.get_current_context()
    if restores := is_index_file(source := format_of(shapes, format, SOURCE_FORMATS)):
        refuse_beside_index_file(
            option for option in context.params if context.get_parameter_source(option) is ParameterSource.COMMANDLINE
        )
    with local.next_version(store, name) as job_folder:
        if restores:
            index, seconds = local.restore(shapes, source, device=device)
        else:
            read = partial(read_shapes, shapes, format, **asdict(reading))
            index, seconds = local.build(read, earlier_crs=store.earth_crs(name), device=device, **asdict(building))
        version = local.publish_from(job_folder, store, name, index, seconds)
    report = version.info
    empty = f" ({report.empty_shapes:,} empty)" if report.empty_shapes else ""
    click.echo(
        f"{name} version {version.number}: {report.shapes:,} shapes{empty}, {report.pieces:,} pieces, "
        f"{report.bytes / 1e6:.1f} MB; unit of distance: {report.unit or 'that of the coordinates'}"
    )
    if report.read_as:
        click.echo(f"read as {report.read_as}")


@click.command
@flags("settings", Settings)
def serve(settings: Settings) -> None:
    """Serve the indexes over HTTP. Every option is also a variable, such as GEOCLUSTER_API_KEY."""
    from geocluster_service import server

    server.serve(settings)


@click.command
@flags("settings", WorkerSettings)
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
