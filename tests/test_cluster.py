"""Ray changes its process for good, so the real cluster here runs under a process of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

from geocluster_core import Index, InputError, Shapes
from geocluster_core.bulk import cluster
from geocluster_core.bulk.runner import BulkQuery, Runner


class KillingTheActorOnce(dict):
    """A job's `match`, which is empty, and which the actor reads in the midst of writing each file."""

    def __init__(self, folder):
        self.folder = folder

    def items(self):
        if any(self.folder.glob(".ray.*/*/*.parquet")) and not (self.folder / "killed").exists():
            (self.folder / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return ()


def run_on_ray(folder):
    job = BulkQuery(output_format="parquet", match=KillingTheActorOnce(folder))
    index = Index.load(folder / "a.gci")
    with cluster.connected("local"):
        import ray

        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert cluster.write_folder(job, index, folder / "fixes", folder / "ray", "auto", print) == 6100
        with pytest.raises(InputError, match=r"bad\.parquet: row 0: 'x' is inf"):
            cluster.write_folder(job, index, folder / "bad.parquet", folder / "no", "auto", print)


def test_a_ray_job_matches_a_local_one_though_an_actor_is_killed_midway(tmp_path):
    random = np.random.default_rng(0)
    index = Index.build(Shapes.segments(*random.random((2, 100, 2))), effort="quick")
    index.save(tmp_path / "a.gci")
    (tmp_path / "fixes").mkdir()
    for name in "abcdef":
        table = pa.table({"x": random.random(1000), "y": random.random(1000)})
        pq.write_table(table, tmp_path / "fixes" / f"{name}.parquet")
    lines = pa.table({"geometry": shapely.to_wkb(shapely.linestrings(random.random((100, 2, 2))))})
    pq.write_table(lines, tmp_path / "fixes" / "lines.parquet")
    pq.write_table(pa.table({"x": [np.inf], "y": [0]}), tmp_path / "bad.parquet")
    Runner(BulkQuery(output_format="parquet"), index).write_folder(tmp_path / "fixes", tmp_path / "local", print)

    subprocess.run([sys.executable, __file__, tmp_path], check=True, timeout=600)

    def files(name):
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    assert (tmp_path / "killed").exists()
    assert files("ray") == files("local")
    assert not (tmp_path / "no").exists()


if __name__ == "__main__":
    run_on_ray(Path(sys.argv[1]))
