"""Timing, and putting results in the docs."""

import re
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"


class Table(NamedTuple):
    """It stands in some page between `<!-- name -->` and `<!-- end -->`."""

    name: str
    header: list[str]
    rows: list[list[Any]]


class Plot(NamedTuple):
    name: str
    figure: Any


def timed(work):
    """Its result, and the seconds that it took."""
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def seconds(work, patience=0.6):
    """The quickest of at least two runs that last `patience` seconds in all."""
    times = []
    while len(times) < 2 or sum(times) < patience:
        times.append(timed(work)[1])
    return min(times)


def seconds_each(works, patience):
    """The quickest run of each. They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = []
    while len(rounds) < 3 or np.sum(rounds) < patience:
        rounds.append([timed(work)[1] for work in works])
    return np.min(rounds, axis=0).tolist()


def figure(panels=1, width=4.2):
    """A row of axes."""
    from matplotlib.figure import Figure

    drawn = Figure((width * panels, 3.4), layout="constrained")
    return drawn, drawn.subplots(1, panels, squeeze=False)[0]


def short(value):
    """A number to three significant digits."""
    if not isinstance(value, float):
        return str(value)
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def publish(result, write):
    if isinstance(result, Plot):
        if write:
            result.figure.savefig(DOCS / "images" / f"{result.name}.png", dpi=90)
        return
    lines = [result.header, ["---"] * len(result.header), *result.rows]
    text = "".join(f"| {' | '.join(map(short, line))} |\n" for line in lines)
    print(f"\n{text}", flush=True)
    place = re.compile(f"(?<=<!-- {result.name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    for page in DOCS.glob("*.md") if write else ():
        if place.search(page.read_text()):
            page.write_text(place.sub(lambda _: text, page.read_text(), count=1))
