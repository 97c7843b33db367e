import numpy as np
import polars as pl
import pytest

from tests.sources.reading import dataset, input_names
from vedette.errors import VedetteError

ROWS = 200
RANDOM = np.random.default_rng(0)
IS_ATTACK = RANDOM.integers(0, 2, ROWS)
NOISE = RANDOM.random(ROWS)
CODES = RANDOM.integers(0, 60, ROWS)
SORTED = np.sort(RANDOM.lognormal(9, 2, ROWS)).round()


def table(**columns):
    return pl.DataFrame({"x": NOISE, **columns, "label": np.where(IS_ATTACK, "dos", "normal")})


LEAKS = [
    ("Unnamed: 0", CODES, "row number"),
    ("__index_level_0__", CODES, "row number"),
    ("index", CODES, "row number"),
    ("k", RANDOM.permutation(ROWS), "row number"),
    ("k", np.arange(ROWS) * 10, "row number"),
    ("Flow ID", CODES, "identifier"),
    ("hash", [f"{code:x}z" for code in CODES], "identifier"),
    ("ticket_id", RANDOM.integers(0, 10**6, ROWS), "identifier"),
    ("token", [f"t{n}" for n in range(ROWS)], "identifier"),
    ("src_ip", CODES, "address"),
    ("source", [f"pc{code}" for code in CODES], "address"),
    ("peer", [f"10.0.0.{code}" for code in CODES], "address"),
    ("peer", [f"aa:bb:cc:dd:ee:{code:02x}" for code in CODES], "address"),
    ("peer", [f"10.0.0.{code % 4}:{80 + code % 3}" for code in CODES], "address"),
    ("peerIp", 3_232_235_777 + CODES, "address"),
    ("Client", [f"pc{code}" for code in CODES], "address"),
    ("tcp.srcport", CODES, "source port"),
    ("Timestamp", NOISE, "timestamp"),
    ("t", SORTED, "timestamp"),
    ("k", 1.7e9 + CODES * 3600, "timestamp"),
    ("k", 1.7e12 + CODES * 3.6e6, "timestamp"),
    ("seen", np.where(CODES > 5, 9e8 + CODES * 3600, 0), "timestamp"),
    ("k", [f"2024-03-{code % 9 + 1:02}" for code in CODES], "timestamp"),
    ("k", [f"{code % 9 + 1} Mar 2024" for code in CODES], "timestamp"),
    ("attack", IS_ATTACK, "another label"),
    ("label_encoded", IS_ATTACK, "another label"),
    ("scenario", np.where(IS_ATTACK, "lab 2", "lab 1"), "gives the label away"),
    ("tool", np.where(IS_ATTACK, "hping", ""), "gives the label away"),
    ("code", IS_ATTACK * (1 + CODES % 3), "gives the label away"),
    ("k", np.ones(ROWS), "constant"),
    ("k", np.full(ROWS, np.nan), "empty"),
]
FEATURES = [
    ("sent_bytes", SORTED),
    ("duration", np.arange(ROWS) / 10),
    ("bytes", 1.7e9 + CODES * 3600),
    ("k", 1e9 + CODES * 3600),
    ("hash", np.where(CODES % 2, "md5", "sha1")),
    ("source", np.where(CODES % 2, "lan", "wan")),
    ("server", np.where(CODES % 2, "nginx", "apache")),
    ("index", NOISE**2),
    ("ip", CODES % 2),
    ("peer_ip_num", CODES),
    ("sentBytes", 1.7e9 + CODES * 3600),
    ("can_id", CODES),
    ("label_count", CODES),
    ("flow_label", CODES),
    ("time_since_last_seen", NOISE**2),
    ("version", np.where(CODES % 2, "1.2.3", "1.0.1")),
    ("k", IS_ATTACK * 100 + CODES),
]


@pytest.mark.parametrize(("name", "values", "reason"), LEAKS)
def test_a_leak_is_dropped_with_its_reason(save, name, values, reason):
    assert dataset(save(table(**{name: values}).write_csv())).dropped == ((name, reason),)


@pytest.mark.parametrize(("name", "values"), FEATURES)
def test_a_feature_that_looks_like_a_leak_is_kept(save, notes, name, values):
    assert input_names(dataset(save(table(**{name: values}).write_csv()))) == ["x", name]
    assert not notes.text


@pytest.mark.parametrize(
    ("name", "values", "warning"),
    [
        ("k", SORTED, "the rows are in order of 'k'"),
        ("ttl", np.where(IS_ATTACK, 255, 64), "'ttl' alone tells the classes apart"),
        ("load", [f"{code}%" for code in CODES], "'load' holds numbers with a unit"),
    ],
)
def test_a_column_in_doubt_is_kept_with_a_warning(notes, name, values, warning):
    assert input_names(dataset(table(**{name: values}))) == ["x", name]
    assert warning in notes.text


def test_a_counter_is_known_from_a_sample_of_the_rows(monkeypatch):
    monkeypatch.setattr("vedette.sources.tables.survey.SAMPLE_ROWS", 50)
    assert dataset(table(k=np.arange(ROWS) * 10)).dropped == (("k", "row number"),)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"keep": ("SPORT",)}, ["x", "sport", "y2"]),
        ({"drop": ("x",)}, ["y2"]),
        ({"features": ("sport",)}, ["sport"]),
    ],
)
def test_options_override_what_is_dropped(options, names):
    assert input_names(dataset(table(sport=CODES, y2=CODES), **options)) == names


def test_a_table_with_nothing_left_says_why():
    with pytest.raises(VedetteError, match=r"no column is left.*sport \(source port\)"):
        dataset(table(sport=CODES), drop=("x",))


@pytest.mark.parametrize("label", [None, "label"])
def test_a_spreadsheets_blank_columns_are_empty_and_its_index_a_row_number(save, label):
    data = dataset(save(",a,b,label,,\n0,5,1,normal,,\n1,7,2,dos,,\n"), label=label)
    assert [reason for _, reason in data.dropped] == ["row number", "empty", "empty"]
