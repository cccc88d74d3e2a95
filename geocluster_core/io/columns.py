"""What a table's columns mean, by their names, and what their cells hold."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from geocluster_core.errors import InputError

# Column names, in the spelling that `key` gives them.
SPELLINGS = {
    "geometry": "wkt|geometry|geom|the_geom|wkb_geometry|geometry_wkt|wkt_geom",
    "x": "x|easting|(point|center|centre)_x|x_?coord(inate)?",
    "y": "y|northing|(point|center|centre)_y|y_?coord(inate)?",
    "z": "z|(point|center|centre)_z|z_?coord(inate)?",
    "lon": "lon|lng|long|longitude",
    "lat": "lat|latitude",
}
AMONG_WORDS = "(.*_|decimal|gps)?({})(_.*)?"  # As in stop_lon.
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
EXPECTED = "lon and lat, x and y, or WKT"

# For any cell: dates become ISO text, bytes base64, and NaN null.
JSON = msgspec.json.Encoder(
    enc_hook=lambda value: value.isoformat() if hasattr(value, "isoformat") else str(value), decimal_format="number"
)
# Python's own spelling of bytes, and the characters that binary data decodes to.
RAW_BYTES = re.compile(r""" ?\(?\bb(['"]).*?\\x.*?\1\)?|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd].*""", re.DOTALL)


def key(name: str) -> str:
    """A column's name without its case, punctuation or unit: `Stop Lat (deg)` is `stop_lat`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"[(\[].*", "", name.casefold())).strip("_")


def find(names: Sequence[str], pattern: str) -> str | None:
    """The one column whose key matches `pattern`, if there is any."""
    matches = [name for name in names if re.fullmatch(pattern, key(name))]
    if len(matches) > 1:
        raise InputError(f"the columns {listed(matches)} mean the same: choose with the `columns` option")
    return matches[0] if matches else None


def named(names: Sequence[str], wanted: str) -> str:
    """The column that a user named, in any letter case."""
    for name in (wanted, *names):
        if name in names and name.casefold() == wanted.strip().casefold():
            return name
    raise InputError(f"there is no column {wanted!r}; the columns are {listed(names)}")


def id_column(names: Sequence[str], wanted: str | None) -> str | None:
    """The column that the `id_column` option names, else the one called `id`."""
    if wanted is None:
        return next((name for name in ("id", *names) if name in names and key(name) == "id"), None)
    return None if wanted in ("none", "") else named(names, wanted)


def listed(names: Iterable[str]) -> str:
    return ", ".join(repr(printable(name[:60])) for name in names)


def printable(text: str) -> str:
    """The text for a message, which ends where binary data begins."""
    return RAW_BYTES.sub("", text)


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with `_2`, `_3` and so on after those that came before."""
    taken: dict[str, int] = {}
    for name in names:
        free = name
        while free in taken:
            taken[name] += 1
            free = f"{name}_{taken[name]}"
        taken[free] = 1
    return list(taken)


class Position(msgspec.Struct, frozen=True):
    """The columns that say where a row is: one of geometries, or one for each coordinate."""

    names: tuple[str, ...]
    degrees: bool = False

    @property
    def is_geometry(self) -> bool:
        return len(self.names) == 1


def locate(names: Sequence[str], columns: str | None = None, geographic: bool = True) -> Position | None:
    """Find the position among a table's columns. `geographic` prefers lon and lat to x and y."""
    if columns:
        chosen = tuple(named(names, name) for name in columns.split(","))
        if len(chosen) > 3:
            raise InputError("`columns` takes one geometry column, or coordinates as x,y or x,y,z")
        if degrees := _degrees(chosen, AMONG_WORDS):
            return Position(degrees.names + chosen[2:], degrees=True)
        return Position(chosen)
    if geometry := find(names, SPELLINGS["geometry"]):
        return Position((geometry,))
    first, second = (_degrees, _axes) if geographic else (_axes, _degrees)
    return first(names) or second(names) or _degrees(names, AMONG_WORDS)


def _axes(names: Sequence[str]) -> Position | None:
    x, y, z = (find(names, SPELLINGS[axis]) for axis in "xyz")
    return Position((x, y, z) if z else (x, y)) if x and y else None


def _degrees(names: Sequence[str], pattern: str = "{}") -> Position | None:
    lon, lat = (find(names, pattern.format(SPELLINGS[axis])) for axis in ("lon", "lat"))
    return Position((lon, lat), degrees=True) if lon and lat and lon != lat else None


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def may_hold(text: pa.StringArray, characters: str) -> bool:
    """False only if no cell has any of these ASCII characters. Far quicker than matching each cell."""
    cells = bytes(text.buffers()[2] or b"")
    return any(character in cells for character in characters.encode())


def numbers(table: pa.Table, names: Sequence[str], start: int = 0) -> NDArray[np.float64]:
    """Columns side by side as finite numbers, with NaN in rows that leave them all blank.

    `start` is the table's first row in its file, for messages.
    """
    values = np.column_stack([_floats(table[name], name, start) for name in names])
    if not np.isfinite(values).all():
        blank = np.all([table[name].is_null().to_numpy() for name in names], axis=0)
        for row, column in np.argwhere(~np.isfinite(values) & ~blank[:, None])[:1]:
            cell = table[names[column]][row].as_py()
            cause = "is blank" if cell is None else f"is {cell}, not a finite number"
            raise InputError(f"{names[column]!r} {cause}", start + row)
    return values


def _floats(column: pa.ChunkedArray, name: str, start: int) -> NDArray[np.float64]:
    try:
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
    except pa.ArrowException:
        if not is_text(column):
            raise InputError(f"column {name!r} holds {column.type}, not numbers") from None
        row = pc.index(pc.match_substring_regex(column, NUMBER), False).as_py()
        raise InputError(
            f"{name!r} is {listed([column[row].as_py()])}, which is not a plain number"
            " such as -1234.5 (no units or thousands separators)",
            start + row,
        ) from None


def json_column(values: Sequence[Any]) -> pa.Array:
    """JSON values as one Arrow column. Nested values, and values of several types, become text."""
    types = set(map(type, values)) - {type(None)}
    if types in ({int}, {float}, {int, float}, {bool}):
        try:
            return pa.array(values)
        except OverflowError, pa.ArrowInvalid:
            pass  # Integers too long for the column keep their digits as text.
    if types - {str}:
        values = [v if v is None or isinstance(v, str) else msgspec.json.encode(v) for v in values]
    return pa.array(values, pa.string())
