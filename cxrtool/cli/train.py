from typing import TYPE_CHECKING, Any

import click

from cxrtool.cli import common
from cxrtool.cli.hardware import hardware_options, take_hardware

if TYPE_CHECKING:
    from cxrtool.stages.runs import Run


@common.command
@click.option(
    "--model",
    default="multiscale",
    show_default=True,
    help="multiscale, grayvic, wmr, dws-dsvm, vgg16, vgg19, transfer, fusion or file.py:function.",
)
@common.dataset_option
@click.option("--input", metavar="METHOD", help="The decomposition to train on. [default: the paper's]")
@common.list_option("--modes", "The components to use, numbered from 1.", "3,4")
@click.option("--name", help="The run's name. [default: from its settings]")
@common.list_option("--classes", "Train on these classes alone.")
@click.option("--protocol", default="grouped", show_default=True, help="grouped, or paper for the published recipe.")
@click.option("--split", help="grouped, patient, image, source, given or column=NAME. [default: the protocol's]")
@click.option("--folds", type=int, help="[default: 5]")
@click.option(
    "--holdout", type=float, is_flag=False, flag_value=0.2, metavar="[SHARE]", help="One test set, not folds."
)
@click.option("--repeats", default=1, help="Repeat the split with other shuffles.")
@click.option("--epochs", type=int)
@click.option("--size", type=int, help="The network's input, in pixels.")
@click.option("--seed", default=0, help="Seeds training alone.")
@click.option("--split-seed", default=0, help="Seeds the folds.")
@click.option("--positive", metavar="CLASS", help="The class whose sensitivity and specificity head the report.")
@common.set_option
@hardware_options
def train(dataset: str | None, **options: Any) -> None:
    """Cross-validate a model."""
    from cxrtool.stages import train as stage
    from cxrtool.stages.execute import execute

    hardware = take_hardware(options)
    options["settings"] |= {key: value for key in ("epochs", "size") if (value := options.pop(key)) is not None}
    plan = stage.Plan.checked(stage.Request(**options))
    plan.check_against(data := common.open_dataset(dataset))
    with data.workspace.in_use():
        started = stage.start(data, plan)
        for error in execute([started], hardware).values():
            raise error
        if started.run.finished:
            show(started.run)
        else:
            common.emit({"run": started.run.name, "finished": False}, f"{started.run.name} is with Slurm.")


def show(run: Run) -> None:
    from cxrtool.report.prose import split_in_words
    from cxrtool.stages.results import headline

    result = headline(run)
    folds = " ".join(f"{score:.1%}" for score in result["fold_balanced_accuracy"])
    common.emit(
        result,
        f"{run.name} on {run.dataset.name}, {result['protocol']} protocol, trained on {', '.join(result['devices'])}",
        f"Split: {split_in_words(run.split.record, run.dataset.record)}",
        f"Balanced accuracy {result['balanced_accuracy']:.1%}, accuracy {result['accuracy']:.1%}, "
        "pooled over test folds",
        f"Balanced accuracy by fold: {folds}",
    )
