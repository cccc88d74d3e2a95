"""NumPy files of coordinates."""

from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from geocluster_core.errors import InputError
from geocluster_core.io.layer import BATCH_ROWS, Layer, reading


def open_npy(path: Path) -> Layer:
    """An array of shape (n, 2) or (n, 3) as the columns x, y and z. Nothing is ever unpickled."""
    with reading(path, "npy", ValueError, EOFError, SyntaxError, TokenError):
        array = np.lib.format.open_memmap(path, mode="r")
    if array.shape[1:] not in ((2,), (3,)) or array.dtype.kind not in "iuf":
        raise InputError(f"expected numbers of shape (n, 2) or (n, 3), not {array.dtype} of shape {array.shape}")
    schema = pa.schema(dict.fromkeys("xyz"[: array.shape[1]], pa.float64()))
    blocks = (array[start : start + BATCH_ROWS].astype(float) for start in range(0, len(array), BATCH_ROWS))
    return Layer(schema, (pa.record_batch(list(block.T), schema) for block in blocks), len(array))
