"""Index files whose checksums are right and whose contents are not."""

from contextlib import contextmanager

from geocluster_core.storage import container


@contextmanager
def rewriting(path, version=container.VERSION):
    """Yield a file's sections of arrays, and write them back. The first also holds the document, as bytes."""
    document, sections = container.read(container.aligned_copy(path.read_bytes()))
    sections[0]["document"] = container.aligned_copy(document)
    yield sections
    with path.open("wb") as file:
        file.writelines(container.blocks_of(sections[0].pop("document").tobytes(), sections, version))
