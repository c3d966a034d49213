"""Tables of differences between runs."""

from cxrtool.messages import count
from cxrtool.reporting.prose import p_value
from cxrtool.reporting.section import Section
from cxrtool.reporting.table import ReportTable
from cxrtool.statistics.comparing import POWER, Comparison


def pairs(section: Section) -> ReportTable:
    rows = [
        [
            each.first,
            each.second,
            _difference(section, each),
            p_value(each.p),
            p_value(each.adjusted_p),
            *_end(section, each),
        ]
        for each in section.comparisons
    ]
    adjusted = (
        f" The interval and the adjusted p allow for {count(len(rows), 'comparison')} (Bonferroni). "
        "The adjusted p is below 0.05 exactly when the interval leaves out zero."
    )
    caption = f"{_what(section)}{adjusted if len(rows) > 1 else ''} {_DETECTABLE}"
    return ReportTable(["Run", "Against", _heading(section), "p", "Adjusted p", *_END], rows, "pairs", caption)


def against_shortcuts(section: Section) -> ReportTable:
    rows = [
        [each.first, each.second.replace("_", " "), _difference(section, each), p_value(each.p), *_end(section, each)]
        for each in section.against_shortcuts.values()
    ]
    caption = (
        f"{_what(section)} A run must beat every shortcut, "
        f"so it is shown against the one that it does worst against. {_DETECTABLE}"
    )
    return ReportTable(["Run", "Shortcut", _heading(section), "p", *_END], rows, "against-shortcuts", caption)


def anova(section: Section) -> ReportTable:
    found = section.anova
    rows = [[f"{found.f:.2f}", found.between, found.within, p_value(found.p)]] if found else []
    caption = f"One-way ANOVA of the folds' {section.endpoint.title}."
    return ReportTable(["F", "df between", "df within", "p"], rows, "anova", caption)


def tukey(section: Section) -> ReportTable:
    names = [scores.name for scores in section.ranked]
    found = section.anova.tukey if section.anova else {}
    rows = [[names[first], names[second], p_value(p)] for (first, second), p in found.items()]
    return ReportTable(["Run", "Against", "Tukey HSD p"], rows, "tukey", "Tukey's HSD over the same fold scores.")


_END = ("Verdict", "Could have missed")
_DETECTABLE = (
    f"A true difference larger than the one in the last column would have been found {POWER:.0%} of the time or more."
)


def _end(section: Section, comparison: Comparison) -> list[str]:
    is_open = comparison.verdict == "no clear difference"
    return [comparison.verdict, section.endpoint.number(comparison.detectable) if is_open else ""]


def _what(section: Section) -> str:
    return f"Differences in {section.endpoint.title}, with 95% intervals."


def _heading(section: Section) -> str:
    return "Difference (points)" if section.endpoint.spec.is_share else "Difference"


def _difference(section: Section, comparison: Comparison) -> str:
    return f"{section.endpoint.number(comparison.difference)} ({section.endpoint.limits(*comparison.interval)})"
