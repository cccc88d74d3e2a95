"""WKT, WKB and GeoJSON that shapely refuses: curves, triangles and their surfaces, one-point lines, open rings.

These parsers are slow, and see only the cells that shapely failed on. They raise one of `MALFORMED`.
"""

import io
import re
import struct
from collections import deque
from typing import Any, NamedTuple

import numpy as np
import shapely

from geocluster_core.io.curves import circular_string
from geocluster_core.runtime.arrays import Floats

MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, struct.error)

WKB_KINDS = {
    1: "POINT",
    2: "LINESTRING",
    3: "POLYGON",
    4: "MULTIPOINT",
    5: "MULTILINESTRING",
    6: "MULTIPOLYGON",
    7: "GEOMETRYCOLLECTION",
    8: "CIRCULARSTRING",
    9: "COMPOUNDCURVE",
    10: "CURVEPOLYGON",
    11: "MULTICURVE",
    12: "MULTISURFACE",
    15: "POLYHEDRALSURFACE",
    16: "TIN",
    17: "TRIANGLE",
}
# The flags of PostGIS's EWKB. ISO's WKB adds 1000 to the kind for Z, and 2000 for M.
HAS_Z, HAS_M, HAS_SRID = 1 << 31, 1 << 30, 1 << 29

RUNS = ("POINT", "LINESTRING", "CIRCULARSTRING")
CURVES = ("LINESTRING", "CIRCULARSTRING", "COMPOUNDCURVE")
SURFACES = ("POLYGON", "TRIANGLE", "CURVEPOLYGON")
# What a part is, if the text does not say.
PART_KINDS = {
    "MULTIPOINT": "POINT",
    **dict.fromkeys((*SURFACES, "MULTILINESTRING", "COMPOUNDCURVE", "MULTICURVE"), "LINESTRING"),
    **dict.fromkeys(("MULTIPOLYGON", "MULTISURFACE", "POLYHEDRALSURFACE", "TIN"), "POLYGON"),
}
TAG = re.compile(rf"({'|'.join(WKB_KINDS.values())})\s*(ZM|Z|M)?\s*(EMPTY)?")


class Node(NamedTuple):
    kind: str
    # Positions of x, y and perhaps z for one of `RUNS`, and else nodes.
    parts: Any


def from_wkt(text: str) -> shapely.Geometry:
    tokens = deque(filter(None, map(str.strip, re.split("([(),])", text.upper()))))
    node = _text_node(tokens, None, None)
    if tokens:
        raise ValueError("text follows the geometry")
    return _geometry(node)


def _text_node(tokens: deque[str], kind: str | None, axes: str | None) -> Node:
    empty = None
    if tag := TAG.fullmatch(tokens[0]):
        kind, axes, empty = tag[1], tag[2] or axes, tag[3]
        tokens.popleft()
    if kind is None:
        raise ValueError("unknown type")
    if empty or (tokens[0] == "EMPTY" and tokens.popleft()):
        return Node(kind, [])
    if kind == "POINT" and not tag and tokens[0] != "(":  # As in MULTIPOINT (1 2, 3 4).
        return Node(kind, _positions([tokens.popleft().split()], axes))
    parts: list[Any] = []
    while (mark := tokens.popleft()) == ("," if parts else "("):
        parts.append(tokens.popleft().split() if kind in RUNS else _text_node(tokens, PART_KINDS.get(kind), axes))
    if mark != ")" or not parts:
        raise ValueError("unbalanced brackets")
    return Node(kind, _positions(parts, axes) if kind in RUNS else parts)


def _positions(rows: Any, axes: str | None) -> Floats:
    positions = np.array(rows, np.float64)
    if positions.shape[1] not in ((2 + len(axes),) if axes else (2, 3, 4)):
        raise ValueError("wrong number of coordinates")
    return positions[:, : 2 if axes == "M" else 3]


