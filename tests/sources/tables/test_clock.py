import polars as pl
import pytest

from vedette.graph import Input
from vedette.sources.tables import open_tables, read_records

NEW_YEAR_US = 1_704_067_200_000_000  # 2024-01-01, UTC
JULY_3_US = 1_499_040_000_000_000  # 2017
HOUR_US = 3_600_000_000
DAY_US = 24 * HOUR_US
CIC = "a,Flow Duration,Flow Bytes/s,Flow IAT Mean,Timestamp\n"


def times(path):
    batches = read_records(open_tables(path), [Input("a")], lambda r: r.context, context=True)
    return pl.concat(batches)["time_us"].to_list()


@pytest.mark.parametrize(
    ("text", "after_new_year_us"),
    [
        ("1704067200.5", 500_000),
        ("1704067200000", 0),
        ("2024-01-01", 0),
        ("2024/01/01 00:00:00,25", 250_000),
        ("2024-01-01T01:00:00+01:00", 0),
        ("2024-01-01T00:00:00.000000-0100", HOUR_US),
        ("2024-01-01T02:00Z", 2 * HOUR_US),
        ("2024-01-01 13:00:00 UTC", 13 * HOUR_US),
        ("2024-01-01 00:00:00 +0000 UTC", 0),
        ("02.01.2024 13:00", DAY_US + 13 * HOUR_US),
        ("1/1/2024 1:00:00 PM", 13 * HOUR_US),
        ("1/13/2024 12:00 AM", 12 * DAY_US),
        ("Jan  2, 2024 00:00:00.000001000 UTC", DAY_US + 1),
        ("Tue, 02 Jan 2024 00:00:00 GMT", DAY_US),
    ],
)
def test_times_are_read_as_people_write_them(save, notes, text, after_new_year_us):
    assert times(save(f'a,time\n1,"{text}"\n2,-\n')) == [NEW_YEAR_US + after_new_year_us, None]
    assert not notes.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024 00:00", "could be day or month first"),
        ("12.5", "cannot be read"),
        ("17/07/03 10:00", "cannot be read"),
        ("2024-02-30", "cannot be read"),
        ("2024-01-01 00:00:00 CST", "cannot be read"),
    ],
)
def test_a_time_in_doubt_is_left_out_with_one_warning(save, notes, small_blocks, text, cause):
    assert times(save("a,time\n" + f"1,{text}\n" * 200)) == [None] * 200
    (warning,) = notes.messages
    assert cause in warning


@pytest.mark.parametrize(("proof", "days"), [("13/01/2024", 31), ("01/13/2024", 1)])
def test_the_last_row_can_settle_the_order_for_all(save, notes, small_blocks, proof, days):
    path = save(CIC + "1,1,1,1,01/02/2024 00:00\n" * 100 + f"1,1,1,1,{proof} 00:00\n")
    assert times(path) == [NEW_YEAR_US + days * DAY_US] * 100 + [NEW_YEAR_US + 12 * DAY_US]
    assert not notes.text


@pytest.mark.parametrize("day", ["03/07/2017", "07/03/2017", "7/3/2017"])
def test_cics_days_of_recording_settle_the_order(save, notes, day):
    assert times(save(f"{CIC}1,1,1,1,{day} 9:00\n")) == [JULY_3_US + 9 * HOUR_US]
    assert not notes.text


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        ("3/7/2017 3:30", 15.5),
        ("03/07/2017 01:00:00", 13),
        ("03/07/2017 12:00:00", 12),
        ("03/07/2017 03:00:00 AM", 3),
        ("2017-07-03 03:00:00", 3),
        ("13/07/2017 3:00", 243),  # after the recording, so someone else's
    ],
)
def test_cics_afternoons_are_on_a_twelve_hour_clock(save, text, hours):
    assert times(save(f"{CIC}1,1,1,1,{text}\n")) == [JULY_3_US + hours * HOUR_US]


def test_other_cic_dates_have_the_day_first_with_a_warning(save, notes):
    assert times(save(CIC + "1,1,1,1,02/01/2024 00:00\n")) == [NEW_YEAR_US + DAY_US]
    assert "the day is taken to come first" in notes.text


@pytest.mark.parametrize(
    "text",
    [
        "a,date,time\n1,1-Jan-24,01:00:00\n",
        "a,frame.time_relative,frame.time_epoch\n1,0.5,1704070800\n",
        "a,Time,k\n1,0.5,2024-01-01 01:00\n",
        '{"a":1,"timestamp":"2024-01-01T09:00:00","flow":{"start":"2024-01-01T01:00:00"}}\n',
        '{"a":1,"seen":1704070800}\n',
    ],
)
def test_the_time_comes_from_the_columns_that_tell_it_best(save, text):
    assert times(save(text)) == [NEW_YEAR_US + HOUR_US]
