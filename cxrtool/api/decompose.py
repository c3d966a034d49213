from cxrtool.api.command import command
from cxrtool.api.options import Decompose
from cxrtool.api.outcome import Done
from cxrtool.decompositions.method import Method
from cxrtool.messages import count
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.contents import remember_kinds, require_no_ct
from cxrtool.preprocessing.options import as_region
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace


@command
def decompose(options: Decompose) -> Done:
    method = Method.named(options.method, options.set)
    size, region = options.size or method.spec.size, as_region(options.region)
    dataset = Dataset.named(Workspace.open(options.workspace), options.dataset)
    preprocessor = Preprocessor(method, size, region=region)
    if preprocessor.needs_lungs:
        require_no_ct(dataset, remember_kinds(dataset), f"--region {region}")
    cache = ComponentCache(dataset, preprocessor)
    components = cache.count()
    with dataset.workspace.in_use():
        if options.preview:  # First, so that it can be looked at while the rest is made.
            from cxrtool.analysis.preview import draw_components

            draw_components(dataset, preprocessor, options.preview)
        made = cache.build()
        if preprocessor.needs_lungs:
            cache.masks.warn_of_doubts()
    lines = [
        f"{dataset.name}: {method.name} at {size} px{f' on the region {region}' * preprocessor.needs_lungs}, "
        f"{count(components, 'component')} for each of {count(len(dataset), 'image')}.",
        f"Decomposed {count(made, 'image')}." if made else "This was already cached, so there was nothing to do.",
        f"Preview: {options.preview}" if options.preview else "",
    ]
    return Done(
        lines,
        dataset=dataset.name,
        method=method.name,
        version=method.version,
        parameters=method.parameters,
        size=size,
        region=region,
        components=components,
        images=len(dataset),
        decomposed=made,
        cached=not made,
    )
