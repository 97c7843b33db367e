"""Generated captures, flow logs and flight logs."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness.bench import Bench
from benchmarks.harness.timing import command
from vedette.simulate import pcap, simulate_flows

RECORDS = {
    "network": (5_000, 500_000, 5_000_000),
    "avtp": (2_000, 200_000, 2_000_000),
    "uav": (300, 10_000, 100_000),
}
NOUNS = {"network": "packets", "avtp": "frames", "uav": "samples"}
_FLOOD_PER_S, _FLOOD_BATCH = 1_000_000, 100_000
_SYN_TO_PORT_80 = bytes.fromhex(
    "020000000001 020000000002 0800"
    "4500 0028 0000 0000 40 06 0000 00000000 0a000001"
    "0000 0050 00000000 00000000 5002 0400 0000 0000 000000000000"
)
_SOURCE_ADDRESS, _SOURCE_PORT = slice(26, 30), slice(34, 36)
_ETHERNET_BYTES, _HEADER_BYTES = 14, 40
# For each of Zeek's states: its history, and Suricata's flags to the server and to the client.
_STATES = {
    "SF": ("ShADadFf", "1b", "1b"),
    "S1": ("ShADad", "1a", "1a"),
    "S0": ("S", "02", "00"),
    "REJ": ("Sr", "02", "14"),
    "RSTO": ("ShADadR", "1e", "1a"),
}


def simulated(bench: Bench, kind: str, records: int, suffix: str = "pcap") -> Path:
    words = "simulate", kind, "--records", records, "--seed", bench.seed
    return bench.kept(f"{kind}-{records}.{suffix}", lambda path: command(*words, "-o", path)())


def flood(bench: Bench, packets: int) -> Path:
    """Spoofed SYNs, each a flow of its own."""

    def write(path: Path) -> None:
        draw, count = np.random.default_rng(bench.seed).integers, _FLOOD_BATCH
        frames = np.tile(np.frombuffer(_SYN_TO_PORT_80, np.uint8), (count, 1))
        with path.open("wb") as file:
            pcap.write_header(file)
            for first in range(0, packets, count):
                frames[:, _SOURCE_ADDRESS] = draw([11, 0, 0, 1], [127, 256, 256, 255], (count, 4))
                frames[:, _SOURCE_PORT] = draw([4, 0], 256, (count, 2))
                offsets_us = np.arange(first, first + count) * 10**6 // _FLOOD_PER_S
                pcap.write_frames(file, 1_700_000_000 * 10**6 + offsets_us, frames)

    return bench.kept(f"flood-{packets}.pcap", write)


def _of_state(position: int) -> pl.Expr:
    return pl.col("state").replace_strict({name: each[position] for name, each in _STATES.items()})


def _ip_bytes(side: str) -> pl.Expr:
    return pl.col(f"{side}_bytes") + _HEADER_BYTES * pl.col(f"{side}_packets")


def write_zeek(path: Path, flows: int, seed: int) -> None:
    fields = {"ts": "timestamp", "uid": pl.format("C{}", pl.row_index().hash())}
    fields |= {"id.orig_h": "src_ip", "id.orig_p": "src_port"}
    fields |= {"id.resp_h": "dst_ip", "id.resp_p": "dst_port", "proto": "protocol"}
    fields |= {"duration": "duration", "conn_state": "state", "history": _of_state(0)}
    for end, side in ("orig", "src"), ("resp", "dst"):
        fields |= {f"{end}_bytes": f"{side}_bytes", f"{end}_pkts": f"{side}_packets"}
        fields[f"{end}_ip_bytes"] = _ip_bytes(side)
    with path.open("wb") as file:
        file.write(
            "\t".join(["#separator \\x09\n#path", "conn\n#fields", *fields]).encode() + b"\n"
        )
        rows = simulate_flows(flows, seed).select(**fields)
        rows.write_csv(file, separator="\t", include_header=False, float_precision=6)


def write_suricata(path: Path, flows: int, seed: int) -> None:
    def moment(seconds: pl.Expr) -> pl.Expr:
        return (seconds * 1e6).cast(pl.Datetime("us")).dt.strftime("%FT%T%.6f+0000")

    start_s = pl.col("timestamp")
    flow = {"start": moment(start_s), "end": moment(start_s + pl.col("duration"))}
    for way, side in ("toserver", "src"), ("toclient", "dst"):
        flow[f"pkts_{way}"] = packets = pl.col(f"{side}_packets")
        flow[f"bytes_{way}"] = _ip_bytes(side) + _ETHERNET_BYTES * packets
    simulate_flows(flows, seed).select(
        timestamp=flow["end"],
        flow_id=pl.row_index(),
        event_type=pl.lit("flow"),
        src_ip="src_ip",
        src_port="src_port",
        dest_ip="dst_ip",
        dest_port="dst_port",
        proto=pl.col("protocol").str.to_uppercase(),
        flow=pl.struct(**flow),
        tcp=pl.struct(tcp_flags_ts=_of_state(1), tcp_flags_tc=_of_state(2)),
    ).write_ndjson(path)
