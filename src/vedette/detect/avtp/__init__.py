"""Verdicts and incidents for AVTP streams."""

from vedette.detect.avtp.judge import Judge
from vedette.detect.avtp.sensor import AvtpSensor

__all__ = ["AvtpSensor", "Judge"]
