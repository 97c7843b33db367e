"""The sensor's memory over a billion packets, which never touch a disk.

One round of traffic is made, and piped in again and again, each time later and between other hosts.
Its three attacks open incidents that end in the next round. One connection lasts throughout.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Table
from vedette.simulate.pcap import write_header

ROUND_PACKETS, ROUND_S, START_S = 1_000_000, 400, 1_700_000_000
CONNECTIONS, CONNECTION_PACKETS, FLOOD_PACKETS, SCAN_PACKETS, SWEEP_PACKETS = (
    22_000, 40, 50_000, 5_000, 250
)  # fmt: skip
STAGES = 10
MOST_GROWTH = 1.1  # of the peak of memory, from the first half of the run to the second
FIN, SYN, PSH, ACK = 1, 2, 8, 16
HOME, AWAY = 0x0A000000, 0x5D000000
# A pcap record of a TCP segment, cut after its headers.
RECORD = np.dtype(
    [
        *((name, "<u4") for name in ("seconds", "microseconds", "captured_bytes", "wire_bytes")),
        *(("macs", "V12"), ("type_and_version", ">u4"), ("ip_bytes", ">u2"), ("fragment", "V5")),
        *(("protocol", "u1"), ("checksum", "V2"), ("src", ">u4"), ("dst", ">u4")),
        *(("src_port", ">u2"), ("dst_port", ">u2"), ("numbers", "V8")),
        *(("offset", "u1"), ("flags", "u1"), ("rest", "V6")),
    ]
)
ETHERNET_BYTES, HEADER_BYTES, PAYLOAD_BYTES = 14, 40, 900


def segments(time_s, src, dst, src_port, dst_port, flags) -> np.ndarray:
    """The arguments are broadcast together."""
    time_s, *fields = map(
        np.ravel, np.broadcast_arrays(time_s, src, dst, src_port, dst_port, flags)
    )
    records = np.zeros(len(time_s), RECORD)
    for name, values in zip(("src", "dst", "src_port", "dst_port", "flags"), fields, strict=True):
        records[name] = values
    records["seconds"], records["microseconds"] = START_S + time_s, time_s % 1 * 1e6
    records["ip_bytes"] = HEADER_BYTES + PAYLOAD_BYTES * (records["flags"] & PSH != 0)
    records["captured_bytes"] = ETHERNET_BYTES + HEADER_BYTES
    records["wire_bytes"] = ETHERNET_BYTES + records["ip_bytes"]
    records["type_and_version"], records["protocol"], records["offset"] = 0x08004500, 6, 0x50
    return records


def exchanges(time_s, client, server, client_port, flags) -> np.ndarray:
    """Along the last axis, the client and the server take turns."""
    turn = np.arange(np.shape(time_s)[-1]) % 2
    ends = (client, server), (server, client), (client_port, 443), (443, client_port)
    return segments(time_s, *(np.where(turn, second, first) for first, second in ends), flags)


def one_round(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Its packets in order, and which of them change hosts from round to round."""

    def each(low: int, high: int) -> np.ndarray:
        return random.integers(low, high, (CONNECTIONS, 1))

    flags = [SYN, SYN | ACK, *[PSH | ACK] * (CONNECTION_PACKETS - 4), FIN | ACK, FIN | ACK]
    times_s = random.uniform(0, ROUND_S - 1, (CONNECTIONS, 1)) + np.linspace(0, 0.8, len(flags))
    spoofed = random.integers([[11 << 24], [1024]], [[127 << 24], [65_536]], (2, FLOOD_PACKETS))
    ports, hosts = np.arange(SCAN_PACKETS), np.arange(SWEEP_PACKETS)
    changing = [
        exchanges(times_s, HOME + each(1, 200), AWAY + each(1, 250), each(32_768, 61_000), flags),
        segments(np.linspace(20, 30, FLOOD_PACKETS), spoofed[0], HOME + 201, spoofed[1], 80, SYN),
        segments(100 + ports / 1000, HOME + 202, HOME + 203, 40_000, 1 + ports, SYN),
        segments(200 + hosts / 100, HOME + 204, HOME + 256 + hosts, 40_000, 445, SYN),
    ]
    count = sum(map(len, changing))
    times_s = np.linspace(0, ROUND_S, ROUND_PACKETS - count, endpoint=False)
    lasting = exchanges(times_s, 0xC0A80001, 0xC0A80002, 50_000, PSH | ACK)
    records = np.concatenate([*changing, lasting], dtype=RECORD)
    order = np.lexsort((records["microseconds"], records["seconds"]))
    return records[order], order < count


def private_bytes(process_id: int) -> int:
    """Memory that no file backs. The kernel keeps no peak of it, so it is sampled."""
    lines = Path(f"/proc/{process_id}/status").read_text().splitlines()
    private = (line for line in lines if line.startswith(("RssAnon", "RssShmem")))
    return 1024 * sum(int(line.split()[1]) for line in private)


def endure(rounds: int, seed: int) -> Table:
    records, changes = one_round(np.random.default_rng(seed))
    output, samples = Path(f"{rounds}.json"), []
    command = [sys.executable, "-m", "vedette", "detect", "-", "-o", output]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": 1 << 20}
    with subprocess.Popen(command, **pipes) as sensor:
        write_header(sensor.stdin)
        for number in range(rounds):
            sensor.stdin.write(records.data)
            samples.append(private_bytes(sensor.pid))
            records["seconds"] += ROUND_S
            moves = changes * np.uint32((number ^ number + 1) << 9)
            records["src"] ^= moves
            records["dst"] ^= moves
        sensor.stdin.close()
        summary = sensor.stderr.read().decode().splitlines()[-1]
        _, status, usage = os.wait4(sensor.pid, 0)

    reports = (json.loads(line)["alert"]["metadata"] for line in output.read_text().splitlines())
    ended = Counter(report["class"][0] for report in reports if report["state"] == ["ended"])
    peaks = np.reshape(samples, (STAGES, -1)).max(axis=1)
    if status or not summary.startswith(f"{rounds * ROUND_PACKETS:,} packets"):
        raise AssertionError(summary)
    if [*ended.values()] != [rounds] * 3:
        raise AssertionError(f"{rounds} rounds of three attacks gave {ended}")
    if peaks.max() > MOST_GROWTH * peaks[: STAGES // 2].max():
        raise AssertionError(f"memory grew: {peaks}")
    return Table(
        f"{summary}, in {usage.ru_utime + usage.ru_stime:.0f} s of CPU",
        ["Share of the run", *(f"{stage / STAGES:.0%}" for stage in range(1, STAGES + 1))],
        [["Peak of private memory, MB", *(round(peak / 1e6) for peak in peaks)]],
    )


def run(bench: Bench) -> Iterator[Table]:
    for rounds in () if bench.prepare else bench.sizes(20, 100, 1000):
        yield endure(rounds, bench.seed)
