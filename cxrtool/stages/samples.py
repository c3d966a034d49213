"""Which decoded files become samples, whose they are, and the shard that each goes to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cxrtool.errors import CxrError
from cxrtool.evaluation import groups
from cxrtool.messages import count, listing
from cxrtool.sources import patients
from cxrtool.sources.survey import Survey
from cxrtool.store.shards import SHARD_IMAGES

Facts = Sequence[Mapping[str, Any]]
PatientId = tuple[str, str]

PUBLIC = ""  # The scope of ids that mean the same person in every source.
_MOST_UNREADABLE = 0.1
_PLACEHOLDERS = {"", "0", "anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "na", "n/a", "removed"}


def require_classes(labels: Iterable[str], found: Survey) -> None:
    classes = sorted(set(labels))
    if len(classes) < 2:
        kinds = Counter(each["kind"] for each in found.left_out)
        left_out = f" Left out: {listing(f'{number:,} ({kind})' for kind, number in kinds.items())}." if kinds else ""
        raise CxrError(
            "A study needs two classes or more, "
            f"but there is {f'only {classes[0]!r}' if classes else 'none'}.{left_out} "
            "Give one folder per class, or a table with --labels, and check --classes, --map and --where."
        )


def distinct(found: Survey, facts: Facts, skip_bad: bool) -> dict[str, list[int]]:
    """Each class's readable images, one for each picture, in an order that only their pixels decide."""
    copies = defaultdict(list)
    for index, (candidate, known) in enumerate(zip(found.candidates, facts)):
        if "error" in known:
            found.leave_out(candidate.source, candidate.file.path, "unreadable", known["error"])
        else:
            copies[known["digest"]].append(index)
    if not skip_bad:
        _check_unreadable(found, facts)

    by_class = defaultdict(list)
    for _, indices in sorted(copies.items()):
        indices.sort(key=lambda index: found.candidates[index].file.path.count("/"))
        first, *others = same = [found.candidates[index] for index in indices]
        if all(other.labels == first.labels for other in others):
            by_class[first.labels[0]].append(indices[0])
            for other in others:
                found.leave_out(other.source, other.file.path, "duplicate", f"it is identical to {first.file.path}")
        else:
            names = listing((f"{each.file.path} ({each.labels[0]})" for each in same), 4)
            for each in same:
                reason = f"identical images have different labels: {names}"
                found.leave_out(each.source, each.file.path, "conflicting labels", reason)
    require_classes(by_class, found)
    return dict(sorted(by_class.items()))


def _check_unreadable(found: Survey, facts: Facts) -> None:
    for label, total in Counter(candidate.labels[0] for candidate in found.candidates).items():
        bad = [
            f"\n  {candidate.file.path}: {known['error']}"
            for candidate, known in zip(found.candidates, facts)
            if "error" in known and candidate.labels == [label]
        ]
        if len(bad) > _MOST_UNREADABLE * total:
            raise CxrError(
                f"{len(bad):,} of the {count(total, 'file')} of {label!r} cannot be read, which is over a tenth. "
                f"Mend them, or go on without them with --skip-bad.{''.join(bad[:10])}"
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


def describe(found: Survey, facts: Facts, order: Sequence[int]) -> dict[str, list[Any]]:
    """A value of each field for each sample. `ids` are all the ids known for its picture, as scope and id."""
    own = _patient_ids(found, facts)
    comparable = [[(scope, patients.comparable(patient)) for scope, patient in ids] for ids in own]
    # Files that were left out still join the patients who share them.
    tags = ([*ids, known.get("digest", index)] for index, (ids, known) in enumerate(zip(comparable, facts)))
    joined = groups.join(len(facts), groups.sharing(tags))
    several_scopes = len({ids[0][0] for ids in own if ids} - {PUBLIC}) > 1
    ids_of, patient_of = defaultdict(set), {}
    spelling: dict[PatientId, str] = {}
    for index in [*order, *range(len(facts))]:
        digest = facts[index].get("digest")
        ids_of[digest].update(comparable[index])
        if own[index] and digest not in patient_of:
            scope, patient = own[index][0]
            shown = f"{scope}/{patient}" if several_scopes and scope else patient
            patient_of[digest] = spelling.setdefault(comparable[index][0], shown)

    chosen, known = [found.candidates[index] for index in order], [facts[index] for index in order]
    numbers: dict[int, int] = {}
    return {
        "source": [each.source for each in chosen],
        "file": [each.file.path for each in chosen],
        "label": [each.labels[0] for each in chosen],
        "split": [each.split for each in chosen],
        "patient": [patient_of.get(each["digest"], "") for each in known],
        "ids": [sorted(ids_of[each["digest"]]) for each in known],
        "group": [numbers.setdefault(joined[index], len(numbers)) for index in order],
        **{field: [each[field] for each in known] for field in ("width", "height", "format", "bytes")},
    }


def _patient_ids(found: Survey, facts: Facts) -> list[list[PatientId]]:
    in_headers = defaultdict(set)
    for candidate, known in zip(found.candidates, facts):
        in_headers[candidate.source, known.get("header_patient", "")].add(candidate.labels[0])
    named = Counter(source for source, patient in in_headers if patient)

    result = []
    for candidate, known in zip(found.candidates, facts):
        ids = list(candidate.patients)
        header = known.get("header_patient", "")
        # An anonymiser often writes one id into every file of every class.
        blanket = named[candidate.source] == 1 and len(in_headers[candidate.source, header]) > 1
        if not ids and not blanket and patients.comparable(header) not in _PLACEHOLDERS:
            ids.append((candidate.source, header))
        if public := patients.public_id(candidate.file.path):
            ids.append((PUBLIC, public))
        result.append(ids)
    return result
