"""The index file: the tree's arrays in safetensors, with a version and a checksum. It holds no code."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from geocluster_core.catalog import Catalog
from geocluster_core.errors import IndexFileError, InputError
from geocluster_core.files import replacing
from geocluster_core.results import IndexInfo
from geocluster_core.search.soundness import arrays_of, assemble
from geocluster_core.search.tree import Frame, Tree

VERSION = 1
# The header's one entry under this key reads "<version> <SHA-256 of the arrays>".
MARK = "geocluster"


class Contents(NamedTuple):
    tree: Tree
    catalog: Catalog
    info: IndexInfo
    # The row of a mesh with a hole in it, if there is one.
    open_row: int | None


class _Scalars(msgspec.Struct):
    info: IndexInfo
    open_row: int | None
    frame: Frame
    trained: int
    cells: tuple[float, ...]
    resolution: float


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def write(path: str | os.PathLike[str], arrays: Mapping[str, NDArray[Any]], version: int = VERSION) -> None:
    # safetensors saves other layouts wrongly.
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, {MARK: f"{version} {_checksum(arrays)}"}))


def read(path: str | os.PathLike[str]) -> dict[str, NDArray[Any]]:
    """The arrays of a file that is whole and not too new."""
    Path(path).open("rb").close()  # For the usual OSError, in place of the library's.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version, _, checksum = (file.metadata() or {}).get(MARK, "").partition(" ")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError, AttributeError, ValueError) as error:
        raise IndexFileError(f"it is truncated, damaged or not an index ({error})") from None
    if not version.isdecimal():
        raise IndexFileError("it is not a GeoCluster index")
    if int(version) > VERSION:
        raise IndexFileError(f"it has format {version}, newer than this release's {VERSION}: upgrade GeoCluster")
    if int(version) < 1 or checksum != _checksum(arrays):
        raise IndexFileError("its checksum does not match: it was altered or damaged")
    return arrays


def save(path: str | os.PathLike[str], contents: Contents) -> None:
    tree, catalog, info, open_row = contents
    scalars = _Scalars(info, open_row, tree.frame, tree.trained, tree.grid.cells, tree.grid.resolution)
    texts = {"scalars": msgspec.json.encode(scalars), "ids": catalog.ids_json, "properties": catalog.properties_json}
    write(path, arrays_of(tree) | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()})


def load(path: str | os.PathLike[str]) -> Contents:
    try:
        arrays = read(path)
        scalars = msgspec.json.decode(arrays["scalars"].tobytes(), type=_Scalars)
        info = scalars.info
        catalog = Catalog(info.shapes, arrays["ids"].tobytes(), arrays["properties"].tobytes())
        tree = assemble(arrays, info, scalars.frame, scalars.trained, scalars.cells, scalars.resolution)
    except (KeyError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise IndexFileError(f"cannot load {Path(path).name}: its contents are damaged ({error})") from None
    except InputError as error:
        raise IndexFileError(f"cannot load {Path(path).name}: {error}") from None
    return Contents(tree, catalog, info, scalars.open_row)
