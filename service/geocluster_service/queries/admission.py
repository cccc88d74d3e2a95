"""The bound on work in flight, which is what bounds memory."""

from dataclasses import dataclass
from typing import Self

from geocluster_service.problems import RefusalError

BYTES_PER_POINT = 32
SMALL_POINTS = 4096


@dataclass(slots=True)
class Admission:
    """Counts the points of every query from its first byte in to its last byte out."""

    capacity: int
    points: int = 0
    requests: int = 0
    refusal: str = "too many points are waiting; try again (max_queued_points)"


class Ticket:
    """One query's share of the room, given back when the `with` block ends."""

    __slots__ = ("_admission", "_points")

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._points = 0

    def __enter__(self) -> Self:
        self._admission.requests += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._admission.requests -= 1
        self._admission.points -= self._points

    def cover(self, points: int) -> None:
        """Grow to `points`, or refuse the query.

        Large queries leave an eighth of the room to small ones. None counts for more than three quarters, so
        that any query within the limits fits beside a stream of small ones.
        """
        admission = self._admission
        room = admission.capacity
        more = min(points, room - room // 4) - self._points
        if more <= 0:
            return
        if admission.points + more > (room if points <= SMALL_POINTS else room - room // 8):
            raise RefusalError("overloaded", admission.refusal)
        admission.points += more
        self._points += more

    def cover_bytes(self, size: int) -> None:
        self.cover(size // BYTES_PER_POINT)
