"""Models that judge the frame itself: any family of classifier, behind the `tracker`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from vedette.compiler.timing import latency_s
from vedette.console import counted, log, progress
from vedette.errors import VedetteError
from vedette.graph import Detector, Graph
from vedette.learn import assemble
from vedette.learn.avtp.streams import CLASSES, as_detector, run_over
from vedette.learn.avtp.tracker import FEATURES, on_raw_frames, tracker
from vedette.learn.options import AUTO, TrainOptions
from vedette.learn.recipe import Job, Recipe
from vedette.learn.supervised.search import Entry, Search, choose
from vedette.simulate.avtp.scenes import USUAL_ATTACKS, scene
from vedette.sources import Dataset
from vedette.sources.avtp.recordings import Recorded, by_stream
from vedette.units import format_seconds

SCENES_PER_EFFORT = 2000
_SCENE_FRAMES = 1000
_ROWS_PER_SCENE = 100
_EVERY_NTH_VALIDATES = 7
_RECIPES = (
    Recipe("boosted", capacity=16),
    Recipe("boosted", capacity=32),
    Recipe("mlp", hidden=(32, 16)),
    Recipe("tree", capacity=256),
)
# A new chain may be a restart or an attack. A doubted restart raises no incident, so doubt it.
_UNTRIED_FRAMES, _COST_OF_TRUSTING = 48, 8
_ODDS_OF_A_PLAIN_FRAME = 0.15
_COLUMN = {entry.name: column for column, entry in enumerate(FEATURES)}


def _generated(count: int, seed: int) -> list[Recorded]:
    random, streams = np.random.default_rng([seed, count]), []
    with progress("Generating streams", count) as advance:
        for number in range(count):
            traffic = scene(random, _SCENE_FRAMES, USUAL_ATTACKS[number % len(USUAL_ATTACKS)])
            streams += by_stream(Recorded.of(traffic.frames, traffic.labels))
            advance("")
    return streams


def _examples(streams: Sequence[Recorded], rows: float, seed: int) -> Dataset:
    """At most about that many frames. Few are from chains whose case has long been clear."""
    random, parts = np.random.default_rng(seed), []
    share = 3 * rows / sum(map(len, streams))
    for piece, (features,) in run_over(tracker(), streams):
        frames, repeats, step, rival_age = (
            features[:, _COLUMN[name]]
            for name in ("frames", "repeats", "sequence_step", "rival_age")
        )
        is_untried = (frames < _UNTRIED_FRAMES) & (repeats == 0)
        odds = np.where(is_untried | (step != 1), 1, _ODDS_OF_A_PLAIN_FRAME)
        # Injected frames that open a stream cannot be told from genuine ones.
        is_opening = piece.injected & (rival_age == 0) & (repeats == 0)
        kept = (random.random(len(piece)) < share * odds) & ~is_opening
        weights = np.where(piece.injected & is_untried, _COST_OF_TRUSTING, 1.0)
        parts.append((features[kept], piece.injected[kept].astype(np.int64), weights[kept]))
    features, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    return Dataset(features, labels, labels, weights, FEATURES, CLASSES, CLASSES[:1])


def search(
    train: Sequence[Recorded], validation: Sequence[Recorded], options: TrainOptions
) -> tuple[Entry, list[Entry]]:
    """The chosen classifier of FEATURES, and all that were tried.

    Few captures hold restarts, lost frames and every attack, so generated streams are added.
    """
    scenes = SCENES_PER_EFFORT * options.effort
    generated, rows = _generated(scenes, options.seed), scenes * _ROWS_PER_SCENE
    log.info("Added %s, with faults and attacks", counted(len(generated), "generated stream"))
    checks = generated[::_EVERY_NTH_VALIDATES]
    del generated[::_EVERY_NTH_VALIDATES]
    learning, judging = (
        _examples(made, count, options.seed).joined(_examples(given, count / 4, options.seed))
        for made, given, count in ((generated, train, rows), (checks, validation, rows / 4))
    )

    # The threshold is set later, on the given streams alone.
    budget = replace(options.limits, false_positive_rate=None)
    if budget.latency_s is not None:
        if (fixed_s := latency_s(tracker(), train[0].headers)) >= budget.latency_s:
            raise VedetteError(
                f"following a stream alone takes {format_seconds(fixed_s)}; raise --max-latency"
            )
        budget = replace(budget, latency_s=budget.latency_s - fixed_s)

    def whole(classifier: Graph) -> Detector:
        return as_detector(on_raw_frames(classifier))

    def size_of(classifier: Graph) -> int:
        return assemble.finished_size(whole(classifier))

    bare = size_of(assemble.blank_detector(judging, 0, budget).graph)

    def room(classifier: Graph) -> float:
        on_device = budget.device_room(whole(classifier))
        if budget.size_bytes is None:
            return on_device
        return min(on_device, max(budget.size_bytes - bare, 1) / max(size_of(classifier) - bare, 1))

    job = Job(learning, judging, options.seed, options.epochs, room=room)
    is_auto = options.family == AUTO
    entries = Search(job, budget, whole).run(_RECIPES if is_auto else options.recipes())
    return choose([e for e in entries if not e.candidate.yardstick], budget), entries
