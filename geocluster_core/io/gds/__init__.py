"""GDSII layouts, as a shape for each polygon or path of the flattened cells."""

import io
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from geocluster_core.errors import InputError, require
from geocluster_core.io.columns import listed, printable
from geocluster_core.io.gds import parse
from geocluster_core.io.gds.hierarchy import are_rectangles, flattened, top_cells
from geocluster_core.io.gds.parse import Library
from geocluster_core.runtime.arrays import Floats, Ints, objects, spread, starts_of
from geocluster_core.shapes import checks, keeping
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.groups.group import Group
from geocluster_core.shapes.groups.paths import Paths
from geocluster_core.shapes.groups.solids import Rectangles
from geocluster_core.shapes.labels import Properties
from geocluster_core.shapes.shape_set import ShapeSet
from geocluster_core.shapes.sources import CODES

# A stream starts with a HEADER record of six bytes.
MAGIC = b"\x00\x06\x00\x02"
# gdstk goes on after most faults, and only prints them. These lose no geometry, or are reported later.
HARMLESS = re.compile(r"Record type \w+ \(\w+\) is not supported|Missing referenced cell|Empty path")


def read_layout(path: Path, cell: str | None) -> ShapeSet:
    """The named cell, or else every top cell, in the file's user unit."""
    library = _parsed(path)
    tops = top_cells(library, cell)
    with np.errstate(all="ignore"):
        polygons, vertices = flattened(library, tops)
        shapes = _polygons(vertices / library.steps, library.sizes[polygons])
    layers, datatypes = library.tags[polygons].T
    cells = objects(library.names.tolist())[library.owners[polygons]]
    labelled = shapes.labelled(properties={"layer": layers, "datatype": datatypes, "cell": cells})
    return replace(labelled, read_as=f"polygons, from the cells {listed(library.names[tops].tolist())}")


def _parsed(path: Path) -> Library:
    """A damaged file can crash gdstk, so it runs in a process of its own."""
    require("gdstk", "gds")
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError("cannot read the file as gds: it does not start as a GDSII stream does")
    done = subprocess.run([sys.executable, "-P", parse.__file__, path], stdin=subprocess.DEVNULL, capture_output=True)
    printed = re.findall(r"\[GDSTK\] (.*)", done.stderr.decode(errors="replace"))
    faults = [printable(fault) for fault in printed if not HARMLESS.match(fault)]
    if faults or done.returncode:
        detail = f" ({faults[0]:.200})" if faults else ""
        raise InputError(f"cannot read the file as gds: it is truncated, damaged or not supported{detail}")
    with np.load(io.BytesIO(done.stdout)) as arrays:
        return Library(**arrays)


def _rings(vertices: Floats, sizes: Ints, rows: Ints) -> Paths:
    starts = starts_of(sizes)
    return Paths.of(np.insert(vertices, starts + sizes, vertices[starts], axis=0), sizes + 1, rows, rows, None)


def _polygons(vertices: Floats, sizes: Ints) -> ShapeSet:
    rows, starts, boxed = np.arange(len(sizes)), starts_of(sizes), are_rectangles(vertices, sizes)
    checks.finite(vertices, rows.repeat(sizes), "a coordinate")
    groups: list[Group] = [
        Rectangles(np.sort(vertices[starts[boxed, None] + np.arange(0, 4, 2)], axis=1), rows[boxed]),
        _rings(vertices[spread(starts[~boxed], sizes[~boxed])], sizes[~boxed], rows[~boxed]),
    ]
    sources = keeping.of_paths(np.full(len(rows), CODES["polygon"]), vertices, sizes, rows)
    drawn = [(group, 0) for group in groups if len(group.rows)]
    return ShapeSet(len(rows), drawn, Crs.parse("planar"), None, Properties(len(rows)), sources)
