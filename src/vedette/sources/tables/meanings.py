"""What a model's inputs mean in the data set it was trained on, for those who feed it by hand."""

from dataclasses import dataclass

from vedette.graph import Detector, Input
from vedette.sources.tables.cells import category_indices
from vedette.sources.tables.profiles import BY_NAME, FLOW_STATE, FLOW_STATES, UNITS, Profile
from vedette.sources.tables.table import recoding


@dataclass(frozen=True)
class InputMeaning:
    name: str
    columns: tuple[str, ...]  # the column it is read from, under each name that it may have
    scale: float  # the input is the column's value times this
    unit: str | None  # None: whatever the column's is
    vocabulary: tuple[str, ...] | None
    aliases: dict[str, int]  # other spellings of categories, with their indices


def describe_inputs(detector: Detector) -> list[InputMeaning]:
    profile = BY_NAME.get(detector.profile or "")
    return [_describe(entry, profile) for entry in detector.inputs]


def _describe(entry: Input, profile: Profile | None) -> InputMeaning:
    name, vocabulary = entry.name, entry.vocabulary or ()
    columns, scale, unit, recode = [name], 1.0, None, recoding(name)
    if profile and profile.state and name == FLOW_STATE:
        columns, recode = [profile.state], FLOW_STATES
    elif profile:
        columns = profile.shared.get(name, "").split() or columns
        scale, unit = profile.scale_of(name), UNITS.get(name)
    own = set(vocabulary)
    aliases = {t: i for t, i in category_indices(vocabulary, recode).items() if t not in own}
    return InputMeaning(name, tuple(columns), scale, unit, entry.vocabulary, aliases)
