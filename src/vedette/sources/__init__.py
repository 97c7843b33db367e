"""Inputs as batches of records. One source serves each kind of input, in training and detection."""

from vedette.sources.inputs import find_files
from vedette.sources.records import Dataset, Records

__all__ = ["Dataset", "Records", "find_files"]
