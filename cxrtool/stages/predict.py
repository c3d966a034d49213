"""Scores for new files."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from cxrtool import parallel
from cxrtool.decompositions.apply import decomposer
from cxrtool.errors import CxrError
from cxrtool.imaging.levels import to_float
from cxrtool.imaging.resize import to_squares
from cxrtool.messages import progress
from cxrtool.sources import layout
from cxrtool.sources.files import File, archive_stem, list_files
from cxrtool.stages.decoding import decode_square
from cxrtool.stages.model import Model

_BYTES_AHEAD = 128 * 2**20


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
        decoded = zip(files, parallel.thread_map(partial(decode_square, **model.reading), files.values(), ahead))
        explainer = None
        with progress("Predicting", len(files)) as bar:
            for batch in iter(lambda: list(islice(decoded, model.batch_size)), []):
                result["rejected"] += [
                    {"file": name, "reason": facts["error"]} for name, (_, facts) in batch if "error" in facts
                ]
                if good := [(name, to_float(pixels), facts) for name, (pixels, facts) in batch if "error" not in facts]:
                    names, images, facts = zip(*good)
                    components = apply(to_squares(np.stack(images), model.input.size))
                    loading.result()
                    probabilities = model.probabilities(components, fold)
                    result["predictions"] += _rows(model.classes, names, probabilities)
                    if explain:
                        from cxrtool.stages.explain import Explainer

                        explainer = explainer or Explainer(model, folds, explain)
                        explainer.write(names, images, facts, components, probabilities.argmax(1))
                bar.update(len(batch))
    if explainer:
        result["explanations"] = explainer.finish()
    return result


def _files(paths: Sequence[Path], stack: ExitStack) -> dict[str, File]:
    """By their paths inside their sources; with the source before, where two would share a name."""
    found = []
    for path in dict.fromkeys(paths):
        alone = path.is_file() and archive_stem(path.name) is None
        for file in list_files(path, stack):
            if alone or (file.is_image() and not layout.is_mask(file.path)):
                found.append((str(path) if alone else f"{path}/{file.path}", file))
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
