"""Filling caches of frozen features on this machine."""

from collections import deque
from collections.abc import Collection, Sequence

from cxrtool import parallel
from cxrtool.execution import workers
from cxrtool.messages import share_progress
from cxrtool.preprocessing.features import FeatureCache


def build_features(caches: Sequence[FeatureCache], description: str, gpus: Collection[str]) -> None:
    """A worker on each GPU, which share the shards, or else one with every core."""
    paths = [entry.path for cache in caches for entry in cache.entries()]
    environments = workers.environments(len(gpus) or 1, parallel.cores(), list(gpus), None)
    threads, jobs = max(1, parallel.cores() // len(environments)), deque([caches] * len(environments))
    with share_progress(description, len(paths), "shard") as bar:

        def tick() -> None:
            bar.update(sum(path.exists() for path in paths) - bar.n)

        for _, failure in workers.run(_build, jobs, threads, environments, tick):
            if failure:
                raise failure


def _build(caches: Sequence[FeatureCache]) -> None:
    for cache in caches:
        cache.build()
