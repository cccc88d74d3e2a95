import pytest

from geocluster_core import Shapes


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read the file as shapes."""

    def read(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Shapes.read(path, **options)

    return read
