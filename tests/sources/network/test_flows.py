import math
from collections import Counter
from ipaddress import ip_address
from threading import Event

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.packets import ACK, PSH, RST, SYN, arp, ethernet, icmp, ip, udp
from tests.sources.flows import CLIENT, SERVER, back, capture, connection, flows_of, out, scan
from vedette import VedetteError
from vedette.cli import run
from vedette.sources.network import by_flow, recent
from vedette.sources.network.features import Describer
from vedette.sources.network.meter import Meter
from vedette.sources.network.traffic import read_looks
from vedette.sources.packets import PACKET
from vedette.sources.reading import Reading


@pytest.fixture
def rows(tmp_path):
    return lambda frames: flows_of(capture(tmp_path / "a.pcap", frames)).rows(named=True)


def test_three_packets_out_and_two_back_count_as_three_and_two(rows):
    (flow,) = rows(
        enumerate([out(PSH | ACK, b"abc"), back(), out(PSH | ACK), back(PSH | ACK), out()])
    )
    assert (flow["out_packets"], flow["in_packets"]) == (3, 2)
    assert (flow["ack_packets"], flow["psh_packets"], flow["syn_packets"]) == (5, 3, 0)
    assert (flow["out_bytes"], flow["out_wire_bytes"], flow["out_payload_bytes"]) == (123, 165, 3)
    assert (flow["duration_s"], flow["mean_gap_s"], flow["gap_deviation_s"]) == (4, 1, 0)
    assert flow["bytes_deviation"] == pytest.approx(np.std([43, 40, 40, 40, 40]))
    assert (flow["src_ip"], flow["src_port"], flow["dst_ip"]) == (CLIENT, 40_000, SERVER)


def test_a_connection_with_its_last_ack_is_one_flow(rows):
    (flow,) = rows(connection(0))
    assert (flow["out_packets"], flow["in_packets"], flow["fin_packets"]) == (5, 4, 2)
    assert flow["progressed"] and flow["closed"] and not flow["refused"]


def test_a_new_syn_on_the_same_ports_opens_a_flow_and_a_repeated_one_does_not(rows):
    refused = [out(SYN, sequence=7), back(RST | ACK)] * 2
    found = rows([*connection(0), *connection(0.1), *((1 + n, f) for n, f in enumerate(refused))])
    assert [(f["out_packets"], f["refused"]) for f in found] == [(5, 0), (5, 0), (2, 1)]


def test_requests_and_replies_pair_up_and_idle_flows_end(rows):
    a, b = "2001:db8::1", "2001:db8::2"
    exchange = [ip(a, b, icmp(128, v6=True)), ip(b, a, icmp(129, v6=True))]
    exchange += arp(CLIENT, SERVER), arp(SERVER, CLIENT, reply=True)
    exchange += ip(CLIENT, SERVER, udp(5000, 53)), ip(SERVER, CLIENT, udp(53, 5000))
    found = rows([(at, ethernet(packet)) for at in (0, 59, 120) for packet in exchange])
    assert [(f["protocol"], f["in_packets"]) for f in found] == [
        (protocol, count) for count in (2, 1) for protocol in ("ipv6-icmp", "arp", "udp")
    ]
    assert found[0]["src_ip"] == a


def test_host_context_counts_distinct_ports_and_fades(rows):
    probes = [*scan(0, range(1, 101), 0), *scan(10, range(1, 51), 0), *scan(20, [200], 0)]
    probes[100:150] = [
        (at, frame.replace(b"\xd9\x03", b"\xd9\x04")) for at, frame in probes[100:150]
    ]
    found = rows([*probes, (30, out(src="10.0.0.9"))])
    assert [f["pair_ports_10s"] for f in found[:100]] == pytest.approx(range(1, 101))
    fade = math.exp(-1)
    assert found[150]["pair_ports_10s"] == pytest.approx(1 + 50 * fade + 50 * fade**2, rel=0.02)
    assert found[150]["pair_flows_10s"] == pytest.approx(1 + 50 * fade + 100 * fade**2, rel=0.02)
    assert (found[150]["src_hosts_100s"], found[150]["pair_stalled_share_100s"]) == pytest.approx(
        (1, 1)
    )
    assert found[151]["dst_sources_100s"] == pytest.approx(1 + math.exp(-0.1), rel=0.02)


def test_a_second_mac_for_an_address_shows_in_the_bindings(rows):
    def claim(mac):
        return ethernet(arp(SERVER, CLIENT, reply=True, sender_mac=f"02:00:00:00:00:{mac}"))

    found = rows([(0, ethernet(arp(CLIENT, SERVER))), (0.01, claim("01")), (5, claim("66"))])
    assert [f["arp_changes_100s"] for f in found] == [0, 1]
    assert (found[1]["src_ip"], found[1]["arp_unasked_10s"]) == (SERVER, 1)
    assert found[1]["arp_rival_age_s"] == pytest.approx(4.99)


