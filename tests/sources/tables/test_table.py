import pytest

from tests.sources.reading import read
from vedette.errors import VedetteError


def test_columns_may_be_reordered_added_and_respelled(save):
    assert read(save("\ufeff extra, PKT-LEN ,a\nx,2,1\n"), "a", "pkt_len") == [[1, 2]]


def test_a_repeated_name_gets_the_suffix_that_pandas_gives(save):
    assert read(save("a, b, b\n1,2,3\n"), "b", "b.1") == [[2, 3]]


def test_names_that_differ_only_in_punctuation_stay_apart(save):
    assert read(save("bytes+,bytes-\n1,2\n"), "bytes-", "bytes+") == [[2, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,c\n1,2\n", "table: lacks the column b$"),
        ("1,2\n3,4\n", "lacks 2 columns: a, b; it seems to have no header row"),
    ],
)
def test_a_missing_column_is_named(save, text, message):
    with pytest.raises(VedetteError, match=message):
        read(save(text), "a", "b")
