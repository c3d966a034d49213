"""The public datasets that the five papers use, and how to get them."""

import re
from dataclasses import dataclass
from pathlib import Path

from cxrtool.errors import CxrError, UsageError


@dataclass(frozen=True)
class PublicSet:
    about: str
    where: str
    ingest: str = ""
    url: str | None = None  # Only where no account is needed and a version can be pinned.


CATALOGUE = {
    "dataset-a": PublicSet(
        "1,125 X-rays in 3 classes, assembled by Ozturk et al. from Cohen et al. and NIH",
        "https://github.com/muhammedtalo/COVID-19",
        url="https://github.com/muhammedtalo/COVID-19/archive/ee3e2cffc0824711bed675275506b26f19be7198.zip",
    ),
    "cohen": PublicSet(
        "COVID-19 Image Data Collection (Cohen et al.), with a table of findings and patients",
        "https://github.com/ieee8023/covid-chestxray-dataset",
        '--labels metadata.csv --where modality=X-ray --where "view=PA,AP,AP Supine" --where "finding!=todo"',
        "https://github.com/ieee8023/covid-chestxray-dataset/archive/584034aa7fbf06496741f11008d72fd791c8e443.zip",
    ),
    "radiography": PublicSet(
        "COVID-19 Radiography Database (Chowdhury, Rahman et al.)",
        "https://www.kaggle.com/datasets/tawsifurrahman/covid19-radiography-database",
    ),
    "kermany": PublicSet(
        "Children's X-rays, normal and pneumonia (Kermany et al.)",
        "https://www.kaggle.com/datasets/paultimothymooney/chest-xray-pneumonia",
    ),
    "sars-cov-2-ct": PublicSet(
        "CT slices without patient ids (Soares et al.)",
        "https://www.kaggle.com/datasets/plameneduardo/sarscov2-ctscan-dataset",
    ),
    "covid-ct": PublicSet("CT slices from papers (COVID-CT, UCSD)", "https://github.com/UCSD-AI4H/COVID-CT"),
    "nih": PublicSet(
        "112,120 X-rays (NIH ChestX-ray, Wang et al.)", "https://www.kaggle.com/datasets/nih-chest-xrays/data"
    ),
    "rsna": PublicSet(
        "DICOM X-rays of the RSNA pneumonia challenge", "https://www.kaggle.com/c/rsna-pneumonia-detection-challenge"
    ),
    "covidx": PublicSet("COVIDx label lists (COVID-Net)", "https://github.com/lindawangg/COVID-Net"),
    "covidgr": PublicSet("COVIDGR 1.0, positive and negative X-rays", "https://github.com/ari-dasci/OD-covidgr"),
}


@dataclass(frozen=True)
class NamingScheme:
    """How a public set names its files. The pattern's first group is the patient."""

    title: str
    prefix: str
    pattern: re.Pattern[str]
    beside: re.Pattern[str] | None = None  # Others use such names too, so it counts only beside names like these.


NAMING_SCHEMES = (
    # Its patients run from 00000001 to 00030805, so a date is none of them.
    NamingScheme("NIH", "nih", re.compile(r"(000[0-3]\d{4})_\d{3}")),
    NamingScheme("Kermany", "kermany", re.compile(r"(person\d+_(?:bacteria|virus))(?:_\d+)+")),
    NamingScheme("Kermany", "kermany", re.compile(r"(NORMAL2-IM-\d{4}|(?:BACTERIA|VIRUS|NORMAL)-\d+)(?:-\d{4})+")),
    NamingScheme(
        "Kermany",
        "kermany",
        re.compile(r"(IM-\d{4})(?:-\d{4})+"),
        beside=re.compile(r"person\d+_(?:bacteria|virus)_|NORMAL2-IM-"),
    ),
    NamingScheme("COVIDx CT", "covidx-ct", re.compile(r"((?:Normal|CP|NCP)_\d+)_\d+_\d{4}")),
)


def fetch(name: str, folder: Path, mirror: str | None = None) -> Path:
    """Download a set's archive, unless it is there already. A broken transfer leaves nothing behind."""
    import zipfile

    import pooch

    if name not in CATALOGUE:
        raise UsageError(f"There is no public set {name!r}. The sets are: {', '.join(CATALOGUE)}.")
    public = CATALOGUE[name]
    if public.url is None:
        raise CxrError(
            f"{name} needs an account or has no fixed version. Get it from {public.where}, then ingest it as it is."
        )
    url = f"{mirror.rstrip('/')}/{public.url.rpartition('/')[2]}" if mirror else public.url

    def download(url: str, target: str, registry: object) -> None:
        pooch.HTTPDownloader(progressbar=True)(url, target, registry)
        with zipfile.ZipFile(target) as archive:
            if member := archive.testzip():
                raise zipfile.BadZipFile(f"{member} is damaged")

    # GitHub may recompress an archive, so the commit in its address is the pin, and the zip's own sums the check.
    pooch.get_logger().setLevel("WARNING")
    try:
        return Path(pooch.retrieve(url, None, f"{name}.zip", folder, downloader=download))
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise CxrError(f"{name} could not be downloaded from {url}: {error}. Nothing was kept; try again.") from None
