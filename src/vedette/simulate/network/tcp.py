"""TCP connections as stacks make them: handshakes, retries, segments, acknowledgements, endings."""

from collections.abc import Sequence

import numpy as np

from vedette.graph import Array
from vedette.simulate.network.flows import Flows, repeats
from vedette.simulate.network.scene import Values
from vedette.sources.network.layout import ACK, FIN, PSH, RST, SYN

URG, ECE, CWR = 0x20, 0x40, 0x80
SYN_OPTION_BYTES = (4, 8, 12, 20, 20, 24)


def syn(flows: Flows) -> None:
    flags = SYN | ECE | CWR if flows.scene.chance(0.1) else SYN
    flows.out(flags=flags, option_bytes=flows.scene.pick(*SYN_OPTION_BYTES))


def syn_ack(flows: Flows) -> Flows:
    flows = flows.at_server
    flows.back(flags=SYN | ACK, option_bytes=flows.scene.pick(*SYN_OPTION_BYTES))
    return flows.at_client


def reset(flows: Flows, flags: int = RST | ACK) -> None:
    flows.at_server.back(flags=flags, option_bytes=0)


def backing_off(flows: Flows, tries: int) -> Flows:
    index, attempt = repeats(np.full(len(flows), tries))
    return flows[index].after((2.0**attempt - 1) * flows.scene.pick(1, 1, 3))


def connect(flows: Flows) -> Flows:
    syn(flows)
    flows = syn_ack(flows)
    flows.out(flags=ACK)
    return flows.after(flows.scene.spread(2e-5, 2e-3))


def refused(flows: Flows) -> None:
    """Windows tries three times even after a reset."""
    flows = flows.repeated(flows.scene.pick(1, 1, 1, 3), 0.5)
    syn(flows)
    reset(flows)


def unanswered(flows: Flows) -> None:
    syn(backing_off(flows, flows.scene.pick(1, 2, 3, 3, 5, 6)))


def vary(flows: Flows, script: Sequence[float], sigma: float) -> Array:
    """A script for each flow. Scaled as a whole too, as by another program or version."""
    random = flows.scene.random
    version = random.lognormal(0, 0.25, len(script))
    return np.array(script) * version * random.lognormal(0, sigma, (len(flows), len(script)))


def talk(flows: Flows, script: Array | Sequence[float], pause_s: Values = 0) -> Flows:
    """Send messages in turn: sizes above 0 from the client, below 0 from the server.

    `script` and `pause_s`, the wait before a message, may have a row for each flow.
    """
    scene = flows.scene
    signed = np.broadcast_to(script, (len(flows), np.shape(script)[-1]))
    sizes, is_out = np.ceil(np.abs(signed)).astype(int), signed > 0
    segment_bytes = scene.pick(536, 1200, 1380, 1448, 1448, 1460, 1460, 8000)
    segments, gap_s = -(-sizes // segment_bytes), scene.spread(1e-5, 3e-3)
    ends = flows.ends[:, None]
    delay_s = np.where(is_out, ends["client_delay_s"], ends["server_delay_s"])
    done_s = np.cumsum((delay_s + pause_s + segments * gap_s) * (sizes > 0), axis=1)
    ack_every, acks_last = scene.pick(1, 2, 2, 4), scene.pick(0.1, 0.5, 1)
    for direction in (is_out, ~is_out):
        row, column = np.nonzero(direction & (sizes > 0))
        message, to_come = repeats(segments[row, column])
        row, column = row[message], column[message]
        sent = flows[row].after(done_s[row, column] - to_come * gap_s)
        is_last = to_come == 0
        payload = np.where(is_last, (sizes[row, column] - 1) % segment_bytes + 1, segment_bytes)
        acked = sent[np.where(is_last, scene.some(len(row), acks_last), to_come % ack_every == 0)]
        flags = np.where(is_last, PSH | ACK, ACK)
        if direction is is_out:
            sent.out(payload, flags=flags)
            acked.at_server.back(flags=ACK)
        else:
            sent.back(payload, flags=flags)
            acked.at_client.out(flags=ACK)
    return flows.after(done_s[:, -1])


def close(flows: Flows, by_server: float = 0.3) -> None:
    scene = flows.scene
    flows = flows.at_server.at_client
    if scene.chance(by_server):
        flows.back(flags=FIN | ACK)
        flows.at_client.out(flags=scene.pick(FIN, FIN, FIN, RST) | ACK)
        flows.at_client.at_server.back(flags=ACK)
    elif scene.chance(0.2):
        flows.out(flags=scene.pick(RST, RST | ACK))
    else:
        flows.out(flags=FIN | ACK)
        flows.some(scene.pick(0, 1)).at_server.back(flags=ACK)
        flows.at_server.back(flags=FIN | ACK)
        flows.at_server.at_client.out(flags=ACK)


def request(flows: Flows, sigma: float, encrypted: bool = False, largest: float = 8000) -> Flows:
    """Connect and fetch something, as HTTP does."""
    scene = flows.scene
    handshake = [scene.pick(250, 517, 1800), -scene.pick(200, 3000, 4500), 90] * encrypted
    exchange = [scene.spread(40, 1500), -scene.spread(40, largest)] * scene.pick(1, 1, 2)
    script = np.clip(vary(flows, handshake + exchange, sigma), -8 * largest, largest)
    return talk(connect(flows), script, scene.spread(1e-4, 0.05))
