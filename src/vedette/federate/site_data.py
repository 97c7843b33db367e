"""A site's own rows, and how they look under the columns and classes of a shared model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from vedette.console import listing
from vedette.errors import VedetteError
from vedette.graph import Array, Input
from vedette.learn.split import split
from vedette.sources import Dataset
from vedette.sources.labels import class_key
from vedette.sources.options import TableOptions
from vedette.sources.reading import Reading
from vedette.sources.tables.table import column_key

TABLE, NETWORK = "table", "network"


class DeclinedError(VedetteError):
    """A site has nothing to give. This is the only error whose text it sends to the server."""


@dataclass(frozen=True)
class SiteData:
    name: str
    source: str
    rows: Dataset  # its `held_out` rows are never learnt from, nor used to choose

    @property
    def train(self) -> Dataset:
        return replace(self.rows.rows(~self.held_out), held_out=None)

    @property
    def validation(self) -> Dataset:
        return replace(self.rows.rows(self.held_out), held_out=None)

    @property
    def held_out(self) -> Array:
        assert self.rows.held_out is not None
        return self.rows.held_out


def with_held_out(data: Dataset, seed: int) -> Dataset:
    if data.held_out is not None:
        return data
    train, validation = split(data, seed)
    return replace(
        train.joined(validation), held_out=np.arange(len(data.labels)) >= len(train.labels)
    )


def read_site(
    name: str, reading: Reading, source: str, columns: TableOptions, seed: int
) -> SiteData:
    """A site may have one class only, and a column that is constant here may vary elsewhere."""
    if source == NETWORK:
        from vedette.sources.labelling import labels_of
        from vedette.sources.network.dataset import choose_inputs, read_dataset

        inputs = choose_inputs(reading, columns)
        data = read_dataset(reading, labels_of(reading), inputs, columns.max_rows)
    elif source == TABLE:
        from vedette.sources.tables import open_tables
        from vedette.sources.tables.dataset import load_dataset
        from vedette.sources.tables.label_column import no_label

        tables = open_tables(reading)
        data = load_dataset(tables, replace(columns, benign_only=True))
        if data.label_column is None:
            raise no_label(tables[0])
    else:
        raise VedetteError(f"{reading.name}: only tables and network traffic can be federated")
    return SiteData(name, source, with_held_out(data, seed))


def matching_columns(own: Sequence[Input], shared: Sequence[Input]) -> list[int | None]:
    """For each shared input, the site's column of that name and type."""

    def keys(entry: Input) -> tuple[tuple[str, bool], tuple[str, bool]]:
        is_number = entry.vocabulary is None
        return (entry.name, is_number), (column_key(entry.name), is_number)

    exact, alike = {}, {}
    for at, (name, key) in enumerate(map(keys, own)):
        exact[name] = alike[key] = at
    return [exact.get(name, alike.get(key)) for name, key in map(keys, shared)]


def misfit(site: SiteData, source: str, shared: Sequence[Input]) -> VedetteError | None:
    """Why the site can get no model of its own from a shared one, if it cannot."""
    if site.source != source:
        return VedetteError(f"{site.name}: has {site.source} rows, and the model {source} rows")
    if set(matching_columns(site.rows.inputs, shared)) == {None}:
        return VedetteError(
            f"{site.name}: has none of the shared model's columns "
            f"({listing(entry.name for entry in shared)}); give its own those names, and run this "
            "again or use `vedette federate transfer`"
        )
    return None


def lacks_most(matching: Sequence[int | None]) -> bool:
    return 2 * matching.count(None) > len(matching)


def shared_features(data: Dataset, shared: Sequence[Input]) -> Array:
    """A column that the site lacks is missing in every row."""
    features = np.full((len(data.labels), len(shared)), np.nan, np.float32)
    for at, own in enumerate(matching_columns(data.inputs, shared)):
        if own is not None:
            wanted = replace(shared[at], name=data.inputs[own].name)
            features[:, at] = data.features_for([wanted])[:, 0]
    return features


def shared_classes(data: Dataset, classes: Sequence[str], is_binary: bool) -> Array:
    """For each of the site's classes, its place in `classes`, or -1. The benign one is first."""
    places = {class_key(name): at for at, name in enumerate(classes)}
    as_attacks = [1 if is_binary else places.get(class_key(name), -1) for name in data.classes]
    return np.where(data.is_attack, as_attacks, 0)
