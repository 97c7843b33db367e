"""Labelled traffic to a training set. Its rows are looks, as detection sees them."""

from collections.abc import Sequence

import numpy as np

from vedette.console import listing, log, progress
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.sources.labelling import Labels, joined
from vedette.sources.network.features import COLUMNS, FEATURES, PACKETS_ONLY
from vedette.sources.network.inputs import LOGGED, ModelInputs
from vedette.sources.network.traffic import are_captures, described_looks
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading
from vedette.sources.records import Dataset
from vedette.sources.stretches import hold_out_stretches
from vedette.sources.thinning import cap_per_group, lowest_ranked

# A flood gives thousands of near-equal looks. Past this many flows they are sampled, by the rate
# alone and whatever their label, so the odds of attack at each rate stay as they were.
_FLOWS_KEPT_WHOLE = 50
_RATES = [COLUMNS[f"{scope}_flows_10s"] for scope in ("pair", "src_service", "dst_service")]
# Thinning goes by class, protocol and pace, so that it spares what is rare within a class: the
# few benign looks that resemble attacks, and floods that are one flow.
_PROTOCOLS = [COLUMNS[f"is_{name}"] for name in ("tcp", "udp", "arp")]
_FLOW_PACES, _PACKET_PACE = (4, 16, 64), 100
_PACES = len(_FLOW_PACES) + 2
_STRATA = (len(_PROTOCOLS) + 1) * _PACES
# A flow that pours has a handful of looks, which a learner would neglect. Whatever their label,
# they count for more.
_POURING, _POURING_WEIGHT = _PACES - 1, 10

BUILT_IN = "builtin"  # for --features: the few that the built-in detector reads, all of them logged
_OF_BUILT_IN = """
    is_tcp is_udp is_icmp is_arp to_group opens_with_syn opens_as_reply progressed refused closed
    to_terminal_port to_web_port to_dns_port to_traceroute_port
    from_well_known_port from_amplifier_port
    duration_s out_packets in_packets out_payload_bytes in_payload_bytes out_mean_bytes
    arp_announces arp_rival_age_s arp_changes_100s arp_unasked_10s arp_unasked_100s
    arp_mac_addresses_100s
    pair_ports_1s pair_ports_10s pair_ports_100s pair_stalled_share_100s pair_refused_share_100s
    src_service_hosts_10s src_service_hosts_100s src_service_flows_100s
    src_service_stalled_share_100s src_service_reply_share_10s
    dst_flows_10s dst_stalled_share_10s
    dst_service_flows_1s dst_service_flows_10s dst_service_sources_10s dst_service_packets_1s
    dst_service_stalled_share_10s dst_service_reply_share_10s
    channel_flows_100s channel_open_100s channel_packets_1s
""".split()  # noqa: SIM905


def choose_inputs(reading: Reading, options: TableOptions) -> list[Input]:
    logged = [name for name in FEATURES if name not in PACKETS_ONLY]
    sets = {LOGGED: logged, BUILT_IN: _OF_BUILT_IN}
    asked = [each for name in options.features for each in sets.get(name, [name])]
    if unknown := [name for name in (*asked, *options.drop) if name not in FEATURES]:
        raise VedetteError(f"there is no feature {unknown[0]!r}; `vedette features` shows them")
    names = dict.fromkeys(asked or (FEATURES if are_captures(reading) else logged))
    if not (kept := [Input(name) for name in names if name not in options.drop]):
        raise VedetteError("no feature is left to learn from")
    return kept


def _strata(rows: Array) -> Array:
    protocol = (rows[:, _PROTOCOLS] @ np.arange(1, len(_PROTOCOLS) + 1)).astype(np.int64)
    pace = np.digitize(rows[:, _RATES].max(axis=1), _FLOW_PACES)
    pours = rows[:, COLUMNS["channel_packets_1s"]] > _PACKET_PACE
    pours &= rows[:, COLUMNS["channel_flows_10s"]] < _FLOW_PACES[1]
    return protocol * _PACES + np.where(pours, _POURING, pace)


def read_dataset(
    reading: Reading, labels: Sequence[Labels], inputs: Sequence[Input], max_rows: int
) -> Dataset:
    """Past `max_rows`, each stratum keeps a random sample, and rare ones keep every row."""
    wanted, random = (
        ModelInputs(inputs, of_logs=not are_captures(reading)),
        np.random.default_rng(0),
    )
    together = joined(labels)
    # Features, strata of classes, streams, ranks and flows.
    parts: list[tuple[Array, ...]] = []
    sizes, held, total = np.zeros(len(together.names) * _STRATA, np.int64), 0, 0

    def compact() -> tuple[Array, ...]:
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        kept = lowest_ranked(columns[1], columns[3], cap_per_group(sizes, max_rows))
        parts[:] = [tuple(column[kept] for column in columns)]
        return parts[0]

    with progress("Reading", None) as advance:
        for looks, rows in described_looks(reading, labels):
            wanted.complete(looks.flows, rows)
            kept = random.random(len(rows)) * rows[:, _RATES].max(axis=1) < _FLOWS_KEPT_WHOLE
            classes = looks.flows["mark"][kept].astype(np.int64)
            streams, ranks = np.full(len(classes), looks.stream), random.random(len(classes))
            strata = classes * _STRATA + _strata(sampled := rows[kept])
            parts.append(
                (sampled[:, wanted.columns], strata, streams, ranks, looks.flows["number"][kept])
            )
            sizes += np.bincount(strata, minlength=len(sizes))
            held, total = held + len(classes), total + len(rows)
            if held > 2 * max_rows:
                held = len(compact()[1])
            advance(f"{total:,} looks")
    if not sizes.any():
        raise VedetteError(f"{reading.name}: has no IP or ARP traffic")
    features, strata, streams, _, flows = compact()
    present, classes = np.unique(strata // _STRATA, return_inverse=True)
    names = tuple(together.names[at] for at in present)
    log.info("Read %s looks at flows, and kept %s", f"{total:,}", f"{len(classes):,}")
    log.info(
        "Labels: %s",
        listing((f"{n} ({c:,})" for n, c in zip(names, np.bincount(classes), strict=True)), 20),
    )
    held_out = hold_out_stretches(classes, streams)
    held_out &= ~np.isin(flows, flows[~held_out])  # a flow that spans the cut is learnt from
    if shared := np.unique(classes[held_out & np.isin(streams, streams[~held_out])]).tolist():
        log.info(
            "Validated on the end of a capture that training also sees, which flatters: %s",
            listing(names[at] for at in shared),
        )
    emphasis = np.where(strata % _PACES == _POURING, _POURING_WEIGHT, 1)
    return Dataset(
        features=features,
        labels=classes,
        kinds=classes,
        weights=emphasis * sizes[strata] / np.bincount(strata)[strata],
        inputs=tuple(inputs),
        classes=names,
        benign=tuple(name for name in names if name in together.benign),
        held_out=held_out,
    ).with_one_benign_class()
