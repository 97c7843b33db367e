import io
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.reading import read, zipped
from vedette.errors import VedetteError


def tar():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return packed.getvalue()


REFUSED = {
    "is empty": b"",
    "has no data rows": b"a,b\n",
    "is a packet capture": bytes.fromhex("d4c3b2a102000400"),
    "is a tar archive": tar(),
    "is a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "is a web page": b"<!DOCTYPE html>\n<p>a,b\n",
    "is a JSON array": b'[\n {"a": 1}]',
    "is not a table": b"Some words\nand more words\n",
    "not text in UTF-8 or UTF-16": b"\xfe\0\x80" * 99,
    "an archive inside an archive": zipped({"inner": zipped({"t.csv": "a,b\n1,2\n"})}),
    "has 4,097 columns; the limit is 4,096": b"a," * 4096 + b"a\n" + b"1," * 4096 + b"1\n",
    "a line is over the limit of 1 MB": b"a,b\n" + b"1,2\n" * 20_000 + b"1," + b"x" * 2**20,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_name_and_the_cause(save, cause):
    with pytest.raises(VedetteError, match=rf"flows\.csv.*{cause}"):
        read(save(REFUSED[cause], "flows.csv"), "a")


STARTS = ["a,b\n", "a;b\n", '{"a":1}\n', "#fields\ta\tb\n", "@relation r\n@attribute a x\n@data\n"]
PIECES = [*"\n\r\t,;\"' #%{}-.\0\ufeff", "1", "1,2\n", "a", "1.234", "total", '{"a":', "null"]


@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_gives_rows_or_a_message_that_names_the_file(tmp_path_factory, start, pieces):
    path = tmp_path_factory.getbasetemp() / "garbled"
    path.write_bytes((start + "".join(pieces)).encode())
    try:
        assert read(path, "a")
    except VedetteError as error:
        assert str(error).startswith(str(path))
