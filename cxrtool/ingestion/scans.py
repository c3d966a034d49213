"""Pictures gathered into scans by their headers, whatever their names and folders."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from cxrtool.ingestion.decoding import Facts


@dataclass(frozen=True)
class Scan:
    """A picture that belongs to no series or volume is a scan of its own."""

    name: str  # Its volume's file, or the folder that holds just this series, or else its first slice's file.
    slices: list[int]  # From head to foot.


def gather(paths: Sequence[str], facts: Sequence[Facts], indices: Iterable[int]) -> list[Scan]:
    """Of the pictures at `indices`. Each path is that of a picture's file, and no two files share one."""

    def folder(index: int) -> str:
        return paths[index].rpartition("/")[0]

    def series(index: int) -> Hashable:
        header = facts[index].header
        if header.position is None and not (header.is_ct_slice and header.series) and not facts[index].frame:
            return index
        if header.series:
            return header.patient, header.study, header.series
        # Without its id, a series is what lies together and agrees in all else.
        is_known = header.patient or header.study
        return (header.patient, header.study, header.series_number, folder(index)) if is_known else paths[index]

    def without_repeats(own: list[int], ways: Sequence[Callable[[int], Hashable]]) -> Iterator[list[int]]:
        """Two pictures at one place are of two phases, or an anonymiser has given several series one id."""
        pictures = {(facts[index].header.position, facts[index].digest) for index in own}
        places = [position for position, _ in pictures if position is not None]
        if len(set(places)) == len(places) or not ways:
            yield own
        else:
            yield from (each for part in _grouped(own, ways[0]) for each in without_repeats(part, ways[1:]))

    def place(index: int) -> tuple[float, str, int]:
        return facts[index].header.position or 0, paths[index], facts[index].frame

    ways: list[Callable[[int], Hashable]] = [folder, lambda index: facts[index].header.acquisition]
    ways.append(lambda index: paths[index] if facts[index].frame else "")
    found = [sorted(part, key=place) for own in _grouped(indices, series) for part in without_repeats(own, ways)]
    folders = [set(map(folder, own)) for own in found]
    scans_in = Counter(name for own in folders for name in own)
    scans = []
    for own, (home, *others) in zip(found, folders):
        has_own_folder = home and not others and scans_in[home] == 1 and paths[own[0]] != paths[own[-1]]
        scans.append(Scan(home if has_own_folder else paths[own[0]], own))
    return scans


def _grouped(indices: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for index in indices:
        groups[key(index)].append(index)
    return list(groups.values())
