"""Rows under a header, as text, HTML, CSV and LaTeX. Users' text stays text in each."""

import csv
import html
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MOST_SHOWN = 10
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # After \\ these would start its argument.
        **dict.fromkeys("\n\r\t", " "),
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


@dataclass(frozen=True, repr=False)
class Sheet(Sequence[dict[str, Any]]):
    """A sequence of dicts, which `pandas.DataFrame` takes as it is. `sheet["file"]` is a column."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice):
            return Sheet(self.header, self.rows[which])
        if not isinstance(which, str):
            return dict(zip(self.header, self.rows[which]))
        if which not in self.header:
            raise KeyError(f"There is no column {which!r}. The columns are: {', '.join(self.header)}.")
        column = self.header.index(which)
        return [row[column] for row in self.rows]

    def __repr__(self) -> str:
        return "\n".join(filter(None, [self[:_MOST_SHOWN].to_text(), self._rest()]))

    def _repr_html_(self) -> str:
        return f"{self[:_MOST_SHOWN].to_html()}<p>{self._rest()}</p>"

    def to_csv(self, path: str | Path | None = None) -> str:
        """The text, which is also written to `path` if one is given."""
        text = to_csv(self.header, self.rows)
        if path is not None:
            Path(path).write_text(text, "utf-8", newline="")
        return text

    def to_latex(self) -> str:
        """A tabular that needs no package."""
        lines = (" & ".join(str(cell).translate(_LATEX) for cell in row) + r" \\" for row in (self.header, *self.rows))
        head, *body = lines
        columns = "l" + "r" * (len(self.header) - 1)
        return "\n".join(
            [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""]
        )

    def to_text(self) -> str:
        """Numbers are aligned right, and text left."""
        lines = [self.header, *([_shown(cell) for cell in row] for row in self.rows)]
        columns = []
        for at, cells in enumerate(zip(*lines)):
            is_numeric = bool(self.rows) and all(isinstance(row[at], int | float) for row in self.rows)
            width = max(map(len, cells))
            columns.append([cell.rjust(width) if is_numeric else cell.ljust(width) for cell in cells])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns))

    def to_html(self) -> str:
        def line(tag: str, cells: Sequence[Any]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(_shown(cell))}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"

    def _rest(self) -> str:
        return f"The first {_MOST_SHOWN} of {len(self):,} rows." if len(self) > _MOST_SHOWN else ""


def to_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_csv_cell, header))
    writer.writerows(map(_csv_cell, row) for row in rows)
    return buffer.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.9g}"
    return value


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return "n/a" if math.isnan(value) else f"{value:.3f}"
    return f"{value:,}" if isinstance(value, int) else str(value)
