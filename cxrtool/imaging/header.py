from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Header:
    """What cxrtool takes from a DICOM header. A slice of a volume has its position, and other files nothing."""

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
    series_number: str = ""
    acquisition: str = ""
    instance: str = ""
    is_ct_slice: bool = False
    other_than_slice: str = ""  # Such as "a scout view".
    reformat: str = ""  # Such as "a coronal reformat".
    is_copy_of_slices: bool = False  # An axial reformat, which stands in where a study has no other slices.
    position: float | None = None  # It grows from head to foot.
    caution: str = ""  # How the pixels differ from what the header declares.


NO_HEADER = Header()
