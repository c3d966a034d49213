"""Writes the manual's two reference pages from the code: python -m scripts.reference"""

import inspect
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cxrtool
from cxrtool.api.options import COMMANDS
from cxrtool.inference.model import TrainedModel
from cxrtool.options import Option, declared

DOCS = Path(__file__).parent.parent / "docs"
_GENERATED = "<!-- `make docs` writes this page from the code. Change the help or the docstring, not this file. -->"
_ABOUT_COMMANDS = """\
What does each option do? This page has the same text as `cxrtool COMMAND --help`.

Every command also takes these two options, before or after its name:

| Option | Meaning |
|---|---|
| `--workspace DIR` | The folder for your datasets and runs. The default is `CXRTOOL_WORKSPACE`, or else `work`. |
| `--json` | Print the result as one JSON object. |

Results go to standard output, and progress and warnings go to standard error. The exit code is 0 on success, 2 if the
command was typed wrongly, and 1 for any other failure."""
_ABOUT_PYTHON = """\
What does each function take and give? This page has the same text as `help()`.
[A study from Python](python.md) shows the functions at work."""
_SECTION = re.compile(r"^(\w+)\n-+\n", re.MULTILINE)


def pages() -> dict[Path, str]:
    return {
        DOCS / "commands.md": _page("The commands", _ABOUT_COMMANDS, map(_command, COMMANDS)),
        DOCS / "python-reference.md": _page("The Python functions", _ABOUT_PYTHON, _functions()),
    }


def _page(title: str, about: str, sections: Iterable[Iterable[str]]) -> str:
    return "\n\n".join([f"# {title}", _GENERATED, about, *itertools.chain(*sections)]) + "\n"


def _command(name: str) -> Iterator[str]:
    options = [each for each in declared(COMMANDS[name]).values() if each.name != "workspace"]
    options.sort(key=lambda each: not each.positional)
    arguments = [_as_typed(each) for each in options if each.positional]
    yield f"## {name}"
    yield " ".join(["`cxrtool", name, *arguments, "[OPTIONS]`"])
    yield _escaped(inspect.getdoc(COMMANDS[name]) or "")
    rows = [[f"`{_as_typed(each)}`", _escaped(each.help), _escaped(each.default_in_words)] for each in options]
    if rows:
        yield _table(["Option", "Meaning", "Default"], rows)


def _as_typed(option: Option) -> str:
    if option.positional:
        return option.metavar or (option.name.upper() if option.is_required else f"[{option.name.upper()}]")
    return option.flag if option.kind is bool else f"{option.flag} {option.metavar or 'VALUE'}"


def _functions() -> Iterator[Iterator[str]]:
    for name in cxrtool.__all__:
        function = getattr(cxrtool, name)
        yield _function(name, function, is_command=function.__module__.startswith("cxrtool.api."))
        if name == "load_run":
            yield _function("model.predict", TrainedModel.predict, is_command=False)


def _function(name: str, function: Any, is_command: bool) -> Iterator[str]:
    """From a docstring in NumPy's style."""
    about, *rest = _SECTION.split(inspect.getdoc(function) or "")
    yield f"## {name}"
    if not inspect.isclass(function):
        yield f"`{name if '.' in name else f'cxrtool.{name}'}({_parameters(function, is_command)})`"
    yield _escaped(about.split("\n\n")[0] if is_command else about.strip())
    for heading, body in itertools.batched(rest, 2, strict=True):
        entries = _entries(body)
        match heading:
            case "Parameters" if is_command:
                yield f"It takes [the options of its command](commands.md#{name}), with `_` in place of `-`."
            case "Parameters":
                yield _table(["Parameter", "Meaning"], [[f"`{key}`", text] for key, text in entries])
            case "Examples":
                yield f"```pycon\n{body.strip()}\n```"
            case _:
                yield from (f"{heading} `{kind}`. {text}" for kind, text in entries)


def _parameters(function: Any, is_command: bool) -> str:
    shown = []
    for each in inspect.signature(function).parameters.values():
        if each.name != "self" and not (is_command and each.kind is each.KEYWORD_ONLY):
            shown.append(each.name if is_command else str(each.replace(annotation=each.empty)))
    return ", ".join([*shown, "**options"] if is_command else shown)


def _entries(body: str) -> list[tuple[str, str]]:
    """Each line at the margin, with the indented text below it."""
    found = re.findall(r"^(\S.*)\n((?:    .*\n?)*)", body, re.MULTILINE)
    return [(key, " ".join(textwrap.dedent(text).split())) for key, text in found]


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _escaped(text: str) -> str:
    return text.replace("*", "\\*")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
