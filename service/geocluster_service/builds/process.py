"""The process that builds, restores or compacts one index: `python -m ... JOB_FOLDER SETTINGS`.

It parses untrusted files and loads torch, which is why it is a process. It writes only in its job's folder.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from geocluster_core.errors import LimitError
from geocluster_core.io.options import is_index_file
from geocluster_service import logs
from geocluster_service.builds.jobs import ORDER, OUTPUT, REPORT, UPLOAD, Order, Report
from geocluster_service.problems import Problem
from geocluster_service.settings import WorkerSettings
from geocluster_service.store import Store, write_record


class Reporter:
    """Reports progress a few times a second."""

    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self, stage: str, fraction: float) -> None:
        if time.monotonic() >= self._due:
            write_record(Path(REPORT), Report(stage, float(fraction)))
            self._due = time.monotonic() + 0.2


def build(order: Order, settings: WorkerSettings, store: Store) -> Report:
    # Imported this late so that the thread which watches the worker is already running.
    import numpy as np

    from geocluster_core.io import read_shapes
    from geocluster_core.shapes.families import load_families
    from geocluster_core.shapes.shape_set import ShapeSet
    from geocluster_service.builds import local

    load_families(settings.families)
    most, device = settings.max_pieces, settings.build_device
    if order.compacts:
        index, seconds = local.compact(store, *order.compacts, Path(UPLOAD), Reporter(), device)
    elif order.empty_dimensions:
        nothing, system = np.empty((0, order.empty_dimensions)), (order.read["crs"], order.read["edges"])
        empty = partial(ShapeSet.segments, nothing, nothing, *system)
        index, seconds = local.build(empty, Reporter(), may_be_empty=True, device=device, **order.build)
    elif is_index_file(order.format):
        index, seconds = local.restore(Path(UPLOAD), order.format, Reporter(), most, device)
    else:
        read = partial(read_shapes, UPLOAD, order.format, untrusted=True, **order.read)
        index, seconds = local.build(read, Reporter(), order.earlier_crs, max_pieces=most, device=device, **order.build)
    index.save(OUTPUT)
    return Report(info=index.info, seconds=seconds)


def exit_with_worker() -> None:
    """The worker holds our standard input open, so its end means that the worker is gone."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(job_folder: str, settings: WorkerSettings) -> None:
    threading.Thread(target=exit_with_worker, daemon=True).start()
    logs.configure(settings.log_level)
    store = Store(settings.models)
    # Paths in messages are then relative, and tell a client nothing about the machine.
    os.chdir(job_folder)
    os.nice(settings.build_niceness)
    with suppress(OSError):
        # If Linux runs out of memory, it should kill this process and not the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    try:
        order = msgspec.json.decode(Path(ORDER).read_bytes(), type=Order)
        report = build(order, settings, store)
    except MemoryError:
        report = Report(error=Problem.of(LimitError("the build ran out of memory")))
    except Exception as error:
        report = Report(error=(problem := Problem.of(error)))
        if problem.code == "internal_error":
            logs.log.exception("the build failed", extra={"job": Path(job_folder).name})
    write_record(Path(REPORT), report)


if __name__ == "__main__":
    main(sys.argv[1], msgspec.json.decode(sys.argv[2], type=WorkerSettings))
