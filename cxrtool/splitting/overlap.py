"""The images of another dataset that a run has seen in training, or whose patients it has."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cxrtool.sources.spelling import id_keys
from cxrtool.splitting import duplicates
from cxrtool.splitting.numberings import PUBLIC, Id, differently_numbered
from cxrtool.splitting.split import Split
from cxrtool.store.dataset import Dataset

type Ids = Sequence[Sequence[Id]]  # Each sample's.


def overlap(
    trained_on: Dataset, split: Split, dataset: Dataset, patients: np.ndarray, separate_patients: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The dataset's near-duplicates of training images; and those with all images of their or training patients."""
    trained = np.zeros(len(trained_on), bool)
    trained[split.training_rows] = True
    pairs = [pair[:2] for pair in duplicates.between(dataset, trained_on)]
    # A copy of any image of a training patient shows that patient, even if its own class was not trained on.
    of_patient = np.isin(split.patients, split.patients[trained])
    copies, related = np.zeros((2, len(dataset)), bool)
    copies[[own for own, other in pairs if trained[other]]] = True
    related[[own for own, other in pairs if of_patient[other]]] = True

    ours, theirs = _ids(dataset), _ids(trained_on)
    proven = _proven_same(dataset, trained_on, ours, theirs, pairs)
    apart = differently_numbered((each for own in ours for each in own), (each for own in theirs for each in own))
    seen = defaultdict(set)
    for row in np.flatnonzero(of_patient).tolist():
        for each in theirs[row]:
            seen[each.key].add(each.scope)

    def is_seen(each: Id) -> bool:
        scopes = ((each.scope, other) for other in seen.get(each.key, ()))
        return any(pair in proven or not (separate_patients or pair in apart) for pair in scopes)

    related |= [any(map(is_seen, own)) for own in ours]
    return copies, np.isin(patients, patients[related])


def _ids(dataset: Dataset) -> Ids:
    sexes = dataset.samples.get("sex") or [""] * len(dataset)
    return [
        [Id(scope, key, sex) for scope, stored in ids for key in id_keys(stored)]
        for ids, sex in zip(dataset.samples["ids"], sexes)
    ]


def _proven_same(
    first: Dataset, second: Dataset, ours: Ids, theirs: Ids, pairs: Sequence[tuple[int, int]]
) -> set[tuple[str, str]]:
    """Scopes with one numbering for sure: public schemes, one folder, or sources that give a shared image one id."""
    origins = first.record.origins.items(), second.record.origins.items()
    same = {(PUBLIC, PUBLIC)} | {
        (one, other) for one, here in origins[0] for other, there in origins[1] if here == there
    }
    for own, other in pairs:
        same |= {(one.scope, two.scope) for one in ours[own] for two in theirs[other] if one.key == two.key}
    return same
