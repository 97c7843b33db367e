import math

from tests.sources.reading import read
from vedette.graph import Input


def test_the_odd_values_of_public_data_sets_are_defined(save):
    cells = ["Infinity", "NaN", "-1", "-", "0xc0a8", "80.0"]
    path = save("a,b\n" + "".join(f"{cell},1\n" for cell in cells))
    assert read(path, "a") == [[math.inf], [None], [-1], [None], [49320], [80]]


def test_an_unseen_category_is_minus_one_and_a_missing_one_is_nan(save):
    path = save("a,service\n1,dns\n2, WEB \n3,gopher\n4,-\n5,\n6,80.0\n")
    rows = read(path, Input("service", ("web", "dns", "80")))
    assert rows == [[1], [0], [-1], [None], [None], [2]]


def test_categories_keep_their_codes_among_thousands_of_unseen_ones(save, monkeypatch):
    monkeypatch.setattr("vedette.sources.tables.formats.text.BLOCK_BYTES", 50_000)
    path = save("a,service\n" + "".join(f"1,{n:0200}\n1,dns\n" for n in range(2000)))
    assert read(path, Input("service", ("web", "dns"))) == [[-1], [1]] * 2000


def test_a_protocols_number_is_its_name(save):
    path = save("a,Protocol\n1,6\n1,UDP\n1,17.0\n")
    assert read(path, Input("protocol", ("tcp", "udp"))) == [[0], [1], [1]]
