"""A talker, its faults and an attack on it, put together at random."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from vedette.simulate.avtp import attacks, faults
from vedette.simulate.avtp.talkers import Stamping, Talker, Traffic, any_talker, camera, log_uniform
from vedette.sources.avtp import layout

# A forged replay is left out: frame by frame it is genuine traffic, so it can teach nothing.
USUAL_ATTACKS = (attacks.REPLAY, None, attacks.REWRITTEN, attacks.LONE, attacks.FLOOD, attacks.CLIP)
_LEAD_IN_FRAMES = 600


def scene(
    random: Generator,
    frames: int,
    attack: str | None,
    talker: Talker | None = None,
    *,
    restarts: int | None = None,
    loss: float | None = None,
) -> Traffic:
    """About that many genuine frames, and the injected ones. What is not given is drawn."""
    talker = talker or any_talker(random)
    if attack and talker.stamping is Stamping.NONE:
        # With no clock, a replay and the stream cannot be told apart once their numbers cross.
        talker = replace(talker, stamping=Stamping.PICTURE)
    # A capture seldom starts with its stream, and may start in the middle of an attack.
    lead_in = int(random.integers(_LEAD_IN_FRAMES)) * (random.random() < 0.7)
    if restarts is None:
        restarts = int(random.poisson(0.1 if attack else 0.8))
    traffic = faults.with_restarts(talker, frames + lead_in, restarts, random)
    if attack:
        calm = random.choice(
            [random.uniform(0, 0.8 * frames), log_uniform(random, 1, 50), -lead_in / 2],
            p=[0.7, 0.15, 0.15],
        )
        start = min(lead_in + int(calm), len(traffic) - 1)
        stop = min(start + int(log_uniform(random, 1, 20) * frames / 10) + 1, len(traffic))
        traffic = attacks.ATTACKS[attack](talker, traffic, range(start, stop), random)
    if attack == attacks.REPLAY and random.random() < 0.1:
        traffic = _as_another_talker(traffic, camera(random))
    traffic = traffic[lead_in:]
    if loss is None:
        loss = float(random.choice([0, log_uniform(random, 1e-3, 0.05)]))
        traffic = faults.with_outages(traffic, random.poisson(0.4), random)
        traffic = faults.with_disorder(traffic, random.poisson(3) * (random.random() < 0.3), random)
    return faults.with_loss(traffic, loss, random)


def _as_another_talker(traffic: Traffic, other: Talker) -> Traffic:
    """Frames recorded from another talker keep its names, and so form a stream of their own."""
    frames, injected = traffic.frames.copy(), traffic.labels > 0
    frames[injected, : layout.SOURCE.stop] = np.frombuffer(other.addresses, np.uint8)
    frames[injected, layout.STREAM_ID] = np.frombuffer(other.stream_id, np.uint8)
    return replace(traffic, frames=frames)
