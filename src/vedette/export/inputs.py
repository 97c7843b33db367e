"""What an export takes from its caller, for each kind of input."""

from vedette.graph import Detector
from vedette.sources.avtp import INPUTS as FRAME_INPUTS

CLASSIFIER_ONLY = (
    "This is a network model's classifier only. It does not read packets: pass it each flow's "
    "features and host context, as `vedette features` computes them."
)


_HABITS = (
    " The input `habit` is the category of the flow's device, side and service, such as "
    "`10.0.0.5 to local tcp/502`, which you must work out; `vedette inspect --json` lists them."
)


def caveat(detector: Detector) -> str | None:
    if detector.source == "network" and any(entry.vocabulary for entry in detector.inputs):
        return CLASSIFIER_ONLY + _HABITS
    return CLASSIFIER_ONLY if detector.source == "network" else None


def reads_frames(detector: Detector) -> bool:
    """Whether its inputs are the first bytes of an AVTP frame."""
    return detector.source == "avtp" and detector.inputs == FRAME_INPUTS
