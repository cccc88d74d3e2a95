"""The objects of a scene, and their names."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from geocluster_core.runtime.arrays import Floats, Ints

UNNAMED = "geometry"


class SceneObject(NamedTuple):
    name: str
    triangles: Floats  # (n, 3, 3): corners in their place in the scene, wound as the file means.
    faces: Ints  # The file's own number, from 0, of the face that each triangle is a part of.
    lines: list[Floats]  # Polylines, each (m, 3).
    points: Floats  # (p, 3): points that the file draws as such.


def distinct_names(names: Iterable[str]) -> list[str]:
    """Number repeats: a second `nut` is `nut_1`, a second `nut_4` is `nut_5`, and no name is `geometry_1`."""
    taken: dict[str, None] = {}
    # How far an earlier search from each candidate went, so that many repeats take linear time.
    reached: dict[str, int] = {}
    for name in names:
        stem, underscore, suffix = name.rpartition("_")
        if not (underscore and suffix.isdecimal()):
            stem, suffix = name or UNNAMED, "0"
        candidate, number, tried = name, int(suffix), []
        while not candidate or candidate in taken:
            tried.append(candidate)
            number = reached.get(candidate, number) + 1
            candidate = f"{stem}_{number}"
        reached.update(dict.fromkeys(tried, number))
        taken[candidate] = None
    return list(taken)
