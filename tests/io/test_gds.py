"""GDSII files from a writer that shares nothing with gdstk, against shapely."""

import gzip
import math
import struct

import numpy as np
import pytest
import shapely
from shapely import affinity

from geocluster_core import Index, InputError, LimitError
from geocluster_core.io.options import FileOptions
from geocluster_core.io.points import open_points
from geocluster_core.shapes.kinds import BOX, KINDS

SQUARE = [(0, 0), (100, 0), (100, 100), (0, 100)]
ELL = [(0, 0), (300, 0), (300, 100), (100, 100), (100, 200), (0, 200)]


def record(kind, data=b""):
    """`kind` is the record's type and then that of its data."""
    data += b"\0" * (len(data) % 2)
    return struct.pack(">HH", 4 + len(data), kind) + data


def shorts(kind, *values):
    return record(kind, struct.pack(f">{len(values)}h", *values))


def longs(kind, values):
    return record(kind, np.array(values, ">i4").tobytes())


def reals(kind, *values):
    """Positive numbers, as an exponent of 16 in excess 64, and a fraction of 56 bits."""
    exponents = [math.floor(math.log(value, 16)) + 1 for value in values]
    words = [
        (64 + power) << 56 | round(value / 16**power * 2**56) for value, power in zip(values, exponents, strict=True)
    ]
    return record(kind, struct.pack(f">{len(words)}Q", *words))


def element(kind, *records, at):
    return b"".join([record(kind), *records, longs(0x1003, at), record(0x1100)])


def boundary(points, layer=1, datatype=0):
    return element(0x0800, shorts(0x0D02, layer), shorts(0x0E02, datatype), at=[*points, points[0]])


def path(points, width, ends=0):
    return element(
        0x0900, shorts(0x0D02, 2), shorts(0x0E02, 0), shorts(0x2102, ends), longs(0x0F03, [width]), at=points
    )


def reference(name, *at, mirrored=False, scale=1, degrees=360, counts=None):
    """An array is `at` its origin and the far ends of its columns and its rows."""
    named, array = record(0x1206, name.encode()), [shorts(0x1302, *counts)] if counts else []
    pose = [shorts(0x1A01, -0x8000 * mirrored), reals(0x1B05, scale), *[reals(0x1C05, degrees)] * (degrees != 360)]
    return element(0x0B00 if counts else 0x0A00, named, *pose, *array, at=at or [(0, 0)])


def library(cells, user_unit=1e-3):
    """A database unit is a nanometre, which is `user_unit` user units."""
    dates = [2024, 1, 1, 0, 0, 0] * 2
    records = [shorts(0x0002, 600), shorts(0x0102, *dates), record(0x0206, b"lib"), reals(0x0305, user_unit, 1e-9)]
    for name, elements in cells.items() if isinstance(cells, dict) else cells:
        records += [shorts(0x0502, *dates), record(0x0606, name.encode()), *elements, record(0x0700)]
    return b"".join([*records, record(0x0400)])


def array_of(name, columns, rows):
    return reference(name, (0, 0), (200 * columns, 0), (0, 200 * rows), counts=(columns, rows))


def records_of(shapes):
    return Index.build(shapes, effort="quick").get(range(len(shapes)))


def placed(shape, origin, mirrored=False, scale=1, degrees=0):
    scaled = affinity.scale(shape, scale, -scale if mirrored else scale, origin=(0, 0))
    return affinity.translate(affinity.rotate(scaled, degrees, origin=(0, 0)), *origin)


def test_a_flat_cell_keeps_its_order_and_its_numbers(read):
    wire = [(70, 10), (70, 35), (9, 35), (9, 10)]
    label = element(0x0C00, shorts(0x0D02, 1), shorts(0x1602, 0), record(0x1906, b"VDD"), at=[(0, 0)])
    node = element(0x1500, shorts(0x0D02, 1), shorts(0x2A02, 0), at=[(0, 0)])
    data = library({"top": [boundary(ELL, 5, 2), label, boundary(wire, 7), node, boundary(ELL[:3])]})
    shapes = read("chip.GDS.gz", gzip.compress(data + bytes(500)))
    assert shapes.properties == {"layer": [5, 7, 1], "datatype": [2, 0, 0], "cell": ["top"] * 3}
    assert records_of(shapes)[1]["rings"] == [[[0.07, 0.01], [0.07, 0.035], [0.009, 0.035], [0.009, 0.01]]]
    pieces = Index.build(shapes, effort="quick").forest.trees[0].pieces
    assert pieces.kinds[pieces.rows == 1].tolist() == [KINDS.index(BOX)]
    assert pieces.geometry[pieces.rows == 1, :4].tolist() == [[0.009, 0.01, 0.07, 0.035]]
    assert records_of(read("chip.gds", library({"top": [boundary(wire)]}, 1)))[0]["rings"] == [list(map(list, wire))]


