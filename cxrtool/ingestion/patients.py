"""Who is who. Splitting one person is a leak and joining two costs little, so every clue joins; few are claimed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cxrtool.imaging import formats
from cxrtool.ingestion.decoding import Facts
from cxrtool.ingestion.scans import Scan
from cxrtool.messages import count, listing
from cxrtool.sources import placeholders, vocabulary
from cxrtool.sources.candidates import Candidate
from cxrtool.sources.patients import Clue, Kind
from cxrtool.sources.spelling import id_key, id_keys
from cxrtool.splitting import groups
from cxrtool.splitting.numberings import PUBLIC, Id, numberings, rival_origins

_HEADERS = "the DICOM headers"
_SURE = (Kind.STATED, Kind.PATIENT, Kind.PUBLIC)
_IF_NOTHING_BETTER = (Kind.CASE, Kind.NAMED)


@dataclass(frozen=True)
class People:
    """Each list has a value for every candidate."""

    names: list[str]  # Empty where the patient is not known.
    ids: list[list[Id]]  # Claimed or not, for comparing with other datasets.
    sexes: list[str]
    groups: np.ndarray
    decisions: list[str]


@dataclass(slots=True)
class _File:
    candidate: Candidate
    facts: Facts
    clues: list[Clue]

    @property
    def sex(self) -> str:
        return self.candidate.sex or vocabulary.sex_of(self.facts.header.sex)


def identify(
    candidates: Sequence[Candidate], facts: Sequence[Facts], scans: Sequence[Scan], separate_sources: bool
) -> People:
    files = [_File(each, known, _with_header(each, known)) for each, known in zip(candidates, facts)]
    ignored = _drop_placeholders(files)
    doubtful, doubts = _doubtful(files)
    own = [_patient_ids(file.clues, doubtful) for file in files]
    ids = [list(_comparable(file, clues)) for file, clues in zip(files, own)]
    numbering, rivals = numberings(ids, separate_sources), rival_origins(own)

    def tags(file: _File, clues: Sequence[Clue]) -> Iterator[Hashable]:
        for clue in clues:
            scope = numbering[PUBLIC if clue.kind is Kind.PUBLIC else file.candidate.source]
            yield from ((scope, clue.origin if clue.origin in rivals else "", key) for key in id_keys(clue.value))

    by_id = groups.sharing(map(tags, files, own))
    persons = groups.join(len(files), by_id)
    claimed = [[clue for clue in clues if clue not in doubtful] for clues in own]
    names = _names(files, claimed, persons, numbering)
    hints = _hints(files, [name if clues and clues[0].kind in _SURE else "" for name, clues in zip(names, claimed)])
    # Files that will be left out still join the patients who share them.
    copies = groups.sharing([each.digest] if each.digest and not each.is_blank else [] for each in facts)
    slices = [(scan.slices[0], index) for scan in scans for index in scan.slices[1:]]
    joined = groups.join(len(files), by_id + copies + slices + [pair for pairs in hints.values() for pair in pairs])

    decisions = [
        *_origins_in_words(claimed),
        *doubts,
        *(
            [f"These values are placeholders, so they do not count as patient ids: {listing(sorted(ignored), 5)}."]
            if ignored
            else []
        ),
        *_sources_in_words(ids, numbering),
        *(
            f"Images that go together by {origin} are kept in one fold."
            for origin, pairs in hints.items()
            if any(persons[first] != persons[second] for first, second in pairs)
        ),
    ]
    return People(names, ids, [file.sex for file in files], joined, decisions)


def _with_header(candidate: Candidate, facts: Facts) -> list[Clue]:
    header = facts.header
    found = [
        Clue(Kind.PATIENT, _HEADERS, header.patient),
        Clue(Kind.EXAM, "the DICOM study", header.study),
        Clue(Kind.ALIAS, "the patient's name in the DICOM headers", header.name_digest),
    ]
    clues = dict.fromkeys([*candidate.clues, *(clue for clue in found if clue.value)])
    return sorted(clues, key=lambda clue: clue.kind.value)


def _drop_placeholders(files: Sequence[_File]) -> set[str]:
    """Removes them from the clues, and returns them."""
    holders: dict[tuple[str, str], dict[str, list[_File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        for clue in file.clues:
            if clue.kind in (Kind.STATED, Kind.PATIENT, Kind.CASE):
                holders[file.candidate.source, clue.origin][clue.value].append(file)
    sizes = Counter(file.candidate.source for file in files)
    in_headers = {value for (_, origin), values in holders.items() if origin == _HEADERS for value in values}

    dropped: set[str] = set()
    for (source, origin), values in holders.items():
        found = placeholders.find({value: len(own) for value, own in values.items()})
        for value, own in values.items() if origin == _HEADERS else ():
            # An anonymiser often writes one id into every file, whatever its class and its id in the table.
            is_blanket = len(values) == 1 and len(in_headers) < 3 and _spans_classes(own)
            others = {id_key(file.clues[0].value) for file in own if file.clues[0].origin != _HEADERS}
            if is_blanket or (len(others) > 2 and _is_outsized(len(own), sizes[source])):
                found.add(value)
        for value in found:
            for file in values[value]:
                file.clues = [clue for clue in file.clues if (clue.origin, clue.value) != (origin, value)]
        dropped |= found
    return dropped


def _doubtful(files: Sequence[_File]) -> tuple[set[Clue], list[str]]:
    """The ids that join images but may not be reported as patients, and the reasons."""
    holders: dict[tuple[str, Kind], dict[str, list[_File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        for clue in file.clues:
            if clue.kind is Kind.PATIENT or (clue.kind is Kind.CASE and file.clues[0].kind not in _SURE):
                holders[clue.origin, clue.kind][clue.value].append(file)

    doubtful, reasons = set(), []
    for (origin, kind), values in holders.items():
        is_unique = all(len({file.facts.digest for file in own}) == 1 for own in values.values())
        if all(map(placeholders.is_date, values)):
            reasons.append(f"The ids in {origin} are dates, so they do not count as patients.")
        elif is_unique and (kind is Kind.CASE or all(_names_image(value, own[0]) for value, own in values.items())):
            reasons.append(f"The ids in {origin} are different for every image, so they do not count as patients.")
        else:
            doubtful |= {Clue(kind, origin, value) for value in placeholders.out_of_place(values)}
            continue
        doubtful |= {Clue(kind, origin, value) for value in values}
    return doubtful, reasons


def _names_image(value: str, file: _File) -> bool:
    own_names = (formats.stem(file.candidate.file.name), file.candidate.file.name, file.facts.header.instance)
    return placeholders.is_random(value) or id_key(value) in map(id_key, own_names)


def _patient_ids(clues: Sequence[Clue], doubtful: set[Clue]) -> list[Clue]:
    """Case numbers and folders start again at 1 in every export, so beside a real id they only join neighbours."""
    sure = [clue for clue in clues if clue.kind in _SURE]
    if any(clue not in doubtful for clue in sure):
        return sure
    return sure + [clue for clue in clues if clue.kind in _IF_NOTHING_BETTER]


def _comparable(file: _File, ids: Sequence[Clue]) -> Iterator[Id]:
    for clue in ids:
        scope = PUBLIC if clue.kind is Kind.PUBLIC else file.candidate.source
        yield from (Id(scope, key, file.sex) for key in sorted(id_keys(clue.value)))
    for clue in file.clues:
        if clue.kind is Kind.ORIGINAL:
            yield Id(file.candidate.source, f"copy of {clue.value.casefold()}")


def _is_original(each: Id) -> bool:
    return each.key.startswith("copy of ")


def _names(
    files: Sequence[_File], claimed: Sequence[Sequence[Clue]], persons: np.ndarray, numbering: dict[str, str]
) -> list[str]:
    """A person is called by the surest id that any of their images has."""
    several = len(set(numbering.values()) - {PUBLIC}) > 1
    known = sorted((at for at, clues in enumerate(claimed) if clues), key=lambda at: claimed[at][0].kind.value)
    name_of: dict[int, str] = {}
    for at in known:
        clue = claimed[at][0]
        prefix = f"{numbering[files[at].candidate.source]}/" if several and clue.kind is not Kind.PUBLIC else ""
        name_of.setdefault(persons[at], prefix + clue.value)
    return [name_of.get(person, "") for person in persons]


def _hints(files: Sequence[_File], names: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """By their origin, the pairs of images that are probably one person's for some other reason than an id.

    `names` are those of the patients whose ids are sure.
    """
    holders: dict[tuple[str, Kind], dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, file in enumerate(files):
        for clue in file.clues:
            if clue.kind not in _SURE:
                is_global = clue.kind in (Kind.ORIGINAL, Kind.ALIAS) or clue.value == file.facts.header.study
                key = id_key(clue.value) if clue.kind in (Kind.CASE, Kind.EXAM, Kind.ALIAS) else clue.value.casefold()
                holders[clue.origin, clue.kind]["" if is_global else file.candidate.source, key].append(at)
    sizes = Counter(file.candidate.source for file in files)

    pairs: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for (origin, kind), values in holders.items():
        shared = [own for own in values.values() if len(own) > 1]
        # Numbers that many patients have in common count visits or folders, and say nothing of a known patient.
        crossing = sum(len({names[at] for at in own} - {""}) > 1 for own in shared)
        is_reused = kind is not Kind.ORIGINAL and 5 * crossing > len(shared)
        for own in shared:
            is_outsized = _is_outsized(
                len(own), sum(sizes[name] for name in {files[at].candidate.source for at in own})
            )
            if is_outsized and (kind in (Kind.ALIAS, Kind.NEIGHBOUR) or _spans_classes(files[at] for at in own)):
                continue
            if is_reused and len({names[at] for at in own} - {""}) > 1:
                own = [at for at in own if not names[at]]
            pairs[origin] += [(own[0], at) for at in own[1:]]
    return pairs


def _is_outsized(images: int, in_source: int) -> bool:
    return images > 4 and 5 * images >= in_source


def _spans_classes(files: Iterable[_File]) -> bool:
    return len({file.candidate.labels[0] for file in files}) > 1


def _origins_in_words(claimed: Sequence[Sequence[Clue]]) -> Iterator[str]:
    if origins := dict.fromkeys(clue.origin for clues in claimed for clue in clues):
        yield f"The patient ids come from {' and '.join(origins)}."


def _sources_in_words(ids: Sequence[Sequence[Id]], numbering: dict[str, str]) -> Iterator[str]:
    scopes = defaultdict(set)
    for each in (each for own in ids for each in own if each.scope != PUBLIC and not _is_original(each)):
        scopes[each.key].add(each.scope)
    joined = sum(len({numbering[scope] for scope in own}) < len(own) for own in scopes.values())
    if joined:
        yield f"Equal ids in different sources count as one person, which applies to {count(joined, 'id')}."
    if apart := sum(len({numbering[scope] for scope in own}) > 1 for own in scopes.values()):
        yield f"The sources number their patients separately, so equal ids ({apart:,}) count as different people."
