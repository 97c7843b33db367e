import struct
import subprocess
import sys

import numpy as np
import pytest

from tests.compiler import native_samples
from tests.compiler.native_samples import SECRET, WORDS, read_words
from vedette.compiler import cache
from vedette.compiler.native import loading, memory

DATA = np.arange(240, 252, dtype=np.uint8)


def test_loads_and_hashes_match_struct_and_big_integers():
    out = np.zeros(1, WORDS)
    assert read_words(DATA, 3, out) == 9
    forms = ["B", ">H", ">I", ">q", "<H", "<I"]
    expected = [struct.unpack_from(form, DATA, 3)[0] for form in forms]
    assert out["loads"][0].tolist() == expected == [load(DATA, 3) for load in memory.LOADS]
    high, low = divmod(int.from_bytes(DATA[3:11]) * (SECRET % 2**64), 2**64)
    assert int(out["hash"][0]) % 2**64 == high ^ low == memory.mix(expected[3], SECRET) % 2**64


def test_code_that_cannot_be_kept_still_runs_and_says_so(monkeypatch, caplog):
    code = cache.read(read_words.cache_key()) or loading._build([read_words])[read_words]
    monkeypatch.setattr(loading, "_build", lambda entries: {read_words: code})
    monkeypatch.setattr(read_words, "loaded", {})
    monkeypatch.setenv("VEDETTE_CACHE", "/proc/nowhere")
    assert read_words(DATA, 3, np.zeros(1, WORDS)) == 9
    assert "set VEDETTE_CACHE to a folder that you can write" in caplog.text


@pytest.mark.parametrize("at", [5, -1])
def test_bounds_checks_catch_a_load_that_is_partly_outside(monkeypatch, at):
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    assert read_words(DATA, 4, np.zeros(1, WORDS)) == 8
    with pytest.raises(IndexError):
        read_words(DATA, at, np.zeros(1, WORDS))


@pytest.mark.parametrize("data", [DATA[::2], DATA.view(np.int8), DATA.reshape(2, 6)])
def test_an_array_of_another_form_is_refused(data):
    with pytest.raises(TypeError):
        read_words(data, 0, np.zeros(1, WORDS))


def test_a_constant_in_a_helper_is_part_of_the_cache_key(monkeypatch):
    before = read_words.cache_key()
    monkeypatch.setattr(native_samples, "SECRET", 1)
    assert read_words.cache_key() != before


def test_a_later_run_needs_neither_numba_nor_a_child_process():
    read_words(DATA, 0, np.zeros(1, WORDS))
    program = (
        "import sys, numpy as np; from tests.compiler.native_samples import *;"
        "sys.executable = None; read_words(np.zeros(8, np.uint8), 0, np.zeros(1, WORDS));"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
