import pytest

from vedette.errors import VedetteError
from vedette.sources.labels import choose_benign, class_key, guess_benign


@pytest.mark.parametrize(
    "spellings",
    [
        ["DoS", " dos ", "DOS.", "ＤｏＳ"],
        ["Web Attack \ufffd XSS", "Web Attack \x96 XSS", "Web Attack - XSS", "web_attack_xss"],
        ["1", "1.0", "1e+0"],
    ],
)
def test_spellings_of_one_label_are_one_class(spellings):
    assert len(set(map(class_key, spellings))) == 1


def test_a_minus_sign_tells_classes_apart():
    assert class_key("-1") != class_key("1")


@pytest.mark.parametrize(
    ("classes", "benign"),
    [
        (["DoS", "BENIGN"], ("BENIGN",)),
        (["normal.", "Background", "abnormal"], ("normal.", "Background")),
        (["Non-Attack", "Attack"], ("Non-Attack",)),
        (["0", "1"], ("0",)),
        (["True", "False"], ("False",)),
        (["0", "1", "2"], ()),
        (["-1", "1"], ()),
    ],
)
def test_benign_classes_are_guessed_only_where_their_names_say_so(classes, benign):
    assert guess_benign(classes) == benign


def test_yes_is_benign_where_the_column_asks_that():
    assert guess_benign(["0", "1"], "is_benign") == ("1",)


def test_a_benign_class_that_is_asked_for_must_exist():
    assert choose_benign(["Web", "normal"], ["web"]) == ("Web",)
    with pytest.raises(VedetteError, match="no class 'mail'; the classes are Web, normal"):
        choose_benign(["Web", "normal"], ["mail"])
