"""Whether equal ids mean one person: they do, unless the data shows that two sources or columns count separately."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cxrtool.sources.patients import Clue
from cxrtool.sources.spelling import id_key

PUBLIC = ""  # The scope of ids that mean the same person whatever the user says of the sources.
_LEAST_CONTRADICTIONS = 5


@dataclass(frozen=True, slots=True)
class Id:
    scope: str  # A source's name, or PUBLIC.
    key: str
    sex: str = ""


def differently_numbered(first: Iterable[Id], second: Iterable[Id]) -> set[tuple[str, str]]:
    """The pairs of scopes whose equal ids are plainly different people: too often one is a man and one a woman."""
    by_key: dict[str, set[Id]] = defaultdict(set)
    for each in second:
        if each.sex and each.scope != PUBLIC:
            by_key[each.key].add(each)
    shared: Counter[tuple[str, str]] = Counter()
    differing: Counter[tuple[str, str]] = Counter()
    for each in {each for each in first if each.sex and each.scope != PUBLIC}:
        for other in by_key.get(each.key, ()):
            shared[each.scope, other.scope] += 1
            differing[each.scope, other.scope] += each.sex != other.sex
    return {pair for pair, number in differing.items() if number >= max(_LEAST_CONTRADICTIONS, shared[pair] / 4)}


def rival_origins(ids: Sequence[Sequence[Clue]]) -> set[str]:
    """The origins that give the same images other numbers from the same range than their first id does.

    Taken for one numbering, the two would chain unrelated people together.
    """
    pairs: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for first, *others in filter(None, ids):
        for other in others:
            if other.origin != first.origin:
                pairs[first.origin, other.origin].add((id_key(first.value), id_key(other.value)))
    rivals = set()
    for (_, origin), own in pairs.items():
        differing = [(one, other) for one, other in own if one != other]
        colliding = {one for one, _ in differing} & {other for _, other in differing}
        if 2 * len(differing) > len(own) and len(colliding) > 2:
            rivals.add(origin)
    return rivals


def numberings(ids: Sequence[Sequence[Id]], separate_sources: bool) -> dict[str, str]:
    """For each scope, the first of those in which an id means the same person."""
    every = [each for own in ids for each in own]
    scopes = list(dict.fromkeys(each.scope for each in every if each.scope != PUBLIC))
    if separate_sources:
        return {PUBLIC: PUBLIC} | {scope: scope for scope in scopes}
    apart = differently_numbered(every, every) if len(scopes) > 1 else set()
    numbering = {PUBLIC: scopes[0] if scopes else PUBLIC}
    for scope in scopes:
        excluded = {numbering[other] for one, other in apart if one == scope and other in numbering}
        numbering[scope] = next((first for first in numbering.values() if first not in excluded), scope)
    return numbering