@pytest.mark.parametrize("hollow", [False, True])
def test_references_and_arrays_are_put_in_their_places(read, hollow):
    poses = [{"mirrored": True, "degrees": 90}, {"scale": 2.5, "degrees": 30}, {"mirrored": True, "scale": 2}]
    cells = {
        "leaf": [boundary(ELL), boundary(SQUARE, 2)],
        "top": [reference("row", (4000 * number, 500), **pose) for number, pose in enumerate(poses)],
        "row": [
            reference("leaf", (10, 20), (1510, 50), (-70, 1020), counts=(3, 2)),
            reference("leaf", (0, -900), (0, -100), (-600, -900), counts=(2, 1), degrees=270, mirrored=True),
        ],
    }
    leaf = shapely.Polygon(ELL), shapely.Polygon(SQUARE)
    row = [
        placed(shape, (10 + 500 * i - 40 * j, 20 + 10 * i + 500 * j))
        for j in (0, 1)
        for i in (0, 1, 2)
        for shape in leaf
    ]
    row += [placed(shape, (0, -900 + 400 * i), True, 1, 270) for i in (0, 1) for shape in leaf]
    top = [placed(shape, (4000 * number, 500), **pose) for number, pose in enumerate(poses) for shape in row]
    shapes, points = read("chip.gds", library(cells)), np.random.default_rng(0).uniform([-1, -2], [11, 4], (300, 2))
    assert shapes.properties == {"layer": [1, 2] * 24, "datatype": [0] * 48, "cell": ["leaf"] * 48}
    found = Index.build(shapes, effort="quick", hollow=hollow).query(points, k=48)
    expected = shapely.distance(shapely.points(1000 * points)[:, None], shapely.boundary(top) if hollow else top) / 1000
    np.testing.assert_allclose(found.distances, np.take_along_axis(expected, found.rows, axis=1), atol=1e-12)


def test_a_path_is_the_polygon_that_it_covers(read):
    spine = [(0, 0), (1000, 0), (1000, 700), (1500, 1200)]
    shapes = read("chip.gds", library({"top": [path(spine, 100, ends) for ends in range(3)]}, 1))
    for given, cap in zip(records_of(shapes), ["flat", "round", "square"], strict=True):
        expected = shapely.LineString(spine).buffer(50, quad_segs=64, cap_style=cap, join_style="mitre")
        assert shapely.hausdorff_distance(shapely.Polygon(*given["rings"]), expected) < 0.5


def test_every_top_cell_is_read_unless_one_cell_is_chosen(read):
    cells = {"a": [boundary(SQUARE), reference("b")], "b": [boundary(ELL)], "c": [boundary(ELL)], "none": []}
    data = library(cells | {"$$$CONTEXT_INFO$$$": [reference("a"), reference("b")]})
    for cell, owners in [(None, ["a", "b", "c"]), ("a", ["a", "b"]), ("b", ["b"]), ("none", [])]:
        assert sorted(read("chip.gds", data, cell=cell).properties["cell"]) == owners
    with pytest.raises(InputError, match=r"no `cell` 'd'; the top cells are .*a.*c"):
        read("chip.gds", data, cell="d")
    assert len(read("empty.gds", library({}))) == 0


def nest(depth, leaf, columns=1, rows=1):
    return {"0": leaf, **{str(level + 1): [array_of(str(level), columns, rows)] for level in range(depth)}}


def test_deep_nesting_and_endless_copies_of_nothing_are_read(read):
    assert len(read("deep.gds", library(nest(3000, [boundary(SQUARE)])))) == 1
    assert len(read("void.gds", library(nest(50, [], 30_000, 30_000)))) == 0


@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        (nest(1, [boundary(SQUARE)], 20_000, 20_000), LimitError, "400,000,000 pieces"),
        (nest(1, [boundary(ELL)], 5000, 5000), LimitError, "150,000,000 pieces"),
        (nest(1, [boundary(SQUARE)], 6000, 6000) | {"top": [reference("1", degrees=45)]}, LimitError, "144,000,000"),
        (nest(60, [boundary(SQUARE)], 30_000, 30_000), LimitError, "the limit is 100,000,000"),
        (nest(200, [boundary(SQUARE)]) | {"top": [array_of("200", 1000, 1000)]}, LimitError, "copies of cells"),
        ({"a": [boundary(SQUARE), reference("a")]}, InputError, "'a' refers to itself"),
        ({"top": [reference("a")], "a": [reference("b")], "b": [reference("a")]}, InputError, "refers to itself"),
        ({"top": [reference("pad")]}, InputError, "the cell 'pad', and does not define it"),
        ([("a", []), ("a", [])], InputError, "two cells named 'a'"),
        (nest(1, [boundary(SQUARE)], 0, 2), InputError, "damaged"),
        ({"top": [element(0x0A00, at=[(0, 0)])]}, InputError, "damaged"),
        ({"top": [record(0x7600)]}, InputError, "damaged"),
    ],
)
def test_a_file_that_cannot_be_flattened_is_refused(read, cells, error, message):
    with pytest.raises(error, match=message):
        read("chip.gds", library(cells))


SAMPLE = library({"leaf": [boundary(ELL), path(SQUARE, 20, 1)], "top": [array_of("leaf", 2, 2), reference("leaf")]})


def test_a_truncated_file_is_refused(read):
    for size in [*range(0, len(SAMPLE), 53), len(SAMPLE) - 4]:
        with pytest.raises(InputError, match="cannot read the file as gds"):
            read("chip.gds", SAMPLE[:size])


def test_a_changed_byte_gives_shapes_or_a_refusal(read):
    random, refusals = np.random.default_rng(0), []
    for place in random.permutation(len(SAMPLE))[:24]:
        data = bytearray(SAMPLE)
        data[place] ^= 1 << random.integers(8)
        try:
            read("chip.gds", bytes(data))
        except InputError as error:
            refusals.append(str(error))
    assert 0 < len(refusals) < 24
    assert all(map(str.isprintable, refusals))


def test_options_for_other_formats_are_refused(read, tmp_path):
    for name, value in [("layer", "1"), ("crs", "EPSG:4326"), ("id_column", "cell")]:
        with pytest.raises(InputError, match=f"`{name}` option does not apply to gds"):
            read("chip.gds", SAMPLE, **{name: value})
    with pytest.raises(InputError, match="`cell` option does not apply to csv"):
        read("table.csv", "x,y\n0,0\n", cell="top")
    info = Index.build(read("chip.gds", SAMPLE), effort="quick").info
    with pytest.raises(InputError, match="polygons, not points"):
        open_points(tmp_path / "chip.gds", None, FileOptions(), None, info)
