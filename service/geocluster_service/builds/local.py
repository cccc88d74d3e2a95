"""Building or restoring in this process, and publishing the result."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geocluster_core.errors import IndexFileError, InputError, LimitError
from geocluster_core.index import Index
from geocluster_core.runtime.progress import Progress, progress_bar
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.table import MAX_PIECES
from geocluster_core.storage import index_file
from geocluster_service.builds.job_folder import JobFolder
from geocluster_service.builds.jobs import OUTPUT, Jobs
from geocluster_service.folder import Version, check_name
from geocluster_service.problems import RefusalError
from geocluster_service.store import Store


def check_successor(shapes: ShapeSet, earlier_crs: str | None) -> None:
    """Clients of an index on the Earth expect metres, so its next version must say if it means otherwise."""
    if earlier_crs and not shapes.system.stated:
        raise InputError(
            f'the index is in {earlier_crs}, and these shapes name no CRS: pass `crs="{earlier_crs}"` if they are'
            ' in it too, or `crs="planar"` to make the index planar'
        )


def build(
    read: Callable[[], ShapeSet],
    progress: Progress | None = None,
    earlier_crs: str | None = None,
    may_be_empty: bool = False,
    **options: Any,
) -> tuple[Index, float]:
    """Build an index and compile its kernels, so that a server finds them cached. Also gives the seconds."""
    started = time.monotonic()
    with progress_bar(progress) as report:
        report("reading", 0.0)
        if not (len(shapes := read()) or may_be_empty):
            # The library can make an empty index, but an empty file should not replace one that serves.
            raise InputError("there are no shapes to index")
        check_successor(shapes, earlier_crs)
        index = Index.build(shapes, progress=report, **options)
        _cache_kernels(index, report)
    return index, time.monotonic() - started


def restore(
    path: Path, format: str, progress: Progress | None = None, max_pieces: int = MAX_PIECES, device: str = "auto"
) -> tuple[Index, float]:
    """As `build`, from an index file of any release. Loading checks all that kernels will follow."""
    # It loads Arrow, which the demo's build does without.
    from geocluster_core.io.compressed import unpacked

    started = time.monotonic()
    with progress_bar(progress) as report, unpacked(path, format) as (plain, _):
        report("reading", 0.0)
        try:
            index = Index.load(plain, device)
        except IndexFileError as error:
            # That error stands for damage to a file of the server's own.
            raise InputError(str(error)) from None
        # A small file can claim any number of shapes that have no pieces, and a filter takes memory for each.
        for count, what in ((index.forest.pieces, "pieces"), (len(index), "shapes")):
            if count > max_pieces:
                raise LimitError(f"the index has {count:,} {what}; max_pieces is {max_pieces:,}")
        _cache_kernels(index, report)
    return index, time.monotonic() - started


def compact(
    store: Store, name: str, version: Version, checkpoint: Path, progress: Progress, device: str
) -> tuple[Index, float]:
    """As `build`, from a version's index file and a checkpoint of it."""
    started = time.monotonic()
    try:
        contents = index_file.load_edits(checkpoint, index_file.load(store.path(name, version)))
    except FileNotFoundError:
        raise RefusalError("conflict", f"version {version.number} of index {name!r} is gone") from None
    index = Index(contents, device).compacted(progress=progress)
    _cache_kernels(index, progress)
    return index, time.monotonic() - started


def _cache_kernels(index: Index, report: Progress) -> None:
    """A family's are never cached."""
    if not index.info.family:
        report("compiling", 0.99)
        index.warm()


@contextmanager
def next_version(store: Store, name: str) -> Iterator[JobFolder]:
    """A folder to publish from. Edits that servers take from now on will be replayed on what is published."""
    check_name(name)
    with Jobs(store).reserve() as job_folder:
        try:
            store.expect(name, job_folder.id)
            yield job_folder
        finally:
            job_folder.discard()
            store.forget(name, job_folder.id.__eq__)


def publish_from(
    job_folder: JobFolder, store: Store, name: str, index: Index, seconds: float, replace: bool = True
) -> Version:
    """Make `index` the current version of `name`, unless there is one and `replace` is false."""
    index.save(file := job_folder.path / OUTPUT)
    with store.locked():
        if store.has(name) and not replace:
            return store.pointer(name).current
        return store.publish(name, file, job_folder.id, index.info, seconds, Jobs(store).uploads_to(name))


def publish(store: Store, name: str, index: Index, seconds: float, replace: bool = True) -> Version:
    """For an index that is built already."""
    with next_version(store, name) as job_folder:
        return publish_from(job_folder, store, name, index, seconds, replace)
