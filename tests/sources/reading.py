"""Short ways to read a table, for the tests of the table source."""

import io
import zipfile

import numpy as np

from vedette.graph import Input
from vedette.sources.options import TableOptions
from vedette.sources.tables import open_tables, read_records
from vedette.sources.tables.dataset import load_dataset


def read(data, *inputs):
    """Rows as lists, with None for a missing value. A name stands for a numeric input."""
    inputs = [Input(entry) if isinstance(entry, str) else entry for entry in inputs]
    batches = read_records(open_tables(data), inputs, lambda records: records.features)
    rows = np.concatenate(list(batches)).tolist()
    return [[None if np.isnan(value) else value for value in row] for row in rows]


def dataset(data, **options):
    return load_dataset(open_tables(data), TableOptions(**options))


def input_names(data):
    return [entry.name for entry in data.inputs]


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()
