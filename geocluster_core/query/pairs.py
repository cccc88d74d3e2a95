"""The self-join: each shape of the index asks for the later ones in reach."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from geocluster_core.options import PairOptions, as_builtins
from geocluster_core.query.plan import plan_for_shapes
from geocluster_core.query.prepare import Preparer
from geocluster_core.query.request import Request
from geocluster_core.query.shapes import table_of
from geocluster_core.results import SHARED, Pairs, Within
from geocluster_core.runtime.arrays import Ints
from geocluster_core.search.living import flags_of
from geocluster_core.shapes.groups.group import Block
from geocluster_core.shapes.table import Part


class SelfJoin:
    """Run `request`, whole or in slices, and hand its answer to `pairs`."""

    def __init__(self, preparer: Preparer, given: Mapping[str, Any] | PairOptions) -> None:
        options = PairOptions.parse(as_builtins(given, "bad option"))
        contents, filters = preparer.contents, preparer.filters
        asked = {name: getattr(options, name) for name in ("radius", "metric", "where", "fields", "text_ids")}
        plan = plan_for_shapes(preparer.planner.plan(asked), contents.families)
        stored, report = contents.layers[-1].stop, contents.report
        parts = [Part(None, Block.of(tree.pieces), 0) for tree in contents.forest.trees]
        askers, places = preparer.askers(table_of(parts, report.hollow, report.axes), stored, plan)

        allowed, (starts, sizes) = filters.for_all(plan.where), askers.member_spans()
        own = np.flatnonzero((sizes > 0) & (flags_of(allowed.rows, 0, stored) if len(allowed.rows) else True))
        a_piece = askers.members[starts[own]]
        if options.match:
            allowed = filters.groups(options.match)._replace(rows=allowed.rows)
            allowed = allowed._replace(wanted=allowed.groups[a_piece])
        # Which of two solid meshes holds the other is not known, so both must ask.
        allowed = allowed._replace(skipped=own.astype(np.int32), skips_earlier=not plan.looks_inside)
        self.request = Request(places[own], plan, allowed, (plan.text, "pairs"), shapes=askers.some(own))

        alive = np.cumsum(contents.living.flags(0, stored)) if contents.is_edited else np.arange(1, stored + 1)
        self._rows = alive[own] - 1
        self._differing = [filters.groups([name]).groups[a_piece] for name in options.differ]

    def pairs(self, found: Within) -> Pairs:
        first = np.arange(len(found)).repeat(np.diff(found.offsets))
        second = self._rows.searchsorted(np.asarray(found.rows))
        kept: Ints = np.arange(len(first))
        for groups in self._differing:
            kept = kept[groups[first[kept]] != groups[second[kept]]]
        rows = np.column_stack([self._rows[first], found.rows])
        if self.request.plan.looks_inside:
            kept = _once_each(rows, found.distances, kept)
        columns: dict[str, Any] = {
            name: column[kept]
            for name in ("distances", "origin", "closest")
            if (column := getattr(found, name)) is not None
        }
        return Pairs(np.sort(rows[kept], axis=1), **columns, **{name: getattr(found, name) for name in SHARED})


def _once_each(rows: Ints, distances: Any, kept: Ints) -> Ints:
    """Where both shapes asked, the earlier one's answer stands, unless the later one lies inside it."""
    kept = kept[(rows[kept, 0] < rows[kept, 1]) | (distances[kept] == 0)]
    low, high = np.sort(rows[kept], axis=1).T
    order = np.lexsort((high, distances[kept], low))
    firsts = np.unique(np.column_stack([low, high])[order], axis=0, return_index=True)[1]
    return np.asarray(kept[order[np.sort(firsts)]])
