"""Balls, capsules and cylinders: the shapes that two ends and a radius describe."""

import numpy as np

from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.shapes.groups.caps import Caps
from geocluster_core.shapes.groups.group import Globe, Group
from geocluster_core.shapes.groups.solids import Capsules, Cylinders
from geocluster_core.shapes.sources import Sources


def spined(name: str, ends: Floats, radii: Floats, rows: Ints, globe: Globe | None) -> tuple[Group, Sources]:
    """Shapes of the record type `name`. `ends` is shaped (count, 2, dimensions), and a ball has its centre for both.

    Cylinders take no `globe`.
    """
    sort = Cylinders if name == "cylinder" else Capsules
    group = Caps.of(ends, radii, rows, globe) if globe else sort(ends, radii, rows)
    given = [group.ends[:, end] for end in range(1 if name == "ball" else 2)]
    return group, Sources.alike(name, np.column_stack([*given, radii]))
