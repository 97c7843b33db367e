"""Small stand-ins for the files that the manual's commands name."""

import re
from functools import partial
from pathlib import Path

import polars as pl

from tests import avtp
from tests.packets import SYN, ethernet, ip, pcapng, tcp, udp
from tests.sources.flow_logs.samples import START_S, conn, event, objects, tsv
from vedette import simulate
from vedette.simulate import avtp as streams
from vedette.simulate import network, uav

SCAN = [ethernet(ip("10.0.0.66", "10.0.0.2", tcp(40_000, port, SYN))) for port in range(1, 500)]
LOOKUPS = [
    ethernet(packet)
    for port in range(50_000, 50_100)
    for packet in (
        ip("10.0.0.7", "10.0.0.1", udp(port, 53, b"question")),
        ip("10.0.0.1", "10.0.0.7", udp(53, port, b"answer")),
    )
]
_NAME = re.compile(r"[\w./-]+")


def _with_rules(write, name, records, rules, folder):
    """Two recordings, whose labels go into one file beside their folder."""
    tables = []
    for seed in 1, 2:
        write(path := folder / f"{seed}{name}", records, seed)
        beside = Path(f"{path}.labels.csv")
        tables.append(pl.read_csv(beside, infer_schema=False).with_columns(file=pl.lit(path.name)))
        beside.unlink()
    pl.concat(tables).write_csv(rules)


def _replay(path):
    genuine = avtp.talk(400)
    avtp.save(path, genuine[:200] + avtp.recording() + genuine[200:])
    avtp.save(Path("single-MPEG-frame.pcap"), avtp.recording())


def _flows(path, seed=2):
    simulate.simulate_flows(1_500, seed=seed).write_csv(path)


def _harmless_flows(path):
    simulate.simulate_flows(1_500, seed=3).filter(label="benign").drop("label").write_csv(path)


_MAKERS = {
    **dict.fromkeys(("new-flows.csv", "confirmed.csv"), _flows),
    **dict.fromkeys(("quiet-week.csv", "false-alarms.csv"), _harmless_flows),
    **dict.fromkeys(("capture.pcap", "week.pcap", "home.pcap"), network.write_home),
    "flows.csv": partial(_flows, seed=1),
    "traffic.pcapng": lambda path: path.write_bytes(pcapng([(START_S, frame) for frame in SCAN])),
    "captures/": partial(_with_rules, network.write, ".pcap", 10_000, "rules.csv"),
    "rules.csv": lambda path: path.write_text("protocol,label\narp,ARP sweep\n"),
    "conn.log": lambda path: path.write_text(tsv(conn())),
    "opt/zeek/logs/2026-01-02/": lambda path: (path / "conn.log").write_text(tsv(conn())),
    "var/log/suricata/eve.json": lambda path: path.write_text(objects(event())),
    "car.pcap": lambda path: streams.write(path, 5_000, 1),
    "drives/": lambda path: [streams.write(path / f"{n}.pcap", 1_000, n) for n in (1, 2)],
    "driving_01_injected.pcap": _replay,
    "flight.ulg": lambda path: uav.write(path, 2_000, 1),
    "flights/": partial(_with_rules, uav.write, ".ulg", 4_000, "attacks.csv"),
    "ordinary-flights/": lambda path: uav.write(path / "1.ulg", 4_000, 1),
    "src/vedette/builtin/network.vdt": lambda path: None,
    "src/vedette/builtin/uav.vdt": lambda path: None,
    "src/vedette/builtin/avtp.vdt": lambda path: None,
}


def lay_out(text, model):
    """Makes the files that `text` names, unless an earlier command wrote them."""
    for name in _NAME.findall(text):
        make = model.save if name == "model.vdt" else _MAKERS.get(name)
        if make and not (path := Path(name)).exists():
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            make(path)