@pytest.mark.parametrize("jump", [-3600, -2, -(10**9)])
def test_a_jump_back_in_time_neither_splits_a_flow_nor_runs_it_backwards(rows, jump):
    (flow,) = rows([(0, out()), (1, back()), (1 + jump, out()), (2 + jump, back())])
    assert (flow["out_packets"], flow["duration_s"]) == (2, 2)


def test_two_interleaved_clocks_do_not_wipe_the_context(rows):
    probes = [(at + 3600 * (n % 2), frame) for n, (at, frame) in enumerate(scan(0, range(1, 201)))]
    assert rows(probes)[-1]["pair_ports_100s"] > 190


def test_flows_go_on_into_the_next_file_of_a_rotation_but_context_stays_out_of_an_older_one(
    tmp_path,
):
    first = capture(tmp_path / "1.pcap", scan(0, range(1, 51)))
    later = capture(tmp_path / "2.pcap", scan(1, [99]))
    older = capture(tmp_path / "3.pcap", scan(-500, [99]))
    assert flows_of(first, later)["pair_ports_100s"][-1] > 50
    assert flows_of(first, older)["pair_ports_100s"][-1] == 1


def test_a_capture_without_times_is_refused(tmp_path):
    path = capture(tmp_path / "a.pcap", [(-1_700_000_000, f) for _, f in scan(0, range(300))])
    with pytest.raises(VedetteError, match=r"a\.pcap: its packets have no times"):
        flows_of(path)


def one_packet_flows(first, count):
    packets = np.zeros(count, PACKET)
    packets["time_us"] = packets["src_low"] = np.arange(first, first + count)
    packets["protocol"], packets["tcp_flags"] = 6, SYN
    return packets


def test_a_million_flows_in_a_second_are_all_looked_at_and_evictions_are_counted():
    meter, looked_at = Meter(), 0
    for first in range(0, 1_000_000, 8000):
        looked_at += sum(map(len, meter.add(one_packet_flows(first, 8000))))
    looked_at += sum(map(len, meter.add(flush=True))) + len(meter.take())
    assert looked_at == meter.flows == 1_000_000
    assert 1_000_000 - 2 * 2**17 <= meter.evicted <= 1_000_000 - 2**17


@pytest.mark.parametrize("before", [2**31 - 3, 2**32 - 3])
def test_counts_go_on_past_32_bits_or_stop_there_and_never_wrap(before):
    meter, packets = Meter(), one_packet_flows(0, 11)
    packets["src_low"], packets["tcp_flags"], packets["payload_bytes"] = 1, ACK, 1
    for name in ("flows", "first_waiting", "last_waiting"):
        meter._state[name] = before + 3
    assert not [*meter.add(packets[:1])]
    flows = meter._table[1]
    flow = flows[flows["number"].argmax()]
    flow["packets"][0] = before
    flow["data_packets"][0] = flow["flag_packets"][4] = min(before, 2**31 - 1)
    (look,) = np.concatenate([*meter.add(packets[1:], flush=True), meter.take()])
    assert (look["number"], look["packets"][0]) == (before + 4, before + 10)
    assert look["data_packets"][0] == look["flag_packets"][4] == 2**31 - 1


