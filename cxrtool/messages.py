"""Notes, warnings and progress bars, all on standard error."""

import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm

type OnProgress = Callable[[int], object] | None  # Is told how much more is done.
_BARS = threading.RLock()


def note(text: str) -> None:
    # tqdm keeps its bars whole around the text. It is slow to import, and until then there are none.
    bars = getattr(sys.modules.get("tqdm"), "tqdm", None)
    (bars.write if bars else print)(text, file=sys.stderr)


def warn(text: str) -> None:
    note(f"Warning: {text}")


note_once, warn_once = cache(note), cache(warn)


def progress(description: str, total: int, unit: str = "image") -> tqdm:
    """A bar that appears once the work has taken half a second, and spares log files."""
    from tqdm import tqdm

    tqdm.set_lock(_BARS)  # Its own lock spans processes, and starts one to clean up after it.
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(desc=description, total=total, unit=unit, delay=0.5, mininterval=interval, miniters=1, smoothing=0.05)


def share_progress(description: str, total: int, unit: str) -> tqdm:
    """A bar over a few long pieces of work, which moves within each."""
    bar = progress(description, total, unit)
    bar.miniters = 0
    bar.bar_format = "{l_bar}{bar}| {n:.1f}/{total} {unit}s [{elapsed}<{remaining}]"
    return bar


def listing(items: Iterable[object], most: int = 20) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def spoken(items: Sequence[str], most: int = 20, joiner: str = "and") -> str:
    """As in "a, b and c"."""
    names = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else list(items)
    return f"{', '.join(names[:-1])} {joiner} {names[-1]}" if len(names) > 1 else "".join(names)


def count(number: int, noun: str) -> str:
    plural = "" if number == 1 else "es" if noun.endswith(("s", "tch", "rch")) else "s"
    return f"{number:,} {noun}{plural}"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"
