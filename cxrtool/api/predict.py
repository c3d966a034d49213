from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cxrtool.api.command import command
from cxrtool.api.options import Predict
from cxrtool.api.outcome import Block, Outcome
from cxrtool.errors import CxrError, UsageError
from cxrtool.inference.files import score_files
from cxrtool.inference.model import load_run
from cxrtool.inference.sheets import is_scores_file
from cxrtool.messages import count, listing, note, warn
from cxrtool.sources.files import file_on_disk, is_clutter
from cxrtool.store.dataset import Dataset
from cxrtool.store.disk import replacing
from cxrtool.store.outputs import require_replaceable
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet

_MOST_WARNINGS = 20


@dataclass(frozen=True, repr=False)
class PredictedFiles(Outcome):
    classes: list[str]
    predictions: Sheet
    rejected: dict[str, str]  # The reason for each file that was not scored.
    implausible: dict[str, str]  # The reason for each scored file whose lung mask is so.
    explanations: Sheet | None
    out: Path | None
    unit: str

    def blocks(self) -> Iterator[Block]:
        yield f"Scored {count(len(self.predictions), self.unit)}{f': {self.out}' if self.out else '.'}"
        yield self.predictions[: 0 if self.out else 10]

    def for_terminal(self) -> str:
        return repr(self) if self.out else self.predictions.to_csv().removesuffix("\n")

    def to_dict(self) -> dict[str, Any]:
        def listed(reasons: dict[str, str]) -> list[dict[str, str]]:
            return [{"file": file, "reason": reason} for file, reason in reasons.items()]

        explained = {} if self.explanations is None else {"explanations": list(self.explanations)}
        return {
            "classes": self.classes,
            "predictions": list(self.predictions),
            "rejected": listed(self.rejected),
            "implausible": listed(self.implausible),
            **explained,
        }


@command
def predict(options: Predict) -> PredictedFiles:
    """
    Returns
    -------
    PredictedFiles
        It has `predictions`, `rejected`, `implausible` and `explanations`.

    Examples
    --------
    >>> cxrtool.predict("fusion", "new/").predictions["predicted"]
    """
    model = load_run(options.run, options.workspace, options.trust)
    unit = options.unit or "image"
    # Before any work, so that a refusal costs nothing.
    if options.out:
        require_replaceable(options.out, "predict", lambda path: is_scores_file(path, model.target.is_multi_label))
    if options.explain:
        origins = [origin for each in Dataset.all(Workspace.open(options.workspace)) for origin in each.origins]
        _require_apart(options.explain, [*options.paths, *origins])
    scores = score_files(model, options.paths, options.fold, unit, options.explain, options.force)
    _warn_of_rejected(scores.rejected)
    for file, reason in scores.implausible.items():
        warn(f"Do not trust the score of {file}, as its lung mask is implausible: {reason}.")
    advice = f"The model was not made for {count(scores.refused, 'picture')}. To score such pictures, add --force."
    if not scores.predictions:
        raise CxrError(f"No file was scored. {advice}" if scores.refused else "None of the files could be read.")
    if scores.refused:
        note(advice)
    if model.poolings() and not options.unit:
        note("These scores are of single slices, and the model learned from whole scans. For those, add --unit scan.")
    if options.out:
        with replacing(options.out) as handle:
            handle.write(scores.predictions.to_csv().encode())
    if options.explain:
        note(f"The overlays are in {options.explain}.")
    return PredictedFiles(
        model.classes, scores.predictions, scores.rejected, scores.implausible, scores.explanations, options.out, unit
    )


def _warn_of_rejected(rejected: Mapping[str, str]) -> None:
    """A reformat has hundreds of files, which share one warning."""
    by_reason = defaultdict(list)
    for file, reason in rejected.items():
        by_reason[reason].append(file)
    for reason, files in by_reason.items():
        for file in files if len(files) <= _MOST_WARNINGS else [f"Each of {listing(files, 3)}"]:
            warn(f"{file} was not scored: {reason}.")


def _require_apart(explain: Path, data: Sequence[Path]) -> None:
    inside = [folder for folder in data if explain.resolve().is_relative_to(folder.resolve())]
    beside = (path for path in explain.glob("*") if path.is_file() and not is_clutter(path.name))
    if inside or any(file_on_disk(path).is_image() for path in beside):
        raise UsageError(
            f"--explain {explain}: the overlays would lie among the images of {inside[0] if inside else explain}. "
            "Name a folder outside the data."
        )
