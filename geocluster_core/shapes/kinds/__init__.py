"""The kinds of piece. A new kind is a file in this package and an entry at the end of `KINDS`."""

from geocluster_core.shapes.kinds.arc import ARC
from geocluster_core.shapes.kinds.box import BOX
from geocluster_core.shapes.kinds.capsule import CAPSULE
from geocluster_core.shapes.kinds.cylinder import CYLINDER
from geocluster_core.shapes.kinds.ellipse import ELLIPSE
from geocluster_core.shapes.kinds.kind import Kind
from geocluster_core.shapes.kinds.point import POINT
from geocluster_core.shapes.kinds.rotated_box import ROTATED_BOX
from geocluster_core.shapes.kinds.segment import SEGMENT
from geocluster_core.shapes.kinds.triangle import TRIANGLE

__all__ = [
    "ARC",
    "BOX",
    "CAPSULE",
    "CELL",
    "CYLINDER",
    "ELLIPSE",
    "FAMILY",
    "FILL",
    "KINDS",
    "POINT",
    "ROTATED_BOX",
    "SEGMENT",
    "TRIANGLE",
    "Kind",
]

# Index files hold places in this tuple, so its order is fixed.
KINDS = (ARC, POINT, SEGMENT, TRIANGLE, BOX, ROTATED_BOX, CAPSULE, ELLIPSE, CYLINDER)
# Fills and cells have no distance of their own, so they are not a `Kind`. A user's family is known by its name.
FILL, FAMILY, CELL = -1, -2, -3
