"""Groups flagged records into incidents.

Records of one class are one incident when they share an attacker or a victim and no long quiet
time lies between them. So a sweep from one host is one incident, and so is a spoofed flood.
Where a table has no addresses, the protocol stands in for them.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from vedette.compiler import Kernel
from vedette.console import counted, log
from vedette.detect.explain import explain
from vedette.detect.incident import Incident
from vedette.errors import VedetteError
from vedette.graph import Detector
from vedette.sources import Records
from vedette.sources.tables import Table, read_records

QUIET_GAP_US = 300 * 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PAIR = ["origin", "verdict", "src_ip", "dst_ip", "protocol"]
_OF_STRONGEST = ["score", "row", "features", "src_port", "dst_port"]
_GROUPS_BETWEEN_MERGES = 200_000


def _merged(*others: str) -> list[pl.Expr]:
    strongest = pl.col("score").arg_max()
    return [
        pl.col("count").sum(),
        pl.col("first_us").min(),
        pl.col("last_us").max(),
        *(pl.col(name).get(strongest) for name in (*_OF_STRONGEST, *others)),
    ]


def _by_pair_and_period(flagged: pl.DataFrame) -> pl.DataFrame:
    return flagged.group_by([*_PAIR, "period"], maintain_order=True).agg(_merged())


def find_incidents(
    detector: Detector, verdicts: Kernel, tables: Sequence[Table]
) -> Iterator[Incident]:
    """Tables are seldom in time order, so incidents come when all has been read."""
    if not detector.benign:
        raise VedetteError("the model has no benign class; convert it again with benign=...")

    def flag(records: Records) -> tuple[str, int, pl.DataFrame]:
        assert records.context is not None
        _, scores, classes = verdicts(records.features)
        rows = np.flatnonzero(detector.is_attack[classes[:, 0]])
        flagged = records.context[rows].with_columns(
            origin=pl.lit(records.origin),
            verdict=classes[rows, 0],
            score=scores[rows, 0],
            row=rows,
            features=rows,
            count=pl.lit(1, pl.Int64),
            first_us="time_us",
            last_us="time_us",
            period=pl.col("time_us") // QUIET_GAP_US,
        )
        groups = _by_pair_and_period(flagged)
        features = pl.Series(np.ascontiguousarray(records.features[groups["row"].to_numpy()]))
        return records.origin, len(scores), groups.with_columns(features=features)

    parts: list[pl.DataFrame] = []
    rows, merge_at = dict[str, int](), _GROUPS_BETWEEN_MERGES
    for origin, count, groups in read_records(tables, detector.inputs, flag, context=True):
        parts.append(groups.with_columns(pl.col("row") + rows.get(origin, 0) + 1))
        rows[origin] = rows.get(origin, 0) + count
        if sum(map(len, parts)) > merge_at:
            parts = [_by_pair_and_period(pl.concat(parts))]
            merge_at = 2 * len(parts[0]) + _GROUPS_BETWEEN_MERGES
    incidents = _join(pl.concat(parts))
    log.info(
        "%s, %s flagged, %s",
        counted(sum(rows.values()), "record"),
        f"{incidents['count'].sum():,}",
        counted(len(incidents), "incident"),
    )
    for found in incidents.iter_rows(named=True):
        yield Incident(
            class_name=detector.classes[found["verdict"]],
            reasons=explain(detector, verdicts, np.array(found["features"], np.float32)),
            first_seen=_moment(found["first_us"]),
            last_seen=_moment(found["last_us"]),
            **{name: found[name] for name in Incident.__annotations__ if name in found},
        )


def _join(groups: pl.DataFrame) -> pl.DataFrame:
    """Each pair of addresses joins whichever of its two ends has more such pairs in its class."""
    victims = pl.col("dst_ip").n_unique().over("verdict", "src_ip")
    attackers = pl.col("src_ip").n_unique().over("verdict", "dst_ip")
    anchor = pl.when(victims > attackers).then("from " + pl.col("src_ip")).otherwise("dst_ip")
    quiet = pl.col("first_us") - pl.col("last_us").cum_max().shift() > QUIET_GAP_US
    episode = quiet.fill_null(False).cum_sum().over("verdict", "anchor")
    return (
        groups.with_columns(anchor=pl.coalesce(anchor, "from " + pl.col("src_ip"), "protocol"))
        .sort("first_us", maintain_order=True, nulls_last=True)
        .with_columns(episode=episode)
        .group_by("verdict", "anchor", "episode", maintain_order=True)
        .agg(
            *_merged("origin", "src_ip", "dst_ip", "protocol"),
            sources=pl.col("src_ip").drop_nulls().n_unique(),
            destinations=pl.col("dst_ip").drop_nulls().n_unique(),
        )
    )


def _moment(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else _EPOCH + timedelta(microseconds=microseconds)
