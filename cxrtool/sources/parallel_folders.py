"""Folders of masks, and second versions of the same images, whatever they are called.

Names only raise the suspicion. A file is left out on the evidence of its own pixels.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from cxrtool import parallel
from cxrtool.errors import UnreadableImage
from cxrtool.imaging import formats, likeness
from cxrtool.imaging.picture import Picture, only_picture, pictures
from cxrtool.sources import layout, vocabulary
from cxrtool.sources.files import File

type Pair = tuple[File, File]
type Difference = tuple[str, ...]

_LEAST_SHARE = 0.05  # Of a source's files. Smaller groups are left to the checks on every decoded image.
_MOST_VERSIONS = 6
_PROBES = 3
_SIDE = 128
_ORIGINAL_WORDS = {"original", "originals", "raw", "images", "full"}


def masks(files: Sequence[File]) -> set[str]:
    """The paths under each folder name, or with each suffix, that holds nothing but masks."""
    groups: dict[str, list[File]] = defaultdict(list)
    for file in files:
        for part in set(_parts(file)):
            groups[part].append(file)
    found: set[str] = set()
    for name, group in groups.items():
        is_suspect = _LEAST_SHARE * len(files) <= len(group) < len(files) and not vocabulary.names_finding(name)
        if is_suspect and _is_mask(group[0]):  # The first usually says no, and threads would decode many more.
            rest = [file for file in group if file.path not in found]
            if False not in parallel.thread_map(_is_mask, rest):
                found.update(file.path for file in group)
    return found if len(found) < len(files) else set()


def copies(files: Sequence[File]) -> dict[str, str]:
    """For each file that repeats its namesake in a parallel folder or another format, the path of the one kept."""
    found: dict[str, str] = {}
    for pairs in _namesakes(files):
        pairs = [pair for pair in pairs if not any(file.path in found for file in pair)]
        probes = pairs[:: max(1, len(pairs) // _PROBES)][:_PROBES]
        if len(probes) < 2:
            continue
        # Unrelated pictures of one kind agree a little, and neighbouring CT slices a lot.
        threshold = (1 + _similarity((probes[0][0], probes[1][1]))) / 2
        if 2 * sum(_similarity(pair) > threshold for pair in probes) <= len(probes):
            continue
        if _is_pool(*probes[0]):
            continue
        if _worth(probes[0][1]) > _worth(probes[0][0]):
            pairs = [(second, first) for first, second in pairs]
        for (kept, other), similarity in zip(pairs, parallel.thread_map(_similarity, pairs)):
            if similarity > threshold:
                found[other.path] = kept.path
    return found


def _parts(file: File) -> tuple[str, ...]:
    """The folders, and then the suffix."""
    return (*layout.folders(file.path), file.name.removeprefix(formats.stem(file.name)).lower())


def _namesakes(files: Sequence[File]) -> Iterator[list[Pair]]:
    """Files of one name, by what tells their paths apart: some folder names, or else their suffixes."""
    by_stem: dict[str, list[File]] = defaultdict(list)
    for file in files:
        by_stem[formats.stem(formats.stem(file.path))].append(file)  # Converters make a.png.jpg of a.png.

    pairs: dict[tuple[Difference, Difference], dict[Pair, None]] = defaultdict(dict)
    for namesakes in by_stem.values():
        for versions in [namesakes] if len(namesakes) <= _MOST_VERSIONS else _differing_in_one_part(namesakes):
            for first, second in combinations(versions, 2):
                one, other = _difference(first, second), _difference(second, first)
                if one != other:
                    pairs[min(one, other), max(one, other)][(first, second) if one < other else (second, first)] = None

    large = {sides: own for sides, own in pairs.items() if len(own) >= _LEAST_SHARE * len(files)}
    sizes = Counter(part for file in files for part in set(_parts(file))) if large else Counter()
    for sides, own in large.items():
        smaller = min(sizes[part] for side in sides for part in side)
        # One picture in two classes is a conflict, to be dealt with as such.
        if 2 * len(own) >= smaller and not all(any(map(vocabulary.names_finding, side)) for side in sides):
            yield list(own)


def _differing_in_one_part(namesakes: Sequence[File]) -> Iterator[list[File]]:
    """For a name that many files have, as in CheXpert, where most are other patients'."""
    alike: dict[tuple[str, ...], list[File]] = defaultdict(list)
    for file in namesakes:
        folders = layout.folders(file.path)
        alike[folders].append(file)
        for level in range(len(folders)):
            alike[*folders[:level], "", *folders[level + 1 :]].append(file)
    return (versions for versions in alike.values() if 1 < len(versions) <= _MOST_VERSIONS)


def _difference(file: File, other: File) -> Difference:
    """The first folder that only `file` lies in, if any, apart from splits. In one folder, its suffix."""
    own, theirs = _parts(file), _parts(other)
    if own[:-1] == theirs[:-1]:
        return own[-1:]
    apart = [name for name in own[:-1] if name not in theirs and not vocabulary.split_name(name)]
    return tuple(apart[:1])


def _is_pool(first: File, second: File) -> bool:
    """Whether one is the other's exact copy outside the class folders, as when those hold links into `images/`."""
    return first.size == second.size and layout.has_class_folder(first.path) != layout.has_class_folder(second.path)


def _peek(file: File) -> Picture | None:
    try:
        number, found = pictures(file.read(), enough=_SIDE)
        return next(found) if number > 1 else only_picture(number, found)
    except UnreadableImage:
        return None


def _is_mask(file: File) -> bool | None:
    """None for a file that cannot say, such as the blank mask of an image without lesions."""
    picture = _peek(file)
    return picture.is_mask if picture else None


def _similarity(pair: Pair) -> float:
    first, second = map(_peek, pair)
    if not first or not second or None not in (first.header.position, second.header.position):
        return 0.0  # Whether two scans are one is decided on all their slices.
    return likeness.similarity(first.pixels, second.pixels)


def _worth(file: File) -> tuple[bool, bool, int, bool, int]:
    """A class folder knows the label, a DICOM file its patient, and a larger picture has lost less."""
    picture, folders = _peek(file), layout.folders(file.path)
    is_labelled = any(vocabulary.names_finding(name) and not vocabulary.names_origin(name) for name in folders)
    is_dicom, side = (picture.format == "DICOM", min(picture.shape)) if picture else (False, 0)
    return is_labelled, is_dicom, side, not _ORIGINAL_WORDS.isdisjoint(vocabulary.words(file.path)), file.size
