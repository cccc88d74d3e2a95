"""The elements of a PLY file, as columns."""

import io
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geocluster_core.errors import InputError
from geocluster_core.io.scenes.rows import check_width, mapped
from geocluster_core.io.scenes.words import PADDING, Words, as_text, blocks, count_of, lines_of, numbers, quoted
from geocluster_core.runtime.arrays import Ints, spread

ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# The codes mean the same to NumPy and to `struct`.
TYPES = {
    "char": "b",
    "uchar": "B",
    "short": "h",
    "ushort": "H",
    "int": "i",
    "uint": "I",
    "float": "f",
    "double": "d",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}
END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r?\n|\r|\Z)")


class Property(NamedTuple):
    name: str
    type: str
    size_type: str | None  # Only a list has one.


class Element(NamedTuple):
    name: str
    rows: int
    properties: list[Property]


class Header(NamedTuple):
    format: str
    elements: list[Element]
    size: int


class Lists(NamedTuple):
    values: NDArray[Any]
    sizes: Ints


type Values = dict[str, NDArray[Any] | Lists]


def read_header(path: Path) -> Header:
    content = mapped(path)
    if not re.match(rb"(?i)(\xef\xbb\xbf)?\s*ply\s", content):
        raise InputError("the file does not start with `ply`")
    if not (end := END_OF_HEADER.search(content)):
        raise InputError("the file is cut short of its `end_header`")
    format, elements = "", list[Element]()
    for line in re.split("[\r\n]", str(content[: end.start()], "utf-8", "replace")):
        match line.split():
            case ["format", name, *_]:
                format = name
            case ["element", name, rows]:
                elements.append(Element(name, count_of(rows, "an element's count"), []))
            case ["property", "list", size, type, name] if elements and size in TYPES and type in TYPES:
                elements[-1].properties.append(Property(name, TYPES[type], TYPES[size]))
            case ["property", type, name, *rest] if elements and type in TYPES:
                elements[-1].properties.append(Property(" ".join([name, *rest]), TYPES[type], None))
            case ["element" | "property", *_]:
                raise InputError(f"cannot understand a line of the header: {quoted(line)}")
    if format not in ORDERS:
        raise InputError(f"expected one of the formats {', '.join(ORDERS)}, and found {quoted(format)}")
    return Header(format, elements, end.end())


def read_elements(path: Path, header: Header) -> dict[str, Values]:
    """Text is first made into doubles, and is then laid out as a binary file is."""
    text = header.format == "ascii"
    body = _doubles(path, header.size) if text else mapped(path)[header.size :]
    elements: dict[str, Values] = {}
    offset = 0
    for element in header.elements:
        if not (element.rows and element.properties):
            continue
        if element.name in elements:
            raise InputError(f"the file has two elements named {quoted(element.name)}")
        check_width(len(element.properties))
        order = ORDERS[header.format]
        stored = [
            Property(name, order + ("d" if text else type), size_type and order + ("d" if text else size_type))
            for name, type, size_type in element.properties
        ]
        elements[element.name], offset = _read_element(body, offset, element._replace(properties=stored))
    if offset < len(body) and (text or bytes(body[offset:]).strip(PADDING.encode())):
        raise InputError("the file holds more than its header declares")
    return elements


def _doubles(path: Path, start: int) -> memoryview:
    doubles = io.BytesIO()
    with path.open("rb") as file:
        file.seek(start)
        with as_text(file) as text:
            for block in blocks(text):
                doubles.write(numbers(Words.of(lines_of(block)).words).tobytes())
    return doubles.getbuffer()


def _read_element(body: memoryview, offset: int, element: Element) -> tuple[Values, int]:
    """The columns and where they end. Rows are walked one by one only if their lists differ in size."""
    least = sum(struct.calcsize(size_type or type) for _, type, size_type in element.properties)
    if offset + least * element.rows > len(body):
        raise _cut_short(element)
    stride = int(_row_bounds(body, offset, element, 1)[1]) - offset
    end = offset + stride * element.rows
    if end <= len(body) and (values := _even_rows(body, offset, stride, element)):
        return values, end
    bounds = _row_bounds(body, offset, element, element.rows)
    return _uneven_rows(body, bounds[:-1], element), int(bounds[-1])


def _even_rows(body: memoryview, offset: int, stride: int, element: Element) -> Values | None:
    """Views of the file, if every row is laid out as the first is."""
    values: Values = {}
    for name, type, size_type in element.properties:
        width = struct.calcsize(type)
        if not size_type:
            values[name] = np.ndarray(element.rows, type, body, offset, (stride,))
            offset += width
            continue
        sizes: NDArray[Any] = np.ndarray(element.rows, size_type, body, offset, (stride,))
        if (sizes != sizes[0]).any():
            return None
        offset += sizes.itemsize
        members: NDArray[Any] = np.ndarray((element.rows, int(sizes[0])), type, body, offset, (stride, width))
        values[name] = Lists(members.ravel(), sizes.astype(np.int64))
        offset += width * int(sizes[0])
    return values


def _uneven_rows(body: memoryview, places: Ints, element: Element) -> Values:
    values: Values = {}
    for name, type, size_type in element.properties:
        width = struct.calcsize(type)
        if size_type:
            sizes = _gather(body, size_type, places).astype(np.int64)
            places = places + struct.calcsize(size_type)
            values[name] = Lists(_gather(body, type, spread(places, sizes, width)), sizes)
            places = places + sizes * width
        else:
            values[name] = _gather(body, type, places)
            places = places + width
    return values


def _gather(body: memoryview, type: str, places: Ints) -> NDArray[Any]:
    """The values that start at any bytes, aligned or not."""
    everywhere: NDArray[Any] = np.ndarray(max(len(body) - struct.calcsize(type) + 1, 0), type, body, 0, (1,))
    return everywhere[places]


def _row_bounds(body: memoryview, offset: int, element: Element, rows: int) -> Ints:
    """Where each of the first rows starts, and where the last ends."""
    lists, gap = [], 0
    for _, type, size_type in element.properties:
        if size_type:
            lists.append((gap, struct.Struct(size_type).unpack_from, struct.calcsize(size_type), struct.calcsize(type)))
        gap = 0 if size_type else gap + struct.calcsize(type)
    bounds = [offset]
    try:
        for _ in range(rows):
            for before, unpack, size_width, width in lists:
                (size,) = unpack(body, offset + before)
                if size < 0 or size % 1:
                    raise InputError(f"a list of the element {quoted(element.name)} has {size} members")
                offset += before + size_width + int(size) * width
            offset += gap
            bounds.append(offset)
    except struct.error, OverflowError:
        raise _cut_short(element) from None
    if offset > len(body):
        raise _cut_short(element)
    return np.array(bounds)


def _cut_short(element: Element) -> InputError:
    return InputError(f"the file is cut short of its {element.rows:,} rows of {quoted(element.name)}")
