"""What all figures share: their style, their panels, and a colour for each run that holds through the report."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cxrtool.reporting.scores import RunScores, Scores
from cxrtool.reporting.section import Section

WIDTH = 7.2  # Inches: a journal's two columns.
GREY = "#777777"  # For shortcuts and reference lines, and never for a run.
# Okabe and Ito's, for any colour vision, with a purple in place of their faint yellow.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#6a3d9a")
_PATTERNS = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"), ((0, (5, 1, 1, 1, 1, 1)), "v"))
_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.h_pad": 0.09,
    "lines.linewidth": 1.3,
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "cxrtool",
}


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: Any = "-"
    marker: str = "o"


class Pens:
    """A run keeps its pen in every figure, on other datasets too. Beyond eight runs, the pattern changes as well."""

    def __init__(self, sections: Sequence[Section]) -> None:
        names = dict.fromkeys(scores.own_run for section in sections for scores in section.ranked)
        self._places = {name: place for place, name in enumerate(names)}

    def __getitem__(self, scores: Scores) -> Pen:
        if not isinstance(scores, RunScores):
            return Pen(GREY)
        pattern, colour = divmod(self._places[scores.own_run], len(_COLOURS))
        return Pen(_COLOURS[colour], *_PATTERNS[pattern % len(_PATTERNS)])


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def leaders(section: Section) -> list[RunScores]:
    """As many as one plot can hold legibly."""
    return section.ranked[: len(_COLOURS)]


def panels(count: int, columns: int, height: float, legend: dict[str, Pen] | None = None) -> tuple[Figure, list[Any]]:
    rows, names = math.ceil(count / columns), [wrapped(name, 45) for name in legend or {}]
    lines = sum(name.count("\n") + 1 for name in names)
    figure = Figure((WIDTH, height * rows + 0.2 * math.ceil(lines / 2)), layout="constrained")
    if legend:
        handles = [Line2D([], [], color=pen.colour, linestyle=pen.dashes) for pen in legend.values()]
        figure.legend(handles, names, loc="outside lower center", ncols=2, frameon=False)
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def wrapped(text: str, width: int) -> str:
    """Long names go onto further lines, and are never cut."""
    return "\n".join(textwrap.wrap(text, width)) or text
