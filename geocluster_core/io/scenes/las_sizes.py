"""Checks that a LAS file holds what it declares, since laspy and lazrs loop and allocate on its word."""

import struct

from geocluster_core.errors import InputError
from geocluster_core.io.scenes.rows import NO_VERTICES, check_width

# Where the header has its minor version, its sizes and counts, and those that version 1.4 adds.
VERSION, SIZES, LARGE_SIZES = 25, 94, 235
COMPRESSED = 0xC0
RECORD, EXTENDED_RECORD = struct.Struct("<2x16sHH32x"), struct.Struct("<2x16sHQ32x")
LASZIP_RECORD = (b"laszip encoded", 22204)
LASZIP = struct.Struct("<H10xI16xH")
UNCHUNKED, LAYERED = 1, 3
VARIABLE_CHUNKS = 0xFFFFFFFF
# The layers of each kind of item in a layered chunk. Extra bytes have one each.
LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
# The bytes of each kind of item but extra bytes.
ITEM_SIZES = {6: 20, 7: 8, 8: 6, 9: 29, 10: 30, 11: 6, 12: 8, 13: 29}


def check_sizes(content: memoryview) -> bool:
    """Whether the points are compressed."""
    if bytes(content[:4]) != b"LASF":
        raise InputError("the file is not LAS or LAZ: it does not start with `LASF`")
    try:
        header_size, start, records, format, point_size, points = struct.unpack_from("<HIIBHI", content, SIZES)
        if content[VERSION] >= 4:
            extended_start, extended_records, points = struct.unpack_from("<QIQ", content, LARGE_SIZES)
            _records(content, extended_start, extended_records, EXTENDED_RECORD)
        if not points:
            raise InputError(NO_VERTICES)
        if not header_size <= start <= len(content):
            raise InputError("the file is cut short of its points, or its header is damaged")
        check_width(point_size)
        laszip = _records(content[:start], header_size, records, RECORD).get(LASZIP_RECORD)
        if not format & COMPRESSED:
            if start + points * point_size > len(content):
                raise InputError(f"the file is cut short of its {points:,} points")
            return False
        if laszip is None:
            raise InputError("the points are compressed, and the record that says how is missing")
        _check_chunks(content, start, laszip, point_size, points)
    except struct.error, OverflowError:
        raise InputError("the file is cut short, or its header is damaged") from None
    return True


def _records(
    content: memoryview, offset: int, count: int, layout: struct.Struct
) -> dict[tuple[bytes, int], memoryview]:
    records = {}
    for _ in range(count):
        user, number, size = layout.unpack_from(content, offset)
        offset += layout.size + size
        if offset > len(content):
            raise InputError("the file is cut short in one of its variable-length records")
        records[user.split(b"\0")[0], number] = content[offset - size : offset]
    return records


def _check_chunks(content: memoryview, start: int, laszip: memoryview, point_size: int, points: int) -> None:
    compressor, chunk_points, count = LASZIP.unpack_from(laszip)
    items = [struct.unpack_from("<HH2x", laszip, LASZIP.size + 6 * place) for place in range(count)]
    if sum(size for _, size in items) != point_size or any(ITEM_SIZES.get(kind, size) != size for kind, size in items):
        raise InputError("the record that says how the points are compressed is damaged")
    layered = any(kind >= min(LAYERS) for kind, _ in items)
    if layered != (compressor == LAYERED):
        raise InputError("the record that says how the points are compressed is damaged")
    if compressor == UNCHUNKED:
        return
    (table,) = struct.unpack_from("<q", content, start)
    if table <= start:  # A writer that could not seek puts it at the end.
        (table,) = struct.unpack_from("<q", content, len(content) - 8)
    if not start < table <= len(content) - 8:
        raise InputError("the file is cut short of its table of compressed chunks")
    (chunks,) = struct.unpack_from("<4xI", content, table)
    if chunks * point_size > len(content) or (chunk_points != VARIABLE_CHUNKS and points > chunks * chunk_points):
        raise InputError(f"the table of compressed chunks does not fit {points:,} points")
    if layered:
        sizes = struct.Struct(f"<{point_size}xI{sum(LAYERS.get(kind, size) for kind, size in items)}I")
        offset = start + 8
        while points > 0:
            held, *layers = sizes.unpack_from(content, offset)
            offset, points = offset + sizes.size + sum(layers), points - held
            if offset > table or (chunk_points != VARIABLE_CHUNKS and held > chunk_points):
                raise InputError("a compressed chunk is damaged")
