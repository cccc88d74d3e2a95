"""Changing the models folder: publishing, rolling back and removing versions, and deleting what nothing names."""

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from geocluster_core.results import IndexInfo
from geocluster_core.runtime.files import replacing, sync_folder
from geocluster_service.folder import (
    EDITS_FILE,
    NAME,
    POINTER,
    VERSION_FILE,
    ModelsFolder,
    Pointer,
    Version,
    unknown_index,
)
from geocluster_service.problems import RefusalError


def write_record(path: Path, record: msgspec.Struct) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.encode(record))


class Store(ModelsFolder):
    """Methods that publish, roll back, remove or sweep are called inside `locked()`."""

    def publish(
        self, name: str, file: Path, job: str, info: IndexInfo, build_seconds: float, awaited: Collection[str] = ()
    ) -> Version:
        """Move `file`, which is already synced, into place as the next version. Later uploads are `awaited`."""
        with self.editing(name):
            (self.folder / name).mkdir(exist_ok=True)
            sync_folder(self.folder)
            number = max(self._version_files(name).values(), default=0) + 1
            version = Version(number, job, datetime.now(UTC), round(build_seconds, 3), info)
            self.move(file, self.path(name, version))
            earlier = self.sound_pointer(name)
            others = {*awaited, *(earlier.awaited if earlier else ())} - {job}
            self._point(name, Pointer(version, earlier.current if earlier else None, tuple(sorted(others))))
        return version

    def move(self, file: Path, path: Path) -> None:
        file.replace(path)
        sync_folder(path.parent)

    def amend(self, name: str, change: Callable[[Pointer], Pointer]) -> Pointer | None:
        """Change a pointer under its lock, if there is a sound one."""
        if not self.has(name):
            return None
        with self.editing(name):
            if (pointer := self.sound_pointer(name)) and (changed := change(pointer)) != pointer:
                self._point(name, changed)
                return changed
        return pointer

    def expect(self, name: str, job: str) -> None:
        """From now on, keep edits to `name` for the version that a job will publish."""
        self.amend(name, lambda pointer: replace(pointer, awaited=(*pointer.awaited, job)))

    def forget(self, name: str, has_ended: Callable[[str], bool]) -> None:
        """Stop keeping edits for jobs that have ended."""

        def freed(version: Version) -> Version:
            return (
                replace(version, compaction=None)
                if version.compaction and has_ended(version.compaction[0])
                else version
            )

        def without(pointer: Pointer) -> Pointer:
            awaited = tuple(job for job in pointer.awaited if not has_ended(job))
            return Pointer(freed(pointer.current), pointer.previous and freed(pointer.previous), awaited)

        self.amend(name, without)

    def adopt(self, name: str, file: Path, job: str, info: IndexInfo) -> Version | None:
        """Make a compaction's `file` the current version's index file, unless that is no longer wanted."""
        with self.editing(name):
            pointer = self.sound_pointer(name)
            if not (pointer and (wanted := pointer.current.compaction) and wanted[0] == job):
                return None
            version = replace(
                pointer.current, info=info, base=wanted[1], checkpoint=wanted[1], compaction=None, compacted_by=job
            )
            self.move(file, self.path(name, version))
            self._point(name, replace(pointer, current=version))
            return version

    def roll_back(self, name: str) -> None:
        """Exchange the current and previous versions, each with its edits."""
        if self.pointer(name).previous is None:
            raise RefusalError("conflict", f"index {name!r} has no previous version")
        self.amend(name, lambda pointer: Pointer(pointer.versions[-1], pointer.current, pointer.awaited))

    def remove(self, name: str) -> None:
        if not self.has(name):
            raise unknown_index(name)
        with self.editing(name):
            (self.folder / name / POINTER).unlink()
            sync_folder(self.folder / name)
            self._prune(name)

    def sweep(self) -> None:
        """Delete what crashes left behind."""
        for folder in self.folder.iterdir():
            if NAME.fullmatch(folder.name) and folder.is_dir() and self._own_files(folder.name):
                with self.editing(folder.name):
                    self._prune(folder.name)

    def _point(self, name: str, pointer: Pointer) -> None:
        write_record(self.folder / name / POINTER, pointer)
        self._prune(name)

    def _version_files(self, name: str) -> dict[Path, int]:
        files = (self.folder / name).iterdir()
        return {path: int(match[1]) for path in files if (match := VERSION_FILE.fullmatch(path.name))}

    def _own_files(self, name: str) -> set[Path]:
        files = (self.folder / name).iterdir()
        return {path for path in files if VERSION_FILE.fullmatch(path.name) or EDITS_FILE.fullmatch(path.name)}

    def _needed(self, name: str, pointer: Pointer) -> Iterator[Path]:
        """The segment before a checkpoint stays, for the replicas that have yet to read its end."""
        yield from (self.log_path(name, job, 0) for job in pointer.awaited)
        for version in pointer.versions:
            yield self.path(name, version)
            if version.checkpoint != version.base:
                yield self.checkpoint_path(name, version)
            segments = self.segments(name, version.job)
            since = version.compaction[1] if version.compaction else version.checkpoint
            since = max((first for first in segments if first < since), default=since)
            yield from (self.log_path(name, version.job, first) for first in segments if first >= since)

    def _prune(self, name: str) -> None:
        """Delete files of ours that the pointer does not name. Beside a damaged pointer all are kept."""
        pointer, folder = self.sound_pointer(name), self.folder / name
        if self.has(name) and not pointer:
            return
        kept = set(self._needed(name, pointer) if pointer else ())
        for path in {*self._own_files(name), *folder.glob(f".{POINTER}.*.tmp")} - kept:
            path.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
