"""The solid meshes that hold a shape. A piece that misses a mesh's surface is wholly inside or wholly outside."""

from geocluster_core.query.inside import list_containers
from geocluster_core.query.lists import joined
from geocluster_core.query.plan import Plan
from geocluster_core.results import Array
from geocluster_core.search.batch import Batch
from geocluster_core.search.driver import Driver
from geocluster_core.search.filter import PieceFilter, for_points
from geocluster_core.search.lists import Lists, sort_list
from geocluster_core.search.ties import INTERIOR, PIECE_BITS


def list_holders(driver: Driver, plan: Plan, batch: Batch, allowed: PieceFilter) -> Lists:
    """A list for each shape. In place of a part, a hit says which of the shape's members is held."""
    types, (starts, sizes) = driver.library, batch.shapes.member_spans()
    shapes, stops = driver.numbers(len(sizes), types.int64), sizes.cumsum(0)
    numbers = driver.numbers(int(sizes.sum()), types.int64)
    owners = types.searchsorted(stops, numbers, side="right")
    places = numbers - (stops - sizes)[owners]
    anchors = batch.shapes.anchors[starts[owners] + places]
    each = driver.batch(anchors, plan.settings, driver.outputs((len(anchors), 0), hits=True), batch.deadline)
    blocks = list(list_containers(driver, plan, each, for_points(allowed, owners)))
    offsets, found = joined(driver, each, blocks, hits=True, finishes=False)
    held = types.searchsorted(offsets[1:], driver.numbers(len(found.entries.rows), types.int64), side="right")
    found.entries.hits[:] = INTERIOR | places[held] << PIECE_BITS
    lists = Lists(shapes, offsets[stops - sizes], offsets[stops], found.entries)
    driver.sweep(sort_list, batch, lists, None)
    return lists


def place_held(batch: Batch, owners: Array, places: Array) -> None:
    """For a batch of matches: give those that `list_holders` found the point that is held."""
    hits = batch.hits[:, 0]
    inside = (batch.rows[:, 0] >= 0) & (hits >= INTERIOR)
    members = batch.shapes.member_spans()[0][owners[inside]] + (hits[inside] - INTERIOR >> PIECE_BITS)
    places[inside] = batch.shapes.anchors[members]
