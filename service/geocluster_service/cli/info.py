"""`geocluster info`."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click
import msgspec
from msgspec.structs import asdict

from geocluster_core.errors import InputError
from geocluster_service.cli.common import families_option, models_option

if TYPE_CHECKING:
    from geocluster_core.results import IndexInfo
    from geocluster_service.folder import Version
    from geocluster_service.store import Store


class Present(NamedTuple):
    """An index with its edits, and without the shapes that have expired."""

    version: Version
    revision: int
    info: IndexInfo


@click.command
@click.argument("name", required=False, help="An index; if left out, all are listed")
@models_option
@families_option
def info(name: str | None, models: Path, families: str | None) -> None:
    """Print the report of an index, with its edits, as JSON; or list the indexes."""
    from geocluster_service.store import Store

    store = Store(models)
    if name is None:
        for each in store.names():
            click.echo(f"{each}\t{_summary(store, each, families)}")
        return
    version, revision, counts = _present(store, name, families)
    report = {"name": name, "version": version.number, "revision": revision, "created": version.created}
    report |= {"build_seconds": version.build_seconds, **asdict(counts), "file": str(store.path(name, version))}
    report |= {"file_revision": version.base, "file_lacks_edits": revision > version.base}
    click.echo(msgspec.json.format(msgspec.json.encode(report)))


def _summary(store: Store, name: str, families: str | None) -> str:
    if not store.versions(name):
        return "damaged"
    try:
        version, revision, counts = _present(store, name, families)
    except InputError as error:
        return f"unavailable: {error}"
    return f"version {version.number}\t{counts.shapes:,} shapes\trevision {revision}"


def _present(store: Store, name: str, families: str | None) -> Present:
    """An index that was never edited is not loaded."""
    version = store.pointer(name).current
    if not (version.checkpoint or store.log_bytes(name, version.job, 0)):
        return Present(version, 0, version.info)

    from geocluster_core.shapes.families import load_families
    from geocluster_service.edits.journal import Journal

    load_families(families)
    journal = Journal.open(store, name, "cpu")
    index = journal.index.edited(delete=due) if (due := journal.index.expired()) else journal.index
    return Present(journal.version, journal.revision, index.info)
