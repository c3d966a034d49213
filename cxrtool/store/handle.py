import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Handle:
    """Points at stored things, and keeps what it has read. It goes to another process without that."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
