"""Which decoded files become samples, and the shard that each goes to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cxrtool.errors import CxrError
from cxrtool.ingestion.decoding import Facts, not_samples
from cxrtool.ingestion.patients import People
from cxrtool.messages import count, listing
from cxrtool.sources import vocabulary
from cxrtool.sources.candidates import most_held_out
from cxrtool.sources.survey import Survey
from cxrtool.store.dataset_record import Samples
from cxrtool.store.shards import SHARD_IMAGES

_MOST_UNREADABLE = 0.1


def require_classes(labels: Iterable[str], found: Survey) -> None:
    classes = sorted(set(labels))
    if len(classes) >= 2:
        return
    kinds = Counter(each.kind for each in found.left_out)
    left_out = f"Left out: {listing(f'{number:,} ({kind})' for kind, number in kinds.items())}." if kinds else ""
    if "blank label" in kinds:
        advice = ["If a blank label means a class, name it with --blank, as in --blank normal."]
    else:
        advice = found.advice
    sentences = [
        f"A study needs two classes or more, but there is {f'only {classes[0]!r}' if classes else 'none'}.",
        left_out,
        *advice[:1],
        "Give one folder per class, a table with --labels, or --label-pattern; and check --classes, --map and --where.",
    ]
    raise CxrError(" ".join(filter(None, sentences)))


def distinct(found: Survey, facts: Sequence[Facts], skip_bad: bool) -> dict[str, list[int]]:
    """Each class's readable images, one for each picture, in an order that only their pixels decide."""
    copies, unwanted = defaultdict(list), not_samples(facts)
    for index, (candidate, known) in enumerate(zip(found.candidates, facts)):
        if index in unwanted:
            found.leave_out(candidate.source, candidate.file.path, *unwanted[index])
        elif known.error:
            found.leave_out(candidate.source, candidate.file.path, "unreadable", known.error)
        else:
            copies[known.digest].append(index)
    if not skip_bad:
        _check_unreadable(found, facts, unwanted)

    by_class = defaultdict(list)
    for _, indices in sorted(copies.items()):
        indices.sort(key=lambda index: found.candidates[index].file.path.count("/"))
        first, *others = same = [found.candidates[index] for index in indices]
        if all(other.labels == first.labels for other in others):
            by_class[first.labels[0]].append(indices[0])
            first.split = most_held_out(each.split for each in same)
            for other in others:
                found.leave_out(other.source, other.file.path, "duplicate", f"it is identical to {first.file.path}")
        else:
            names = listing((f"{each.file.path} ({each.labels[0]})" for each in same), 4)
            for each in same:
                reason = f"identical images have different labels: {names}"
                found.leave_out(each.source, each.file.path, "conflicting labels", reason)
    require_classes(by_class, found)
    if found.assumes_folders:
        _check_against_headers(by_class, facts)
    return dict(sorted(by_class.items()))


def _check_unreadable(found: Survey, facts: Sequence[Facts], unwanted: Mapping[int, object]) -> None:
    totals: Counter[str] = Counter()
    bad = defaultdict(list)
    for index, (candidate, known) in enumerate(zip(found.candidates, facts)):
        if index not in unwanted:
            totals[candidate.labels[0]] += 1
            if known.error:
                bad[candidate.labels[0]].append(f"\n  {candidate.file.path}: {known.error}")
    for label, lines in bad.items():
        if len(lines) > _MOST_UNREADABLE * totals[label]:
            raise CxrError(
                f"{len(lines):,} of the {count(totals[label], 'file')} of {label!r} cannot be read, which is over a "
                f"tenth. Mend them, or go on without them with --skip-bad.{''.join(lines[:10])}"
            )


def _check_against_headers(by_class: Mapping[str, list[int]], facts: Sequence[Facts]) -> None:
    """Folders named after people, towns or scanners give themselves away only by their DICOM headers."""
    headers = {label: [facts[index].header for index in indices] for label, indices in by_class.items()}
    patients = [{header.patient for header in own} for own in headers.values()]
    are_patients = (
        len(by_class) > 2 and all(len(own) == 1 for own in patients) and len(set().union(*patients)) == len(by_class)
    )
    are_origins = all(
        any(len(word) > 1 and word in vocabulary.words(own[0].origin) for word in vocabulary.words(label))
        for label, own in headers.items()
    )
    if (are_patients or are_origins) and not any(map(vocabulary.names_finding, by_class)):
        raise CxrError(
            f"cxrtool will not guess the labels: by their DICOM headers, the folders {listing(sorted(by_class), 4)} "
            f"{'hold one patient each' if are_patients else 'are hospitals or scanners'}. "
            "Give the labels with --labels. If the folders are the classes, add --folder-labels."
        )


def deal(by_class: Mapping[str, list[int]]) -> list[tuple[list[int], bool]]:
    """Each shard's images, and whether it is balanced. Classes take turns until the smallest runs out."""
    fewest = min(map(len, by_class.values()))
    balanced = [index for turn in zip(*by_class.values()) for index in turn]
    surplus = [index for indices in by_class.values() for index in indices[fewest:]]
    step = max(1, SHARD_IMAGES // len(by_class)) * len(by_class)
    return [
        (indices[start : start + step], indices is balanced)
        for indices in (balanced, surplus)
        for start in range(0, len(indices), step)
    ]


def describe(found: Survey, facts: Sequence[Facts], people: People, order: Sequence[int]) -> Samples:
    ids_of: dict[str, set[tuple[str, str]]] = defaultdict(set)
    patient_of: dict[str, str] = {}
    for index in [*order, *range(len(facts))]:
        digest = facts[index].digest
        ids_of[digest].update((each.scope, each.key) for each in people.ids[index])
        if people.names[index]:
            patient_of.setdefault(digest, people.names[index])

    chosen, known = [found.candidates[index] for index in order], [facts[index] for index in order]
    numbers: dict[int, int] = {}
    return {
        "source": [each.source for each in chosen],
        "file": [each.file.path for each in chosen],
        "label": [each.labels[0] for each in chosen],
        "split": [each.split for each in chosen],
        "patient": [patient_of.get(each.digest, "") for each in known],
        "ids": [sorted(ids_of[each.digest]) for each in known],
        "sex": [people.sexes[index] for index in order],
        "group": [numbers.setdefault(people.groups[index], len(numbers)) for index in order],
        "width": [each.width for each in known],
        "height": [each.height for each in known],
        "format": [each.format for each in known],
        "bytes": [each.file.size for each in chosen],
    }
