"""The index file."""

import numpy as np
import pytest

from geocluster_core import Index, IndexFileError, storage
from tests.core.scenes import build, probes, scatter


@pytest.fixture(scope="module")
def records():
    return [
        record | {"id": f"0{row}", "properties": {"tags": [row]}}
        for row, record in enumerate(scatter(["polygon"], 2, 60))
    ]


@pytest.fixture
def path(records, tmp_path):
    build(records).save(tmp_path / "shapes.gci")
    return tmp_path / "shapes.gci"


def test_a_loaded_index_answers_as_the_built_one_did(records, path):
    built, loaded = build(records), Index.load(path)
    points = probes(built, 200)
    for options in ({}, {"k": 3}, {"mode": "learned"}):
        ours, theirs = (index.query(points, fields=["properties"], **options) for index in (built, loaded))
        for column in ("ids", "distances", "properties"):
            assert ours.lists(column) == theirs.lists(column)
    assert loaded.info == built.info


def test_the_same_seed_gives_the_same_file(records, path, tmp_path):
    for seed in (0, 1):
        build(records, seed=seed).save(tmp_path / "again.gci")
        assert ((tmp_path / "again.gci").read_bytes() == path.read_bytes()) == (seed == 0)


def test_a_truncated_or_altered_file_is_refused(path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    places = [*random.integers(900, size=60), *random.integers(len(whole), size=60)]
    altered = [whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in places]
    for damaged in (b"", whole[:7], whole[:500], whole[:-1], whole + b"x", *altered):
        path.write_bytes(damaged)
        with pytest.raises(IndexFileError, match=r"cannot load shapes\.gci"):
            Index.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    storage.write(path, storage.read(path), storage.VERSION + 1)
    with pytest.raises(IndexFileError, match="upgrade GeoCluster"):
        Index.load(path)


@pytest.mark.parametrize("name", ["rows", "kinds", "clusters", "shortlists", "entries", "critics"])
def test_arrays_that_point_out_of_bounds_are_refused_despite_a_right_checksum(path, name):
    arrays = storage.read(path)
    numbers = arrays[name].view(np.int8 if name == "kinds" else np.int32)
    numbers.flat[-1] = np.iinfo(numbers.dtype).max
    storage.write(path, arrays)
    with pytest.raises(IndexFileError, match="damaged"):
        Index.load(path)


@pytest.mark.parametrize("name", ["clusters", "critics"])
def test_a_cycle_is_refused(path, name):
    arrays = storage.read(path)
    arrays[name].view(np.int32).flat[0 if name == "clusters" else 12] = 0
    storage.write(path, arrays)
    with pytest.raises(IndexFileError, match="damaged"):
        Index.load(path)
