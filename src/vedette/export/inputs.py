"""What an export takes from its caller, for each kind of input."""

from vedette.graph import Detector
from vedette.sources.avtp import INPUTS as FRAME_INPUTS

CLASSIFIER_ONLY = (
    "This is a network model's classifier only. It does not read packets: pass it each flow's "
    "features and host context, as `vedette features` computes them."
)


def caveat(detector: Detector) -> str | None:
    return CLASSIFIER_ONLY if detector.source == "network" else None


def reads_frames(detector: Detector) -> bool:
    """Whether its inputs are the first bytes of an AVTP frame."""
    return detector.source == "avtp" and detector.inputs == FRAME_INPUTS
