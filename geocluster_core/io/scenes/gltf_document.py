"""The parts of a glTF 2 document that bear on geometry."""

import struct
from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, field

from geocluster_core.errors import InputError
from geocluster_core.io.scenes.words import quoted

Count = Annotated[int, Meta(ge=0, le=1 << 40)]

DECODED = ("KHR_mesh_quantization", "KHR_draco_mesh_compression", "EXT_mesh_gpu_instancing")
# Words in the names of extensions that leave geometry as it is.
HARMLESS = {"material", "materials", "texture", "textures", "lights", "techniques", "xmp", "animation", "audio"}
# These move vertices even in files that do not call them required.
MOVING = ("CESIUM_RTC", "WEB3D_quantized_attributes")


class Part(msgspec.Struct, rename="camel"):
    pass


class Buffer(Part):
    uri: str | None = None


class BufferView(Part):
    buffer: Count
    byte_length: Count
    byte_offset: Count = 0
    byte_stride: Count = 0
    extensions: dict[str, msgspec.Raw] = {}


class SparseIndices(Part):
    buffer_view: Count
    component_type: Literal[5121, 5123, 5125]
    byte_offset: Count = 0


class SparseValues(Part):
    buffer_view: Count
    byte_offset: Count = 0


class Sparse(Part):
    count: Count
    indices: SparseIndices
    values: SparseValues


class Accessor(Part):
    component_type: int
    count: Count
    type: str
    buffer_view: Count | None = None
    byte_offset: Count = 0
    normalized: bool = False
    sparse: Sparse | None = None


class Draco(Part):
    buffer_view: Count
    attributes: dict[str, Count]


class Instancing(Part):
    attributes: dict[str, Count]


class Extensions(Part):
    draco: Draco | None = field(default=None, name="KHR_draco_mesh_compression")
    instancing: Instancing | None = field(default=None, name="EXT_mesh_gpu_instancing")


class Primitive(Part):
    attributes: dict[str, Count]
    indices: Count | None = None
    mode: Literal[0, 1, 2, 3, 4, 5, 6] = 4
    targets: list[dict[str, Count]] = []
    extensions: Extensions = field(default_factory=Extensions)


class Mesh(Part):
    primitives: list[Primitive]
    weights: tuple[float, ...] = ()


class Node(Part):
    name: str | None = None
    children: list[Count] = []
    mesh: Count | None = None
    skin: Count | None = None
    matrix: Annotated[list[float], Meta(min_length=16, max_length=16)] | None = None
    translation: tuple[float, float, float] = (0, 0, 0)
    rotation: tuple[float, float, float, float] = (0, 0, 0, 1)
    scale: tuple[float, float, float] = (1, 1, 1)
    weights: tuple[float, ...] = ()
    extensions: Extensions = field(default_factory=Extensions)


class Skin(Part):
    joints: Annotated[list[Count], Meta(min_length=1)]
    inverse_bind_matrices: Count | None = None


class Scene(Part):
    nodes: list[Count] = []


class Asset(Part):
    version: str | float = "2.0"


class Preamble(Part):
    """What says whether the rest can be understood."""

    asset: Asset = field(default_factory=Asset)
    extensions_used: list[str] = []
    extensions_required: list[str] = []


class Document(Part):
    scene: Count = 0
    scenes: list[Scene] = []
    nodes: list[Node] = []
    meshes: list[Mesh] = []
    skins: list[Skin] = []
    accessors: list[Accessor] = []
    buffer_views: list[BufferView] = []
    buffers: list[Buffer] = []


def parse(content: memoryview) -> tuple[Document, memoryview | None]:
    """The document, and a GLB file's binary chunk."""
    text, binary = _chunks(content) if bytes(content[:4]) == b"glTF" else (content, None)
    source = str(text, "utf-8-sig", "replace").rstrip("\0")
    try:
        _refuse_unknown(msgspec.json.decode(source, type=Preamble))
        return msgspec.json.decode(source, type=Document), binary
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the file is not valid glTF: {error!s:.200}") from error


def entry[Item](items: Sequence[Item], index: int, subject: str) -> Item:
    if index >= len(items):
        raise InputError(f"the file refers to {subject} {index}, and has {len(items):,}")
    return items[index]


def _chunks(content: memoryview) -> tuple[memoryview, memoryview | None]:
    if len(content) < 20:
        raise InputError("the file is cut short in its header")
    version, length = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise InputError(f"glTF {version} is not read: save the file as glTF 2")
    chunks: dict[bytes, memoryview] = {}
    offset = 12
    while offset + 8 <= min(length, len(content)):
        size, kind = struct.unpack_from("<I4s", content, offset)
        offset += 8 + size
        chunks.setdefault(kind, content[offset - size : offset])
    if max(offset, length) > len(content):
        raise InputError(f"the file is cut short of its {max(offset, length):,} bytes")
    if b"JSON" not in chunks:
        raise InputError("the file has no JSON chunk")
    return chunks[b"JSON"], chunks.get(b"BIN\0")


def _refuse_unknown(preamble: Preamble) -> None:
    """An extension that is used and not required leaves, by the specification, a scene that is right without it."""
    if not (version := str(preamble.asset.version)).startswith("2"):
        raise InputError(f"glTF version {quoted(version)} is not read: save the file as glTF 2")
    for name in preamble.extensions_required + [name for name in preamble.extensions_used if name in MOVING]:
        if name not in DECODED and HARMLESS.isdisjoint(name.split("_")):
            raise undecoded(name)


def undecoded(extension: str) -> InputError:
    return InputError(f"the glTF extension {quoted(extension)} is not decoded: export the file without it")
