import pytest

from vedette.graph import Input
from vedette.sources.tables import open_tables, read_records

NEW_YEAR_US = 1_704_067_200_000_000  # 2024-01-01, UTC


def context(path):
    batches = read_records(open_tables(path), [Input("a")], lambda r: r.context, context=True)
    return next(batches).row(0, named=True)


def test_addresses_ports_and_protocol_are_found_by_name(save):
    path = save("a,Src IP,sport,daddr,Dst Port,proto\n1,10.0.0.1,0xc0a8,FE80::1,80.0,6\n")
    assert list(context(path).values()) == [None, "10.0.0.1", 49320, "fe80::1", 80, "tcp"]


@pytest.mark.parametrize(
    ("text", "time_us"),
    [
        ("1704067200.5", NEW_YEAR_US + 500_000),
        ("1704067200000", NEW_YEAR_US),
        ("2024-01-01 00:00:00", NEW_YEAR_US),
        ("2024-01-01T01:00:00+01:00", NEW_YEAR_US),
        ("01/02/2024 00:00", None),
        ("12.5", None),
    ],
)
def test_a_time_is_read_only_where_it_is_beyond_doubt(save, text, time_us):
    assert context(save(f"a,timestamp\n1,{text}\n"))["time_us"] == time_us


def test_cic_dates_have_the_day_first(save):
    path = save("a,Flow Duration,Flow Bytes/s,Flow IAT Mean,Timestamp\n1,1,1,1,02/01/2024 00:00\n")
    assert context(path)["time_us"] == NEW_YEAR_US + 86_400_000_000
