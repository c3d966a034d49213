"""Which decoded pictures become samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from cxrtool.errors import CxrError
from cxrtool.ingestion.decoding import Facts, not_samples
from cxrtool.ingestion.scans import Scan
from cxrtool.messages import count, listing
from cxrtool.sources import findings, vocabulary
from cxrtool.sources.candidates import most_held_out
from cxrtool.sources.found import Survey

_MOST_UNREADABLE = 0.1


def require_classes(labels: Iterable[str], found: Survey, is_multi_label: bool) -> list[str]:
    classes = sorted(
        {name for label in set(labels) for name in (findings.parted(label) if is_multi_label else [label])}
    )
    if len(classes) >= 2 or (classes and is_multi_label):
        return classes
    if is_multi_label:
        raise CxrError("No image has any finding. Check --label-column, --classes, --map, --where and --uncertain.")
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


def usable(found: Survey, facts: Sequence[Facts], skip_bad: bool) -> list[int]:
    """The pictures that are readable, and meant as samples."""
    kept, unwanted = [], not_samples(facts)
    for index, (candidate, known) in enumerate(zip(found.candidates, facts)):
        if index in unwanted:
            found.leave_out(candidate.source, candidate.file.path, *unwanted[index])
        elif known.error:
            found.leave_out(candidate.source, candidate.file.path, "unreadable", known.error)
        else:
            kept.append(index)
    if not skip_bad:
        _check_unreadable(found, facts, unwanted)
    return kept


def distinct(found: Survey, facts: Sequence[Facts], scans: Iterable[Scan], is_multi_label: bool) -> list[Scan]:
    """One of each scan or picture, in an order that only their pixels decide."""

    def digests(own: Sequence[int]) -> str:
        return "".join(facts[index].digest for index in own)

    def unique(copies: Iterable[Sequence[int]], key: Callable[[Sequence[int]], Hashable]) -> Iterator[Sequence[int]]:
        same = defaultdict(list)
        for own in copies:
            same[key(own)].append(own)
        return filter(None, (_one_of(found, own, is_multi_label) for own in same.values()))

    names = {}
    for scan in scans:
        slices = unique(([index] for index in scan.slices), lambda own: (digests(own), facts[own[0]].header.position))
        if kept := tuple(index for (index,) in slices):
            names[kept] = scan.name
    return [Scan(names[tuple(own)], list(own)) for own in sorted(unique(names, digests), key=digests)]


def _one_of(found: Survey, copies: list[Sequence[int]], is_multi_label: bool) -> Sequence[int]:
    """The copy to keep, of a picture or a scan; none if their labels differ."""
    if len(copies) == 1:
        return copies[0]
    copies.sort(key=lambda own: found.candidates[own[0]].file.path.count("/"))
    pictures = [[found.candidates[index] for index in same] for same in zip(*copies)]
    for same in pictures if is_multi_label and found.labels_are_paths else ():
        # An image lies in the folder of each of its findings.
        label = findings.joined(sorted({name for each in same for name in findings.parted(each.labels[0])}))
        for each in same:
            each.labels = [label]
    if any((each.labels, each.ignored) != (same[0].labels, same[0].ignored) for same in pictures for each in same):
        for same in pictures:
            names = listing((f"{each.file.path} ({each.labels[0] or findings.NO_FINDING})" for each in same), 4)
            for each in same:
                reason = f"identical images have different labels: {names}"
                found.leave_out(each.source, each.file.path, "conflicting labels", reason)
        return ()
    for first, *others in pictures:
        first.split = most_held_out(each.split for each in (first, *others))
        for other in others:
            found.leave_out(other.source, other.file.path, "duplicate", f"it is identical to {first.file.path}")
    return copies[0]


def _check_unreadable(found: Survey, facts: Sequence[Facts], unwanted: Mapping[int, object]) -> None:
    totals: Counter[str] = Counter()
    bad = defaultdict(list)
    for index, (candidate, known) in enumerate(zip(found.candidates, facts)):
        if index not in unwanted:
            for label in findings.parted(candidate.labels[0]) or [findings.NO_FINDING]:
                totals[label] += known.frame <= 1
                if known.error:
                    bad[label].append(f"\n  {candidate.file.path}: {known.error}")
    for label, lines in bad.items():
        if len(lines) > _MOST_UNREADABLE * totals[label]:
            raise CxrError(
                f"{len(lines):,} of the {count(totals[label], 'file')} of {label!r} cannot be read, which is over a "
                f"tenth. Repair them, or go on without them with --skip-bad.{''.join(lines[:10])}"
            )


def check_against_headers(by_class: Mapping[str, list[Scan]], facts: Sequence[Facts]) -> None:
    """Folders named after people, towns or scanners give themselves away only by their DICOM headers."""
    headers = {label: [facts[scan.slices[0]].header for scan in own] for label, own in by_class.items()}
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
