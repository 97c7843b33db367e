"""Groups flagged records into incidents.

Records of one class are one incident when they share an attacker or a victim and no long quiet
time lies between them. So a sweep from one host is one incident, and so is a spoofed flood.
Where a table has no addresses, the protocol stands in for them.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
import polars as pl

from vedette.console import counted, log
from vedette.detect.allow import AllowList
from vedette.detect.explain import explain
from vedette.detect.incident import Incident, moment
from vedette.detect.verdicts import verdict_kernel
from vedette.graph import Detector
from vedette.sources import Records
from vedette.sources.labels import require_benign_class
from vedette.sources.tables import Table, read_records
from vedette.sources.tables.context import as_places

QUIET_GAP_US = 300 * 10**6
# Past this many peers of one host, they are no longer told apart, so a spoofed flood stays small.
CROWD = 1_000
# A group takes these from its record with the highest score.
_OF_STRONGEST = ("score", "row", "features", "src_ip", "src_port", "dst_ip", "dst_port")
_GROUPS_BETWEEN_MERGES = 100_000


def _distinct(address: str, count: str) -> pl.Expr:
    """A group that stands for a crowd has one address, and the crowd's size as `count`."""
    return pl.max_horizontal(pl.col(address).drop_nulls().n_unique(), pl.col(count).max())


_SOURCES, _DESTINATIONS = _distinct("src_ip", "sources"), _distinct("dst_ip", "destinations")


def _merged(*others: str) -> list[pl.Expr]:
    strongest = pl.col("score").arg_max()
    return [
        pl.col("count").sum(),
        pl.col("first_us").min(),
        pl.col("last_us").max(),
        *(pl.col(name).get(strongest) for name in (*_OF_STRONGEST, *others)),
        _SOURCES.alias("sources"),
        _DESTINATIONS.alias("destinations"),
    ]


def _with_sides(groups: pl.DataFrame) -> pl.DataFrame:
    """Whether each group belongs with its attacker or its victim, and that host's peers.

    A close call goes to the attacker, or the pairs of many-to-many traffic would fall both ways.
    """
    # A crowd's one address says nothing about that host.
    source = pl.when(pl.col("sources") <= 1).then("src_ip")
    destination = pl.when(pl.col("destinations") <= 1).then("dst_ip")
    victims = pl.when(source.is_not_null()).then(_DESTINATIONS.over("verdict", source))
    attackers = pl.when(destination.is_not_null()).then(_SOURCES.over("verdict", destination))
    return (
        groups.with_columns(victims=victims.otherwise(0), attackers=attackers.otherwise(0))
        .with_columns(
            by_attacker=(pl.col("victims") > 1) & (2 * pl.col("victims") > pl.col("attackers"))
        )
        .with_columns(peers=pl.when("by_attacker").then("victims").otherwise("attackers"))
    )


def _compacted(groups: pl.DataFrame) -> pl.DataFrame:
    """One group for each pair of addresses, or host and crowd, and stretch of time."""
    is_few, by_attacker = pl.col("peers") <= CROWD, pl.col("by_attacker")
    return (
        _with_sides(groups)
        .group_by(
            *("origin", "verdict", "protocol", "period"),
            source=pl.when(is_few | by_attacker).then("src_ip"),
            destination=pl.when(is_few | ~by_attacker).then("dst_ip"),
            maintain_order=True,
        )
        .agg(_merged())
        .drop("source", "destination")
    )


def find_incidents(
    detector: Detector, tables: Sequence[Table], allow: AllowList | None = None
) -> Iterator[Incident]:
    """Tables are seldom in time order, so incidents come when all has been read."""
    require_benign_class(detector)
    verdicts = verdict_kernel(detector)

    def flag(records: Records) -> tuple[str, int, pl.DataFrame]:
        assert records.context is not None
        _, scores, classes = verdicts(records.features)
        rows = np.flatnonzero(detector.is_attack[classes[:, 0]])
        if allow:
            places = as_places(records.context[rows])
            rows = rows[~allow.covers(places, classes[rows, 0], detector.classes)]
        flagged = records.context[rows].with_columns(
            origin=pl.lit(records.origin),
            verdict=classes[rows, 0],
            score=scores[rows, 0],
            row=rows,
            features=rows,  # a stand-in until each group's strongest row is known
            count=pl.lit(1, pl.Int64),
            sources=pl.lit(0, pl.UInt32),
            destinations=pl.lit(0, pl.UInt32),
            first_us="time_us",
            last_us="time_us",
            period=pl.col("time_us") // QUIET_GAP_US,
        )
        groups = _compacted(flagged)
        features = pl.Series(np.ascontiguousarray(records.features[groups["row"].to_numpy()]))
        return records.origin, len(scores), groups.with_columns(features=features)

    parts: list[pl.DataFrame] = []
    rows, merge_at = dict[str, int](), _GROUPS_BETWEEN_MERGES
    for origin, count, groups in read_records(tables, detector.inputs, flag, context=True):
        parts.append(groups.with_columns(pl.col("row") + rows.get(origin, 0) + 1))
        rows[origin] = rows.get(origin, 0) + count
        if sum(map(len, parts)) > merge_at:
            parts = [_compacted(pl.concat(parts))]
            merge_at = 2 * len(parts[0]) + _GROUPS_BETWEEN_MERGES
    incidents = _join(pl.concat(parts))
    log.info(
        "%s, %s flagged, %s",
        counted(sum(rows.values()), "record"),
        f"{incidents['count'].sum():,}",
        counted(len(incidents), "incident"),
    )
    reasons = explain(detector, verdicts, incidents["features"].to_numpy())
    for found in incidents.drop("features").iter_rows(named=True):
        yield Incident(
            class_name=detector.classes[found["verdict"]],
            reasons=next(reasons),
            first_seen=_moment(found["first_us"]),
            last_seen=_moment(found["last_us"]),
            **{name: found[name] for name in Incident.__annotations__ if name in found},
        )


def _join(groups: pl.DataFrame) -> pl.DataFrame:
    attacker = "from " + pl.col("src_ip")
    host = pl.when("by_attacker").then(attacker).otherwise("dst_ip")
    quiet = pl.col("first_us") - pl.col("last_us").cum_max().shift() > QUIET_GAP_US
    episode = quiet.fill_null(False).cum_sum().over("verdict", "anchor")
    return (
        _with_sides(groups)
        .with_columns(anchor=pl.coalesce(host, attacker, "protocol"))
        .sort("first_us", maintain_order=True, nulls_last=True)
        .with_columns(episode=episode)
        .group_by("verdict", "anchor", "episode", maintain_order=True)
        .agg(_merged("origin", "protocol"))
    )


def _moment(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else moment(microseconds)
