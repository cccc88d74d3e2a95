"""A bulk query over a folder of Parquet files, on Ray Data.

A file is the unit of work. Its answers appear whole or not at all, so Ray may redo it after any crash.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from geocluster_core.bulk.runner import BulkQuery, Runner, Tally, mirrored
from geocluster_core.errors import DeviceError, InputError, require
from geocluster_core.index import Index
from geocluster_core.shapes.families import load_families


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join the cluster at `address`, or for "local" start one on loopback. Neither reports usage."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Loopback, on Linux too. Read on import.
    ray = require("ray", "ray")
    # With the dashboard and reporting both off, Ray's API server still calls cloud metadata addresses.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR)
    try:
        yield
    finally:
        ray.shutdown()


class Actor:
    """Loads the index once, then answers files."""

    def __init__(self, asked: BulkQuery, index_path: Path, device: str) -> None:
        load_families(asked.families)
        self.runner = Runner(asked, Index.load(index_path, device=device, threads=1))

    def __call__(self, file: dict[str, Any]) -> dict[str, list[Any]]:
        """A fault of the file comes back as data: raised, it would be lost in Ray's tracebacks."""
        try:
            points = self.runner.write_member(Path(file["source"].item()), Path(file["target"].item()))
        except (InputError, OSError) as error:
            return {"points": [0], "error": [str(error)]}
        return {"points": [points], "error": [""]}


def write_folder(asked: BulkQuery, index: Index, source: Path, target: Path, device: str, progress: Tally) -> int:
    """Do what `Runner.write_folder` does, with an actor on each GPU of the cluster, or else on each core.

    Every node must see `source` and `target` at these paths. A copy of the index waits beside `target`.
    """
    ray = require("ray", "ray")
    resources = ray.cluster_resources()
    gpus = 0 if device == "cpu" else int(resources.get("GPU", 0))
    if device.startswith("cuda") and not gpus:
        raise DeviceError("the Ray cluster has no GPU")
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.execution_no_progress_timeout_s = -1  # Ray sees no progress within a long file.
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    points = 0
    with mirrored(source, target) as pairs, TemporaryDirectory(prefix=".", dir=target.parent) as shared:
        copy = Path(shared, "index.gci").absolute()
        index.save(copy)
        files = [{"source": str(file), "target": str(answers)} for file, answers in pairs]
        actors = min(len(files), gpus or max(int(resources.get("CPU", 0)), 1))
        outcomes = ray.data.from_items(files, override_num_blocks=len(files)).map_batches(
            Actor,
            fn_constructor_args=(asked, copy, device.partition(":")[0] if gpus else "cpu"),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(size=actors),
            num_cpus=1,
            num_gpus=1 if gpus else 0,
        )
        for done, outcome in enumerate(outcomes.iter_rows(), start=1):
            if outcome["error"]:
                raise InputError(outcome["error"])
            points += outcome["points"]
            progress(done, len(files))
    return points
