"""Zeek's conn log.

`history` has a letter for the first packet of each sort, upper case for the originator: S a SYN,
H a SYN-ACK, A a bare ACK, D data, F a FIN, R a reset, I a FIN with a reset, Q a SYN with either.
"""

import re

import polars as pl

from vedette.sources.flow_logs import cells
from vedette.sources.flow_logs.cells import HEADER_BYTES, IS_IPV4, IS_TCP
from vedette.sources.flow_logs.flows import ETHERNET_BYTES, WAYS, as_flows, bit, tcp_outcome
from vedette.sources.network import layout
from vedette.sources.packets.layout import ICMP, ICMPV6
from vedette.sources.tables.cells import map_distinct

ID_FIELDS = ("orig_h", "orig_p", "resp_h", "resp_p")
NEEDED = ("ts", *ID_FIELDS, "proto", "conn_state")
_SIDES = ("orig", "resp")
FIELDS = (
    *NEEDED,
    *("duration", "history", "ip_proto"),
    *(f"{side}_{total}" for side in _SIDES for total in ("bytes", "pkts", "ip_bytes")),
)
# For a log that leaves the history out.
_USUAL_HISTORY = {
    "S0": "S",
    "REJ": "Sr",
    "S1": "ShA",
    "SF": "ShAFf",
    "S2": "ShAF",
    "S3": "ShAf",
    "RSTO": "ShAR",
    "RSTR": "ShAr",
    "RSTOS0": "SR",
    "RSTRH": "hr",
    "SH": "SF",
    "SHR": "hf",
    "OTH": "",
}


def field_name(title: str) -> str:
    """Sites rename id.orig_h to id_orig_h, or drop the prefix."""
    return re.sub(r"^id[\W_]*(?=(orig|resp)_[hp]$)", "", title.strip())


def _from_opener(history: str) -> str:
    """Zeek makes the likely client the originator, whoever spoke first."""
    letters = re.sub("(?i)[^SHADFRIQ]", "", history)
    return letters.swapcase() if letters[:1].islower() else letters


def _with_totals(records: pl.LazyFrame) -> pl.LazyFrame:
    for way, side in zip(WAYS, _SIDES, strict=True):
        packets, ip_bytes = cells.count(f"{side}_pkts"), cells.count(f"{side}_ip_bytes")
        payload = cells.count(f"{side}_bytes")
        # TCP's is worked out from sequence numbers, which a stray packet can make absurd.
        room = (ip_bytes - packets * HEADER_BYTES).clip(0)
        has_data = pl.col("history").str.contains("D" if way == "out" else "d", literal=True)
        carried = pl.min_horizontal(payload.fill_null(room), room) * has_data.fill_null(True)
        records = records.with_columns(
            packets.alias(f"{way}_packets"),
            ip_bytes.alias(f"{way}_ip_bytes"),
            (ip_bytes + packets * ETHERNET_BYTES).alias(f"{way}_wire_bytes"),
            pl.when(IS_TCP).then(carried).otherwise(payload).alias(f"{way}_payload_bytes"),
        )
    return records


def _tcp_traits() -> pl.Expr:
    def has(pattern: str) -> pl.Expr:
        return pl.col("letters").str.contains(pattern)

    has_data = pl.col("out_payload_bytes") + pl.col("in_payload_bytes") > 0
    went_on = has("^S.*[AD]|^S.*h.*F|^[^S].*[AaFf]") & ~has("^F[Ffr]*$") | has("[Dd]") | has_data
    # The history does not say if a FIN had its ACK bit. Probes have no options; most stacks do.
    is_bare = pl.col("out_ip_bytes") == pl.col("out_packets") * HEADER_BYTES
    is_probe = has("^F*r*$") & is_bare & (pl.col("out_packets") > 0)
    return (
        bit(has("^S"), layout.OPENS_WITH_SYN)
        | bit(has("^[HRI]"), layout.OPENS_AS_REPLY)
        | bit(has("^Q") | is_probe, layout.ODD_FLAGS)
        | tcp_outcome(went_on, has("[ri]"), has("[FfRrIi]"))
    )


def zeek_flows(texts: pl.DataFrame) -> pl.LazyFrame:
    """From a column of text for each of FIELDS."""
    usual = texts["conn_state"].replace_strict(_USUAL_HISTORY, default=None, return_dtype=pl.String)
    history = texts["history"].fill_null(usual).set(usual.is_null(), None)
    protocol = pl.col("protocol")
    records = texts.lazy().with_columns(
        *cells.addresses(texts["orig_h"], "src"),
        *cells.addresses(texts["resp_h"], "dst"),
        first_us=cells.times_us(texts["ts"]),
        duration_us=cells.microseconds(
            pl.col("duration").fill_null("0").cast(pl.Float64, strict=False).clip(0)
        ),
        src_port=cells.port("orig_p"),
        dst_port=cells.port("resp_p"),
        protocol=cells.protocols(texts["ip_proto"].fill_null(texts["proto"])),
        letters=map_distinct(history, _from_opener, pl.String),
        is_flipped=history.str.contains("^[^SHADFRIQ]*[shadfriq]"),
    )
    records = records.with_columns(
        protocol=pl.when((protocol == ICMP) & ~IS_IPV4).then(ICMPV6).otherwise(protocol)
    )
    only_answers = (pl.col("out_packets") == 0) & (pl.col("in_packets") > 0)
    return as_flows(
        _with_totals(records).with_columns(
            tcp_traits=_tcp_traits(),
            is_flipped=pl.col("is_flipped") | (only_answers & (pl.col("letters") == "")),
        )
    )
