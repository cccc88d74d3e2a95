"""`geocluster edit`."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, override

import click
from msgspec.structs import asdict

from geocluster_core.errors import InputError
from geocluster_core.io.options import ReadOptions
from geocluster_service.cli.common import families_option, format_option, models_option
from geocluster_service.cli.flags import flags

if TYPE_CHECKING:
    from geocluster_core.shapes.shape_set import ShapeSet
    from geocluster_service.states import Edited
    from geocluster_service.store import Store


class WithManyDeletions(click.Command):
    """Reads `--delete a b` as `--delete a --delete b`."""

    @override
    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        spelled: list[str] = []
        for argument in arguments:
            is_further_id = spelled[-2:-1] == ["--delete"] and not argument.startswith("-")
            spelled += ["--delete", argument] if is_further_id else [argument]
        return super().parse_args(context, spelled)


@click.command(cls=WithManyDeletions)
@click.argument("name", help="An index in the models folder")
@click.option("--put", type=Path, metavar="FILE", help="Shapes to add, which replace those with the same ids")
@click.option("--delete", multiple=True, metavar="ID...", help="Shapes to remove, if they are there")
@click.option(
    "--patch", type=Path, metavar="FILE", help='Properties to set: shapes, or JSON with "id" and "properties"'
)
@click.option("--ttl", type=float, metavar="SECONDS", help="Until what is put or patched expires")
@models_option
@format_option
@families_option
@flags("reading", ReadOptions)
def edit(
    name: str,
    put: Path | None,
    delete: tuple[str, ...],
    patch: Path | None,
    ttl: float | None,
    models: Path,
    format: str | None,
    families: str | None,
    reading: ReadOptions,
) -> None:
    """Add, replace, delete and patch shapes, all or nothing. Running servers follow."""
    if not (put or delete or patch):
        raise InputError("there is nothing to do: give --put, --delete or --patch")
    if not (put or patch) and (ttl is not None or format or reading != ReadOptions()):
        raise InputError("--ttl and the flags for reading apply only to --put and --patch")

    from geocluster_core.io import read_shapes
    from geocluster_core.shapes.families import load_families
    from geocluster_service.cli.patches import read_patches
    from geocluster_service.client.edits import checked_ttl
    from geocluster_service.store import Store

    store, ttl = Store(models), checked_ttl(ttl)
    store.pointer(name)  # A wrong name should not wait for a large file.
    load_families(families)
    shapes = read_shapes(put, format, **asdict(reading)) if put else None
    edited = _commit(store, name, shapes, delete, read_patches(patch, format, reading) if patch else {}, ttl)
    click.echo(f"{name} version {edited.version}, revision {edited.revision}")


def _commit(
    store: Store, name: str, shapes: ShapeSet | None, delete: Sequence[str], patch: Any, ttl: float | None
) -> Edited:
    """If another version takes over meanwhile, the edit goes to that one."""
    from geocluster_service.client.edits import json_body
    from geocluster_service.client.records import as_records, check_edges, stated_crs
    from geocluster_service.edits.changes import Edit, change_of
    from geocluster_service.edits.journal import Journal, Limits
    from geocluster_service.edits.log import OutOfStepError
    from geocluster_service.edits.proposals import Proposal
    from geocluster_service.live.endpoint import id_in_path
    from geocluster_service.states import Edited

    records = as_records(shapes) if shapes else []
    while True:
        journal = Journal.open(store, name, "cpu")
        info, crs = journal.version.info, None
        if shapes:
            check_edges(shapes, info)
            crs = stated_crs(shapes, None)
        with suppress(OutOfStepError):
            # With no server running, nobody else has deleted them, and a patch must not bring one back.
            journal.expire()
            body = json_body(records, [id_in_path(journal.index, text) for text in delete], patch)
            (outcome,) = journal.commit([Proposal(change_of(Edit(body, ttl=ttl, crs=crs), info))], Limits())
            if isinstance(outcome, InputError):
                raise outcome
            return Edited(journal.version.number, outcome)
