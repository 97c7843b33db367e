"""The built-in network detector on public captures, and on a generated one that is new to it.

The public captures are development data: the model never trains on them, but the generator was
improved by looking at the mistakes made on them.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import vedette
from benchmarks.harness.bench import Bench
from benchmarks.harness.results import Table
from vedette.detect.incident import Incident, moment
from vedette.simulate.network import write
from vedette.sources.labels import BENIGN
from vedette.sources.packets import Decoder, read_frames
from vedette.sources.packets.layout import ARP
from vedette.sources.places import network_words
from vedette.sources.reading import Reading
from vedette.sources.rules import Rule, parse_rules, read_lines

# An attack's last flows are judged a little after its last packet.
GRACE_US = 2_000_000


@dataclass(frozen=True)
class RealAttack:
    path: str
    class_name: str
    sources: str
    victim: str


REAL_ATTACKS = (
    RealAttack("hcrl/dos-synflooding-3-dec.pcap.xz", "SYN flood", "111.0.0.0/8", "192.168.0.13"),
    RealAttack("hcrl/dos-synflooding-4-dec.pcap.xz", "SYN flood", "111.0.0.0/8", "192.168.0.24"),
    RealAttack("hcrl/dos-synflooding-5-dec.pcap.xz", "SYN flood", "111.0.0.0/8", "192.168.0.24"),
    RealAttack("hcrl/scan-portos-4-dec.pcap.xz", "port scan", "192.168.0.15", "192.168.0.24"),
    *(
        RealAttack(f"nmap-teaching/{name}", "port scan", "192.168.1.10", "192.168.1.25")
        for name in (
            "TCP_SYN_SCAN.pcap.xz",
            "TCP_CONNECT_SCAN.pcap.xz",
            "FIN_SCAN.pcap.xz",
            "XMAS_TREE_SCAN.pcap.xz",
            "IP_PROTOCOL_SCAN.pcap",
        )
    ),
    *(
        RealAttack(f"stopddos/{name}", class_name, "0.0.0.0/0", "10.10.10.10")
        for name, class_name in (
            ("pkt.TCP.synflood.spoofed.pcap.xz", "SYN flood"),
            ("amp.UDP.isakmp.pcap.xz", "reflection flood"),
            ("amp.UDP.snmp.src161.pcapng.xz", "reflection flood"),
        )
    ),
)
ORDINARY = (
    "benign/fit-iot-2021/*.pcap*",
    "benign/iot-sentinel/*.pcap*",
    "reference-flows/*/*.pcap*",
    "labelled/mqttset/benign*",
    "labelled/modbus-cset2016/send_a_fake_command*.pcap*",
)


@dataclass(frozen=True)
class Finding:
    incidents: list[Incident]  # all of the capture's, as first reported
    delay_s: float | None  # from the attack's first packet to an alert of the right kind and victim


def first_alerts(path: Path, model: vedette.Model) -> list[Incident]:
    return [found for found in vedette.detect(path, model=model, updates=True) if not found.update]


def packets_of(path: Path) -> np.ndarray:
    decoder, stream = Decoder(Counter()), Reading.of(path).streams[0]
    batches = read_frames(stream, threading.Event(), Counter())
    return np.concatenate([decoder.decode(frames).copy() for frames in batches])


def find(attack: RealAttack, captures: Path, model: vedette.Model) -> Finding:
    path = captures / "labelled" / attack.path
    packets, incidents = packets_of(path), first_alerts(path, model)
    rule = Rule(0, src_ip=network_words(attack.sources), dst_ip=network_words(attack.victim))
    onset = moment(packets["time_us"][rule.matches(packets) & (packets["protocol"] != ARP)].min())
    delays = [
        (found.alerted_at - onset).total_seconds()
        for found in incidents
        if (found.class_name, found.dst_ip) == (attack.class_name, attack.victim)
    ]
    return Finding(incidents, min(delays, default=None))


def real_attacks(captures: Path, model: vedette.Model) -> Iterator[Sequence[object]]:
    for attack in REAL_ATTACKS:
        finding = find(attack, captures, model)
        delay = "missed" if finding.delay_s is None else f"{finding.delay_s:.2f} s"
        yield attack.path.partition(".pcap")[0], attack.class_name, len(finding.incidents), delay


def ordinary_traffic(captures: Path, model: vedette.Model) -> Iterator[Sequence[object]]:
    for pattern in ORDINARY:
        paths = sorted(captures.glob(pattern))
        packets = sum(len(packets_of(path)) for path in paths)
        yield (
            f"`{pattern}`",
            len(paths),
            f"{packets:,}",
            sum(len(first_alerts(p, model)) for p in paths),
        )


def attacks_in(path: Path) -> list[Rule]:
    labels = Path(f"{path}.labels.csv")
    lines = read_lines(labels)
    return [rule for rule in parse_rules(labels, next(lines)[1], lines) if rule.label != BENIGN]


def sort_out(path: Path, model: vedette.Model) -> tuple[list[tuple[Rule, Finding]], list[Incident]]:
    """What was found of each attack in a generated capture, and the incidents that fit none.

    An incident belongs to an attack under way at its time: one of its class if there is one.
    """
    rules, false = attacks_in(path), []
    spans = [(moment(rule.start), moment(rule.end + GRACE_US)) for rule in rules]
    during: list[list[Incident]] = [[] for _ in rules]
    for found in first_alerts(path, model):
        fitting = [at for at, (start, end) in enumerate(spans) if start <= found.alerted_at <= end]
        fitting.sort(key=lambda at: rules[at].label != found.class_name)
        (during[fitting[0]] if fitting else false).append(found)
    findings = []
    for rule, (start, _), own in zip(rules, spans, during, strict=True):
        right = (found.alerted_at for found in own if found.class_name == rule.label)
        delay_s = min(((alerted - start).total_seconds() for alerted in right), default=None)
        findings.append((rule, Finding(own, delay_s)))
    return findings, false


def generated(path: Path, model: vedette.Model) -> Iterator[Sequence[object]]:
    findings, false = sort_out(path, model)
    for name in sorted({rule.label for rule, _ in findings}):
        own = [finding for rule, finding in findings if rule.label == name]
        delays = [finding.delay_s for finding in own if finding.delay_s is not None]
        yield (
            name,
            len(own),
            sum(bool(finding.incidents) for finding in own),
            len(delays),
            sum(len(finding.incidents) > 3 for finding in own),
            f"{np.median(delays):.1f} s" if delays else "",
            sum(found.class_name == name for found in false),
        )


def run(bench: Bench) -> Iterator[Table]:
    model = vedette.load("builtin:network")
    for captures in bench.public("captures"):
        header = "Capture", "Attack", "Incidents", "Right kind and victim after"
        yield Table("Real attacks:", header, list(real_attacks(captures, model)))
        header = "Captures", "Files", "Packets", "Incidents"
        yield Table("Real ordinary traffic:", header, list(ordinary_traffic(captures, model)))
    packets = bench.sizes(100_000, 500_000, 5_000_000)[-1]
    write(path := Path("unseen.pcap"), packets, bench.seed)
    header = "Class", "Attacks", "Found", "Right kind", "Over 3 incidents", "Median delay"
    lines = list(generated(path, model))
    yield Table(f"{packets:,} generated packets:", (*header, "False incidents"), lines)
