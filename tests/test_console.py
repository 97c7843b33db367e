import io

from vedette.console import print_table


class Terminal(io.StringIO):
    def isatty(self):
        return True


def printed(monkeypatch, columns, *table, **options):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "dumb")
    print_table(*table, file=(terminal := Terminal()), **options)
    return [line for line in terminal.getvalue().splitlines() if line.strip("─")]


def test_figures_that_do_not_fit_go_whole_into_a_second_table(monkeypatch):
    header = "Name", "a", "b", "c"
    assert printed(monkeypatch, 22, header, [("flood", 123456, 654321, 111111)]) == [
        "Name        a       b",
        "flood  123456  654321",
        "Name        c",
        "flood  111111",
    ]


def test_a_detail_is_wrapped_below_its_row(monkeypatch):
    rows = [("scan", 1), ("flood", 2)]
    assert printed(monkeypatch, 12, ("", ""), rows, details=["one two three", "four"]) == [
        "scan   1",
        "  one two",
        "  three",
        "flood  2",
        "  four",
    ]
