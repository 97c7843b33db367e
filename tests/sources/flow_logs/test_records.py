import gzip
import json
import lzma
import random
import re
import tracemalloc
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from threading import Event

import numpy as np
import pytest

from tests.sources.flow_logs.samples import (
    CONN,
    START_S,
    START_US,
    conn,
    event,
    header,
    objects,
    read,
    rows,
    tsv,
)
from vedette.errors import VedetteError
from vedette.sources.flow_logs import is_flow_log
from vedette.sources.flow_logs.lines import read_lines
from vedette.sources.flow_logs.order import Sorter
from vedette.sources.inputs import in_memory
from vedette.sources.network.layout import (
    CLOSED,
    FIRST_LOOK,
    FLOW,
    FROM_LOG,
    ODD_FLAGS,
    OPENS_AS_REPLY,
    OPENS_WITH_SYN,
    PROGRESSED,
    REFUSED,
    TO_GROUP,
)
from vedette.sources.network.traffic import read_looks as metered_looks
from vedette.sources.places import address_text, address_words
from vedette.sources.reading import Reading

WHOLE = OPENS_WITH_SYN | PROGRESSED | CLOSED
PLAIN = {name: value for name, value in CONN.items() if not name.startswith("id.")}
IDS = {name[3:]: value for name, value in CONN.items() if name.startswith("id.")}
FORMS = {
    "tsv": tsv(CONN),
    "json": objects(CONN),
    "iso": objects(conn(ts="2023-11-14T22:13:20.250000Z")),
    "zeek-cut -d": tsv(conn(ts="2023-11-14T23:13:20.25+0100")),
    "milliseconds": objects(conn(ts=START_S * 1000 + 250)),
    "renamed": tsv(CONN).replace("id.", "id_"),
    "renamed json": objects(CONN).replace("id.", "id_"),
    "nested": objects(PLAIN | {"id": IDS}),
    "reordered": tsv(dict(reversed(CONN.items()))),
    "labelled": tsv(CONN | {"tunnel_parents   label": "-   Benign"}),
    "windows": tsv(CONN).replace("\n", "\r\n").encode("utf-16"),
    "mark, no last newline": objects(CONN).strip().encode("utf-8-sig"),
    "mark before the fields": ("#fields" + tsv(CONN).partition("#fields")[2]).encode("utf-8-sig"),
    "gz": gzip.compress(tsv(CONN).encode()),
    "after dns": objects({"ts": 1, "id.orig_h": "::1", "query": "a"}, CONN),
}


def ends(look):
    src, dst = (address_text(look[f"{e}_high"], look[f"{e}_low"]) for e in ("src", "dst"))
    return src, look["src_port"], dst, look["dst_port"], look["protocol"]


def probe(history, state, out=1, back=0, size=40):
    totals = {"orig_pkts": out, "orig_ip_bytes": out * size, "orig_bytes": 0}
    totals |= {"resp_pkts": back, "resp_ip_bytes": back * 40, "resp_bytes": 0}
    return conn(history=history, conn_state=state, **totals)


@pytest.mark.parametrize("form", FORMS)
def test_a_short_flow_is_one_look_in_every_form_of_the_log(form):
    (look,) = read(FORMS[form])
    assert ends(look) == ("10.0.0.1", 40_000, "10.0.0.2", 80, 6)
    times = [look[name] - START_US for name in ("first_us", "time_us", "look_clock_us")]
    assert times == [250_000, 375_000, 750_000]
    assert (look["traits"], look["new_traits"]) == (WHOLE | FROM_LOG, WHOLE | FROM_LOG | FIRST_LOOK)
    assert [*look["packets"], *look["ip_bytes"], *look["payload_bytes"]] == [
        5,
        4,
        368,
        1116,
        100,
        900,
    ]
    assert [*look["new_packets"], *look["new_payload_bytes"]] == [5, 4, 100, 900]


def test_suricata_s_link_headers_and_tags_are_taken_off():
    tagged = event(None, (1, 1), (18 + 28 + 30, 18 + 28 + 70), proto="UDP", vlan=[5])
    tcp, udp = read(
        objects({"timestamp": event()["timestamp"], "event_type": "dns"}, event(), tagged)
    )
    assert (tcp["first_us"] - START_US, tcp["duration_us"]) == (250_000, 125_000)
    assert [*tcp["ip_bytes"], *tcp["wire_bytes"]] == [368, 1116, 438, 1172]
    assert [*udp["payload_bytes"], udp["traits"]] == [30, 70, PROGRESSED | FROM_LOG]


