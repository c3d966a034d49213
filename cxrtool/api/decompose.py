from cxrtool.api.command import command
from cxrtool.api.options import Decompose
from cxrtool.api.outcome import Done
from cxrtool.decompositions.method import Method
from cxrtool.messages import count
from cxrtool.preprocessing.components import ComponentCache
from cxrtool.preprocessing.preprocessor import Preprocessor
from cxrtool.store.dataset import Dataset
from cxrtool.store.workspace import Workspace


@command
def decompose(options: Decompose) -> Done:
    method = Method.named(options.method, options.set)
    size = options.size or method.spec.size
    dataset = Dataset.named(Workspace.open(options.workspace), options.dataset)
    preprocessor = Preprocessor(method, size)
    cache = ComponentCache(dataset, preprocessor)
    components = cache.count()
    with dataset.workspace.in_use():
        if options.preview:  # First, so that it can be looked at while the rest is made.
            from cxrtool.analysis.preview import draw

            draw(dataset, preprocessor, options.preview)
        made = cache.build()
    lines = [
        f"{dataset.name}: {method.name} at {size} px, "
        f"{count(components, 'component')} for each of {count(len(dataset), 'image')}.",
        f"Decomposed {count(made, 'image')}." if made else "Already cached: nothing to do.",
        f"Preview: {options.preview}" if options.preview else "",
    ]
    return Done(
        lines,
        dataset=dataset.name,
        method=method.name,
        version=method.version,
        parameters=method.parameters,
        size=size,
        components=components,
        images=len(dataset),
        decomposed=made,
        cached=not made,
    )
