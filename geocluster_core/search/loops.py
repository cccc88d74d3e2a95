"""Running a kernel on a CPU for one point at a time."""

from typing import Any

from geocluster_core.runtime.arrays import Ints
from geocluster_core.runtime.deadline import is_overdue
from geocluster_core.runtime.jit import compiled, kernel, named, signed, unsigned
from geocluster_core.runtime.prefetch import prefetch
from geocluster_core.search.batch import Batch
from geocluster_core.search.collect import room_for
from geocluster_core.search.driver import SEARCHES, STEPS, Search
from geocluster_core.search.lists import Copy, copy_list
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.packets import TIMED_POINTS, fetch_members, fetch_point, lone_memory

# Memory is fetched this many points ahead.
LOOKAHEAD = 8


@kernel
def _fetch_answer(batch: Batch, more: Any, point: int) -> None:
    fetch_point(batch, point)


@kernel
def _fetch_target(batch: Batch, copy: Copy, line: int) -> None:
    """The first few cache lines that a list will be copied to."""
    entries, start = copy.target.entries, copy.target.ends[unsigned(copy.source.points[unsigned(line)])]
    for at in (start, start + 7, start + 14):
        prefetch(entries.rows, at)
        prefetch(entries.ranks, at)


def loop_of(search: Search) -> Search:
    """It has yet to be made `compiled` or `allocating`."""
    fetch = _fetch_target if search is copy_list else _fetch_answer
    # Only there is each point a shape.
    walks = search is walk_nearest

    @named(f"drive_{search.__name__}")
    def drive(where: Any, batch: Batch, more: Any, points: Ints) -> None:
        memory = lone_memory(batch, room_for(batch))
        for turn, point in enumerate(points):
            if (turn + 1) % TIMED_POINTS == 0 and is_overdue(batch.deadline):
                break
            fetch(batch, more, signed(points[min(turn + LOOKAHEAD, len(points) - 1)]))
            if walks:
                fetch_members(batch, signed(points[min(turn + LOOKAHEAD // 4, len(points) - 1)]))
            search(where, batch, more, signed(point), memory)

    return drive


LOOPS: dict[Search, Search] = {search: compiled(loop_of(search)) for search in (*SEARCHES, *STEPS)}