def test_traits_follow_from_zeek_s_history_or_state():
    cases = [
        (probe("S", "S0"), OPENS_WITH_SYN),
        (probe("Sr", "REJ", back=1), OPENS_WITH_SYN | REFUSED),
        (probe(None, "REJ", back=1), OPENS_WITH_SYN | REFUSED),
        (probe("ShR", "RSTO", 2, 1), OPENS_WITH_SYN),  # a half-open scan of an open port
        (probe("ShAR", "RSTO", 3, 1), WHOLE),
        (probe("ShA", "S1", 2, 1), OPENS_WITH_SYN | PROGRESSED),
        (probe("SAD", "S0", 3), OPENS_WITH_SYN | PROGRESSED),  # one way only
        (probe("Fr", "RSTRH", back=1), ODD_FLAGS | REFUSED),
        (probe("F", "SH", size=52), 0),  # a stray FIN of a real connection
        (probe(None, "OTH"), ODD_FLAGS),
        (probe("Ar", "RSTRH", back=1), REFUSED),
        (probe("R", "RSTOS0"), OPENS_AS_REPLY),
        (probe("Sr", "REJ", back=1) | {"orig_bytes": 4_000_000_000}, OPENS_WITH_SYN | REFUSED),
        (conn(history="DadA", conn_state="OTH"), PROGRESSED),
        (probe("D", "S0") | {"proto": "udp", "id.resp_h": "239.255.255.250"}, TO_GROUP),
    ]
    looks = read(tsv(*(record for record, _ in cases)))
    assert list(looks["traits"] & ~FROM_LOG) == [traits for _, traits in cases]


def test_traits_follow_from_suricata_s_flags():
    cases = [
        (("02", "00"), (1, 0), OPENS_WITH_SYN),
        (("02", "14"), (1, 1), OPENS_WITH_SYN | REFUSED),
        (("06", "12"), (2, 1), OPENS_WITH_SYN),
        (("16", "12"), (3, 1), WHOLE),
        (("1a", "00"), (5, 0), OPENS_WITH_SYN | PROGRESSED),
        (("29", "14"), (1, 1), ODD_FLAGS | REFUSED),
        (("00", "12"), (0, 1), OPENS_AS_REPLY),
        (("00", "00"), (1, 0), 0),
    ]
    looks = read(objects(*(event(flags, n, (60 * n[0], 60 * n[1])) for flags, n, _ in cases)))
    assert list(looks["traits"] & ~FROM_LOG) == [traits for *_, traits in cases]


def test_the_opener_of_a_flipped_connection_is_who_spoke_first():
    reflected = probe("^d", "SHR", 0, 1) | {"proto": "udp", "id.resp_p": 123, "resp_bytes": 12}
    (look,) = read(tsv(reflected))
    assert ends(look) == ("10.0.0.2", 123, "10.0.0.1", 40_000, 17)
    assert [*look["packets"], *look["payload_bytes"], look["traits"]] == [1, 0, 12, 0, FROM_LOG]


def test_icmp_has_its_type_and_code_for_ports():
    echo = conn("2001:db8::1", "ff02::1", (128, 129), proto="icmp", history=None, conn_state="OTH")
    unreachable = probe(None, "OTH") | {"proto": "icmp", "id.orig_p": 3, "id.resp_p": 3}
    ping = event(None, proto="ICMP", icmp_type=8, icmp_code=0, src_port=None, dest_port=None)
    looks = read(objects(echo, unreachable, ping))
    assert list(map(ends, looks)) == [
        ("2001:db8::1", 128, "ff02::1", 0, 58),
        ("10.0.0.1", 3, "10.0.0.2", 3, 1),
        ("10.0.0.1", 8, "10.0.0.2", 0, 1),
    ]
    assert list(looks["traits"] & ~FROM_LOG) == [PROGRESSED | TO_GROUP, OPENS_AS_REPLY, PROGRESSED]


def test_a_busy_flow_is_looked_at_as_it_goes_and_a_slow_one_at_each_end():
    busy = read(tsv(conn(duration=100, orig_pkts=2000, orig_ip_bytes=280_000, orig_bytes=200_000)))
    assert list(busy["look_clock_us"] - busy["first_us"]) == [
        *range(500_000, 5 * 10**6, 500_000),
        10**8,
    ]
    assert list(busy["packets"][:, 0]) == [*range(10, 100, 10), 2000]
    assert {*busy["new_packets"][:, 0], *busy["new_payload_bytes"][:, 0]} == {10, 1000}
    assert list(busy["is_waiting"]) == [1] * 9 + [0]
    first, last = read(tsv(conn(duration=100)))
    assert [*first["new_packets"], *last["new_packets"], *last["packets"]] == [1, 1, 1, 0, 5, 4]
    assert first["new_traits"] == FIRST_LOOK | FROM_LOG | OPENS_WITH_SYN | PROGRESSED
    assert (last["new_traits"], last["traits"]) == (CLOSED, WHOLE | FROM_LOG)


