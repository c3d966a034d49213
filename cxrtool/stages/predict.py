"""Scores for new files."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.decompositions.apply import decomposer
from cxrtool.errors import CxrError, UsageError
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.resize import to_squares
from cxrtool.messages import count, progress, warn
from cxrtool.report.text import to_csv
from cxrtool.sources import layout
from cxrtool.sources.archives import Lister
from cxrtool.sources.files import File, archive_stem, file_on_disk, is_clutter
from cxrtool.stages.decoding import Facts, decode_square, not_samples
from cxrtool.stages.model import Model
from cxrtool.store.dataset import Dataset
from cxrtool.store.outputs import require_replaceable

_BYTES_AHEAD = 128 * 2**20
_HEADER_START = "file,predicted,p_"


def predict(
    model: Model, paths: Sequence[Path], fold: int | None = None, explain: Path | None = None
) -> dict[str, Any]:
    folds, method = model.folds(fold), model.input.method
    method.components(model.input.size)  # Its imports, before Keras starts its own on another thread.
    result: dict[str, Any] = {"classes": model.classes, "predictions": [], "rejected": []}
    with ExitStack() as stack:
        files = _files(paths, stack)
        # Keras takes seconds to start, and files are decoded meanwhile.
        loading = stack.enter_context(ThreadPoolExecutor(1)).submit(lambda: [model.networks(each) for each in folds])
        apply = stack.enter_context(decomposer(method))
        ahead = max(8, _BYTES_AHEAD // model.record["size"] ** 2 // parallel.cores())
        decoded = parallel.thread_map(partial(decode_square, **model.reading), files.values(), ahead)
        explainer = None
        seen: dict[str, Facts] = {}
        with progress("Predicting", len(files)) as bar:
            for batch in batched(zip(files, decoded), model.batch_size, strict=False):
                seen |= {name: facts for name, (_, facts) in batch}
                if good := [(name, to_float(pixels), facts) for name, (pixels, facts) in batch if not facts.error]:
                    names, images, facts = zip(*good)
                    components = apply(to_squares(np.stack(images), model.input.size))
                    loading.result()
                    probabilities = model.probabilities(components, fold)
                    result["predictions"] += _rows(model.classes, names, probabilities)
                    if explain:
                        from cxrtool.stages.explain import Explainer

                        explainer = explainer or Explainer(
                            model, folds, Path(stack.enter_context(TemporaryDirectory()))
                        )
                        explainer.write(names, images, facts, components, probabilities.argmax(1))
                bar.update(len(batch))

        rejected = _rejected(seen)
        result["rejected"] = [{"file": name, "reason": reason} for name, reason in rejected.items()]
        result["predictions"] = [row for row in result["predictions"] if row["file"] not in rejected]
        if explain and explainer:
            result["explanations"] = explainer.finish(explain, rejected)
    for caution, number in Counter(facts.header.caution for facts in seen.values() if facts.header.caution).items():
        warn(f"In {count(number, 'image')}, {caution}.")
    return result


def check_outputs(paths: Sequence[Path], out: Path | None, explain: Path | None, datasets: Sequence[Dataset]) -> None:
    """Before any work, so that a refusal costs nothing."""
    if out:
        require_replaceable(out, "predict", _is_scores)
    if explain is None:
        return
    folders = [*paths, *(origin for dataset in datasets for origin in dataset.origins)]
    inside = [folder for folder in folders if explain.resolve().is_relative_to(folder.resolve())]
    beside = (path for path in explain.glob("*") if path.is_file() and not is_clutter(path.name))
    if inside or any(file_on_disk(path).is_image() for path in beside):
        raise UsageError(
            f"--explain {explain}: the overlays would lie among the images of {inside[0] if inside else explain}. "
            "Name a folder outside the data."
        )


def scores_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    return to_csv(list(rows[0]), (list(row.values()) for row in rows)).encode()


def _is_scores(path: Path) -> bool:
    """Whether a file is just as `scores_csv` writes one, with no note, column or correction added."""
    try:
        with path.open(encoding="utf-8", newline="") as handle:
            if handle.read(len(_HEADER_START)) != _HEADER_START:
                return False
            handle.seek(0)
            header, *lines = csv.reader(handle)
        classes = [name.removeprefix("p_") for name in header[2:]]
        scores = np.array([line[2:] for line in lines], float)
        rows = list(_rows(classes, [line[0] for line in lines], scores))
        return bool(rows) and scores_csv(rows) == path.read_bytes() and np.allclose(scores.sum(1), 1, atol=1e-4)
    except ValueError, IndexError, csv.Error:
        return False


def _rejected(seen: dict[str, Facts]) -> dict[str, str]:
    unwanted = not_samples(list(seen.values()))
    reasons = {
        name: unwanted[at][1] if at in unwanted else facts.error for at, (name, facts) in enumerate(seen.items())
    }
    return {name: reason for name, reason in reasons.items() if reason}


def _files(paths: Sequence[Path], stack: ExitStack) -> dict[str, File]:
    """By their paths inside their sources; with the source before, where two would share a name."""
    found, lister = [], Lister(stack)
    for path in dict.fromkeys(paths):
        alone = path.is_file() and archive_stem(path.name) is None
        images = [file for file in lister.files(path) if alone or file.is_image()]
        masks = set() if alone else layout.named_as_masks([file.path for file in images])
        found += [(str(path) if alone else f"{path}/{file.path}", file) for file in images if file.path not in masks]
    if not found:
        raise CxrError(f"There are no images in {', '.join(map(str, paths))}.")
    distinct = len({file.path for _, file in found}) == len(found)
    return {file.path if distinct else full: file for full, file in found}


def _rows(classes: list[str], names: Sequence[str], probabilities: np.ndarray) -> Iterator[dict[str, Any]]:
    for name, scores in zip(names, probabilities):
        yield {
            "file": name,
            "predicted": classes[scores.argmax()],
            **{f"p_{label}": float(p) for label, p in zip(classes, scores)},
        }
