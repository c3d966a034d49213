"""Grad-CAM examples for a report, cached. A worker draws them, while the report draws its figures."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cxrtool import parallel
from cxrtool.errors import CxrError
from cxrtool.reporting.errors import Call, examples
from cxrtool.reporting.pictures import Heatmaps, Picture, data_uri
from cxrtool.reporting.section import Section
from cxrtool.runs.run import Run
from cxrtool.store.dataset import Dataset
from cxrtool.store.entry import Entry
from cxrtool.store.keys import stage_key
from cxrtool.target import Target


@dataclass(frozen=True)
class _Order:
    run: Run
    dataset: Dataset
    target: Target
    calls: list[Call]
    is_external: bool  # Then all folds' models scored each image.
    trust: tuple[Path, ...]

    @property
    def entry(self) -> Entry:
        key = stage_key("heatmaps", self.run.record.folds, self.dataset.key, self.target, self.calls, self.is_external)
        return Entry(self.dataset.workspace, "heatmaps", key)


@contextmanager
def drawing(sections: Sequence[Section], trust: tuple[Path, ...]) -> Iterator[Callable[[], list[Heatmaps]]]:
    """Starts the work. The function waits for it, and gives each section's maps."""
    orders = [_order(section, trust) for section in sections]
    with ExitStack() as stack:
        missing = {at: order for at, order in enumerate(orders) if order and not order.entry.exists()}
        pool = stack.enter_context(parallel.process_pool(1, parallel.cores())) if missing else None
        futures = {at: pool.submit(_draw, order) for at, order in missing.items() if pool}

        def collect(at: int) -> Heatmaps:
            if (order := orders[at]) is None:
                return Heatmaps(why_none="They can be drawn only for a model that cxrtool trained.")
            try:
                if at in futures:
                    futures[at].result()
            except BrokenExecutor:
                raise CxrError("The worker that draws heat maps was killed. Try again, or add --no-heatmaps.") from None
            except CxrError as error:
                return Heatmaps(order.run.name, why_none=str(error))
            return Heatmaps(order.run.name, [_picture(order, number) for number in range(len(order.calls))])

        yield lambda: [collect(at) for at in range(len(orders))]


def _order(section: Section, trust: tuple[Path, ...]) -> _Order | None:
    """For the best run that has a model."""
    best = next((each for each in section.ranked if each.run.recipe and not each.is_variant), None)
    if best is None:
        return None
    shown = best if section.unit == "scan" else next(each for each in section.runs_by_image if each.name == best.name)
    dataset = section.cohort.dataset
    return _Order(
        Run(dataset.workspace, best.run),
        dataset,
        section.cohort.target,
        examples(shown),
        bool(section.cohort.external),
        trust,
    )


def _picture(order: _Order, number: int) -> Picture:
    call, content = order.calls[number], order.entry.file(f"{number}.png").read_bytes()
    caption = order.entry.file(f"{number}.txt").read_text("utf-8")
    return Picture(data_uri(content, "png"), caption, order.dataset.samples["file"][call.row])


def _draw(order: _Order) -> None:
    from cxrtool.inference.explain import Explainer, overlay
    from cxrtool.inference.model import TrainedModel
    from cxrtool.inference.parts import Parts

    model, samples = TrainedModel(Parts.of_run(order.run), order.trust), order.dataset.samples

    def write(folder: Path) -> None:
        for number, call in enumerate(order.calls):
            predictors = model.predictors(None if order.is_external else call.fold)
            image, _ = model.as_stored(order.dataset.images(call.row)[0])
            with model.preprocessor.preparing() as prepare:
                prepared = prepare(image[None])
            explainer = Explainer(model, [image], prepared, predictors)
            labels = model.trained_classes(explainer.by_fold.mean(1), np.array([call.about]), order.target)
            (found,) = explainer.explain(np.arange(1), labels)
            shape = samples["height"][call.row], samples["width"][call.row]
            (folder / f"{number}.png").write_bytes(overlay(image, found.heat, shape, 256))
            share = "" if found.in_lungs is None else f", with {found.in_lungs:.0%} of the heat in the lungs"
            (folder / f"{number}.txt").write_text(call.caption + share, "utf-8")

    order.entry.build(write)
