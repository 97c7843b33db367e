"""AVTP (IEEE 1722) frames, picked out of any capture and brought to one layout."""

from vedette.sources.avtp.frames import INPUTS, AvtpFrames, find_avtp, holds_avtp

__all__ = ["INPUTS", "AvtpFrames", "find_avtp", "holds_avtp"]
