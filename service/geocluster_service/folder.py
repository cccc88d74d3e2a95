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
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec

from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.results import IndexInfo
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

    def has_base_of(self, other: Version) -> bool:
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


class ModelsFolder:
    """Its paths, its locks, and what it holds now."""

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
        except FileNotFoundError, NotADirectoryError:
            raise unknown_index(name) from None
        except (ValueError, OSError) as error:
            raise IndexFileError(f"{name}/{POINTER} cannot be read; build {name!r} again") from error

    def versions(self, name: str) -> list[Version]:
        """The current version, then the previous; none if the pointer is missing or damaged."""
        return pointer.versions if (pointer := self.sound_pointer(name)) else []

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

    def sound_pointer(self, name: str) -> Pointer | None:
        with suppress(InputError):
            return self.pointer(name)
        return None
