"""The two ways to compact: writing a checkpoint, and queueing a job that trains and proves from one."""

import shutil
from os import fsync
from typing import BinaryIO

from msgspec.structs import replace

from geocluster_core.index import Index
from geocluster_core.io.options import INDEX_FORMAT
from geocluster_core.storage import index_file
from geocluster_service.builds.jobs import OUTPUT, UPLOAD, Jobs, Order
from geocluster_service.folder import Pointer, Version
from geocluster_service.problems import RefusalError
from geocluster_service.states import Job
from geocluster_service.store import Store


def write_checkpoint(jobs: Jobs, name: str, loaded: Version, index: Index, revision: int) -> None:
    """`index` is `loaded` at a revision that starts a segment. If the version has moved on, nothing changes."""
    store = jobs.store
    with jobs.reserve() as scratch:

        def checkpointed(pointer: Pointer) -> Pointer:
            if not pointer.current.has_base_of(loaded) or pointer.current.checkpoint >= revision:
                return pointer
            version = replace(pointer.current, checkpoint=revision)
            store.move(scratch.path / OUTPUT, store.checkpoint_path(name, version))
            return replace(pointer, current=version)

        try:
            index.check_file()
            index_file.save(scratch.path / OUTPUT, index.contents, only_edits=True)
            store.amend(name, checkpointed)
        finally:
            scratch.discard()


def queue_training(jobs: Jobs, name: str, request_id: str) -> Job:
    """From the last checkpoint, which the caller keeps from being replaced. One that is queued already is given."""
    store = jobs.store
    version = store.pointer(name).current
    for job in jobs.pending():
        if version.compaction and job.id == version.compaction[0]:
            return job
    if version.checkpoint == version.base or jobs.uploads_to(name):
        cause = "has no edits to compact" if version.checkpoint == version.base else "is about to be replaced"
        raise RefusalError("conflict", f"index {name!r} {cause}")
    with jobs.reserve() as job_folder:

        def marked(pointer: Pointer) -> Pointer:
            if not pointer.current.has_base_of(version):
                raise _overtaken(name)
            return replace(pointer, current=replace(pointer.current, compaction=(job_folder.id, version.checkpoint)))

        try:
            with _open_checkpoint(store, name, version) as source, (job_folder.path / UPLOAD).open("wb") as copy:
                shutil.copyfileobj(source, copy)
                copy.flush()
                fsync(copy.fileno())
            store.amend(name, marked)
        except BaseException:
            job_folder.discard()
            raise
        return jobs.accept(job_folder, name, Order(INDEX_FORMAT, {}, {}, compacts=(name, version)), request_id)


def _open_checkpoint(store: Store, name: str, version: Version) -> BinaryIO:
    try:
        return store.checkpoint_path(name, version).open("rb")
    except FileNotFoundError:
        raise _overtaken(name) from None


def _overtaken(name: str) -> RefusalError:
    return RefusalError("conflict", f"index {name!r} was compacted or replaced just now")
