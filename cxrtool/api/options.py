"""Every command's options, with its help. Nothing here imports NumPy, so that --help answers at once."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cxrtool.analysis.options import Matching
from cxrtool.decompositions.registry import METHODS
from cxrtool.errors import UsageError
from cxrtool.execution.options import Hardware
from cxrtool.ingestion.options import IngestOptions
from cxrtool.options import argument, option
from cxrtool.preprocessing.options import region_option
from cxrtool.reporting.options import Question
from cxrtool.runs.options import RunOptions, check_unit, dataset_option, positive_option, unit_option
from cxrtool.splitting.options import SplitOptions


def _trust_option() -> tuple[Path, ...]:
    return option(
        (),
        "A Python file of yours that the run needs. A saved run executes no code unless you name it here.",
        metavar="FILE.py",
    )


def _out_option(shown: str) -> Path | None:
    return option(None, "The folder to write the result into.", metavar="DIR", shown=f"{shown} in the workspace")


@dataclass(frozen=True, kw_only=True)
class InWorkspace:
    workspace: Path | None = option(
        None, "The folder that keeps your datasets and runs.", metavar="DIR", shown="CXRTOOL_WORKSPACE, or else work"
    )


@dataclass(frozen=True, kw_only=True)
class Ingest(InWorkspace):
    """Read images and their labels, and store them as a dataset.

    Every study starts here. A source is a folder, a zip file or a tar file, and it is never changed. The labels come
    from one folder for each class, or from a table that you name with --labels. If the labels are unclear, ingest stops
    and names the option that settles the question.
    """

    name: str | None = option(None, "A name for the dataset.", metavar="NAME", shown="the name of its source")
    reading: IngestOptions


@dataclass(frozen=True, kw_only=True)
class Segment(InWorkspace):
    """Find the lungs in a dataset's X-rays.

    It lists the images whose lung masks look wrong. train finds the lungs by itself when it needs them, so use this
    command to check the masks first.
    """

    dataset: str | None = dataset_option()
    preview: Path | None = option(
        None, "Draw the least sure masks, and some typical ones, into this picture file.", metavar="PNG"
    )


@dataclass(frozen=True, kw_only=True)
class Decompose(InWorkspace):
    """Filter a dataset's images, or split each into components.

    The results are kept in the workspace. train does this by itself when it needs to, so use this command to see what a
    method does to your images, or to do slow work ahead.
    """

    method: str = option("ewt", f"One of {', '.join(METHODS)}, or your own as file.py:function.", metavar="METHOD")
    dataset: str | None = dataset_option()
    size: int | None = option(
        None,
        "Resize the images to this many pixels a side first.",
        metavar="N",
        shown="64, or 224 for emd",
        least=8,
        most=1024,
    )
    region: str | None = region_option("whole")
    set: dict[str, Any] = option(
        {}, "Change a setting of the method. Repeat the option to change several.", metavar="KEY=VALUE"
    )
    preview: Path | None = option(
        None, "Draw a few images beside their components, into this picture file.", metavar="PNG"
    )


@dataclass(frozen=True, kw_only=True)
class Train(InWorkspace):
    """Train a model, and test it by cross-validation.

    The patients are divided into folds. For each fold, a model is trained on the other folds and tested on that one.
    The result is called a run. If training is interrupted, the same command goes on where it stopped.
    """

    run: RunOptions
    hardware: Hardware


@dataclass(frozen=True, kw_only=True)
class Split(InWorkspace):
    """Write the folds as a table, for use in another program.

    The same options give the same folds as in train. Train your own model on them, and bring its predictions back with
    score.
    """

    dataset: str | None = dataset_option()
    out: Path | None = option(None, "The file to write the folds into.", metavar="CSV", shown="standard output")
    splitting: SplitOptions


@dataclass(frozen=True, kw_only=True)
class Score(InWorkspace):
    """Turn another program's predictions into a run.

    The table needs a column called file, and a column of probabilities for each class, such as p_normal. It may also
    have the columns fold and repeat. cxrtool works out which split the predictions belong to, so you seldom need the
    options that draw one.
    """

    file: Path = argument("The table of predictions.", metavar="CSV")
    name: str | None = option(None, "A name for the run.", metavar="NAME", shown="the name of the table")
    dataset: str | None = dataset_option()
    positive: str | None = positive_option()
    splitting: SplitOptions


@dataclass(frozen=True, kw_only=True)
class Report(InWorkspace):
    """Compare runs, and write the tables and figures for a paper.

    The report is one web page. It says which run is best, how sure that is, and whether the score could come from a
    shortcut, such as the images' borders. Beside it are its tables as CSV and LaTeX, its figures, and a methods text.
    """

    runs: tuple[str, ...] = argument(
        "The runs or evaluations to compare, where * stands for any text. Name none to compare them all.",
        (),
        metavar="[RUN]...",
    )
    dataset: str | None = option(None, "Include only the runs that were trained on this dataset.", metavar="NAME")
    out: Path | None = _out_option("report")
    question: Question
    no_control: bool = option(
        False, "Do not measure what can be scored with the lungs blanked out. That saves time, and a download."
    )
    no_heatmaps: bool = option(False, "Do not draw the heat maps that show where the best model looked.")
    trust: tuple[Path, ...] = _trust_option()


@dataclass(frozen=True, kw_only=True)
class Audit(InWorkspace):
    """Look for duplicates and shortcuts in a dataset.

    Run it before you train. It finds copies of one picture, and patients who are in several classes. It also measures
    how well the classes can be told apart without seeing the lungs in any detail.
    """

    dataset: str | None = dataset_option()
    against: str | None = option(None, "Also find the images that are in this other dataset too.", metavar="DATASET")
    out: Path | None = _out_option("audit/DATASET")


@dataclass(frozen=True, kw_only=True)
class Evaluate(InWorkspace):
    """Test a run on another dataset, such as another hospital's.

    Patients and images that the run was trained on are left out. The result is called RUN@DATASET, and it joins the
    next report.
    """

    run: str = argument("The name of the run to test.")
    dataset: str | None = option(
        None,
        "The dataset to test on. Leave it out if the workspace has only one besides the run's own.",
        metavar="NAME",
    )
    classes: tuple[str, ...] = option((), "Test on only these classes of the dataset.", metavar="A,B", commas=True)
    matching: Matching
    recalibrate: int | None = option(
        None,
        "Adjust the model's probabilities to this dataset on N of its patients, and test on the others.",
        metavar="N",
        least=2,
    )
    trust: tuple[Path, ...] = _trust_option()


@dataclass(frozen=True, kw_only=True)
class Predict(InWorkspace):
    """Give each new image a probability for each class.

    The model is a run in the workspace, or a .cxrmodel file from export. The images need no labels.
    """

    run: str = argument("The name of a run, or a .cxrmodel file.")
    paths: tuple[Path, ...] = argument("The image files, CT volumes, folders or archives to score.", metavar="PATH...")
    out: Path | None = option(None, "The file to write the probabilities into.", metavar="CSV", shown="standard output")
    fold: int | None = option(None, "Use only the model of this fold.", metavar="N", shown="the mean of all folds")
    unit: str | None = unit_option("image")
    explain: Path | None = option(
        None, "Draw heat maps (Grad-CAM) of where the model looked, into this folder.", metavar="DIR"
    )
    force: bool = option(
        False, "Also score pictures of a kind that the model was not trained on, such as lateral views."
    )
    trust: tuple[Path, ...] = _trust_option()

    def __post_init__(self) -> None:
        check_unit(self.unit)


@dataclass(frozen=True, kw_only=True)
class Export(InWorkspace):
    """Save a run's model as one file, for use on another machine.

    A .cxrmodel file is for predict. An .onnx file is for other programs, and runs without cxrtool.
    """

    run: str = argument("The name of a run. For a recalibrated model, give the name that evaluate printed.")
    file: Path | None = argument("The file to write. If its name ends in .onnx, it is an ONNX file.", None)
    out: Path | None = option(None, "Another way to give FILE.", metavar="FILE", shown="RUN.cxrmodel")


@dataclass(frozen=True, kw_only=True)
class Sweep(InWorkspace):
    """Train all the runs of a study file, and write their report.

    A study file lists models and their settings in TOML. Finished work is not done again, so the same command also
    resumes an interrupted study.
    """

    file: Path = argument("The study file.", metavar="STUDY.toml")
    dataset: str | None = option(None, "The dataset to train on, where the study file names none.", metavar="NAME")
    data: tuple[Path, ...] = option((), "Ingest this folder or archive first, and train on it.", metavar="SOURCE")
    labels: tuple[str, ...] = option((), "The table that holds the labels for --data.", metavar="TABLE")
    out: Path | None = _out_option("reports/STUDY")
    dry_run: bool = option(False, "Train nothing. Only check the file, and list the work that is left.")
    hardware: Hardware

    def __post_init__(self) -> None:
        if self.labels and not self.data:
            raise UsageError("--labels applies only with --data.")


@dataclass(frozen=True, kw_only=True)
class Fetch:
    """Download a public dataset, or list those that cxrtool knows."""

    name: str | None = argument("The dataset to download. Leave it out to see the list.", None)
    out: Path = option(Path("downloads"), "The folder to download into.", metavar="DIR")
    mirror: str | None = option(
        None,
        "Download from this server, which holds copies of the same archives.",
        metavar="URL",
        shown="CXRTOOL_MIRROR",
    )


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Draw made-up chest images, to try the commands on.

    These phantoms show that a study runs. They say nothing about a model's accuracy on patients.
    """

    folder: Path | None = argument("The folder to draw them into.", None)
    out: Path = option(Path("phantoms"), "Another way to give FOLDER.", metavar="DIR")
    per_class: int = option(60, "How many images to draw of each class.", metavar="N", least=1)
    seed: int = option(0, "Another number gives other images and other patients.", metavar="N", least=0)


@dataclass(frozen=True, kw_only=True)
class Status(InWorkspace):
    """List the workspace's datasets, runs and caches."""


@dataclass(frozen=True, kw_only=True)
class Clean(InWorkspace):
    """Free disk space in the workspace.

    By itself, it removes only caches and unfinished work, which cxrtool can make again. A run or a dataset is removed
    only when you name it.
    """

    runs: tuple[str, ...] = argument("The runs to remove.", (), metavar="[RUN]...")
    dataset: tuple[str, ...] = option(
        (), "Remove this dataset. The runs that were trained on it still work.", metavar="NAME"
    )
    dry_run: bool = option(False, "Remove nothing. Only say what would be freed.")


_EVERY = (
    *(Ingest, Segment, Decompose, Train, Split, Score, Report, Audit, Evaluate, Predict, Export),
    *(Sweep, Fetch, Demo, Status, Clean),
)
COMMANDS: dict[str, type] = {options.__name__.lower(): options for options in _EVERY}
