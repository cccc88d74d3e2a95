"""A progress bar for builds that keep a person waiting."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Report = Callable[[str, float], None]
PATIENCE = 2.0


@contextmanager
def progress_bar(instead: Report | None) -> Iterator[Report]:
    """Yield `instead`, or a reporter that draws on a terminal once the work has taken a while."""
    if instead is not None or not (sys.stderr and sys.stderr.isatty()):
        yield instead or (lambda stage, fraction: None)
        return
    from rich.console import Console
    from rich.progress import Progress

    bar, due = Progress(console=Console(stderr=True), transient=True), time.monotonic() + PATIENCE
    task = bar.add_task("", total=1)
    with ExitStack() as cleanup:

        def report(stage: str, fraction: float) -> None:
            bar.update(task, description=stage, completed=fraction)
            if time.monotonic() > due and not bar.live.is_started:
                cleanup.enter_context(bar)

        yield report
