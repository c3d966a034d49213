"""From the labels as they were found to the dataset's classes or findings: --map, spellings and --classes."""

from collections import Counter
from collections.abc import Mapping

from cxrtool.errors import CxrError, UsageError
from cxrtool.messages import count, listing
from cxrtool.sources import findings, selection
from cxrtool.sources.accounting import Mapped
from cxrtool.sources.choices import Choices
from cxrtool.sources.found import Survey
from cxrtool.sources.spelling import usual_spellings
from cxrtool.sources.vocabulary import is_no_finding, is_undecided, names_negative

_MOST_CONFLICTS = 0.02  # Of the images. Beyond that, different labels for one image are no slips.


def settle_classes(found: Survey, choices: Choices) -> None:
    counts = Counter(label for candidate in found.candidates for label in candidate.labels)
    class_of, wanted = _classes(found, choices, counts)
    _require_one_finding_each(found, choices, class_of, wanted)
    candidates, found.candidates = found.candidates, []
    for candidate in candidates:
        own, where = candidate.labels, (candidate.source, candidate.file.path)
        candidate.labels = sorted({class_of[label] for label in own if label in class_of})
        if not own:
            found.leave_out(*where, "blank label", "its label is blank")
        elif not candidate.labels:
            reason = (
                f"its label is {own[0]!r}, which means that nobody has read it; to keep it, name that label in --map"
            )
            found.leave_out(*where, "undecided label", reason)
        elif len(candidate.labels) > 1:
            reason = f"its rows give different labels: {listing(candidate.labels)}"
            found.leave_out(*where, "conflicting labels", reason)
        elif candidate.labels[0] in wanted:
            found.candidates.append(candidate)


def settle_findings(found: Survey, choices: Choices, in_tables: Mapping[str, set[str]]) -> None:
    """`in_tables` has the findings that each source's tables speak of."""
    counts = Counter(dict.fromkeys(set().union(*in_tables.values()), 0))
    counts.update(label for each in found.candidates for label in each.labels if not is_no_finding(label))
    class_of, wanted = _classes(found, choices, counts)
    if joined := [name for name in wanted if len(findings.parted(name)) > 1]:
        raise UsageError(f"The finding {joined[0]!r} has a | in its name. Give it another name with --map.")
    kept = {label: name for label, name in class_of.items() if name in wanted and _is_finding(name)}
    # One hospital's table says nothing of a finding that only another's has.
    unread = {source: set(kept.values()) - set(map(kept.get, own)) for source, own in in_tables.items() if own}
    found.decisions += [
        f"The labels of {source} say nothing of {listing(sorted(own))}, so these are ignored there."
        for source, own in unread.items()
        if own
    ]
    candidates, found.candidates = found.candidates, []
    for candidate in candidates:
        own, where = candidate.labels, (candidate.source, candidate.file.path)
        if not own:
            found.leave_out(*where, "blank label", "its findings are all blank or uncertain")
        elif all(is_undecided(class_of.get(label, label)) for label in own):
            found.leave_out(*where, "undecided label", f"its label is {own[0]!r}")
        else:
            present = {kept[label] for label in own if label in kept}
            ignored = {kept[label] for label in candidate.ignored if label in kept} | unread.get(
                candidate.source, set()
            )
            candidate.labels, candidate.ignored = [findings.joined(sorted(present))], sorted(ignored - present)
            found.candidates.append(candidate)


def _is_finding(name: str) -> bool:
    return not is_no_finding(name) and not is_undecided(name)


def _classes(found: Survey, choices: Choices, counts: Counter[str]) -> tuple[dict[str, str], list[str]]:
    """Each label's class, and the classes that are wanted."""
    renamed = selection.rename(sorted(counts), selection.parse_map(choices.map))
    sizes: Counter[str] = Counter()
    for label, name in renamed.items():
        sizes[name] += counts[label]
    spelling = usual_spellings(sizes)
    class_of = {label: spelling[name] for label, name in renamed.items()}
    classes = sorted(name for name in set(class_of.values()) if not choices.multi_label or _is_finding(name))
    wanted = selection.find_classes(choices.classes, classes, "--classes") if choices.classes else classes
    found.label_map = [
        Mapped(label, counts[label], class_of[label] if class_of.get(label) in wanted else None)
        for label in sorted(counts)
    ]
    return class_of, wanted


def _require_one_finding_each(found: Survey, choices: Choices, class_of: Mapping[str, str], wanted: list[str]) -> None:
    joined = {name for name in wanted if len(findings.in_label(name)) > 1 and name not in choices.classes}
    diseases = {name for name in wanted if not names_negative(name) and not choices.classes}
    with_joined, with_several = [], []
    for candidate in found.candidates:
        own = sorted({class_of[label] for label in candidate.labels if label in class_of})
        if joined.intersection(own):
            with_joined.append(f"{candidate.file.path} has {listing(own)}")
        elif len(diseases.intersection(own)) > 1:
            with_several.append(f"{candidate.file.path} has {listing(own)}")
    if with_joined:
        examples, otherwise = with_joined, "To give each image one class, merge the labels with --map."
    elif len(with_several) > max(1, _MOST_CONFLICTS * len(found.candidates)):
        examples, otherwise = with_several, "If they are mistakes, --classes '*' leaves such images out."
    else:
        return
    raise CxrError(
        f"The labels give several findings to {count(len(examples), 'image')}: for example, {examples[0]}. "
        f"To learn each finding, add --multi-label. {otherwise}"
    )
