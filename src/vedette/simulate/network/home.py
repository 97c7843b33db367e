"""A few minutes on a home network, for the demo."""

from ipaddress import IPv4Network
from pathlib import Path

import numpy as np

from vedette.simulate.network.attacks import Attack, arp, floods, scans, sessions
from vedette.simulate.network.benign import automation, clients, local, streams
from vedette.simulate.network.recording import Episode, record, stage
from vedette.simulate.network.scene import Scene

_ACTIVITIES = (
    *(clients.browsing, clients.gadget) * 2,
    *(local.announcements, local.discovery, local.neighbour_lookups),
    *(streams.calls, streams.udp_bulk, streams.tcp_bulk, automation.steady_polling),
)
_ATTACKS = (arp.arp_sweep, scans.syn_scan, sessions.password_guessing, floods.syn_flood)
_HOME = IPv4Network("192.168.0.0/22")
_BUDGET = 4000
_PAUSE_S = 20


def _from_client_to_server(scene: Scene, attack: Attack, at_s: float) -> Episode:
    while True:
        rule, packets = attack(scene), scene.take()
        if rule.src == scene.client and rule.dst in (scene.server, scene.lan):
            return stage(rule, packets, at_s)


def write_home(path: Path, seed: int = 3) -> None:
    """An intruder finds the hosts, scans one, guesses its passwords, and floods it."""
    scene = Scene(np.random.default_rng(seed), _BUDGET, home=_HOME)
    scene.intruder, episodes, now_s = scene.client, [], 0.0
    for attack in _ATTACKS:
        episodes.append(_from_client_to_server(scene, attack, now_s + _PAUSE_S))
        now_s = episodes[-1].end_s
    ordinary = []
    for activity in _ACTIVITIES:
        activity(scene)
        packets = scene.take()
        packets["time_s"] += scene.random.uniform(0, now_s / 2)
        ordinary.append(packets[packets["time_s"] < now_s + _PAUSE_S])
    with record(path) as recording:
        recording.add(scene, ordinary, episodes)
