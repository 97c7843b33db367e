"""The cache only ever saves time."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from vedette.compiler import Kernel, Layout, cache, codegen
from vedette.errors import UsageError
from vedette.graph import ops, pipeline


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("VEDETTE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    calls, real = [], codegen.compile_for_python
    monkeypatch.setattr(codegen, "compile_for_python", lambda *a: calls.append(a) or real(*a))
    return calls


def times(factor, layout=Layout.ROWS):
    """Three times the factor, by compiled code."""
    return Kernel(pipeline(1, ops.Affine([0], [factor])), layout)(np.float32([[3]]))[0].item()


def test_an_equal_graph_is_compiled_once(compiles):
    assert [times(2), times(2)] == [6, 6]
    assert len(compiles) == 1


def test_other_weights_and_other_layouts_get_their_own_code(compiles):
    assert [times(2), times(5), times(2, Layout.COLUMNS)] == [6, 15, 6]
    assert len(compiles) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-50], lambda data: data[:200] + b"?!" + data[202:]],
    ids=["empty", "cut short", "changed"],
)
def test_a_damaged_entry_is_replaced(folder, compiles, damage):
    times(2)
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [times(2), times(2)] == [6, 6]
    assert len(compiles) == 2


def test_an_entry_under_another_name_is_not_used(folder):
    times(2)
    (double,) = folder.iterdir()
    times(5)
    (quintuple,) = set(folder.iterdir()) - {double}
    quintuple.write_bytes(double.read_bytes())
    assert times(5) == 15


def test_another_users_entry_is_not_used(monkeypatch, compiles):
    times(2)
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert times(2) == 6
    assert len(compiles) == 2


def test_a_read_only_folder_is_still_read(folder, monkeypatch, compiles):
    # Permissions do not bind root, so the errors are made here.
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    times(2)
    real = Path.open
    monkeypatch.setattr(Path, "open", lambda p, mode: real(p, mode) if mode == "rb" else refuse())
    monkeypatch.setattr(os, "utime", refuse)
    assert [times(2), times(5)] == [6, 15]
    assert (len(compiles), len(list(folder.iterdir()))) == (2, 1)


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.write_text("a file")
    assert times(2) == 6


def test_a_user_with_no_home_does_without(tmp_path, monkeypatch):
    for name in ("VEDETTE_CACHE", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.chdir(tmp_path)
    assert times(2) == 6
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert times(2) == 6
    assert not list(folder.iterdir())


def test_a_link_in_place_of_an_entry_is_not_written_through(tmp_path, folder):
    (notes := tmp_path / "notes").write_text("mine")
    folder.mkdir()
    (folder / "entry.object").symlink_to(notes)
    cache.write("entry", b"code")
    assert (cache.read("entry"), notes.read_text()) == (b"code", "mine")


def test_processes_that_share_a_cold_folder_read_a_whole_entry_or_none(folder):
    script = """
from vedette.compiler import cache
for _ in range(50):
    cache.write("0" * 64, code := bytes(range(256)) * 400)
    assert cache.read("0" * 64) in (code, None)
"""
    children = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [child.wait() for child in children] == [0, 0]
    assert [path.stem for path in folder.iterdir()] == ["0" * 64]


def test_the_entry_longest_unused_goes_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    used, unused, new, too_large = (digit * 64 for digit in "0123")
    for written_at, name in enumerate([used, unused, "users-own"], start=1):
        cache.write(name, bytes(1000))
        os.utime(folder / f"{name}.object", (written_at, written_at))
    cache.read(used)
    cache.write(new, bytes(1000))
    cache.write(too_large, bytes(3000))
    assert {path.stem for path in folder.iterdir()} == {used, new, "users-own"}


def test_an_unknown_vector_unit_is_wrong_usage(monkeypatch):
    monkeypatch.setenv("VEDETTE_VECTOR_UNIT", "mmx")
    with pytest.raises(UsageError, match="one of native, avx2, sse"):
        times(2)
