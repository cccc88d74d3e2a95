"""A progress bar for work that keeps a person waiting."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

# Called with the stage's name and how much of the whole is done, from 0 to 1.
type Progress = Callable[[str, float], None]
PATIENCE = 2.0


@contextmanager
def progress_bar(instead: Progress | None) -> Iterator[Progress]:
    """Yield `instead`, or a reporter that draws on a terminal once the work has taken a while."""
    if instead is not None or not (sys.stderr and sys.stderr.isatty()):
        yield instead or (lambda stage, fraction: None)
        return
    due, bar = time.monotonic() + PATIENCE, None
    with ExitStack() as cleanup:

        def report(stage: str, fraction: float) -> None:
            nonlocal bar
            if time.monotonic() > due:
                bar = bar or cleanup.enter_context(_new_bar())
                bar.update(bar.task_ids[0], description=stage, completed=fraction)

        yield report


def _new_bar() -> Bar:
    from rich.console import Console
    from rich.progress import Progress as Bar

    bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=1)
    return bar
