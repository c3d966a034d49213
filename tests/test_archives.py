import io
import resource
import stat
import tarfile
import zipfile

import cv2
import numpy as np
import pytest

from tests.support import noise


def picture(seed):
    return cv2.imencode(".png", noise(seed))[1].tobytes()


def write_tar(path, files, links=(), mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, kind, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst"])
def test_links_in_a_tar_are_followed_or_named(suffix, tool):
    files = {f".pool/{name}.png": picture(at) for at, name in enumerate(["1", "2", "3", "b/4", "b/5", "v1/6"])}
    write_tar(tool.folder / "blob", {"7.png": picture(7)})
    files[".pool/blob"] = (tool.folder / "blob").read_bytes()
    links = [
        ("a/soft.png", tarfile.SYMTYPE, "../.pool/1.png"),
        ("a/hard.png", tarfile.LNKTYPE, ".pool/2.png"),
        ("a/twice.png", tarfile.SYMTYPE, "../.pool/link"),
        (".pool/link", tarfile.SYMTYPE, "3.png"),
        ("b", tarfile.SYMTYPE, ".pool/b"),
        ("a/through.png", tarfile.SYMTYPE, "../.pool/current/6.png"),
        (".pool/current", tarfile.SYMTYPE, "v1"),
        ("a/more.tar", tarfile.SYMTYPE, "../.pool/blob"),
        ("a/loop", tarfile.SYMTYPE, "."),
        ("a/outside.png", tarfile.SYMTYPE, str(tool.write("private.png", picture(9)))),
    ]
    write_tar(tool.folder / f"set.tar{suffix}", files, links, f"w:{suffix[1:]}")
    (rejected,) = tool.json("ingest", f"set.tar{suffix}", "--skip-bad")["rejected"]
    assert rejected["file"] == "a/outside.png" and "not in the archive" in rejected["reason"]
    assert sorted(tool.labels()) == [
        "a/hard.png",
        "a/more.tar/7.png",
        "a/soft.png",
        "a/through.png",
        "a/twice.png",
        "b/4.png",
        "b/5.png",
    ]


def test_links_in_a_zip_are_followed(tool):
    with zipfile.ZipFile(tool.folder / "set.zip", "w") as archive:
        archive.writestr("a/1.png", picture(1))
        archive.writestr(".pool/2.png", picture(2))
        link = zipfile.ZipInfo("b/2.png")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "../.pool/2.png")
    assert tool.json("ingest", "set.zip")["classes"] == {"a": 1, "b": 1}


@pytest.mark.parametrize("kind", ["zip", "tar.gz", "nested"])
def test_more_archives_than_file_handles(kind, tool):
    for at in range(150):
        path = tool.write(f"data/{'ab'[at % 2]}/{at}.{'tar.gz' if kind == 'tar.gz' else 'zip'}", b"")
        if kind == "tar.gz":
            write_tar(path, {"x.png": picture(at)}, mode="w:gz")
        else:
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("x.png", picture(at))
    if kind == "nested":
        write_tar(
            tool.folder / "data.tar",
            {f"{path.parent.name}/{path.name}": path.read_bytes() for path in tool.folder.glob("data/*/*")},
        )
    source = "data.tar" if kind == "nested" else "data"
    result = tool.process(
        "ingest", source, "--size", 16, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    )
    assert "150 images" in result.stdout


def test_what_cannot_be_read_is_named(tool):
    with zipfile.ZipFile(tool.folder / "big.zip", "w") as archive:
        archive.writestr("a/1.png", picture(1))
        archive.filelist[0].compress_type = 9
    assert "Deflate64" in tool("ingest", "big.zip", code=1).stderr
    np.savez(tool.folder / "set.npz", images=np.zeros((2, 8, 8)))
    assert "NumPy arrays are not read" in tool("ingest", "set.npz", code=1).stderr
    for name, content in {"a/1.png": picture(1), "b/1.png": picture(2), "c.7z": b"7z", "b/scan.nrrd": b"x"}.items():
        tool.write(f"data/{name}", content)
    assert {each["file"] for each in tool.json("ingest")["rejected"]} == {"c.7z", "b/scan.nrrd"}
