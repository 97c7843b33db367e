"""What happens to a healthy stream: none of it is an attack."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vedette.simulate.avtp.talkers import Talker, Traffic, joined, log_uniform, number, send
from vedette.sources.avtp import layout


def with_restarts(talker: Talker, count: int, restarts: int, random: Generator) -> Traffic:
    """After a silence the clock is anywhere, or where it last began. Counters mostly reset."""
    edges = np.unique([0, *random.integers(count, size=restarts), count])
    if random.random() < 0.2:
        talker = replace(talker, first_ns=int(random.integers(2**32)))
    sessions: list[Traffic] = []
    for length in np.diff(edges):
        session = send(talker, int(length), random)
        if sessions:
            last = sessions[-1]
            carried_on = int(last.frames[-1, layout.SEQUENCE]) + 1
            first = random.choice([0, carried_on, int(random.integers(256))], p=[0.7, 0.15, 0.15])
            number(session.frames, first + np.arange(length))
            silence_us = int(log_uniform(random, 1e5, 1e7))
            session = replace(session, time_us=session.time_us + last.time_us[-1] + silence_us)
        sessions.append(session)
    return joined(*sessions)


def with_loss(traffic: Traffic, share: float, random: Generator) -> Traffic:
    return traffic[random.random(len(traffic)) >= share]


def with_outages(traffic: Traffic, outages: int, random: Generator) -> Traffic:
    kept = np.ones(len(traffic), bool)
    for start in random.integers(1, len(traffic) + 1, outages):
        kept[start : start + int(log_uniform(random, 2, 300))] = False
    return traffic[kept]


def with_disorder(traffic: Traffic, times: int, random: Generator) -> Traffic:
    """A capture on several queues swaps neighbours, and a mirror port shows a frame twice."""
    order = np.arange(len(traffic))
    places = [0, *random.integers(len(order), size=times)] if times else []
    for place in places:
        order[place : place + 2] = order[place : place + 2][::-1].copy()
    doubled = random.integers(len(order), size=times // 2)
    order = np.insert(order, doubled, order[doubled])
    return replace(traffic[order], time_us=np.sort(traffic.time_us[order]))
