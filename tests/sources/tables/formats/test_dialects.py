import pytest

from tests.sources.reading import read
from vedette.errors import VedetteError
from vedette.graph import Input

CLEAN = "size,rate,service\n1200,0.5,web\n3,-2.25,café\n4,1.125,web\n"
SERVICE = Input("service", ("web", "café"))
EXPECTED = [[1200, 0.5, 0], [3, -2.25, 1], [4, 1.125, 0]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "title": "Flows, March\n\n" + CLEAN,
    "padded title": "Flows,,\n,,\n" + CLEAN,
    "title as wide as the header": "Flows, March 2024, site A\n" + CLEAN,
    "title wider than the header": "Flows, March, 2024, site A\n" + CLEAN,
    "wide title and units": "Flows,March,north\n" + CLEAN.replace("service\n", "service\nB,%,-\n"),
    "units": CLEAN.replace("service\n", "service\nbytes,[1/s],-\n"),
    "empty rows": CLEAN.replace("web\n", "web\n\n,,\n"),
    "spaces": " " + CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",web", ', "web"'),
    "capitals": CLEAN.upper(),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "ARFF": "% note\n@RELATION r\n@attribute size real\n@attribute 'rate' real\n"
    "@attribute service {web,café}\n@data\n1200,0.5,'web'\n% note\n3,-2.25,café\n4,1.125,web\n",
    "Zeek": "#separator \\x09\n#fields\t"
    + CLEAN.replace(",", "\t").replace("service\n", "service\n#types\tcount\tdouble\tstring\n")
    + "#close\t2024-01-01\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(save, way):
    assert read(save(SAVED[way]), "size", "rate", SERVICE) == EXPECTED


def test_a_file_with_no_header_has_numbered_columns(save):
    assert read(save("0,1,2,x\n3,4,5,x\n"), "column_1", "column_3") == [[0, 2], [3, 5]]


def test_numbers_that_count_up_are_a_header(save):
    assert read(save("0,1,2,label\n3,4,5,x\n6,7,8,x\n"), "0", "2") == [[3, 5], [6, 8]]


def test_zeek_logs_with_the_same_fields_can_be_joined(save):
    assert read(save(SAVED["Zeek"] * 2), "size", "rate", SERVICE) == EXPECTED * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nr1,1,2\nr2,3,4\n", "line 1: the header has 2 names, but rows have 3 fields"),
        ("a;b\n1,234;2\n5;6\n", "line 2, column 'a': '1,234' could be a fraction or a thousand"),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "is sparse ARFF"),
        ("a,b\noops,x\n" + "1,x\n" * 5, "line 2, column 'a': 'oops' is not a number"),
        (CLEAN.encode("utf-16-le"), "UTF-16 without a byte-order mark"),
        (CLEAN.encode("utf-16-be"), "UTF-16 without a byte-order mark"),
        ("@relation r\n@attribute a real\n", "no @data line"),
        ("#fields\ta\tb\n1\t2\n#fields\tb\ta\n1\t2\n", "different #fields"),
    ],
)
def test_what_could_be_misread_is_refused(save, text, message):
    with pytest.raises(VedetteError, match=message):
        read(save(text), "a")