def all_looks(packets, batch, capacity):
    meter, looks = Meter(capacity), []
    for start in range(0, len(packets), batch):
        looks += [*meter.add(packets[start : start + batch]), meter.take()]
    return np.concatenate([*looks, *meter.add(flush=True), meter.take()])


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([1, 7, 8000]))
def test_any_packets_are_all_counted_whatever_the_batches_and_the_hash(seed, batch):
    random, packets = np.random.default_rng(seed), np.zeros(600, PACKET)
    for name in ("src_low", "dst_low", "src_port", "dst_port", "detail", "traits"):
        packets[name] = random.integers(4, size=600)
    packets["protocol"] = random.choice([1, 6, 6, 17, 58, 256], 600)
    packets["tcp_flags"], packets["ip_bytes"] = random.integers(256, size=(2, 600))
    packets["time_us"] = random.integers(-10_000, 50_000, 600).cumsum()
    packets["time_us"][random.integers(600, size=3)] = random.integers(-(2**63), 2**63 - 1, 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_BOUNDSCHECK", "1")
        looks = all_looks(packets, batch, 16)
        assert looks.tobytes() == all_looks(packets, 600, 16).tobytes()
        rows = Describer(64).rows(looks)[:, :-1]
        assert np.isfinite(rows).all() and (rows == Describer(64).rows(looks)[:, :-1]).all()
    assert looks["new_packets"].sum() == 600


def test_the_table_holds_at_least_its_latest_keys():
    index, entries = recent.new_table(np.dtype([("key", "i8")]), 8)
    keys = np.random.default_rng(0).integers(1, 30, 500).tolist()
    for at, key in enumerate(keys):
        if not recent.has_room(index, 1):
            recent.forget_old(index)
        entry = entries[recent.recall(index, entries, recent.key_of(index, key, 0))]
        assert entry["key"] in ((key,) if key in keys[max(0, at - 8) : at] else (key, 0))
        entry["key"] = key


def test_a_flow_is_looked_at_early_and_while_it_lasts(tmp_path):
    path = capture(tmp_path / "a.pcap", [(n / 10, out(ACK, b"x")) for n in range(100)])
    batches = read_looks(Reading.of(path), Event(), Counter())
    looks = np.concatenate([batch.flows for batch in batches])
    assert looks["packets"][:, 0].tolist() == list(range(5, 101, 5))


def test_a_long_input_gives_each_flow_once(tmp_path, monkeypatch):
    monkeypatch.setattr(by_flow, "_LOOKS_BETWEEN_MERGES", 10)
    frames = [(n, out(ports=(1, 2))) for n in range(5000)] + scan(0, range(5000), 1)
    flows = flows_of(capture(tmp_path / "a.pcap", sorted(frames)))
    assert sorted(flows["flow"]) == list(range(1, 5002))
    assert flows["out_packets"].sum() == 10_000


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_features_command_writes_a_row_for_each_flow(tmp_path, suffix):
    path = capture(tmp_path / "=a\udcff.pcap", [*connection(0), *scan(1, [22])])
    output = tmp_path / f"f.{suffix}"
    assert run(["features", str(path), "-o", str(output)]) == 0
    written = getattr(pl, f"read_{suffix}")(output)
    assert written.select("dst_port", "in_packets").rows() == [(80, 4), (22, 0)]


ZEEK = "wikipedia ftp-ipv4 ssh-ssh dhcp-dhcp http-concurrent-range-requests tcp-http-with-padding"


@pytest.mark.parametrize("name", [*ZEEK.split(), "mixed-vlan-mpls", "pppoe", "q-in-q", "radiotap"])
def test_counts_agree_with_zeek(shared, name):
    folder, theirs = shared / "captures/reference-flows/zeek", []
    for line in (folder / f"{name}.conn.log").read_text().splitlines():
        if line.startswith("#fields"):
            fields = line.replace("id.", "").replace("id_", "").split("\t")[1:]
        elif not line.startswith("#"):
            row = dict(zip(fields, line.split("\t"), strict=True))
            theirs.append(
                sorted(
                    (
                        str(ip_address(row[f"{end}_h"])),
                        int(row[f"{end}_p"]) * (row["proto"] != "icmp"),
                        int(row[f"{end}_pkts"]),
                        int(row[f"{end}_ip_bytes"]),
                    )
                    for end in ("orig", "resp")
                )
            )
    flows = flows_of(*folder.glob(f"{name}.pcap*")).filter(pl.col("protocol") != "arp")
    ours = [
        sorted(
            (
                row[f"{end}_ip"],
                row[f"{end}_port"] * (1 - row["is_icmp"]),
                row[f"{way}_packets"],
                row[f"{way}_bytes"],
            )
            for end, way in (("src", "out"), ("dst", "in"))
        )
        for row in flows.rows(named=True)
    ]
    assert sorted(ours) == sorted(theirs)


@pytest.mark.parametrize(
    "name", ["443-curl", "android", "nest_log_sink", "http_ipv6", "dropbox", "ssh", "modbus"]
)
def test_counts_agree_with_nfstream(shared, name):
    folder = shared / "captures/reference-flows/nfstream"
    theirs = pl.read_csv(folder / f"{name}.csv").select(
        "bidirectional_packets", "bidirectional_bytes"
    )
    flows = flows_of(*folder.glob(f"{name}.pcap*")).filter(pl.col("protocol") != "arp")
    ours = flows.select(
        pl.col("out_packets") + pl.col("in_packets"),
        pl.col("out_wire_bytes") + pl.col("in_wire_bytes"),
    )
    assert ours.sum().row(0) == theirs.sum().row(0)
    if name != "ssh":  # NFStream splits its one connection at a silence of over 120 s
        assert sorted(ours.rows()) == sorted(theirs.rows())


def test_a_flow_that_spans_rotated_files_is_one_row(tmp_path):
    parts = [capture(tmp_path / f"{n}.pcap", [(n, out()), (n + 0.1, back())]) for n in range(4)]
    assert flows_of(*parts).select("out_packets", "in_packets").rows() == [(4, 4)]
