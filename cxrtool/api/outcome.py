"""What a command gives back."""

import html
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict

from cxrtool.records import Record, plain
from cxrtool.tabular import Sheet

type Block = str | Sheet


class Outcome(ABC):
    """It shows as the command's own output in a terminal, and with real tables in a notebook."""

    @abstractmethod
    def blocks(self) -> Iterable[Block]:
        """Lines and tables. Empty ones are left out."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What --json prints."""

    def for_terminal(self) -> str:
        return repr(self)

    def __repr__(self) -> str:
        text, is_after_table = "", False
        for block in filter(None, self.blocks()):
            is_table = isinstance(block, Sheet)
            text += "\n\n" if is_table or is_after_table else "\n"
            text += block.to_text() if isinstance(block, Sheet) else block
            is_after_table = is_table
        return text.lstrip("\n")

    def _repr_html_(self) -> str:
        blocks = filter(None, self.blocks())
        return "".join(each.to_html() if isinstance(each, Sheet) else _paragraph(each) for each in blocks)


class Done(Outcome):
    """A plain outcome. Each of its facts is an attribute."""

    def __init__(self, blocks: Sequence[Block], /, **facts: Any) -> None:
        self._blocks, self._facts = blocks, facts
        vars(self).update(facts)

    @classmethod
    def of(cls, blocks: Sequence[Block], record: Record, **more: Any) -> Done:
        return cls(blocks, **asdict(record), **more)

    def blocks(self) -> Sequence[Block]:
        return self._blocks

    def to_dict(self) -> dict[str, Any]:
        return plain(self._facts)


def _paragraph(text: str) -> str:
    return f'<p style="white-space: pre-wrap">{html.escape(text.strip())}</p>'
