"""GEOS parses WKB and WKT by recursion with no limit, so collections that nest deeply enough crash the process."""

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io import well_known

# A level takes at least nine bytes, so a shorter cell nests too little to matter.
HARMLESS_LENGTH = 1 << 14
MOST_LEVELS = 500


def check_binary(cells: NDArray[np.object_], rows: NDArray[np.int64]) -> None:
    """Only a walk through WKB tells its depth. Python's stops at its recursion limit."""
    for place in _long(cells):
        try:
            well_known.binary_node(cells[place])
        except well_known.MALFORMED as error:
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else "it is not WKB"
            raise InputError(f"cannot read the geometry of {len(cells[place]):,} bytes: {cause}", rows[place]) from None


def check_text(cells: NDArray[np.object_], rows: NDArray[np.int64]) -> None:
    for place in _long(cells):
        letters = np.frombuffer(cells[place].encode(), np.uint8)
        opens = letters[(letters == ord("(")) | (letters == ord(")"))] == ord("(")
        if np.where(opens, 1, -1).cumsum().max(initial=0) > MOST_LEVELS:
            raise InputError("cannot read the geometry: it is nested too deeply", rows[place])


def _long(cells: NDArray[np.object_]) -> list[int]:
    return [place for place, cell in enumerate(cells) if type(cell) in (bytes, str) and len(cell) > HARMLESS_LENGTH]
