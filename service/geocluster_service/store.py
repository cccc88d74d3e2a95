"""The models folder: immutable version files, their edits, and for each name a pointer to what serves.

    NAME/pointer.json     the current and previous versions
    NAME/3-JOB.gci        a version; 3-JOB.90.gci once it is compacted at revision 90
    NAME/JOB.120.edits    a checkpoint: what edits have changed in that file, up to revision 120
    NAME/JOB.120.log      the edits after revision 120

Replacing the pointer is the one step that changes which files are served, so a crash leaves at worst a file that
nothing names. Whoever changes a pointer or a log holds the name's lock, and whoever reads a log shares it.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.results import IndexInfo
from geocluster_core.runtime.files import replacing, sync_folder
from geocluster_service.locks import holding
from geocluster_service.problems import RefusalError

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
JOB_ID = re.compile(r"[0-9a-f]{24}")
VERSION_FILE = re.compile(rf"([0-9]+)-{JOB_ID.pattern}(\.[0-9]+)?\.gci")
EDITS_FILE = re.compile(rf"({JOB_ID.pattern})\.([0-9]+)\.(log|edits)")
POINTER = "pointer.json"


JobId = Annotated[str, msgspec.Meta(pattern=f"^{JOB_ID.pattern}$")]


class Version(msgspec.Struct, frozen=True):
    """One build of an index. Numbers start again after a deletion; jobs never repeat."""

    number: int
    job: JobId
    created: datetime
    build_seconds: float
    info: IndexInfo
    # The revisions of its index file and of its last checkpoint.
    base: int = 0
    checkpoint: int = 0
    # The job that is compacting it, and from which revision. The log is kept from there.
    compaction: tuple[JobId, int] | None = None
    # The job that made its index file, once it has been compacted.
    compacted_by: JobId | None = None

    def has_base_of(self, other: "Version") -> bool:
        return (self.job, self.base) == (other.job, other.base)


class Pointer(msgspec.Struct, frozen=True):
    current: Version
    previous: Version | None = None
    # The jobs of uploads that are not yet built. Edits go to their logs too.
    awaited: tuple[JobId, ...] = ()

    @property
    def versions(self) -> list[Version]:
        return [self.current, self.previous] if self.previous else [self.current]


def check_name(name: str) -> str:
    """Names become folders and metric labels, so they are plain."""
    if not NAME.fullmatch(name):
        raise InputError(
            f"bad index name {name[:80]!r}: use up to 64 letters, digits, '_', '-' and '.', "
            "starting with a letter or digit"
        )
    return name


def unknown_index(name: str) -> RefusalError:
    return RefusalError("unknown_index", f"there is no index named {name[:80]!r}")


def write_record(path: Path, record: msgspec.Struct) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.encode(record))


class Store:
    """The published indexes. Methods that publish, roll back, remove or sweep are called inside `locked()`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).absolute()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out every other writer, thread or process. Not re-entrant."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with holding(self.folder / ".lock", exclusive=True):
            yield

    @contextmanager
    def editing(self, name: str, purpose: str = "", wait: bool = True) -> Iterator[None]:
        """Hold one name's lock, or one for another `purpose`. Not re-entrant; take `locked()` first, if at all."""
        path = self.folder / ".locks" / f"{check_name(name)}{purpose}"
        if not path.parent.is_dir():
            path.parent.mkdir(exist_ok=True)
        with holding(path, exclusive=True, wait=wait):
            yield

    @contextmanager
    def reading_edits(self, name: str) -> Iterator[None]:
        """Wait out a write, which may yet be taken back. This works in a read-only folder."""
        with ExitStack() as held:
            with suppress(FileNotFoundError):
                held.enter_context(holding(self.folder / ".locks" / check_name(name), exclusive=False))
            yield

    def has(self, name: str) -> bool:
        return bool(NAME.fullmatch(name)) and (self.folder / name / POINTER).is_file()

    def names(self) -> list[str]:
        return sorted(name for path in self.folder.glob(f"*/{POINTER}") if self.has(name := path.parent.name))

    def pointer(self, name: str) -> Pointer:
        path = self.folder / check_name(name) / POINTER
        try:
            return msgspec.json.decode(path.read_bytes(), type=Pointer)
        except (FileNotFoundError, NotADirectoryError):
            raise unknown_index(name) from None
        except (ValueError, OSError) as error:
            raise IndexFileError(f"{name}/{POINTER} cannot be read; build {name!r} again") from error

    def versions(self, name: str) -> list[Version]:
        """The current version, then the previous; none if the pointer is missing or damaged."""
        return pointer.versions if (pointer := self._sound_pointer(name)) else []

    def earth_crs(self, name: str) -> str | None:
        """The CRS of the index that serves under `name`, if it is on the Earth."""
        return next((version.info.crs for version in self.versions(name)[:1] if version.info.on_earth), None)

    def path(self, name: str, version: Version) -> Path:
        revision = f".{version.base}" if version.base else ""
        return self.folder / name / f"{version.number}-{version.job}{revision}.gci"

    def current_path(self, name: str) -> Path:
        """The index file of the current version of `name`, which lacks any later edits."""
        return self.path(name, self.pointer(name).current)

    def checkpoint_path(self, name: str, version: Version) -> Path:
        return self.folder / name / f"{version.job}.{version.checkpoint}.edits"

    def log_path(self, name: str, job: str, segment: int) -> Path:
        return self.folder / f"{name}/{job}.{segment}.log"

    def segments(self, name: str, job: str) -> list[int]:
        """The revisions that the parts of a version's log start from."""
        with suppress(FileNotFoundError):
            files = map(EDITS_FILE.fullmatch, os.listdir(f"{self.folder}/{name}"))  # noqa: PTH208
            return sorted(int(file[2]) for file in files if file and file.group(1, 3) == (job, "log"))
        return []

    def log_bytes(self, name: str, job: str, since: int) -> int:
        """The size of a version's log from a checkpoint on."""
        size = 0
        for segment in self.segments(name, job):
            with suppress(FileNotFoundError):
                size += self.log_path(name, job, segment).stat().st_size if segment >= since else 0
        return size

    def backlog(self, name: str, pointer: Pointer) -> int:
        """The most bytes of log that loading a version of `name` would replay."""
        logs = [(pointer.current.job, pointer.current.checkpoint), *((job, 0) for job in pointer.awaited)]
        return max(self.log_bytes(name, *log) for log in logs)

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
            earlier = self._sound_pointer(name)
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
            if (pointer := self._sound_pointer(name)) and (changed := change(pointer)) != pointer:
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
            pointer = self._sound_pointer(name)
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

    def _sound_pointer(self, name: str) -> Pointer | None:
        with suppress(InputError):
            return self.pointer(name)
        return None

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
        pointer, folder = self._sound_pointer(name), self.folder / name
        if self.has(name) and not pointer:
            return
        kept = set(self._needed(name, pointer) if pointer else ())
        for path in {*self._own_files(name), *folder.glob(f".{POINTER}.*.tmp")} - kept:
            path.unlink()
        if not any(folder.iterdir()):
            folder.rmdir()
