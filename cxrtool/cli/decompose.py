from pathlib import Path

import click

from cxrtool.cli import common


@common.command
@click.option(
    "--method", default="ewt", show_default=True, help="raw, ewt, emd, homomorphic, gaussian, dwt or file.py:function."
)
@common.dataset_option
@click.option("--size", type=click.IntRange(8, 1024), help="The side in pixels. [default: 64, or 224 for emd]")
@common.set_option
@click.option("--preview", type=Path, metavar="PNG", help="Also draw a few images beside their components.")
def decompose(
    method: str, dataset: str | None, size: int | None, settings: dict[str, str], preview: Path | None
) -> None:
    """Decompose a dataset's images into cached components."""
    from cxrtool.decompositions.table import Method
    from cxrtool.messages import count
    from cxrtool.stages.decompose import Cache

    chosen = Method.named(method, settings)
    size = size or chosen.listed.size
    components = chosen.components(size)
    cache = Cache(data := common.open_dataset(dataset), chosen, size)
    with data.workspace.in_use():
        if preview:  # First, so that it can be looked at while the rest is made.
            from cxrtool.stages.preview import draw

            draw(cache, preview)
        made = cache.build()
    result = {"dataset": data.name, **chosen.record(), "size": size, "components": components, "images": len(data)}
    common.emit(
        {**result, "decomposed": made, "cached": not made},
        f"{data.name}: {chosen.name} at {size} px, "
        f"{count(components, 'component')} for each of {count(len(data), 'image')}.",
        f"Decomposed {count(made, 'image')}." if made else "Already cached: nothing to do.",
        f"Preview: {preview}" if preview else "",
    )
