"""The options of a server and of a worker. Each is also a flag and a `GEOCLUSTER_*` variable."""

from ipaddress import ip_address
from typing import Annotated, Literal

from msgspec import Meta

from geocluster_core.errors import InputError
from geocluster_core.options import DEVICE_PATTERN, Options

MIB = 2**20
FAMILIES_HELP = "Modules that define families of shapes, with commas between"
DEVICE_HELP = "Where to train and search: auto, cpu, cuda or cuda:N"

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class WorkerSettings(Options, frozen=True, kw_only=True):
    """What it takes to run builds."""

    models: Annotated[str, Meta(description="The folder of indexes and jobs")] = "models"
    redis: Annotated[str, Meta(description="The URL of the Redis that replicas share")] | None = None
    families: Annotated[str, Meta(description=FAMILIES_HELP)] | None = None
    device: Annotated[str, Meta(pattern=DEVICE_PATTERN, description=DEVICE_HELP)] = "auto"
    log_level: Annotated[Literal["debug", "info", "warning"], Meta(description="debug logs queries")] = "info"
    max_pieces: Annotated[Count, Meta(description="Most pieces in an uploaded or edited index")] = 50_000_000
    build_memory: Annotated[Count, Meta(description="Bytes of memory that builds may use")] = 8192 * MIB
    build_timeout: Annotated[Seconds, Meta(description="Seconds that a build may take")] = 3600.0
    build_turn: Annotated[Seconds, Meta(description="Seconds before a small build gives way to another")] = 10.0
    build_attempts: Annotated[Count, Meta(description="Tries for a build that keeps being killed")] = 5
    build_niceness: Annotated[int, Meta(ge=0, le=19, description="How far builds yield the CPU")] = 5

    @property
    def build_device(self) -> str:
        """A GPU that queries have filled should not fail a build, so a build is never made to use one."""
        return "cpu" if self.device == "cpu" else "auto"


class Settings(WorkerSettings, frozen=True, kw_only=True):
    """What it takes to serve. Without Redis a server runs its own builds."""

    demo: Annotated[bool, Meta(description="Generate an index named default if there is none")] = False
    host: Annotated[str, Meta(description="The address to listen on; off loopback needs a key")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="0 picks a free port")] = 8000
    threads: Annotated[Count, Meta(description="Threads for a large query; all cores if unset")] | None = None
    api_key: Annotated[str, Meta(description="The key that allows everything")] | None = None
    query_key: Annotated[str, Meta(description="A key that only queries and reads")] | None = None
    allow_origin: Annotated[str, Meta(description="Web origins that may call, with commas between")] | None = None
    max_upload_bytes: Annotated[Count, Meta(description="Largest upload, uncompressed")] = 1024 * MIB
    max_jobs: Annotated[Count, Meta(description="Most uploads arriving, waiting or being built")] = 100
    max_query_bytes: Annotated[Count, Meta(description="Largest query, uncompressed")] = 128 * MIB
    max_points: Annotated[Count, Meta(description="Most points or shapes in a query")] = 2_000_000
    max_query_pieces: Annotated[Count, Meta(description="Most pieces in the shapes of a query")] = 1_000_000
    max_results: Annotated[Count, Meta(description="Most matches in an answer")] = 5_000_000
    max_answer_bytes: Annotated[Count, Meta(description="Largest answer")] = 512 * MIB
    max_queued_points: Annotated[Count, Meta(description="Points in flight before a 503")] = 8_000_000
    max_edit_bytes: Annotated[Count, Meta(description="Largest edit, uncompressed")] = 16 * MIB
    max_queued_edit_bytes: Annotated[Count, Meta(description="Bytes of edits in flight before a 503")] = 128 * MIB
    max_log_bytes: Annotated[Count, Meta(description="Bytes of an index's log before edits get a 503")] = 1024 * MIB
    checkpoint_bytes: Annotated[Count, Meta(description="Bytes of an index's log before a checkpoint")] = 32 * MIB
    compact_share: Annotated[float, Meta(gt=0, description="Share of an index that is edited before training")] = 0.05
    compact_interval: Annotated[Seconds, Meta(description="Seconds between decisions to train again")] = 30.0
    query_timeout: Annotated[Seconds, Meta(description="Seconds after which a query or an edit is dropped")] = 60.0
    silence_timeout: Annotated[Seconds, Meta(description="Seconds that a client has to send a request")] = 20.0
    drain_timeout: Annotated[Count, Meta(description="Seconds that requests get after SIGTERM")] = 25

    def __post_init__(self) -> None:
        if not self.api_key and not is_loopback(self.host):
            raise InputError(f"other machines can reach {self.host!r}, so set GEOCLUSTER_API_KEY")
        if self.query_key and (not self.api_key or self.api_key == self.query_key):
            raise InputError("a query key needs a different GEOCLUSTER_API_KEY beside it")
