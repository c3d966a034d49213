"""Values that stand where a patient id should, and name nobody."""

import re
from collections.abc import Collection, Mapping

from cxrtool.sources import vocabulary
from cxrtool.sources.spelling import id_key

_PLACEHOLDER = re.compile(
    r"anon[a-z]*|pseudonym[a-z]*|de?identified|redacted|removed|hidden|masked|withheld|confidential"
    r"|unk|unknown(?:patient|id)?|unspecified|unavailable|unassigned|undefined|missing|empty|blank|none|nil|null|na|nan"
    r"|(?:not|no)(?:id|patientid|data|name|recorded|available|applicable|known|given|provided|specified|found|set)"
    r"|tbd|todo|test|dummy|default|patient|patientid|id|x{2,}"
)
_FILLER = re.compile(r"0|9{2,}|1234\d*|anon[a-z]*\d+")
_DATE = re.compile(
    r"(?:(?:19|20)\d\d([-/.]?)(?:0\d|1[0-2])\1[0-3]\d|[0-3]?\d([-/.])[0-3]?\d\2(?:19|20)\d\d)(?:[ T]\d\d:[\d:.]+)?"
)
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def find(images: Mapping[str, int]) -> set[str]:
    """The placeholders among one column's values, given how many images have each."""
    found = {value for value in images if _is_placeholder(value)}
    odd = out_of_place(images.keys() - found) | {value for value in images if _FILLER.fullmatch(id_key(value))}
    most = max((number for value, number in images.items() if value not in found and value not in odd), default=None)
    if most is None:
        return found | {value for value in odd if id_key(value) == "0" and len(images) == 1}
    # 0 may well be a patient, but not one with far more images than any other.
    return found | {value for value in odd if images[value] > max(3, 2 * most)}


def out_of_place(values: Collection[str]) -> set[str]:
    """Words among numbered ids: probably "unknown" in some language, but possibly a name."""
    wordy = {value for value in values if not any(map(str.isdigit, value)) and not re.fullmatch("[0-9a-fA-F]+", value)}
    return wordy if 2 * len(wordy) < len(values) else set()


def is_date(value: str) -> bool:
    return bool(_DATE.fullmatch(value))


def is_random(value: str) -> bool:
    return bool(_UUID.fullmatch(value))


def _is_placeholder(value: str) -> bool:
    plain = vocabulary.plain(value)
    is_class = plain in ("covid", "covid19", "noncovid", "normal", "pneumonia", "positive", "negative", "control")
    return value == "-1" or not plain or is_class or bool(_PLACEHOLDER.fullmatch(plain))
