"""A file of checksummed records, which only grows at its end.

Each record is synced before the next is written, so a crash can tear only the last. Callers hold the index's lock.
"""

import os
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from geocluster_core.errors import IndexFileError
from geocluster_core.runtime.files import sync_folder

# The mark is also the format's version. It is followed by the payload's length and its CRC-32.
MARK = b"\xc7GE1"
HEADER = struct.Struct("<4sQI")


class OutOfStepError(Exception):
    """The log no longer leads on from what was read, so its reader must start again from the last checkpoint."""


class End(NamedTuple):
    """How far a log has been read: the end of a whole record, where that began, and its header."""

    offset: int = 0
    last: int = 0
    header: bytes = b""


def read(path: Path, end: End) -> tuple[list[memoryview], End]:
    """The payloads after `end`, without a last record that is torn or damaged. A missing file has none."""
    try:
        with path.open("rb", buffering=0) as file:
            header, size = os.pread(file.fileno(), len(end.header), end.last), os.fstat(file.fileno()).st_size
            file.seek(end.offset)
            data = file.readall()
    except FileNotFoundError:
        header, size, data = b"", 0, b""
    if header != end.header or size < end.offset:
        raise OutOfStepError
    payloads, at, start = [], 0, end.offset
    while (payload := _record_at(data, at)) is not None:
        payloads.append(payload)
        end = End(start + at + HEADER.size + len(payload), start + at, data[at : at + HEADER.size])
        at = end.offset - start
    while (at := data.find(MARK, at + 1)) >= 0:
        if _record_at(data, at) is not None:
            raise IndexFileError(f"{path.name} is damaged at byte {end.offset:,}, and has edits after that")
    return payloads, end


def confirm(path: Path, end: End) -> None:
    """Check the record before `end` again. A new reader drops it if it is damaged, but only while it is the last."""
    if end.offset:
        with path.open("rb") as file:
            file.seek(end.last)
            if _record_at(file.read(end.offset - end.last), 0) is None:
                raise OutOfStepError


def _record_at(data: bytes, at: int) -> memoryview | None:
    if at + HEADER.size > len(data):
        return None
    mark, size, checksum = HEADER.unpack_from(data, at)
    payload = memoryview(data)[at + HEADER.size : at + HEADER.size + size]
    return payload if mark == MARK and 0 < size == len(payload) and zlib.crc32(payload) == checksum else None


def append(path: Path, end: End, payload: bytes) -> End:
    """Write a record durably, over whatever follows `end`. After an error, call `cut`."""
    header = HEADER.pack(MARK, len(payload), zlib.crc32(payload))
    with path.open("ab") as file:
        if file.tell() > end.offset:
            file.truncate(end.offset)
            os.fsync(file.fileno())
        if not end.offset:
            sync_folder(path.parent)
        file.write(header + payload)
        file.flush()
        os.fdatasync(file.fileno())
    return End(end.offset + len(header) + len(payload), end.offset, header)


def cut(path: Path, end: End) -> None:
    """Durably end the log at `end`, and create it if need be."""
    with path.open("ab") as file:
        file.truncate(end.offset)
        os.fsync(file.fileno())
