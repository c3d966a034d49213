"""Typed, frozen records. Each is checked once, where it is read from disk."""

import json
import os
from typing import Any

import msgspec


class Record(msgspec.Struct, frozen=True):
    pass


def parse[Shape](text: bytes | str, shape: type[Shape]) -> Shape:
    """Raises ValueError unless the JSON has that shape."""
    # Python's own JSON, because it keeps NaN and file names that are not valid Unicode.
    return msgspec.convert(json.loads(text), shape)


def plain(value: Any) -> Any:
    """Records as the dicts and lists that JSON holds."""
    return msgspec.to_builtins(value, enc_hook=os.fspath)


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=plain)
