from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from cxrtool.cli import common


@common.command
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--dataset", metavar="NAME", help="Only the runs that were trained on this one.")
@click.option("--out", type=Path, metavar="DIR", help="[default: report in the workspace]")
@click.option("--positive", metavar="CLASS", help="The class whose sensitivity and specificity head the report.")
def report(runs: tuple[str, ...], dataset: str | None, out: Path | None, positive: str | None) -> None:
    """Compare runs; all of them by default."""
    from cxrtool.stages import report as stage

    result = stage.report(common.workspace(only_reading=True), runs, out, positive, dataset)
    common.emit(result, *lines(result))


def lines(result: dict[str, Any]) -> Iterator[str]:
    for section in result["sections"]:
        header, *rows = section["ranking"]
        # Only the first interval, so that the table fits a terminal.
        brief = [[*row[:3], *(cell.partition(" (")[0] for cell in row[3:6])] for row in rows]
        yield from (
            f"{section['title']}\n",
            common.table(header[:6], brief) + "\n",
            section["verdict"],
            section["shortcut_verdict"],
        )
        if anova := section["anova"]:
            yield (
                f"ANOVA over folds: F({anova['between']}, {anova['within']}) = {anova['f']:.2f}, p = {anova['p']:.3g}."
            )
        yield from (*section["cautions"], " ")
    yield f"Report: {result['report']}"
