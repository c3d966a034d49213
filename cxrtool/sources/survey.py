"""Every image's label and the clues to its patient, before it is decoded."""

import gc
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from cxrtool.errors import UsageError
from cxrtool.messages import listing
from cxrtool.sources import labelling, settling
from cxrtool.sources.candidates import PATTERN_ORIGIN, Candidate, SourceReader
from cxrtool.sources.choices import Choices
from cxrtool.sources.conditions import Conditions
from cxrtool.sources.found import Survey
from cxrtool.sources.labelling import Labelling
from cxrtool.sources.source import Source, open_sources
from cxrtool.sources.tables.finding import find_tables
from cxrtool.sources.tables.matching import Joined


def survey(paths: Sequence[Path], choices: Choices, stack: ExitStack) -> Survey:
    """The candidates' files stay readable until `stack` closes."""
    # A large dataset makes millions of objects that all stay, and looking them over would take half of the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _survey(open_sources(paths, stack), choices)
    finally:
        if collecting:
            gc.enable()


def _survey(sources: Sequence[Source], choices: Choices) -> Survey:
    tables = find_tables(sources, choices)
    labellings = {source: labelling.decide(source, tables[source], choices) for source in sources}
    labelling.check_together(list(labellings.values()))
    every = list(dict.fromkeys(joined for own in tables.values() for joined in own.all))
    images = [image for source in sources for image in source.images]
    conditions = Conditions(choices.where, [joined.table for joined in every], images)

    found = Survey(
        tables=[joined.table.name for joined in every],
        decisions=_decisions(labellings, every, choices),
        labels_are_paths=not any(each.tables for each in labellings.values()),
        assumes_folders=all(each.is_assumed for each in labellings.values()),
        advice=[each.advice for each in labellings.values() if each.advice],
    )
    readers = [SourceReader(source, tables[source], labellings[source], conditions, choices) for source in sources]
    for source, reader in zip(sources, readers):
        found.left_out += source.left_out
        read = list(reader.read())
        found.filtered_files += len(source.images) - len(read)
        for each in read:
            if isinstance(each, Candidate):
                found.candidates.append(each)
            else:
                found.left_out.append(each)
        used, filtered = reader.count_rows()
        found.rows += used
        found.filtered_rows += filtered
    for joined in dict.fromkeys(joined for reader in readers for joined in reader.deciding):
        for row in joined.unmatched:
            if conditions.keep(joined.table, row):
                name = "/".join(filter(None, (row[column] for column in joined.key_columns)))
                found.leave_out(joined.table.name, name or listing(row.values()), "no file", "the row has no file")

    origins = (clue.origin for candidate in found.candidates for clue in candidate.clues)
    if choices.patient_pattern and found.candidates and PATTERN_ORIGIN not in origins:
        example = found.candidates[0].file.path
        raise UsageError(f"--patient-pattern {choices.patient_pattern}: it matches no file, such as {example}.")
    if choices.multi_label:
        settling.settle_findings(
            found, choices, {source.name: each.findings.names for source, each in zip(sources, readers)}
        )
    else:
        settling.settle_classes(found, choices)
    return found


def _decisions(labellings: dict[Source, Labelling], tables: Sequence[Joined], choices: Choices) -> list[str]:
    ways = dict.fromkeys(each.said for each in labellings.values())
    if len(ways) > 1:
        said = listing((f"{each.said} for {source.name}" for source, each in labellings.items()), 6)
    else:
        (said,) = ways
    decisions = [f"The labels come from {said}."]
    labelled = [joined.table.roles for each in labellings.values() for joined in each.tables]
    if choices.multi_label and any(roles.one_hot or roles.verdict for roles in labelled):
        decisions.append(
            f"A finding was taken as {choices.when_uncertain} where it was uncertain (-1) or where rows disagreed, "
            f"and as {choices.when_blank} where it was blank."
        )
    elif choices.blank:
        decisions.append(f"A blank label counts as {choices.blank}.")
    for how in dict.fromkeys(joined.how for joined in tables):
        names = listing((joined.table.short_name for joined in tables if joined.how == how), 6)
        decisions.append(f"The rows of {names} were matched by {how}.")
    return decisions
