"""Records whose long lists are arrays. Checking those number by number would take a hundred times as long.

So each array that is sure to pass is lifted out before a record is checked, and put back afterwards. Any other stays
in, and fails as a list would.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The members of each type that may stay arrays.
MEMBERS = {"mesh": ("vertices", "faces"), "polyline": ("points",), "convex": ("points",), "polygon": ("rings",)}

# A part's place in its collection or None, a member's name, and its value.
type Lifted = tuple[int | None, str, Any]


def lifted(record: Any, part: int | None = None) -> tuple[Any, list[Lifted]]:
    """A record with empty lists in place of its arrays, and copies of those. The record given is left as it is."""
    if not (isinstance(record, dict) and isinstance(record.get("type"), str)):
        return record, []
    name, parts = record["type"].lower(), record.get("parts")
    if name == "collection" and part is None and isinstance(parts, list | tuple):
        each = [lifted(member, place) for place, member in enumerate(parts)]
        return record | {"parts": [rest for rest, _ in each]}, [array for _, arrays in each for array in arrays]
    values = ((member, _sound_value(member, record.get(member))) for member in MEMBERS.get(name, ()))
    arrays: list[Lifted] = [(part, member, value) for member, value in values if value is not None]
    return record | {member: [] for _, member, _ in arrays} if arrays else record, arrays


def put_back(parsed: Any, arrays: list[Lifted]) -> None:
    for part, member, value in arrays:
        setattr(parsed if part is None else parsed.parts[part], member, value)


def _sound_value(member: str, value: Any) -> Any:
    if member == "faces":
        return _sound_array(value, "iu", (3,))
    if member != "rings":
        return _sound_array(value, "iuf", (2, 3))
    if not (isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 3):
        return None
    rings = [_sound_array(ring, "iuf", (2, 3)) for ring in value]
    return None if any(ring is None for ring in rings) else rings


def _sound_array(value: Any, sorts: str, widths: tuple[int, ...]) -> NDArray[np.float64] | None:
    """A float64 copy of an array or a tensor, if it has rows of such numbers. `sorts` are NumPy's letters for them."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    if not isinstance(value, np.ndarray) or np.ma.is_masked(value) or value.dtype.kind not in sorts:
        return None
    return np.array(value, np.float64, order="C") if value.ndim == 2 and value.shape[1] in widths else None
