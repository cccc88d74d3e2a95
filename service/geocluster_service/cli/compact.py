"""`geocluster compact`."""

from pathlib import Path

import click

from geocluster_service.cli.common import device_option, families_option, models_option


@click.command
@click.argument("name", help="An index in the models folder")
@models_option
@families_option
@device_option
def compact(name: str, models: Path, families: str | None, device: str) -> None:
    """Train and prove an index again with its edits. Servers go on answering and taking edits."""
    from geocluster_core.runtime.devices import checked_device
    from geocluster_core.runtime.progress import progress_bar
    from geocluster_core.shapes.families import load_families
    from geocluster_service.cli.compacting import compact_here
    from geocluster_service.store import Store

    store = Store(models)
    store.pointer(name)  # A wrong name should leave no lock file.
    checked_device(device)
    load_families(families)
    with progress_bar(None) as progress:
        compact_here(store, name, device, progress)
    version = store.pointer(name).current
    click.echo(
        f"{name} version {version.number}, compacted at revision {version.base}: "
        f"{version.info.shapes:,} shapes, {version.info.pieces:,} pieces, {version.info.bytes / 1e6:.1f} MB"
    )