def from_wkb(cell: bytes | str) -> shapely.Geometry:
    """The geometry carries its SRID."""
    node, srid = binary_node(cell)
    return shapely.set_srid(_geometry(node), srid)


def binary_node(cell: bytes | str) -> tuple[Node, int]:
    """From bytes or their hexadecimal digits. The number is the SRID."""
    return _binary_node(io.BytesIO(bytes.fromhex(cell) if isinstance(cell, str) else cell))


def _binary_node(file: io.BytesIO) -> tuple[Node, int]:
    order = {b"\0": ">", b"\1": "<"}[file.read(1)]

    def integer(code: str = "I") -> int:
        return int(struct.unpack(order + code, file.read(4))[0])

    def positions(count: int) -> Floats:
        values = np.frombuffer(file.read(8 * count * (2 + z + m)), order + "f8")
        return values.reshape(count, 2 + z + m)[:, : 2 + z].astype(np.float64)

    code = integer()
    thousands, number = divmod(code & ~(HAS_Z | HAS_M | HAS_SRID), 1000)
    kind, (z, m) = WKB_KINDS[number], ((0, 0), (1, 0), (0, 1), (1, 1))[thousands]
    z, m = z or bool(code & HAS_Z), m or bool(code & HAS_M)
    srid = integer("i") if code & HAS_SRID else 0
    if kind == "POINT":
        at = positions(1)
        return Node(kind, [] if np.isnan(at).all() else at), srid
    if kind in RUNS:
        return Node(kind, positions(integer())), srid
    if kind in ("POLYGON", "TRIANGLE"):
        return Node(kind, [Node("LINESTRING", positions(integer())) for _ in range(integer())]), srid
    return Node(kind, [_binary_node(file)[0] for _ in range(integer())]), srid


def from_geojson(item: Any) -> shapely.Geometry:
    return _geometry(_object_node(item))


def _object_node(item: Any) -> Node:
    kind = str(item["type"]).upper()
    if kind == "GEOMETRYCOLLECTION":
        return Node(kind, [_object_node(part) for part in item["geometries"]])
    return _list_node(kind, item["coordinates"])


def _list_node(kind: str, lists: Any) -> Node:
    if kind not in RUNS:
        return Node(kind, [_list_node(PART_KINDS[kind], part) for part in lists])
    if lists == []:
        return Node(kind, [])
    rows = [row[:2] if row[2:3] == [None] else row[:3] for row in ([lists] if kind == "POINT" else lists)]
    if any(len(row) < 2 or None in row for row in rows):
        raise ValueError("a position needs two numbers")
    width = max(map(len, rows))
    return Node(kind, _positions([[*row, np.nan][:width] for row in rows], None))


def _geometry(node: Node) -> shapely.Geometry:
    if not len(node.parts):
        return shapely.GeometryCollection()
    if node.kind == "POINT":
        (at,) = node.parts
        return shapely.Point(at)
    if node.kind in CURVES:
        run = _run(node)
        return shapely.Point(run[0]) if len(run) == 1 else shapely.LineString(run)
    if node.kind in SURFACES:
        shell, *holes = (_closed(_run(ring)) for ring in node.parts if len(ring.parts))
        return shapely.Polygon(shell, holes)
    return shapely.GeometryCollection([_geometry(part) for part in node.parts])


def _run(curve: Node) -> Floats:
    if curve.kind not in CURVES:
        raise ValueError("expected a curve")
    if curve.kind != "COMPOUNDCURVE":
        return circular_string(curve.parts) if curve.kind == "CIRCULARSTRING" else np.asarray(curve.parts)
    joined = np.concatenate([_run(part) for part in curve.parts if len(part.parts)])
    return np.asarray(joined[np.append(True, (joined[1:] != joined[:-1]).any(axis=1))])


def _closed(ring: Floats) -> Floats:
    """Shapely closes a ring itself, but wants three vertices to begin with."""
    return ring if len(ring) > 2 else ring[[0, -1, 0]]
