from dataclasses import dataclass

from cxrtool.tabular import Sheet


@dataclass(frozen=True, repr=False)
class ReportTable(Sheet):
    """It is shown on the page, and saved under its name as CSV and LaTeX."""

    name: str
    caption: str
    shortcuts: int = 0  # How many of the last rows are shortcuts.
