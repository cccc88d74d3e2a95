"""The index: build it, save it, load it, ask it."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Self, cast

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray

from geocluster_core.build.recipe import RECIPES, BuildRequest, Recipe
from geocluster_core.edit import reading
from geocluster_core.edit.arguments import listed_ids
from geocluster_core.edit.change import checked_change
from geocluster_core.edit.revise import revised
from geocluster_core.errors import InputError
from geocluster_core.io import with_labels_of
from geocluster_core.options import BuildOptions, PairOptions, QueryOptions, for_nearest, for_radius
from geocluster_core.query.arguments import apart_from_limits, as_points, leading_shape
from geocluster_core.query.pairs import SelfJoin
from geocluster_core.query.placement import Placement
from geocluster_core.query.places import Places
from geocluster_core.query.plan import Plan, Planner, check_metric
from geocluster_core.query.prepare import Preparer
from geocluster_core.query.request import Request, check_range
from geocluster_core.query.shapes import lone_points
from geocluster_core.results import Found, IndexInfo, Page, Pairs, Record, Within, on_host
from geocluster_core.runtime.devices import checked_device
from geocluster_core.runtime.progress import Progress, progress_bar
from geocluster_core.search.forest import Forest
from geocluster_core.shapes.crs import Crs
from geocluster_core.shapes.given import as_shapes
from geocluster_core.shapes.labels import Id
from geocluster_core.shapes.table import MAX_PIECES
from geocluster_core.sorts import are_geometries, are_shapes
from geocluster_core.storage import index_file
from geocluster_core.storage.container import aligned_copy
from geocluster_core.storage.contents import Contents
from geocluster_core.storage.lookup import Lookup, stored_rows


class Index:
    """Shapes arranged for exact nearest-shape queries. It never changes, and threads may share it."""

    def __init__(self, contents: Contents, device: str = "auto", threads: int | None = None) -> None:
        self.contents = contents
        self._placement = Placement(contents, device, threads)

    @property
    def forest(self) -> Forest:
        return self.contents.forest

    @cached_property
    def info(self) -> IndexInfo:
        """The build's report, brought up to date with any edits."""
        return self.contents.info

    @property
    def places(self) -> Places:
        return self._preparer.places

    @cached_property
    def _planner(self) -> Planner:
        return Planner(self.contents.report, self.contents.families, self.contents.unsigned_row)

    @cached_property
    def _preparer(self) -> Preparer:
        return Preparer(self.contents, self._planner)

    @cached_property
    def labels(self) -> Lookup:
        return Lookup(self.contents)

    @classmethod
    def build(
        cls,
        shapes: Any,
        *,
        sample_queries: Any = (),
        recipe: Recipe | None = None,
        max_pieces: int = MAX_PIECES,
        progress: Progress | None = None,
        device: str = "auto",
        threads: int | None = None,
        **options: Any,
    ) -> Self:
        """Train and prove the trees. The options are the fields of `BuildOptions`.

        Args:
            sample_queries: Points like those that will be asked about; memory is spent where they fall.
            recipe: Settings in place of those that `effort` stands for.
            max_pieces: Shapes that break into more pieces are refused.
            progress: Called as `progress(stage, fraction)`, in place of the bar that a terminal shows.
            device: Where to train and then to search, as for `load`. So is `threads`.
        """
        # A process that only loads an index is spared the builder.
        from geocluster_core.build.builder import build_index

        if not are_shapes(shapes):
            raise InputError(f"shapes must be a Shapes, shapely geometries or records, not {type(shapes).__name__}")
        settings, shapes = BuildOptions.parse(options), with_labels_of(shapes, as_shapes(shapes))
        check_metric(settings.metric, shapes.system.on_earth, shapes.families)
        request = _request(settings, shapes.system, shapes.dimensions, sample_queries, recipe, max_pieces, device)
        with progress_bar(progress) as report:
            return cls(build_index(shapes, request, report), request.device, threads)

    def edited(
        self,
        put: Any = None,
        delete: Iterable[Id] | None = None,
        patch: Mapping[Id, Mapping[str, Any]] | None = None,
        ttl: Any = None,
        *,
        now: float | None = None,
        max_pieces: int = MAX_PIECES,
    ) -> Self:
        """An index with these changes, which shares memory with this one.

        Args:
            put: `Shapes`, records or GeoJSON features to add. They replace those with the same ids.
            delete: Ids to remove, if they are there.
            patch: For each id, properties to set.
            ttl: Seconds from `now` until what is put or patched is `expired`; one for all, or one or NaN for each.
        """
        self.check_file()
        contents = revised(self.contents, checked_change(self.contents, put, delete, patch, ttl, now), max_pieces)
        later = type(self).__new__(type(self))
        later.contents, later._placement = contents, self._placement.following(contents)
        if contents.families == self.contents.families:
            later._planner = self._planner
        return later

    def compacted(
        self,
        *,
        sample_queries: Any = (),
        recipe: Recipe | None = None,
        progress: Progress | None = None,
        **options: Any,
    ) -> Self:
        """The same shapes, trained and proven again. The options are as for `build`, and default to the build's."""
        from geocluster_core.edit.compact import compacted

        self.check_file()
        contents, device, threads = self.contents, self._placement.asked, self._placement.threads
        settings = BuildOptions.parse(asdict(contents.options) | options)
        if settings.hollow != contents.options.hollow:
            raise InputError("a compaction cannot change `hollow`: build the index again")
        check_metric(settings.metric, self.info.on_earth, self.contents.families)
        request = _request(settings, contents.system, self.info.dimensions, sample_queries, recipe, MAX_PIECES, device)
        with progress_bar(progress) as report:
            return type(self)(compacted(contents, request, report), device, threads)

    def get(self, ids: Iterable[Id]) -> list[Record | None]:
        """The record of each id, with its geometry and properties, or None if no shape has it."""
        self.check_file()
        return reading.records_at(self.contents, stored_rows(self.contents, listed_ids(ids, "get")))

    def has(self, ids: Iterable[Id]) -> NDArray[np.bool_]:
        """Whether a shape has each id."""
        self.check_file()
        return stored_rows(self.contents, listed_ids(ids, "has")) >= 0

    def shapes(
        self, bbox: Any = None, where: Mapping[str, Any] | None = None, limit: int = 1000, after: Id | None = None
    ) -> Page:
        """A page of records, in the order of their ids. Pass a page's `next` as `after` to get the following one."""
        self.check_file()
        passing = self._preparer.filters.flags(Plan.of(QueryOptions.parse({"where": where}), self.info).where)
        return reading.page(self.contents, passing, bbox, limit, after)

    def expired(self, now: float | None = None) -> list[Id]:
        """The ids whose `ttl` has run out. They match until an edit deletes them, which a server does by itself."""
        return reading.expired(self.contents, time.time() if now is None else now)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file. An existing one is replaced only once the new one is whole."""
        self.check_file()
        index_file.save(path, self.contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto", threads: int | None = None) -> Self:
        """With "auto", each batch goes to whichever of the CPU and a GPU is quicker."""
        return cls(index_file.load(path), device, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the whole index, since its file may be gone or replaced by the time that it is read."""
        self.check_file()
        modules = [family.distance.__module__ for family in self.contents.families]
        data = b"".join(index_file.blocks_of(self.contents))
        return _unpickled, (data, modules, self._placement.asked, self._placement.threads)

    def check_file(self) -> None:
        """Raise `IndexFileError` if the index is mapped from a file that has since been written into."""
        if self.contents.source:
            self.contents.source.check()

    def __len__(self) -> int:
        return self.info.shapes

    def __repr__(self) -> str:
        return (
            f"<Index of {self.info.shapes:,} shapes in {self.info.dimensions}D, {self.info.metric}, on {self.device}>"
        )

    @property
    def device(self) -> str:
        """Where large batches run: "cpu", "cuda" or "cuda:N"."""
        return self._placement.device

    @property
    def ids(self) -> NDArray[Any]:
        """The id of each row."""
        return self.labels.ids_at(np.arange(len(self)))

    @property
    def properties(self) -> Mapping[str, NDArray[Any]]:
        """Each property's value for each row, or None."""
        return self.labels

    def query(
        self, points: Any, k: int = 1, *, exclude: Any = None, match: Any = None, heading: Any = None, **options: Any
    ) -> Found:
        """The k nearest shapes of each point or shape. The options are the fields of `QueryOptions`.

        Args:
            points: Coordinates, with any leading shape; or a `Shapes`, shapely geometries, a GeoSeries or records.
            exclude: For each point, an id or a list of ids to leave out.
            match: For each property, the value that each point must find.
            heading: For each point, degrees clockwise from north, or None. Only lines that run that way match.
        """
        options, limits = apart_from_limits(for_nearest(k, options), "max_distance")
        found = cast("Found", self.run(self.prepare(points, options, exclude, match, heading, limits)))
        return found.shaped(leading) if (leading := leading_shape(points)) else found

    def within(
        self, points: Any, radius: Any, *, exclude: Any = None, match: Any = None, heading: Any = None, **options: Any
    ) -> Within:
        """Every shape no further than `radius` from each point or shape, nearest first. Each may have its own."""
        options, limits = apart_from_limits(for_radius(radius, options), "radius")
        return cast("Within", self.run(self.prepare(points, options, exclude, match, heading, limits)))

    def contains(self, points: Any, **options: Any) -> Within:
        """Every shape that holds each point, or has it on its outline, in the order of their rows."""
        return self.within(points, 0.0, contains=True, **options)

    def pairs(self, radius: float, **options: Any) -> Pairs:
        """Each pair of the index's own shapes within `radius`, once. The options are the fields of `PairOptions`."""
        join = self.prepare_pairs({"radius": radius, **options})
        return join.pairs(cast("Within", self.run(join.request)))

    def prepare(
        self,
        points: Any,
        options: Mapping[str, Any] | QueryOptions,
        exclude: Any = None,
        match: Any = None,
        heading: Any = None,
        limits: Any = None,
        max_pieces: int = MAX_PIECES,
    ) -> Request:
        """Check a query completely. `limits` are for each point, and lower the options' `radius` or `max_distance`."""
        return self._preparer.request(points, options, (exclude, match, heading, limits), max_pieces)

    def prepare_pairs(self, options: Mapping[str, Any] | PairOptions) -> SelfJoin:
        self.check_file()
        return SelfJoin(self._preparer, options)

    def run(self, request: Request, max_results: int | None = None) -> Found | Within:
        """Answer a prepared request. A radius query that finds over `max_results` raises `LimitError`."""
        self.check_file()
        plan, (columns, device), labels = request.plan, self._placement.run(request, max_results), self.labels
        lookups: dict[str, Any] = {"ids": labels.texts_at if plan.options.text_ids else labels.ids_at}
        if fields := plan.options.fields:
            columns |= {name: self.places.back(columns[name]) for name in ("closest", "origin") if name in fields}
            more = {"properties": labels.properties_at, "geometry": partial(reading.records_for_users, self.contents)}
            lookups |= {name: look_up for name, look_up in more.items() if name in fields}
        result = Found if plan.options.radius is None else Within
        return result(lookups=lookups, exact=plan.exact, device=device, unit=self.info.unit, **columns)

    def warm(self, shapes: bool = False) -> None:
        """Compile, or load from the cache, every kernel that points may need; with `shapes`, those for shapes too."""
        check_range(self.contents.places, self.info.on_earth)
        self._preparer.filters.load_kernels()
        self._placement.warm()
        if shapes and not self.contents.families:
            corner = self.info.bounds[0]
            drawn = {"type": "triangle", "points": [corner] * 3}
            for options in ({"fields": ["origin"]}, {"radius": 0.0}):
                self.run(self.prepare([drawn], options | {"crs": self.info.crs}))


def _request(
    options: BuildOptions, system: Crs, dimensions: int, samples: Any, recipe: Recipe | None, most: int, device: str
) -> BuildRequest:
    if are_geometries(samples):
        places = lone_points(as_shapes(samples).placed(system, None), dimensions)
        if places is None:
            raise InputError("`sample_queries` must be points")
        places = places[~np.isnan(places[:, 0])]
    else:
        places = system.to_places(on_host(as_points(samples, dimensions)))
    check_range(places, system.on_earth)
    return BuildRequest(options, recipe or RECIPES[options.effort], places, most, checked_device(device))


def _unpickled(data: bytes, modules: Sequence[str], device: str, threads: int | None) -> Index:
    """`modules` define the index's families."""
    for module in modules:
        import_module(module)
    return Index(index_file.read(aligned_copy(data)), device, threads)
