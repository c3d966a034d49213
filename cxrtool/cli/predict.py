import sys
from pathlib import Path

import click

from cxrtool.cli import common
from cxrtool.errors import CxrError


@common.command
@click.argument("run")
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
@click.option("--out", type=Path, metavar="CSV", help="[default: standard output]")
@click.option("--fold", type=int, metavar="N", help="Use this fold's model alone. [default: the mean of all]")
@click.option("--explain", type=Path, metavar="DIR", help="Write Grad-CAM overlays here.")
@common.trust_option
def predict(
    run: str, paths: tuple[Path, ...], out: Path | None, fold: int | None, explain: Path | None, trust: tuple[Path, ...]
) -> None:
    """Score new images, with a run or an exported model."""
    from cxrtool.messages import count, note, warn
    from cxrtool.stages import predict as stage
    from cxrtool.stages.model import load_run
    from cxrtool.store.dataset import Dataset
    from cxrtool.store.disk import replacing

    sys.setswitchinterval(2e-4)  # Or the threads that decode would wait on the one that imports Keras.
    model = load_run(run, common.workspace_path(), trust)
    stage.check_outputs(paths, out, explain, Dataset.all(common.workspace()) if explain else [])
    result = stage.predict(model, paths, fold, explain)
    for each in result["rejected"]:
        warn(f"{each['file']} was not scored: {each['reason']}.")
    if not (rows := result["predictions"]):
        raise CxrError("None of the files could be read.")
    scores = stage.scores_csv(rows)
    if out:
        with replacing(out) as handle:
            handle.write(scores)
    if explain:
        note(f"The overlays are in {explain}.")
    common.emit(result, f"Scored {count(len(rows), 'image')}: {out}" if out else scores.decode().removesuffix("\n"))
