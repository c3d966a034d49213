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
    return option((), "Your own code, if the run needs it.", metavar="FILE.py")


def _out_option(shown: str) -> Path | None:
    return option(None, "The folder for the result.", metavar="DIR", shown=f"{shown} in the workspace")


@dataclass(frozen=True, kw_only=True)
class InWorkspace:
    workspace: Path | None = option(None, "Where a study is kept.", metavar="DIR", shown="CXRTOOL_WORKSPACE or work")


@dataclass(frozen=True, kw_only=True)
class Ingest(InWorkspace):
    """Read folders, archives and tables into balanced shards.

    With no source it reads data/, which holds one folder per class.
    """

    name: str | None = option(None, "The dataset's name.", shown="its source's")
    reading: IngestOptions


@dataclass(frozen=True, kw_only=True)
class Segment(InWorkspace):
    """Find the lungs in a dataset's X-rays, and list the masks that are implausible."""

    dataset: str | None = dataset_option()
    preview: Path | None = option(None, "Also draw the least sure masks, and some typical ones.", metavar="PNG")


@dataclass(frozen=True, kw_only=True)
class Decompose(InWorkspace):
    """Decompose a dataset's images into cached components."""

    method: str = option("ewt", f"{', '.join(METHODS)} or file.py:function.")
    dataset: str | None = dataset_option()
    size: int | None = option(None, "The side in pixels.", shown="64, or 224 for emd", least=8, most=1024)
    region: str | None = region_option("whole")
    set: dict[str, Any] = option({}, "A setting of the method.", metavar="KEY=VALUE")
    preview: Path | None = option(None, "Also draw a few images beside their components.", metavar="PNG")


@dataclass(frozen=True, kw_only=True)
class Train(InWorkspace):
    """Cross-validate a model."""

    run: RunOptions
    hardware: Hardware


@dataclass(frozen=True, kw_only=True)
class Split(InWorkspace):
    """Write the folds as a table, to train a model elsewhere."""

    dataset: str | None = dataset_option()
    out: Path | None = option(None, "The file for the folds.", metavar="CSV", shown="standard output")
    splitting: SplitOptions


@dataclass(frozen=True, kw_only=True)
class Score(InWorkspace):
    """Make a run of predictions from elsewhere.

    The table has the columns file, p_CLASS for each class, and if you have them, fold and repeat. cxrtool finds the
    split that they belong to, so the options that draw one are seldom needed.
    """

    file: Path = argument("The table of predictions.", metavar="CSV")
    name: str | None = option(None, "The run's name.", shown="the table's")
    dataset: str | None = dataset_option()
    positive: str | None = positive_option()
    splitting: SplitOptions


@dataclass(frozen=True, kw_only=True)
class Report(InWorkspace):
    """Compare runs; all of them by default."""

    runs: tuple[str, ...] = argument(
        "The runs or evaluations to compare. * stands for any text.", (), metavar="[RUN]..."
    )
    dataset: str | None = option(None, "Only the runs that were trained on this one.", metavar="NAME")
    out: Path | None = _out_option("report")
    question: Question
    no_control: bool = option(False, "Leave out the lungs-removed control, which takes a while the first time.")
    no_heatmaps: bool = option(False, "Leave out the Grad-CAM examples, which take seconds to draw.")
    trust: tuple[Path, ...] = _trust_option()


@dataclass(frozen=True, kw_only=True)
class Audit(InWorkspace):
    """Find duplicates, leaks and shortcuts in a dataset."""

    dataset: str | None = dataset_option()
    against: str | None = option(None, "Also find the images that it shares with this one.", metavar="DATASET")
    out: Path | None = _out_option("audit/DATASET")


@dataclass(frozen=True, kw_only=True)
class Evaluate(InWorkspace):
    """Score a run on another dataset."""

    run: str = argument("The run's name.")
    dataset: str | None = option(None, "May be left out when there is one besides the run's own.", metavar="NAME")
    classes: tuple[str, ...] = option((), "Score only these classes of the dataset.", metavar="A,B", commas=True)
    matching: Matching
    recalibrate: int | None = option(
        None, "Refit the model's offset and scale on this many patients, and score the others.", metavar="N", least=2
    )
    trust: tuple[Path, ...] = _trust_option()


