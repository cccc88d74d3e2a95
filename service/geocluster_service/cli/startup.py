"""Sparing a command imports, collections and teardown that it does not need. For a small file they are most of it."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import MetaPathFinder


@contextmanager
def uncollected() -> Iterator[None]:
    """What is made here lasts, so the collector need not scan it: not while it grows, and not at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def without_teardown() -> Iterator[None]:
    """If the block exits with success, end the process once its exit handlers have run, leaving Numba's modules be."""
    succeeded = False

    def leave() -> None:
        if succeeded:
            sys.stderr.flush()
            os._exit(0)

    # Handlers run in reverse, so this one is the last.
    atexit.register(leave)
    try:
        yield
    except SystemExit as ending:
        sys.stdout.flush()
        succeeded = not ending.code
        raise


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def start_arrow_without_pandas() -> None:
    """At its first conversion pyarrow imports pandas, if it can, to recognise its types. It tries only once."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
