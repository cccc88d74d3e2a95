"""The command line from start to finish, beside the script that a GeoPandas user would write."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import pandas as pd

from benchmarks.report import Table, seconds_each
from benchmarks.workloads import roads

GEOCLUSTER = [sys.executable, "-m", "geocluster_service"]
# An installed package has its bytecode, so a checkout is allowed to keep it too.
VARIABLES = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
SCRIPT = """
import geopandas, pandas
table = pandas.read_csv("points.csv")
points = geopandas.GeoDataFrame(table, geometry=geopandas.points_from_xy(table.x, table.y))
joined = points.sjoin_nearest(geopandas.read_parquet("roads.parquet"), distance_col="distance")
joined[~joined.index.duplicated()].drop(columns="geometry").to_csv("theirs.csv", index=False)
"""


def command(options):
    workload = roads(options.data)
    with TemporaryDirectory() as name:
        folder = Path(name)

        def timed(*commands):
            run = partial(subprocess.run, cwd=folder, env=VARIABLES, check=True, capture_output=True)
            return seconds_each([partial(run, command) for command in commands], 5 * len(commands))

        workload.index.save(folder / "roads.gci")
        geopandas.GeoDataFrame(geometry=workload.for_peers["geometries"]()).to_parquet(folder / "roads.parquet")
        rows = [["`--help`", *timed([*GEOCLUSTER, "--help"]), "", ""]]
        for count in (1, 10_000, 1_000_000):
            pd.DataFrame(workload.queries("uniform", count), columns=["x", "y"]).to_csv(
                folder / "points.csv", index=False
            )
            ours, theirs = timed(
                [*GEOCLUSTER, "query", "roads.gci", "points.csv", "-o", "ours.csv"], [sys.executable, "-c", SCRIPT]
            )
            np.testing.assert_allclose(
                *(pd.read_csv(folder / f"{side}.csv")["distance"] for side in ("ours", "theirs")), atol=1e-6
            )
            rows.append([f"`query`, {count:,} CSV points", ours, theirs, theirs / ours])
    yield Table("command", ["Command", "GeoCluster, s", "GeoPandas, s", "Ratio"], rows)
