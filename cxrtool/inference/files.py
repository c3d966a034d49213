"""Scores for new files."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import batched, chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError
from cxrtool.imaging.levels import to_float
from cxrtool.inference import sheets
from cxrtool.inference.explain import Explainer, OverlayWriter
from cxrtool.inference.model import TrainedModel
from cxrtool.inference.predictor import Predictor
from cxrtool.ingestion.decoding import Facts, map_files, name_of, not_samples
from cxrtool.messages import count, progress, warn
from cxrtool.sources import layout
from cxrtool.sources.archives import Lister
from cxrtool.sources.files import File, archive_stem
from cxrtool.statistics.pooling import Vote, usual
from cxrtool.tabular import Sheet

_BYTES_AHEAD = 128 * 2**20
_MOST_EXPLAINED_AT_ONCE = 128  # Their feature maps are kept meanwhile.


@dataclass(frozen=True)
class FileScores:
    predictions: Sheet
    rejected: dict[str, str]  # The reason for each file that was not scored.
    refused: int  # How many of those are sound pictures that the model was not made for.
    implausible: dict[str, str]  # The reason for each scored file whose lung mask is so.
    explanations: Sheet | None


class _Seen(NamedTuple):
    name: str
    image: np.ndarray
    facts: Facts
    refusal: str


@dataclass
class _Found:
    """By the pictures' names."""

    seen: dict[str, Facts] = field(default_factory=dict)
    scored: dict[str, np.ndarray] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)


def score_files(
    model: TrainedModel, paths: Sequence[Path], fold: int | None, unit: str, explain: Path | None, force: bool
) -> FileScores:
    predictors, target = model.predictors(fold), model.target
    is_pooled = unit == "scan" or (unit == "patient" and bool(model.poolings()))
    with ExitStack() as stack:
        files = _files(paths, stack)
        overlays = OverlayWriter(model, Path(stack.enter_context(TemporaryDirectory()))) if explain else None
        found = _score(model, predictors, files, force, None if is_pooled else overlays)
        unusable = _rejected(found.seen)
        rejected = {name: reason for name in found.seen if (reason := unusable.get(name) or found.refusals.get(name))}
        kept = {name: found.seen[name] for name in found.scored if name not in rejected}
        by_fold = np.reshape([found.scored[name] for name in kept], (-1, len(predictors), len(model.record.classes)))
        probabilities = model.recalibrated(by_fold.mean(1))
        sheet, patients = (
            sheets.by_image(target, list(kept), probabilities),
            [own.header.patient for own in kept.values()],
        )
        if is_pooled and kept:
            votes = list(map(Vote, model.poolings(fold), by_fold.swapaxes(0, 1))) or [
                Vote(usual(target), probabilities)
            ]
            sheet, key_slices = sheets.by_scan(target, kept, votes)
            patients = sheet["patient"]
            if overlays:  # Which slices mattered is known only now.
                holders = dict.fromkeys(name if name in files else name.rpartition("#")[0] for name in key_slices)
                _score(model, predictors, {name: files[name] for name in holders}, force, overlays, set(key_slices))
        if unit == "patient" and kept:
            sheet = sheets.by_patient(target, sheet, patients)
        explanations = overlays.finish(explain, rejected) if explain and overlays and kept else None
    cautions = Counter(facts.header.caution for facts in found.seen.values() if facts.header.caution)
    for caution, number in cautions.items():
        warn(f"In {count(number, 'image')}, {caution}.")
    implausible = {name: found.doubts[name] for name in kept if found.doubts.get(name)}
    return FileScores(sheet, rejected, len(rejected) - len(unusable), implausible, explanations)


def _score(
    model: TrainedModel,
    predictors: Sequence[Predictor],
    files: Mapping[str, File],
    force: bool,
    overlays: OverlayWriter | None,
    only: Container[str] | None = None,
) -> _Found:
    preprocessor, found = model.preprocessor, _Found()

    def look_at(file: File) -> list[_Seen]:
        seen = []
        for pixels, facts in model.decode(file):
            if only is None or name_of(file.path, facts) in only:
                image, is_judged = to_float(pixels), not (force or facts.error or facts.is_blank)
                seen.append(
                    _Seen(name_of(file.path, facts), image, facts, model.refusal(image, facts) if is_judged else "")
                )
        return seen

    ahead = max(8, _BYTES_AHEAD // (4 * model.record.size**2) // parallel.cores())
    by_file = map_files(look_at, (replace(file, path=name) for name, file in files.items()), ahead)
    with (
        preprocessor.preparing() as prepare,
        progress("Predicting", len(files), "file") as bar,
    ):
        size = min(model.batch_size, _MOST_EXPLAINED_AT_ONCE) if overlays else model.batch_size
        for batch in batched(chain.from_iterable(by_file), size, strict=False):
            found.seen |= {each.name: each.facts for each in batch}
            found.refusals |= {each.name: each.refusal for each in batch if each.refusal}
            if good := [each for each in batch if not (each.facts.error or each.facts.is_blank or each.refusal)]:
                names, images, facts, _ = zip(*good)
                prepared = prepare(np.stack(images))
                found.doubts.update(zip(names, (view.lungs.doubt for view in prepared.views)))
                explainer = Explainer(model, images, prepared, predictors) if overlays else None
                found.scored.update(zip(names, explainer.by_fold if explainer else model.by_fold(prepared, predictors)))
                if overlays and explainer:
                    overlays.write(names, facts, explainer)
            bar.update(sum(each.facts.frame <= 1 for each in batch))
    return found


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
        alone = path.is_file() and archive_stem(path.name) is None and path.suffix.lower() != ".npz"
        images = [file for file in lister.files(path) if alone or file.is_image()]
        masks = set() if alone else layout.named_as_masks([file.path for file in images])
        found += [(str(path) if alone else f"{path}/{file.path}", file) for file in images if file.path not in masks]
    if not found:
        raise CxrError(f"There are no images in {', '.join(map(str, paths))}.")
    distinct = len({file.path for _, file in found}) == len(found)
    return {file.path if distinct else full: file for full, file in found}
