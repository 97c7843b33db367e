"""Test data stays out of training, and is judged once at the end."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vedette.console import listing, log
from vedette.errors import UsageError
from vedette.evaluate.audit import find_overlap
from vedette.evaluate.labelled import Judged
from vedette.learn.assemble import card_scores
from vedette.learn.results import Training
from vedette.sources import find_files

_NOTABLE_OVERLAP = 0.05


def training_files(named: Sequence[Path], test_files: Sequence[Path]) -> list[Path]:
    """A folder stands for its files less the test's. A file named for both is refused."""

    def is_test(path: Path) -> bool:
        return any(
            path == t or (t.exists() and path.exists() and path.samefile(t)) for t in test_files
        )

    files = find_files(named)
    if not (tested := list(filter(is_test, files))):
        return list(named)
    if len(tested) == len(files) or any(map(is_test, named)):
        raise UsageError(f"{tested[0]}: cannot be both training and test data")
    log.info("Kept out of training, for the test: %s", listing(tested))
    return [path for path in files if path not in tested]


def with_test_scores(training: Training, judged: Judged) -> Training:
    """The scores go on the model's card, with the share of test rows that training also had."""
    detector = training.detector
    scores = card_scores(judged.metrics)
    sample = judged.sampled_rows(detector.inputs)
    # Where the source splits by time, records that look alike are separate events and no leak.
    by_row = training.train.held_out is None
    overlap = find_overlap(training.learnt, sample, judged.is_correct) if by_row else None
    if overlap and (share := overlap.shared / overlap.rows) >= _NOTABLE_OVERLAP:
        scores["repeated"] = round(share, 2)
        rest = overlap.accuracy_on_rest
        others = "" if rest is None else f"; on the others, accuracy is {rest:.2%}"
        log.warning("%.0f%% of the test rows repeat a training row%s", 100 * share, others)
    card = detector.card | {"test": scores}
    return replace(training, detector=replace(detector, card=card), test_overlap=overlap)
