"""Running a model over inputs: verdicts, incidents with their reasons, and EVE alerts."""

from vedette.detect.eve import to_eve
from vedette.detect.explain import Reason
from vedette.detect.incident import Incident

__all__ = ["Incident", "Reason", "to_eve"]
