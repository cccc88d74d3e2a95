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

Arrays = Mapping[str, NDArray[Any]]


def pack(document: Any, arrays: Arrays) -> bytes:
    text = np.frombuffer(msgspec.json.encode(document, enc_hook=plain), np.uint8)
    # safetensors would write the wrong bytes for a strided array.
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return safetensors.numpy.save({"json": text, **contiguous})


def unpack(body: bytes) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """The document, still as text, and the arrays."""
    if int.from_bytes(body[:8], "little") > MAX_HEADER_BYTES:
        raise InputError(f"the body is not safetensors with a header of at most {MAX_HEADER_BYTES} bytes")
    try:
        arrays = safetensors.numpy.load(body)
        return arrays.pop("json").tobytes(), arrays
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f'the body is not safetensors of plain numbers with a "json": {error}') from None
