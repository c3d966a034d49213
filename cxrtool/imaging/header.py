from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Header:
    """What cxrtool takes from a DICOM header. Any other file has an empty one."""

    patient: str = ""
    name_digest: str = ""  # Equal for equal patient names. The name itself is never kept.
    sex: str = ""
    age: str = ""
    view: str = ""
    institution: str = ""
    origin: str = ""  # The institution and the manufacturer.
    date: str = ""
    study_id: str = ""
    accession: str = ""
    study: str = ""
    series: str = ""
    instance: str = ""
    is_ct_slice: bool = False
    other_than_slice: str = ""  # Such as "a scout view".
    caution: str = ""  # How the pixels differ from what the header declares.


NO_HEADER = Header()
