"""What a server says of its jobs and its indexes, and what the client reads."""

from datetime import datetime
from typing import Literal

import msgspec

from geocluster_core.results import IndexInfo
from geocluster_service.problems import Problem

# The most shapes that a server gives at once.
MAX_PAGE = 10_000

Status = Literal["enqueued", "processing", "succeeded", "failed", "canceled"]


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """The build of one upload, or the compaction of an index's edits."""

    id: str
    index: str
    kind: Literal["upload", "compaction"] = "upload"
    status: Status = "enqueued"
    stage: str | None = None
    progress: float = 0.0
    attempts: int = 0
    version: int | None = None
    info: IndexInfo | None = None
    error: Problem | None = None
    created: datetime
    finished: datetime | None = None
    sequence: int
    request_id: str


class JobList(msgspec.Struct):
    """Jobs, newest first. `total` counts all that pass the filters, whatever the limit."""

    jobs: list[Job]
    total: int


class Edited(msgspec.Struct):
    """An edit that is on disk, and the revision that it made."""

    version: int
    revision: int


class IndexState(msgspec.Struct, kw_only=True):
    """An index as this server has it. With an `error`, the version named is an older one, or none."""

    name: str
    status: Literal["ready", "unavailable"] = "unavailable"
    version: int | None = None
    revision: int | None = None
    previous_version: int | None = None
    created: datetime | None = None
    build_seconds: float | None = None
    device: str | None = None
    info: IndexInfo | None = None
    error: Problem | None = None
