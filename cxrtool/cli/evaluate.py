from pathlib import Path

import click

from cxrtool.cli import common


@common.command
@click.argument("run")
@click.option("--dataset", metavar="NAME", help="May be left out when there is one besides the run's own.")
@click.option(
    "--map", "renames", multiple=True, metavar="OLD=NEW", help="A class of the dataset, and the run's for it."
)
@common.list_option("--classes", "Score only these classes of the dataset.")
@click.option("--separate-patients", is_flag=True, help="Equal ids in the two datasets are different people.")
@common.trust_option
def evaluate(
    run: str,
    dataset: str | None,
    renames: tuple[str, ...],
    classes: list[str],
    separate_patients: bool,
    trust: tuple[Path, ...],
) -> None:
    """Score a run on another dataset."""
    from cxrtool.messages import count
    from cxrtool.stages import evaluate as stage
    from cxrtool.stages.runs import Run

    trained = Run.named(common.workspace(), run)
    other = common.open_dataset(dataset, besides=trained.dataset.name)
    result = stage.summarise(stage.evaluate(trained, other, renames, classes, trust, separate_patients))
    common.emit(
        result,
        f"{run} on {count(result['images'], 'image')} of {other.name}: balanced accuracy "
        f"{result['balanced_accuracy']:.1%}, accuracy {result['accuracy']:.1%}. It is added to the report.",
        f"Left out: {count(result['near_duplicates'], 'near-duplicate')} of training images, and "
        f"{count(result['same_patient'], 'other image')} of their patients or of training patients.",
    )
