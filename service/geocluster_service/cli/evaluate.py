"""`geocluster evaluate`. It imports what it needs when it runs, so that help is instant."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from geocluster_service.cli.common import Families, IndexName, Models, open_index


def evaluate(
    name: IndexName,
    points: Annotated[int, typer.Option(metavar="N", min=10, help="How many random points to ask")] = 10_000,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Picks the points")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print every measure as JSON")] = False,
    models: Models = Path("models"),
    families: Families = None,
) -> None:
    """Measure the learned search against the exact one, as the paper does."""
    from geocluster_core.evaluate import evaluate as measure

    report = measure(open_index(name, models, families), points, seed)
    if as_json:
        typer.echo(msgspec.json.format(msgspec.json.encode(report)))
        return
    typer.echo(f"Accuracy of the learned search on {report.points:,} points, in percent")
    _show("By layer (Table 1)", "layer", dict(enumerate(report.by_layer, 1)))
    _show("Within the true top k (Table 2)", "k", report.within_top)
    _show("By distance ratio (Figure 6)", "ratio", report.by_ratio)
    _show("Outside the data's box, which is 1 (Figure 8)", "scale", report.by_scale)
    _show("By clusters scanned", "probes", report.by_probes)
    typer.echo(f"\nExact queries answered by the descent alone: {report.descent_share:.1%}")


def _show(title: str, label: str, shares: Mapping[Any, float]) -> None:
    typer.echo(f"\n{title}\n  {label:7}" + "".join(f"{key:>7}" for key in shares))
    typer.echo(f"  {'right':7}" + "".join(f"{100 * share:7.1f}" for share in shares.values()))