@dataclass(frozen=True, kw_only=True)
class Predict(InWorkspace):
    """Score new images, with a run or an exported model."""

    run: str = argument("A run's name, or an exported file.")
    paths: tuple[Path, ...] = argument("Images, volumes, folders and archives.", metavar="PATH...")
    out: Path | None = option(None, "The file for the scores.", metavar="CSV", shown="standard output")
    fold: int | None = option(None, "Use this fold's model alone.", metavar="N", shown="the mean of all")
    unit: str | None = unit_option("image")
    explain: Path | None = option(None, "Write Grad-CAM overlays here.", metavar="DIR")
    force: bool = option(False, "Also score pictures of a kind that the model was not trained on.")
    trust: tuple[Path, ...] = _trust_option()

    def __post_init__(self) -> None:
        check_unit(self.unit)


@dataclass(frozen=True, kw_only=True)
class Export(InWorkspace):
    """Write a run as one file that predicts on any machine."""

    run: str = argument("The name of a run, or of a recalibrated one as evaluate gave it.")
    file: Path | None = argument("The file to write. With .onnx at its end, it runs without cxrtool.", None)
    out: Path | None = option(None, "The same as FILE.", metavar="FILE", shown="RUN.cxrmodel")


@dataclass(frozen=True, kw_only=True)
class Sweep(InWorkspace):
    """Run a grid of runs or a mode search, then the report."""

    file: Path = argument("The study file.", metavar="STUDY.toml")
    dataset: str | None = option(None, "The dataset for runs that name none.", metavar="NAME")
    data: tuple[Path, ...] = option((), "Ingest this as that dataset.", metavar="SOURCE")
    labels: tuple[str, ...] = option((), "A label table for --data.", metavar="TABLE")
    out: Path | None = _out_option("reports/STUDY")
    dry_run: bool = option(False, "Check the file, and list what is cached and what is left.")
    hardware: Hardware

    def __post_init__(self) -> None:
        if self.labels and not self.data:
            raise UsageError("--labels applies only with --data.")


@dataclass(frozen=True, kw_only=True)
class Fetch:
    """List the public datasets, or download one."""

    name: str | None = argument("The set to download.", None)
    out: Path = option(Path("downloads"), "The folder for the archive.", metavar="DIR")
    mirror: str | None = option(None, "A server that holds the same archives.", metavar="URL", shown="CXRTOOL_MIRROR")


@dataclass(frozen=True, kw_only=True)
class Demo:
    """Draw synthetic phantoms to try the commands on."""

    folder: Path | None = argument("Where to draw them.", None)
    out: Path = option(Path("phantoms"), "The same as FOLDER.", metavar="DIR")
    per_class: int = option(60, "How many of each class.", least=1)
    seed: int = option(0, "Seeds the drawing.", least=0)


@dataclass(frozen=True, kw_only=True)
class Status(InWorkspace):
    """Show the workspace's datasets, runs and caches."""


@dataclass(frozen=True, kw_only=True)
class Clean(InWorkspace):
    """Free caches and leftovers, or remove the named runs.

    A trained run is removed only when it is named.
    """

    runs: tuple[str, ...] = argument("The runs to remove.", (), metavar="[RUN]...")
    dataset: tuple[str, ...] = option((), "Remove this dataset. Its runs keep their data.", metavar="NAME")
    dry_run: bool = option(False, "Only say what would be freed.")


_EVERY = (
    *(Ingest, Segment, Decompose, Train, Split, Score, Report, Audit, Evaluate, Predict, Export),
    *(Sweep, Fetch, Demo, Status, Clean),
)
COMMANDS: dict[str, type] = {options.__name__.lower(): options for options in _EVERY}
