"""Who attacks whom."""

from vedette.graph import Array
from vedette.simulate.network.scene import HOSTILE, Scene


def attacker(scene: Scene) -> int:
    """An outsider, or a local host that goes on with its ordinary traffic."""
    return scene.pick(scene.client, int(scene.hosts(HOSTILE)[0]))


def botnet(scene: Scene, bots: int, count: int) -> Array:
    """The sender of each of `count` packets or connections."""
    return scene.popular(scene.hosts(HOSTILE, bots), count)
