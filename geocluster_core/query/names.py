"""What the names in a filter stand for, in one revision: properties, or paths into them."""

from collections.abc import Iterable, Sequence
from typing import Any

from geocluster_core.errors import InputError
from geocluster_core.storage.contents import Contents
from geocluster_core.storage.labels import PropertyTable
from geocluster_core.storage.values import sorts_of

LISTED_NAMES = 50


def is_property(contents: Contents, name: str) -> bool:
    return any(name in layer.properties for layer in contents.layers)


def root_of(contents: Contents, name: str) -> str:
    """The property with the longest name that is this one, or that starts it up to a dot."""
    if is_property(contents, name):
        return name
    known = (root for layer in contents.layers for root in layer.properties if name.startswith(f"{root}."))
    return max(known, key=len, default=name)


def tables_for(contents: Contents, name: str) -> list[PropertyTable]:
    """For each layer, a table that has the name's values. An empty index cannot know what its shapes will have."""
    root, info = root_of(contents, name), contents.info
    tables = [layer.table if root == name else layer.table.nested(root, name) for layer in contents.layers]
    if not info.shapes or any(name in table for table in tables):
        return tables
    if root != name:
        raise InputError(f"unknown property {name!r}: no shape's {root!r} has {name[len(root) + 1 :]!r}")
    listed = ", ".join(info.properties[:LISTED_NAMES] + ["..."] * (len(info.properties) > LISTED_NAMES))
    raise InputError(f"unknown property {name!r}; the index has: {listed or 'none'}")


def check_sort(tables: Iterable[PropertyTable], name: str, wanted: Sequence[Any], is_time: bool = False) -> None:
    """Refuse values that match nothing because none is of a sort that the property has."""
    held: set[str] = set()
    for table in tables:
        held |= table.sorts_in(name)
        if (is_time and "times" in held) or any(sorts_of(value) & held for value in wanted):
            return
    for value in filter(sorts_of, wanted if held else ()):
        raise InputError(
            f"property {name!r} holds {' and '.join(sorted(held))}, which"
            f" {min(sorts_of(value))} such as {value!r:.60} can never match"
        )
