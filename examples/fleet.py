"""Dispatch the nearest free driver of a fleet that keeps moving. Distances are metres on the Earth."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyproj import Geod

from geocluster_service.client import Client


@contextmanager
def server():
    """Run `geocluster serve` on a free port, with a temporary folder, and give the URL that it logs."""
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        flags = ["--models", Path(folder, "models"), "--host", "127.0.0.1", "--port", "0"]
        command = [sys.executable, "-m", "geocluster_service", "serve", *flags]
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            try:
                while not (lines := [line for line in log.read_text().splitlines() if '"listening"' in line]):
                    if process.poll() is not None:
                        sys.exit(log.read_text())
                    time.sleep(0.1)
                yield json.loads(lines[0])["url"]
            finally:
                process.terminate()


random = np.random.default_rng(0)
ids = [f"driver-{number}" for number in range(5000)]
places = random.uniform([24.8, 60.15], [25.1, 60.28], (len(ids), 2))
rider = [24.94, 60.17]

with server() as url, Client(url, "drivers", trust_env=False) as drivers:
    drivers.build([], crs="EPSG:4326", effort="quick")

    # Every driver reports a position in each round. One who then stays silent for ten minutes is removed.
    for _ in range(5):
        places += random.normal(0, [0.0004, 0.0002], places.shape)
        table = pa.table({"id": ids, "lon": places[:, 0], "lat": places[:, 1], "free": [True] * len(ids)})
        edited = drivers.edit(put=table, ttl=600)
    print(f"{drivers.describe().info.shapes:,} drivers at revision {edited.revision}")

    def nearest_free(after):
        # With `min_revision`, any replica would answer with that edit in place.
        found = drivers.query(rider, where={"free": True}, min_revision=after.revision, version=after.version)
        print(f"{found.ids[0, 0]} is free, {found.distances[0, 0]:.0f} m away")
        return found.ids[0, 0]

    # The nearest driver takes the ride, so the next rider at that corner gets the second nearest.
    first = nearest_free(edited)
    edited = drivers.edit(patch={first: {"free": False}})
    second = nearest_free(edited)

    # That one's phone goes silent, which a short ttl stands in for.
    edited = drivers.edit(patch={second: {}}, ttl=0.5)
    while drivers.get([second]) != [None]:
        time.sleep(0.1)
    print(f"{second} has expired, which leaves {drivers.describe().info.shapes:,}")
    third = nearest_free(edited)

metres = Geod(ellps="WGS84").inv(*np.broadcast_to(rider, places.shape).T, *places.T)[2]
print("measuring to every driver gives", ", ".join(ids[row] for row in metres.argsort()[:3]))
assert [first, second, third] == [ids[row] for row in metres.argsort()[:3]]
