from cxrtool.api.command import command
from cxrtool.api.options import Segment
from cxrtool.api.outcome import Done
from cxrtool.messages import count
from cxrtool.preprocessing.contents import remember_kinds, require_no_ct
from cxrtool.preprocessing.masks import MaskCache
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace
from cxrtool.tabular import Sheet

_MOST_LISTED = 20


@command
def segment(options: Segment) -> Done:
    dataset = Dataset.named(Workspace.open(options.workspace), options.dataset)
    require_no_ct(dataset, remember_kinds(dataset), "segment")
    masks = MaskCache(dataset)
    with dataset.workspace.in_use():
        if options.preview:
            from cxrtool.analysis import preview

            preview.require_place(dataset, options.preview)
        made = masks.build()
        if options.preview:
            preview.draw_masks(masks, options.preview)
        doubts = Sheet(["file", "reason"], [[dataset.samples["file"][row], why] for row, why in masks.doubts().items()])
    rest = f" These are the first {_MOST_LISTED}; --json lists all." if len(doubts) > _MOST_LISTED else ""
    lines = [
        f"{dataset.name}: lung masks for {count(len(dataset), 'image')}.",
        f"Segmented {count(made, 'image')}." if made else "This was already cached, so there was nothing to do.",
        f"Implausible: {count(len(doubts), 'mask')}.{rest}" if doubts else "Every mask is plausible.",
        doubts[:_MOST_LISTED],
        f"Preview: {options.preview}" if options.preview else "",
    ]
    return Done(
        lines, dataset=dataset.name, images=len(dataset), segmented=made, cached=not made, implausible=list(doubts)
    )
