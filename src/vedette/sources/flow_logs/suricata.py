"""Suricata's EVE flow events. Their bytes include link headers, and they do not count payload."""

import polars as pl

from vedette.sources.flow_logs import cells
from vedette.sources.flow_logs.cells import HEADER_BYTES, IS_ICMP, IS_TCP
from vedette.sources.flow_logs.flows import ETHERNET_BYTES, WAYS, as_flows, bit, tcp_outcome
from vedette.sources.network import layout

_SIDES = ("toserver", "toclient")
_TOTALS = [f"{total}_{side}" for total in ("pkts", "bytes") for side in _SIDES]
_PLACES = ("src_ip", "src_port", "dest_ip", "dest_port", "proto", "icmp_type", "icmp_code")
SCHEMA = pl.Struct(
    {
        **dict.fromkeys(_PLACES, pl.String),
        "vlan": pl.List(pl.Int32),
        "flow": pl.Struct(dict.fromkeys(("start", "end", *_TOTALS), pl.String)),
        "tcp": pl.Struct(dict.fromkeys(("tcp_flags_ts", "tcp_flags_tc"), pl.String)),
    }
)
_FIN, _SYN, _RST, _PSH, _ACK, _ = (1 << at for at in range(len(layout.TCP_FLAGS)))
_VLAN_BYTES = 4
_USUAL_OPTION_BYTES = 12  # TCP timestamps; more than Ethernet's padding of a bare segment, too
_SYN_OPTION_BYTES = 12  # what a SYN may have beyond those


def _has(way: str, flags: int) -> pl.Expr:
    return pl.col(f"{way}_flags") & flags != 0


def _with_totals(records: pl.LazyFrame) -> pl.LazyFrame:
    link_bytes = ETHERNET_BYTES + _VLAN_BYTES * pl.col("vlan").list.len().fill_null(0)
    for way, side in zip(WAYS, _SIDES, strict=True):
        packets, wire_bytes = cells.count(f"pkts_{side}"), cells.count(f"bytes_{side}")
        beyond_headers = (wire_bytes - packets * (link_bytes + HEADER_BYTES)).clip(0)
        beyond_options = beyond_headers - packets * _USUAL_OPTION_BYTES
        payload = (
            pl.when(~IS_TCP)
            .then(beyond_headers)
            .when(_has(way, _PSH) & _has(way, _ACK))
            .then(beyond_options.clip(1))
            # Suricata records no flags for a connection whose start it missed.
            .when(pl.col("out_flags") | pl.col("in_flags") == 0)
            .then((beyond_options - packets * _SYN_OPTION_BYTES).clip(0))
            .otherwise(0)
        )
        records = records.with_columns(
            packets.alias(f"{way}_packets"),
            (beyond_headers + packets * HEADER_BYTES).alias(f"{way}_ip_bytes"),
            wire_bytes.alias(f"{way}_wire_bytes"),
            payload.alias(f"{way}_payload_bytes"),
        )
    return records


def _tcp_traits() -> pl.Expr:
    """Each side's flags are those of all its packets together."""
    has_syn, is_flipped = _has("out", _SYN), pl.col("is_flipped")
    has_data = pl.col("out_payload_bytes") + pl.col("in_payload_bytes") > 0
    # An ACK bit that could be that of a reset alone says nothing, unless there was a SYN-ACK.
    acknowledged = _has("out", _ACK) & (~_has("out", _RST) | _has("in", _SYN))
    kept_talking = (pl.col("out_packets") > 1) & (pl.col("in_packets") > 0) & ~_has("in", _RST)
    is_lone_reply = _has("out", _ACK) & has_syn & (pl.col("in_packets") == 0) & ~has_data
    went_on = pl.when(has_syn).then(acknowledged & ~is_lone_reply).otherwise(kept_talking)
    is_odd = (pl.col("out_flags") != 0) & ~_has("out", _SYN | _ACK | _RST)
    is_reply = is_flipped | is_lone_reply | (pl.col("out_flags") & ~_ACK == _RST)
    has_end = _has("out", _FIN | _RST) | _has("in", _FIN | _RST)
    was_reset = pl.when(is_flipped).then(_has("out", _RST)).otherwise(_has("in", _RST))
    return (
        bit(has_syn & ~is_lone_reply, layout.OPENS_WITH_SYN)
        | bit(is_reply, layout.OPENS_AS_REPLY)
        | bit(is_odd, layout.ODD_FLAGS)
        | tcp_outcome(went_on | has_data, was_reset, has_end)
    )


def suricata_flows(events: pl.DataFrame) -> pl.LazyFrame:
    """From the columns of SCHEMA."""
    texts = events.unnest("flow", "tcp")
    first_us = cells.times_us(texts["start"])
    last_us = cells.times_us(texts["end"].fill_null(texts["start"]))
    flags = {
        f"{way}_flags": pl.col(name).str.to_integer(base=16, strict=False).fill_null(0)
        for way, name in zip(WAYS, ("tcp_flags_ts", "tcp_flags_tc"), strict=True)
    }
    records = texts.lazy().with_columns(
        *cells.addresses(texts["src_ip"], "src"),
        *cells.addresses(texts["dest_ip"], "dst"),
        first_us=first_us,
        duration_us=(last_us - first_us).clip(0),
        protocol=cells.protocols(texts["proto"]),
        **flags,
    )
    records = records.with_columns(
        src_port=pl.when(IS_ICMP).then(cells.port("icmp_type")).otherwise(cells.port("src_port")),
        dst_port=pl.when(IS_ICMP).then(cells.port("icmp_code")).otherwise(cells.port("dest_port")),
        # Picking a connection up at its SYN-ACK, Suricata makes the sender the server.
        is_flipped=_has("in", _SYN) & ~_has("out", _SYN),
    )
    return as_flows(_with_totals(records).with_columns(tcp_traits=_tcp_traits()))
