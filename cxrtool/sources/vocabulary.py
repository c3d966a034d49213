"""Words that say what a folder, a column or a value stands for. They are evidence, and never a label themselves."""

import re
from functools import lru_cache

SPLITS = ("train", "val", "test")

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout", "eval", "evaluation"), "test"),
}
_SPLIT_NAME = re.compile(rf"(?:stage\d|external|internal)?({'|'.join(_SPLIT_WORDS)})(?:set|data|images|split)?")

# Beginnings of words, so that they cover plurals and several languages.
_FINDING_STARTS = (
    *("normal", "abnormal", "health", "unhealth", "sick", "disease", "control", "positiv", "negativ", "finding"),
    *("covid", "corona", "sars", "pneum", "tubercul", "bacteri", "viral", "virus", "fung", "infect", "opacit"),
    *("effusion", "edema", "oedema", "atelect", "cardiomeg", "consolid", "infiltr", "nodul", "emphysem", "fibros"),
    *("cancer", "tumo", "carcinom", "adenocarc", "benign", "malign", "fractur", "embol", "hernia", "lesion"),
)
_FINDING = re.compile(f"(?:non?)?(?:{'|'.join(_FINDING_STARTS)})")
_FINDING_WORDS = {"tb", "ptb", "cap", "ncp", "cov", "mers", "ards", "copd", "ild", "mass", "pos", "neg", "no", "non"}
_GRADE_WORDS = {"class", "label", "category", "grade", "stage", "type", "level", "score", "severity", "rads"}
_ORIGIN_WORDS = {
    *("hospital", "hosp", "hopital", "clinic", "klinik", "klinikum", "site", "centre", "center", "institution"),
    *("university", "scanner", "vendor", "source", "batch", "part", "fold", "chunk", "disk", "upload", "export"),
    *("patient", "subject", "study", "series", "exam", "set", "dataset", "database", "data", "archive", "files"),
    *("extra", "external", "misc", "unused"),
}
_PROCESSED_WORDS = {
    *("processed", "preprocessed", "resized", "augmented", "segmented", "masked", "cropped", "clahe", "enhanced"),
    *("thumb", "thumbs", "thumbnail", "thumbnails"),
}
_FORM_WORDS = {
    *("pa", "ap", "frontal", "lateral", "png", "jpg", "jpeg", "dicom", "dcm", "tif", "tiff"),
    *("ct", "cxr", "xray", "ray", "raw", "original"),
    *_PROCESSED_WORDS,
}
_NEGATIVE = re.compile(
    r"(?<![a-z])(no|non|not|none)(?![a-z])|noncovid|nofinding|(?<!ab)normal|(?<!un)healthy|clear|clean|neg|other|control"
    r"|^n$|^0$"
)
_NO_FINDING = re.compile("no(?:finding|abnormality|disease|pathology)s?|normal|healthy|none|negative")
_UNDECIDED = {"todo", "tbd", "pending", "unknown", "unlabeled", "unlabelled", "notlabeled", "notlabelled", "unread"}


@lru_cache(2**16)
def words(text: str) -> tuple[str, ...]:
    """`ChinaSet_2` has the words `china` and `set`."""
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return tuple(re.findall(r"[^\W\d_]+", apart.casefold()))


def plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


@lru_cache(2**16)
def split_name(text: str) -> str:
    """train, val or test, however it is spelled; otherwise empty."""
    match = _SPLIT_NAME.fullmatch(plain(text))
    return _SPLIT_WORDS[match[1]] if match else ""


def split_in_name(name: str) -> str:
    """The split that a table's name speaks of, as `train_labels.csv` does. Empty unless there is just one."""
    named = {_SPLIT_WORDS[word] for word in words(name) if word in _SPLIT_WORDS}
    return named.pop() if len(named) == 1 else ""


def names_finding(text: str) -> bool:
    return any(word in _FINDING_WORDS or _FINDING.match(word) for word in words(text))


def names_negative(label: str) -> bool:
    """A class that stands for the lack of a disease."""
    return bool(_NEGATIVE.search(label.lower()))


def is_no_finding(label: str) -> bool:
    return bool(_NO_FINDING.fullmatch(plain(label)))


def names_grade(text: str) -> bool:
    """Such as `grade 2`, where the number is the class."""
    return not _GRADE_WORDS.isdisjoint(words(text))


def names_origin(text: str) -> bool:
    """A place, a person or a delivery that images come from."""
    return not _ORIGIN_WORDS.isdisjoint(words(text))


def names_form(text: str) -> bool:
    """A view, a file format or a step of processing."""
    return not _FORM_WORDS.isdisjoint(words(text))


def names_processing(text: str) -> bool:
    return not _PROCESSED_WORDS.isdisjoint(words(text))


def is_undecided(label: str) -> bool:
    """A note that nobody has labelled the image yet."""
    return plain(label) in _UNDECIDED


def sex_of(text: str) -> str:
    return {"m": "M", "male": "M", "f": "F", "female": "F"}.get(text.lower(), "")