def test_looks_come_in_order_within_the_horizon_and_none_is_lost():
    looks = np.zeros(5000, FLOW)
    looks["number"] = np.arange(5000)
    looks["look_clock_us"] = (looks["number"] - np.random.default_rng(0).integers(0, 90, 5000)) // 3
    sorter = Sorter(horizon=100)
    given = [batch for part in np.array_split(looks, 7) for batch in sorter.add(part)]
    assert sum(map(len, given)) >= 5000 - 125
    numbers = np.concatenate([*given, *sorter.flush()])["number"]
    assert list(numbers) == list(np.argsort(looks["look_clock_us"], kind="stable"))


def test_rotated_logs_share_a_clock_and_an_earlier_log_is_put_after_them():
    looks = read(*(tsv(conn(ts=START_S + later)) for later in (0, 10, -5000)))
    assert list(looks["first_us"] // 10**6 - START_S) == [0, 10, -5000]
    assert list(looks["look_clock_us"] // 10**6 - START_S) == [0, 10, 10 + 86_400]
    assert list(looks["number"]) == [1, 2, 3]


def test_each_header_of_joined_logs_holds_for_its_own_lines(caplog):
    counts, dns = Counter(), tsv({"ts": 1, "id.orig_h": "::1", "query": "a"})
    looks = read(tsv(CONN) + dns + FORMS["reordered"], dns, counts=counts)
    assert list(looks["dst_port"]) == [80, 80]
    assert counts == {"flows": 2, "other_events": 1}


@pytest.mark.parametrize(("start", "write"), [(header(), rows), ("", objects)], ids=["tsv", "json"])
def test_bad_lines_are_counted_by_cause_and_the_first_is_named(start, write, caplog):
    good, counts = write(CONN), Counter()
    bad = [conn("10.0.0.256"), conn(ts="soon"), conn(ports=(1, 70_000)), conn(orig_pkts=-1)]
    bad.append(conn(proto="tcp?"))
    text = start + good + "\n" + write(*bad) + good[:60] + "\n" + good[:60] + good + "\0" * 9 + good
    assert len(read(text.encode() + b"\xff\xfe\n", counts=counts)) == 2
    causes = {"address": 1, "time": 1, "port": 1, "count": 1, "protocol": 1, "form": 3}
    assert +counts == {"flows": 2} | {f"malformed_log_{cause}": n for cause, n in causes.items()}
    assert caplog.messages == [
        f"log1, line {start.count(chr(10)) + 3}: has an unreadable address; bad lines are skipped"
    ]


def test_addresses_are_read_as_the_standard_library_reads_them():
    rng, counts = random.Random(2), Counter()
    parts = ["", "", "0", "1", "fF", "abcd", "abcd", "12345", "g", "1.2.3.4", "1.2.3", "1.2.3.256"]
    texts = {":".join(rng.choices(parts, k=rng.randrange(1, 6))) for _ in range(3000)}
    texts |= {":".join(rng.choices(parts[1:10], k=rng.randrange(6, 11))) for _ in range(20_000)}
    valid = {}
    for text in (texts := sorted(texts)):
        with suppress(ValueError):
            valid[text] = address_words(text)
    looks = read(objects(*map(conn, texts)), counts=counts)
    assert looks[["src_high", "src_low"]].tolist() == [*valid.values()]
    assert len(valid) > 100 < counts["malformed_log_address"]


def test_times_are_read_as_the_standard_library_reads_them():
    days = ["1970-01-02", "2024-02-29", "2023-02-29", "2100-12-31", "2023-13-01", "2023-04-00"]
    clocks = ["T00:00:00", " 23:59:59.5", "T01:02:03.123456789", "T24:00:01", "T01:60:00", "T1:2:3"]
    zones = ["", "Z", "+01", "-0230", "+05:45", "+1", "01", "+24:00", "ZZ"]
    valid = []
    for text in (texts := [*map("".join, product(days, clocks, zones))]):
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            valid.append(round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6))
    looks = read(objects(*(conn(ts=text) for text in texts)))
    assert sorted(looks["first_us"]) == sorted(valid)


def test_only_a_flow_s_own_fields_count_whatever_its_strings_and_inner_objects_hold():
    tricky = event(note='"},"src_port":1,\\', tunnel={"src_ip": "::9", "flow": {"start": 1}})
    tricky["flow"]["bypassed"] = {"pkts_toserver": 9}
    tricky["list"] = [{"dest_port": 2}, [[[None]]], "dest_port"]
    spaced = json.dumps(tricky, separators=(" , ", " : "))
    plain, found = read(objects(event()) + spaced)
    found["number"] = plain["number"]
    assert found == plain


def test_a_line_over_the_limit_is_skipped_and_not_held(tmp_path, caplog):
    def padded(size_bytes):
        line = objects(conn(uid="x"))
        return line.replace('"x"', '"x' + "x" * (size_bytes + 1 - len(line)) + '"')

    limit, counts = 8 * 2**20, Counter()
    assert len(read(objects(CONN) + padded(limit) + padded(limit + 1), counts=counts)) == 2
    assert +counts == {"flows": 2, "malformed_log_length": 1}
    assert "line 3: is over the limit of 8 MiB" in caplog.text
    (path := tmp_path / "conn.log").write_bytes(header().encode() + b"x" * 8 * limit)
    tracemalloc.start()
    held = [len(lines.data) for lines in read_lines(*Reading.of(path).streams, Event())]
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert limit < max(held) < peak_bytes < 3 * limit


def test_a_damaged_log_does_not_hide_the_next():
    counts = Counter()
    with pytest.raises(VedetteError, match="log1: is damaged or cut short"):
        read(gzip.compress((header() + rows(CONN) * 999).encode())[:-8], tsv(CONN), counts=counts)
    assert counts["flows"] == 1000


def test_a_log_with_no_readable_flow_is_an_error():
    with pytest.raises(VedetteError, match="log1, line 5: has an unreadable time, and no line"):
        read(tsv(conn(ts="XXXXXXXXXX.XXXXXX")))


def test_a_compressed_log_that_is_cut_short_gives_its_flows_and_then_says_so():
    counts, packed = Counter(), gzip.compress(tsv(*(conn(ts=n * n) for n in range(3000))).encode())
    with pytest.raises(VedetteError, match="log1: is damaged or cut short"):
        read(packed[:-200], counts=counts)
    assert 2500 < counts["flows"] < 3000


@pytest.mark.parametrize("text", [tsv(CONN), objects(CONN), objects(event())], ids=range(3))
def test_mangled_lines_are_each_read_or_counted(text):
    rng, (*start, line), counts = random.Random(1), text.splitlines(), Counter()
    values = ["-1", "1e400", "9" * 30, "9" * 15, "NaN", "[[]]", "{}", "null", '"é"', "0", "true"]

    def mangled():
        spot = rng.choice(list(re.finditer(r'"[^"]*"(?!:)|[\w.]+', line)))
        return line[: spot.start()] + rng.choice(values) + line[spot.end() :]

    looks = read("\n".join([*start, line, *(mangled() for _ in range(250))]), counts=counts)
    assert counts.total() == 251
    assert (looks["new_packets"].sum(axis=1) > 0).all()
    assert (looks["look_clock_us"] >= looks["first_us"]).all()
    assert (looks["payload_bytes"] >= 0).all()


@pytest.mark.parametrize("text", [tsv(CONN), objects(CONN), objects(event())], ids=range(3))
def test_a_line_cut_anywhere_is_read_within_its_bounds_and_an_object_is_then_refused(text):
    (*start, line), counts = text.splitlines(), Counter()
    cuts = [line[:size] + end for size in range(1, len(line) - 1) for end in ("", "\\", '"')]
    read("\n".join([*start, line, *cuts]), counts=counts)
    assert counts.total() == 1 + len(cuts)
    assert start or counts["malformed_log_form"] == len(cuts)


@pytest.mark.parametrize(
    "text",
    ["", "a,b\n1,2\n", header(["ts", "id.orig_h", "query"]), '{"timestamp":1,"event_type":"x"}\n'],
)
def test_other_text_is_no_flow_log(text):
    assert not is_flow_log(in_memory("x", text.encode()))


def test_real_logs_give_every_flow(shared):
    for path in (shared / "captures/reference-flows/logs").iterdir():
        lines = (lzma.decompress if path.suffix == ".xz" else bytes)(path.read_bytes()).splitlines()
        flows = [r for r in map(json.loads, lines) if r.get("event_type", "flow") == "flow"]
        packets = sum(n for r in flows for key, n in r.get("flow", r).items() if "pkts" in key)
        looks = read(*Reading.of(path).streams)
        assert (np.diff(looks["look_clock_us"]) >= 0).all()
        last = looks[looks["is_waiting"] == 0]
        assert (len(last), last["packets"].sum()) == (len(flows), packets)


@pytest.mark.parametrize("name", ["wikipedia", "ftp-ipv4", "mixed-vlan-mpls", "radiotap"])
def test_zeek_s_log_and_its_capture_give_the_same_traits(shared, name):
    def last_states(looks):
        return {ends(look): (look["traits"] & ~FROM_LOG, *look["packets"]) for look in looks}

    folder = shared / "captures/reference-flows/zeek"
    logged = last_states(read((folder / f"{name}.conn.log").read_text().replace("X", "1")))
    batches = metered_looks(Reading.of(folder / f"{name}.pcap"), Event(), Counter())
    metered = last_states(np.concatenate([batch.flows for batch in batches]))
    assert logged == {key: metered.get(key) for key in logged}
