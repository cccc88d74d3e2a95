"""Telling when a file that names no CRS may hold longitudes and latitudes."""

import numpy as np
from numpy.typing import NDArray

# Within this many degrees of (0, 0) there is only open sea.
OPEN_SEA = 4
UNNAMED_DEGREES = (
    "the file names no CRS, and its coordinates could be degrees: set the `crs` option to EPSG:4326 if they"
    " are longitude and latitude"
)


def could_be_degrees(coordinates: NDArray[np.float64]) -> bool:
    """Whether these look like places on a map: in range, not all at sea, and not all whole numbers."""
    reach = np.nanmax(np.abs(coordinates[:, :2]), axis=0, initial=0)
    return bool((reach <= (180.001, 90.001)).all() and reach.max() > OPEN_SEA and (coordinates % 1 > 0).any())
