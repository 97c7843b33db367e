import bz2
import gzip
import lzma
import os
import struct
import tarfile
import zipfile
from compression import zstd

import pytest

from tests.capped import refusal
from tests.sources.reading import read, zipped
from vedette.errors import VedetteError
from vedette.sources.inputs import find_files, open_streams

TABLE = b"a,b\n1,2\n3,4\n"
PACKERS = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "zst": zstd.compress,
    "zip": lambda data: zipped({"t.csv": data}),
    "gz in zip": lambda data: zipped({"t.csv.gz": gzip.compress(data)}),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_compression_is_known_by_content(save, kind):
    assert read(save(PACKERS[kind](TABLE)), "a", "b") == [[1, 2], [3, 4]]


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_file_cut_short_is_named(save, kind):
    with pytest.raises(VedetteError, match="table: is damaged or cut short"):
        read(save(PACKERS[kind](TABLE)[:-9]), "a")


def test_a_tar_archive_is_named(save, tmp_path):
    with tarfile.open(tmp_path / "data.tgz", "w:gz") as archive:
        archive.add(save(TABLE))
    with pytest.raises(VedetteError, match=r"data\.tgz: is a tar archive; unpack it"):
        read(tmp_path / "data.tgz", "a")


@pytest.mark.parametrize("start", [b"a,b\n", b"PK\x03\x04"], ids=["table", "archive"])
def test_unpacking_stops_at_the_limit(save, start):
    packed = zstd.compress(start) + zstd.compress(b"1,2\n" * 2**24) * 100
    with pytest.raises(VedetteError, match="table: unpacks to over 1 GB and over 1,000 times"):
        (stream,) = open_streams([save(packed)])
        with stream.open() as file:
            while file.read(2**20):
                pass


def test_an_archive_that_declares_too_much_is_refused_unread(save, model, tmp_path):
    model.save(tmp_path / "m.vdt")
    archive = bytearray(zipped({"t.csv": TABLE}))
    struct.pack_into("<I", archive, archive.rindex(b"PK\x01\x02") + 24, 2**31)
    said = refusal(f"predict {save(bytes(archive))} -m m.vdt -o -", cwd=tmp_path)
    assert "unpacks to over 1 GB" in said


@pytest.mark.parametrize("pack", [bytes, gzip.compress, PACKERS["zip"]])
def test_a_dash_is_standard_input(monkeypatch, pack):
    out, into = os.pipe()
    os.write(into, pack(TABLE))
    os.close(into)
    monkeypatch.setattr("sys.stdin", os.fdopen(out))
    assert read("-", "b") == [[2], [4]]


def test_folders_and_archives_are_read_in_natural_order_without_their_notes(save, tmp_path):
    members = {"p10.csv": "a,b\n10,0\n", "p2.csv": "b,a\n0,2\n", "sub/x.csv": "a,b\n7,0\n"}
    members |= {"README.md": "# notes", ".DS_Store": "x", "__MACOSX/p2.csv": "x"}
    for name, content in members.items():
        save(content, f"folder/{name}")
    assert read(tmp_path / "folder", "a") == [[2], [10], [7]]
    assert read(save(zipped(members)), "a") == [[2], [10], [7]]


def test_files_that_are_named_keep_their_order(save):
    assert read([save("a,b\n2,0\n", "z"), save("a,b\n1,0\n", "a")], "a") == [[2], [1]]


def test_an_archives_directory_is_read_once_for_all_members(save, monkeypatch):
    path, opened, real = save(zipped({f"{n}.csv": TABLE for n in range(20)})), [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda file: opened.append(file) or real(file))
    assert len(read(path, "a")) == 40
    assert len(opened) == 1


def test_a_fault_in_an_archive_names_the_member(save):
    with pytest.raises(VedetteError, match=r"table/bad\.csv: is empty"):
        read(save(zipped({"good.csv": TABLE, "bad.csv": ""})), "a")


def test_a_missing_file_and_a_folder_without_data_are_named(tmp_path):
    with pytest.raises(VedetteError, match="absent: no such file or folder"):
        find_files([tmp_path / "absent"])
    with pytest.raises(VedetteError, match="holds no data files"):
        find_files([tmp_path])


def test_what_a_folder_passes_over_is_said_only_on_reading(save, tmp_path, notes):
    save(TABLE, "t.csv")
    save("notes", "SOURCE.txt")
    read(find_files([tmp_path]), "a")
    read(tmp_path, "a")
    assert notes.messages == [f"{tmp_path}: not read as data: SOURCE.txt"]
