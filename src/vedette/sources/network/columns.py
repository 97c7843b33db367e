"""Flows as the columns that `features` and `predict` write."""

import numpy as np
import polars as pl

from vedette.console import printable
from vedette.graph import Array
from vedette.sources.network.by_flow import Records
from vedette.sources.network.features import COLUMNS, FEATURES
from vedette.sources.network.layout import FROM_LOG, IN, OUT
from vedette.sources.packets.layout import IPV4_MAPPED
from vedette.sources.places import EARLIEST_US, LATEST_US, address_text, protocol_name
from vedette.sources.reading import Reading


def _addresses(high: Array, low: Array) -> pl.Series:
    octets = [pl.col("low") // (1 << bits) % 256 for bits in (24, 16, 8, 0)]
    texts = pl.DataFrame({"low": low}).select(pl.concat_str(octets, separator=".")).to_series()
    others = np.flatnonzero((high != 0) | (low >> 32 != IPV4_MAPPED >> 32))
    distinct, which = np.unique(
        np.stack([high[others], low[others]], 1), axis=0, return_inverse=True
    )
    spelled = pl.Series([address_text(*words) for words in distinct], dtype=pl.String)
    return texts.scatter(others, spelled.gather(which))


def context_columns(reading: Reading, found: Records) -> pl.DataFrame:
    flows, origins = found.flows, pl.Series([printable(stream.name) for stream in reading.streams])

    def column(name: str) -> Array:
        return np.ascontiguousarray(flows[name])

    def time(name: str) -> pl.Series:
        return pl.Series(column(name).clip(EARLIEST_US, LATEST_US)).cast(pl.Datetime("us", "UTC"))

    protocols, which = np.unique(column("protocol"), return_inverse=True)
    return pl.DataFrame(
        {
            "input": origins.gather(found.streams),
            "flow": column("number"),
            "start": time("first_us"),
            "end": time("time_us"),
            "src_ip": _addresses(column("src_high"), column("src_low")),
            "src_port": column("src_port"),
            "dst_ip": _addresses(column("dst_high"), column("dst_low")),
            "dst_port": column("dst_port"),
            "protocol": pl.Series([*map(protocol_name, protocols)], dtype=pl.String).gather(which),
        }
    )


def feature_columns(flows: Array, rows: Array) -> pl.DataFrame:
    """Totals come from the flow itself, since a float32 drops the last digits of a large one."""
    by_column = np.asfortranarray(rows)
    columns = {name: pl.Series(by_column[:, COLUMNS[name]], nan_to_null=True) for name in FEATURES}
    is_logged = pl.Series(flows["traits"] & FROM_LOG != 0)
    totals = {"packets": "packets", "bytes": "ip_bytes", "payload_bytes": "payload_bytes"}
    for prefix, way in (("out", OUT), ("in", IN)):
        for name, field in totals.items():
            columns[f"{prefix}_{name}"] = pl.Series(flows[field][:, way].copy())
        wire_bytes = pl.Series(flows["wire_bytes"][:, way].copy())
        columns[f"{prefix}_wire_bytes"] = wire_bytes.set(is_logged, None)
    return pl.DataFrame(columns)
