"""Attacks on the local network: asking after every address, and answering for another's."""

import numpy as np

from vedette.simulate.network.flows import ARP_REPLY, ARP_REQUEST, start, who_has
from vedette.simulate.network.scene import LAN_ADDRESSES, Rule, Scene, Values
from vedette.sources.packets.layout import ARP

ARP_SWEEP, ARP_SPOOFING = "ARP sweep", "ARP spoofing"


def arp_sweep(scene: Scene) -> Rule:
    """nmap, arp-scan and netdiscover, or a kernel that is asked to reach every address."""
    count = scene.pick(126, 254, 254, 254, scene.count(254, LAN_ADDRESSES - 2))
    targets = scene.gateway + scene.pick(np.arange(count), scene.random.permutation(count))
    targets = targets[targets != scene.client]
    times = scene.arrivals(len(targets), scene.spread(4, 5000))
    alive, absent = start(scene, ARP, times, scene.client, targets).split(scene.spread(0.005, 0.3))
    who_has(alive)
    who_has(absent.repeated(scene.pick(1, 2, 2, 3), scene.spread(0.1, 2)), answered=0)
    return Rule(ARP_SWEEP, scene.client, scene.lan, ARP)


def arp_spoofing(scene: Scene) -> Rule:
    """Claims to a router's address, and often the victims', made again and again.

    arpspoof sends one every 2 s and bettercap every second. ettercap sends five a second apart,
    then one every 10 s.
    """
    liar, count = scene.client, scene.pick(*[1] * 6, 2, scene.count(3, 20))
    everyone = scene.neighbours(count + 1)
    router, victims = int(everyone[0]), everyone[1:]
    # A few scenes with many victims must not outweigh all those with one.
    steps = np.arange(scene.count(20, max(20, 150 // count)))
    like_ettercap = np.where(steps < 5, steps, 10.0 * steps - 36)
    times = scene.pick(2.0 * steps, 1.0 * steps, like_ettercap, scene.spread(0.05, 5) * steps)
    begin_s = scene.spread(2, 60)
    # The true owners are usually heard first, but the capture may begin too late for that.
    if scene.chance(0.85):
        ends: list[tuple[Values, Values]] = [(router, victims), (victims, router)]
        heard = start(scene, ARP, np.zeros(count), *scene.pick(*ends, (router, scene.server)))
        asks = scene.pick(1, 1, 3)
        who_has(heard.repeated(asks, (begin_s - 1) / asks), answered=scene.pick(0, 1, 1))
    if scene.chance(0.5):
        who_has(start(scene, ARP, np.full(count + 1, begin_s - 1), liar, everyone))
    pairs = start(scene, ARP, begin_s + np.arange(count) * 1e-3, router, victims)
    claims = pairs[np.tile(np.arange(count), len(times))].after(np.repeat(times, count))
    operation = scene.pick(*[ARP_REPLY] * 6, ARP_REQUEST)
    claims.out(src_port=operation, detail=liar, flags=scene.chance(0.1))
    if scene.chance(0.45):
        claims.after(1e-4).back(src_port=operation, detail=liar, is_reply=False)
    # Now and then the true owners speak up, so the address flips back and forth.
    who_has(claims.some(scene.pick(0, 0.03, 0.15)).after(0.3))
    return Rule(ARP_SPOOFING, router, scene.lan, ARP, after_s=begin_s)
