import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.sources.reading import read
from vedette.errors import VedetteError
from vedette.graph import Input


@pytest.mark.parametrize("column", ["a", Input("kind", ("x", "y"))])
def test_a_repeated_header_is_skipped_and_counted(save, notes, column):
    part = "a,kind\n0,x\n1,y\n"
    assert read(save(part + "\ufeff" + part + part.upper()), column) == [[0], [1]] * 3
    assert "skipped 2 repeated headers" in notes.text


def test_a_row_of_totals_is_skipped_and_counted(save, notes):
    assert read(save("kind,a\nx,1\ny,2\nTotal,3\n"), "a") == [[1], [2]]
    assert "skipped 1 row of totals" in notes.text


def test_comments_and_a_count_of_rows_are_skipped_but_no_record_is(save, notes):
    assert read(save("kind,a\nx,1\n# y,2\n# a remark\nz,3\n(3 rows)\n"), "a") == [[1], [2], [3]]
    assert "skipped 2 comments" in notes.text


def test_a_category_called_total_is_a_record(save):
    assert read(save("kind,a\ntotal,1\ny,2\ntotal,3\n"), "a") == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2\n", "line 302: has 2 fields, but the table has 3 columns"),
        ("1,2,x,y\n", "line 302: has 4 fields"),
        ("1,2\n1,2,x,y\n", "line 302: has 2 fields"),
        ('1,2,"x\n', "line 302: a quote is opened and not closed"),
        ("\n\n1,oops,x\n", "line 304, column 'b': 'oops' is not a number"),
        ('1,2,"x\ny"\n1,oops,x\n', "line 304, column 'b'"),
    ],
)
def test_a_bad_row_is_named_by_its_line(save, small_blocks, rows, message):
    with pytest.raises(VedetteError, match=message):
        read(save("a,b,c\n" + "1,2,x\n" * 300 + rows + "1,2,x\n" * 3), "a", "b")


def test_a_quote_inside_a_cell_does_not_join_rows(save):
    assert read(save('a,b\n1,5" disk\n2,x\n3,7" disk\n4,x\n'), "a") == [[1], [2], [3], [4]]


def test_a_column_may_change_type_after_the_first_lines(save):
    rows = read(save("a,b,c\n" + "1,,1\n" * 15_000 + "1.5,0x10,4294967296\n"), "a", "b", "c")
    assert rows[-2:] == [[1, None, 1], [1.5, 16, 2**32]]


def test_quoted_line_breaks_survive_the_ends_of_blocks(save, small_blocks):
    text = "a,note\n" + "".join(f'{n},"one,\ntwo\n""three"""\n' for n in range(200))
    assert read(save(text), "a") == [[n] for n in range(200)]


@given(
    st.lists(st.text('ab ,;"\n', max_size=6), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator, quoting):
    text = io.StringIO()
    rows = [[n, note, -n] for n, note in enumerate(["x"] * 60 + texts)]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([["a", "note", "b"], *rows])
    path = tmp_path_factory.getbasetemp() / "written"
    path.write_bytes(text.getvalue().encode())
    assert read(path, "a", "b") == [[a, b] for a, _, b in rows]
