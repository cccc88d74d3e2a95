"""The processes that compile. Numba's compiler runs on one thread, and a process compiles for one CPU."""

import os
import pickle
import platform
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from itertools import product
from multiprocessing import get_context
from typing import Any

import psutil

from geocluster_core.precompile.samples import SORTS, USES
from geocluster_core.runtime.levels import LEVELS, best_level, features_of
from geocluster_core.runtime.progress import Progress
from geocluster_core.runtime.threads import usable_cores

PROCESS_BYTES = 1 << 30

# The name of an entry point, and its arguments' types as a pickle.
type Signature = tuple[str, bytes]


def compile_kernels(sorts: Sequence[str], progress: Progress, portable: bool = False) -> None:
    """Fill the cache for this CPU. If `portable`, fill the package itself, for every x86-64 level."""
    from numba.core.codegen import get_host_cpu_features

    from geocluster_core.runtime import code_cache

    folder = code_cache.SHIPPED if portable else code_cache.cache_folder().parent
    code_cache.check_writable(folder)
    own = best_level(get_host_cpu_features()) if portable else None
    others = [level for level in LEVELS if portable and platform.machine() == "x86_64" and level != own]

    def on_every_core(work: Callable[[Any], Any], tasks: Sequence[Any], level: str | None) -> Iterator[Any]:
        variables = {"NUMBA_CACHE_DIR": str(folder)}
        if level:
            variables |= {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": features_of(level)}
        count = max(1, min(usable_cores(), psutil.virtual_memory().available // PROCESS_BYTES))
        with ProcessPoolExecutor(count, get_context("spawn"), _prepare, (variables,)) as pool:
            # A sort's uses share much code, so they stay in one process unless cores would be idle.
            together = len(USES) if len(sorts) > count else 1
            for done, result in enumerate(pool.map(work, tasks, chunksize=together), 1):
                progress(f"compiling for {level or 'this CPU'}", done / len(tasks))
                yield result

    # Running the kernels shows which there are. A CPU cannot run every level's, so those are compiled from a list.
    uses = list(product([sort for sort in SORTS if sort in sorts], range(len(USES))))
    signatures = list(on_every_core(_use, uses, own))
    for level in others:
        list(on_every_core(_compile, signatures, level))


def _prepare(variables: Mapping[str, str]) -> None:
    """This comes before Numba's import, which reads the variables."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.update(variables)


def _use(task: tuple[str, int]) -> list[Signature]:
    """Returns those that are new to this process."""
    from geocluster_core.runtime.jit import ENTRY_POINTS

    def loaded() -> set[tuple[str, Any]]:
        return {(name, types) for name, function in ENTRY_POINTS.items() for types in function.signatures}

    before, (sort, use) = loaded(), task
    USES[use](sort)
    return [(name, pickle.dumps(types)) for name, types in loaded() - before]


def _compile(signatures: Sequence[Signature]) -> None:
    from geocluster_core.runtime.jit import ENTRY_POINTS

    for name, types in signatures:
        import_module(name.rpartition(".")[0])
        ENTRY_POINTS[name].compile(pickle.loads(types))
