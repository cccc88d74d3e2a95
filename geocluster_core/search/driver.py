"""What a device provides: memory, and running each kernel over the points of a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from geocluster_core.results import Array
from geocluster_core.runtime.arrays import Floats
from geocluster_core.search.batch import Batch, Settings
from geocluster_core.search.describe import describe
from geocluster_core.search.filter import PieceFilter
from geocluster_core.search.forest import Forest
from geocluster_core.search.inside import decide, measure_depths, rank_inside, wind
from geocluster_core.search.learned import follow_critics
from geocluster_core.search.lists import Lists, copy_list, keep_list, sort_list
from geocluster_core.search.nearest import walk_nearest
from geocluster_core.search.route import choose_tree, finish, renumber
from geocluster_core.search.shape_walk import find_origin

# A kernel `(tree, batch, more, point, memory)`, where `more` is a filter or further outputs.
type Search = Callable[..., Any]
SEARCHES = (walk_nearest, follow_critics, describe, wind, measure_depths, find_origin)
# Those that need no one tree, and take the forest's overview in its place.
STEPS = (choose_tree, finish, renumber, decide, rank_inside, copy_list, keep_list, sort_list)


class Sink(NamedTuple):
    """Where a radius' lists go, some at a time."""

    # It may be called from several threads, and may raise an error to end the search.
    take: Callable[[Lists], None]
    wants_hits: bool


class Driver(ABC):
    """Holds a forest on one device. `tree` is a tree's number; `points` are points' numbers, or None for all."""

    # NumPy or torch, whichever holds the arrays.
    library: ModuleType

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        # For a batch's `reaches` where there is only one tree, and its `limits` where they are all the same.
        self.no_reaches = self.empty((0,), self.library.float64)

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array: ...

    def full(self, shape: tuple[int, ...], value: float, dtype: Any) -> Array:
        array = self.empty(shape, dtype)
        array[...] = value
        return array

    def numbers(self, count: int, dtype: Any = None) -> Array:
        """From 0 up, by default as points' numbers."""
        return self.library.arange(count, dtype=dtype or self.library.int32, device=self.no_reaches.device)

    def batch(self, points: Array, settings: Settings, outputs: tuple[Array, Array, Array], deadline: Floats) -> Batch:
        """For one tree, and with nothing that differs by point."""
        return Batch(points, *settings, *outputs, self.no_reaches, deadline, self.no_reaches)

    @abstractmethod
    def outputs(self, shape: tuple[int, ...], hits: bool) -> tuple[Array, Array, Array]:
        """Rows, distances and hits. Unless they are wanted, the hits have no rows."""

    @abstractmethod
    def descend(self, tree: int, batch: Batch, allowed: PieceFilter, points: Array) -> None:
        """Answer each point by the descent, or by the walk where that cannot."""

    @abstractmethod
    def launch(self, search: Search, tree: int, batch: Batch, more: Any, points: Array) -> None:
        """Run a search for each point."""

    @abstractmethod
    def gather(self, tree: int, batch: Batch, allowed: PieceFilter, points: Array, sink: Sink | None) -> None:
        """Walk with piles. A batch with no columns asks for every shape in reach, and needs a sink."""

    @abstractmethod
    def sweep(self, step: Search, batch: Batch, more: Any, points: Array) -> None:
        """Take a step for each point."""

    @abstractmethod
    def load_kernels(self, tree: int, batch: Batch, allowed: PieceFilter) -> None:
        """Run the kernels that only a large batch needs."""
