"""The option that chooses a part of each image."""

from typing import get_args

from cxrtool.anatomy.kinds import Region
from cxrtool.errors import UsageError
from cxrtool.messages import spoken
from cxrtool.options import option

_REGIONS: tuple[Region, ...] = get_args(Region.__value__)


def region_option(shown: str) -> str | None:
    return option(
        None,
        "Use the whole X-ray, the lungs alone, or only what lies outside the lungs.",
        metavar="|".join(_REGIONS),
        shown=shown,
    )


def as_region(text: str | None) -> Region:
    for region in _REGIONS:
        if region == (text or "whole").lower():
            return region
    raise UsageError(f"--region {text}: choose {spoken(_REGIONS, joiner='or')}.")
