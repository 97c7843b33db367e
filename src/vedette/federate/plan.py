"""What the sites have agreed on, and the encoding, network and model that follow from it."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from vedette.federate.network import Network
from vedette.federate.settings import NETWORKS, Settings
from vedette.federate.summary import Checked, Name
from vedette.graph import Array, Detector, Input, ops
from vedette.graph.detector import MAX_CLASSES, MAX_INPUTS
from vedette.learn.ceiling import EVEN_ODDS
from vedette.learn.encoding import Encoding, log_encoding
from vedette.sources import Dataset

MAX_SHARED_CATEGORIES = 256


class SharedColumn(Checked):
    name: Name
    vocabulary: Annotated[tuple[Name, ...], Field(max_length=MAX_SHARED_CATEGORIES)] | None = None
    # How a number is encoded: fill, low, high, origin, gain, mean and deviation.
    scale: tuple[float, float, float, float, float, float, float] | None = None


class Plan(Checked):
    """Every instruction carries it, so a site keeps no state and can join at any round."""

    settings: Settings
    source: Name
    profile: Name | None
    label: Name | None
    families: bool | None
    columns: Annotated[tuple[SharedColumn, ...], Field(min_length=1, max_length=MAX_INPUTS)]
    # The first class is the benign one.
    classes: Annotated[tuple[Name, ...], Field(min_length=2, max_length=MAX_CLASSES)]
    shares: tuple[Annotated[float, Field(gt=0)], ...]
    benign_labels: tuple[Name, ...]  # every name that sites have for the benign class

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(Input(column.name, column.vocabulary) for column in self.columns)

    @cached_property
    def encoding(self) -> Encoding:
        layout = log_encoding(unlabelled(self.inputs, np.zeros((1, len(self.columns)))))
        scales = np.array([column.scale for column in self.columns if column.scale], np.float32)
        fill, low, high, origin, gain, mean, deviation = scales.T
        take, _, _, log = layout.steps
        steps = take, ops.Clamp(fill, low, high), ops.Affine(origin, gain), log
        return replace(layout, steps=steps, mean=mean, deviation=deviation)

    @cached_property
    def network(self) -> Network:
        return Network(self.encoding, *NETWORKS[self.settings.network], len(self.classes))

    def detector(self, weights: Array) -> Detector:
        settings = asdict(self.settings)
        card = {"model": f"federated {settings.pop('network')}", **settings}
        card["shares"] = [float(f"{share:.2g}") for share in self.shares]
        card |= {"label": self.label, "families": self.families}
        if len(self.benign_labels) > 1:
            card["benign_labels"] = list(self.benign_labels)
        return Detector(
            self.network.graph(weights),
            self.inputs,
            self.classes,
            self.classes[:1],
            EVEN_ODDS,
            source=self.source,
            profile=self.profile,
            card={key: value for key, value in card.items() if value is not None},
        )


def unlabelled(inputs: tuple[Input, ...], features: Array) -> Dataset:
    labels = np.zeros(len(features), int)
    return Dataset(features.astype(np.float32), labels, labels, labels + 1.0, inputs, (), ())
