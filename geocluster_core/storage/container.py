"""A file of a JSON document and sections of arrays, each aligned to a cache line. Each section has a checksum.

It is also a safetensors file of one tensor. That is how every release finds the format's version, and so knows
when to ask for an upgrade.
"""

import hashlib
import math
import mmap
import os
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, BinaryIO, Literal

import msgspec
import numpy as np

from geocluster_core.errors import IndexFileError
from geocluster_core.runtime.arrays import CACHE_LINE, Ints, Named, aligned_zeros

VERSION = 2
# The header's entry under this key reads "<version> <SHA-256>".
MARK = "geocluster"
# A smaller file is read: sharing it would save little, and a copy needs no open file and cannot be overwritten.
MAPPED_FROM = 1 << 22

Dtype = Literal["|i1", "|u1", "<u2", "<i4", "<u4", "<i8", "<f4", "<f8"]


class Section(msgspec.Struct):
    checksum: str
    # The type and shape of each array, in order.
    arrays: dict[str, tuple[Dtype, list[Annotated[int, msgspec.Meta(ge=0)]]]]


class Manifest(msgspec.Struct):
    document: msgspec.Raw
    sections: list[Section]


class FileHeader(msgspec.Struct):
    metadata: dict[str, str] = msgspec.field(name="__metadata__", default_factory=dict)


class Mapped:
    """A file's pages, which every process that maps it shares."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._name, self._descriptor = name, os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._current_stamp()
        # Copy-on-write, because Numba would compile everything again for read-only arrays. Nothing writes.
        self.bytes = np.frombuffer(mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_COPY), np.uint8)

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def check(self) -> None:
        """Renaming or deleting the file is harmless, but writing into it changes what kernels would follow."""
        if self._current_stamp() != self._stamp:
            raise IndexFileError(f"{self._name} was written over while in use: load it again")


def opened(path: Path) -> tuple[Ints, Mapped | None]:
    """A file's bytes, and their map if they have one."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size < MAPPED_FROM:
            return aligned_copy(file.read()), None
        source = Mapped(file, path.name)
        return source.bytes, source


def aligned_copy(contents: bytes) -> Ints:
    copy = aligned_zeros(len(contents))
    copy[:] = np.frombuffer(contents, np.uint8)
    return copy


def _padded(size: int) -> int:
    return size + -size % CACHE_LINE


def _blocks(section: Named) -> Iterator[memoryview | bytes]:
    for array in section.values():
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        yield bytes(_padded(array.nbytes) - array.nbytes)


def _checksum(*blocks: memoryview | bytes) -> str:
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(block)
    return digest.hexdigest()


def _header(manifest: str, size: int, version: int) -> bytes:
    metadata = {MARK: f"{version} {_checksum(manifest.encode())}", "manifest": manifest}
    text = msgspec.json.encode(
        {"__metadata__": metadata, "data": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}
    )
    text = text.ljust(_padded(8 + len(text)) - 8)
    return len(text).to_bytes(8, "little") + text


def blocks_of(document: bytes, sections: Sequence[Named], version: int = VERSION) -> list[memoryview | bytes]:
    """The bytes of a file, in order."""
    layouts = [{name: (array.dtype.str, array.shape) for name, array in section.items()} for section in sections]
    listed = [
        {"checksum": _checksum(*_blocks(s)), "arrays": layout} for s, layout in zip(sections, layouts, strict=True)
    ]
    manifest = msgspec.json.encode({"document": msgspec.Raw(document), "sections": listed}).decode()
    header = _header(manifest, sum(_padded(a.nbytes) for section in sections for a in section.values()), version)
    return [header, *(block for section in sections for block in _blocks(section))]


def _opening(contents: Ints) -> tuple[dict[str, str], int]:
    """The header's metadata, and where the header ends."""
    end = 8 + int.from_bytes(contents[:8].tobytes(), "little")
    try:
        return msgspec.json.decode(contents[8:end].data, type=FileHeader).metadata, end
    except (ValueError, RecursionError) as error:
        raise IndexFileError(f"it is truncated, damaged or not an index ({error})") from None


def version_of(contents: Ints) -> int:
    """The format of a file that is not too new."""
    version = _opening(contents)[0].get(MARK, "").partition(" ")[0]
    if not version.isdecimal() or len(version) > 9:
        raise IndexFileError("it is not a GeoCluster index")
    if int(version) > VERSION:
        raise IndexFileError(f"it has format {version}, newer than this release's {VERSION}: upgrade GeoCluster")
    return int(version)


def read(contents: Ints) -> tuple[bytes, list[Named]]:
    """The document, and views of each section's arrays, if the file is whole."""
    metadata, at = _opening(contents)
    text, damaged = (
        metadata.get("manifest", ""),
        IndexFileError("its checksum does not match: it was altered or damaged"),
    )
    if contents[:at].tobytes() != _header(text, len(contents) - at, VERSION):
        raise damaged
    manifest, sections = msgspec.json.decode(text, type=Manifest), list[Named]()
    for section in manifest.sections:
        start, arrays = at, {}
        for name, (dtype, shape) in section.arrays.items():
            size = math.prod(shape) * np.dtype(dtype).itemsize
            arrays[name], at = contents[at : at + size].view(dtype).reshape(shape), at + _padded(size)
        if _checksum(contents[start:at].data) != section.checksum:
            raise damaged
        sections.append(arrays)
    return bytes(manifest.document), sections
