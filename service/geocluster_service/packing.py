"""Arrays beside a JSON document, as one safetensors body: what the client and the console speak.

Numbers travel as they lie in memory, while ids, properties and filters keep their JSON types.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from geocluster_core.errors import InputError
from geocluster_core.options import plain

MEDIA_TYPE = "application/x-safetensors"
MAX_HEADER_BYTES = 4096

type Arrays = Mapping[str, NDArray[Any]]


def pack(document: Any, arrays: Arrays) -> bytes:
    return bytes(pack_text(msgspec.json.encode(document, enc_hook=plain), arrays))


def pack_text(document: bytes | memoryview, arrays: Arrays) -> memoryview:
    """safetensors' own writer would hold the GIL while it copies, which for a large answer stalls a server."""
    named = {**arrays, "json": np.frombuffer(document, np.uint8)}
    header, parts, end = {}, [], 0
    # The widest numbers come first, so that all are aligned.
    for name, array in sorted(named.items(), key=lambda item: -item[1].itemsize):
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": (end, end := end + array.nbytes)}
        parts.append(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8))
    text = msgspec.json.encode(header)
    text += b" " * (-len(text) % 8)
    return np.concatenate([np.frombuffer(len(text).to_bytes(8, "little") + text, np.uint8), *parts]).data


def unpack(body: bytes) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """The document, still as text, and the arrays."""
    if int.from_bytes(body[:8], "little") > MAX_HEADER_BYTES:
        raise InputError(f"the body is not safetensors with a header of at most {MAX_HEADER_BYTES} bytes")
    try:
        arrays = safetensors.numpy.load(body)
        return arrays.pop("json").tobytes(), arrays
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f'the body is not safetensors of plain numbers with a "json": {error}') from None
