"""The choices a user can make about training, and the recipes that follow from them."""

from dataclasses import dataclass, replace
from typing import Any

from vedette.errors import UsageError
from vedette.graph import Detector
from vedette.learn.families import BLEND, FAMILIES, STUDENT
from vedette.learn.recipe import Recipe
from vedette.learn.results import Budget

AUTO = "auto"
NO_TEACHER = "none"
DEFAULT_SIZE_BYTES = 64 * 1024
_RECIPES_PER_EFFORT = 9
_RECIPES_PER_EFFORT_IN_ONE_FAMILY = 2
_MAX_NEURONS = _MAX_LEAVES = 4096
CNN_FAMILIES = ("cnn-teacher", "cnn-student", "cnn-ultra")

# Most promising first. The first few cover a tight size, a tight latency, and rare classes.
_AUTO_RECIPES = (
    replace(STUDENT, balance=0.5),
    Recipe("boosted"),
    Recipe("boosted", balance=0.25),
    Recipe("boosted", frugal=True),
    Recipe("boosted", frugal=True, capacity=10),
    Recipe("boosted", frugal=True, capacity=16, select=0),
    BLEND,
    Recipe("tree", capacity=512),
    Recipe("logistic"),
    Recipe("boosted", balance=0.5),
    Recipe("boosted", frugal=True, balance=0.5),
    Recipe("boosted", select=0),
    Recipe("boosted", capacity=12),
    Recipe("boosted", capacity=63),
    replace(STUDENT, hidden=(128, 64), int8=True),
    Recipe("forest", capacity=256),
    Recipe("tree", capacity=512, teacher="boosted"),
    replace(STUDENT, hidden=(16,), select=0),
    replace(STUDENT, hidden=(256, 128), teacher="boosted", prune=0.8, int8=True),
    Recipe("knn", select=0),
    Recipe("svm"),
    Recipe("bayes"),
)


def parse_count(value: object, option: str) -> int:
    if not str(value).strip().isdecimal() or not int(str(value)):
        raise UsageError(f"{option} takes whole numbers above 0, not {value!r}")
    return int(str(value))


def parse_selection(value: object) -> int | None:
    if value is None:
        return None
    return 0 if value == AUTO else parse_count(value, "--select")


@dataclass(frozen=True)
class TrainOptions:
    family: str = AUTO
    budget: Budget = Budget()  # noqa: RUF009
    effort: int = 1
    epochs: int | None = None
    seed: int = 0
    hidden: tuple[int, ...] = ()
    leaves: int | None = None
    balance: float | None = None
    teacher: str | Detector | None = None
    select: int | None = None
    prune: float = 0
    prune_neurons: float = 0
    int8: bool = False

    def __post_init__(self) -> None:
        def check(holds: object, message: str) -> None:
            if not holds:
                raise UsageError(message)

        names, is_cnn = ", ".join([*FAMILIES, *CNN_FAMILIES]), self.family in CNN_FAMILIES
        check(
            is_cnn or self.family in (AUTO, *FAMILIES),
            f"no family {self.family!r}; there are auto, {names}",
        )
        check(self.effort >= 1, "--effort must be at least 1")
        check(self.epochs is None or self.epochs >= 1, "--epochs must be at least 1")
        check(0 <= self.seed < 2**31, "--seed must be from 0 to 2147483647")
        check(
            all(0 < n <= _MAX_NEURONS for n in self.hidden),
            f"a layer has 1 to {_MAX_NEURONS} neurons",
        )
        if self.leaves is not None:
            check(self.family in ("boosted", "tree"), "--leaves needs --family boosted or tree")
            check(2 <= self.leaves <= _MAX_LEAVES, f"a tree has 2 to {_MAX_LEAVES} leaves")
        check(self.balance is None or 0 <= self.balance <= 1, "--balance must be from 0 to 1")
        shapes_network = self.hidden or (self.prune and not is_cnn) or self.prune_neurons
        check(not shapes_network or self.family == "mlp", "--hidden and pruning need --family mlp")
        check(
            not self.int8 or is_cnn or self.family in ("mlp", "logistic", "svm"),
            "--int8 needs --family mlp, logistic or svm; the other families store bytes already",
        )
        if self.teacher not in (None, NO_TEACHER):
            teachers = CNN_FAMILIES if is_cnn else FAMILIES
            known = isinstance(self.teacher, Detector) or self.teacher in teachers
            check(known, f"no teacher {self.teacher!r}; name a model file, none, or one of {names}")
            learns = is_cnn or self.family == AUTO or FAMILIES[self.family].takes_soft_labels
            check(learns, f"{self.family} cannot learn from a teacher's soft labels")

    @property
    def limits(self) -> Budget:
        if self.family == AUTO and self.budget.size_bytes is None:
            return replace(self.budget, size_bytes=DEFAULT_SIZE_BYTES)
        return self.budget

    def load_families(self) -> None:
        """So that a missing library is reported before the long work."""
        for recipe in self.recipes():
            FAMILIES[recipe.family].load()

    def recipes(self) -> list[Recipe]:
        if self.family in CNN_FAMILIES:
            raise UsageError(f"--family {self.family} is for automotive Ethernet captures")
        if self.family == AUTO:
            others = (recipe for family in FAMILIES.values() for recipe in family.recipes)
            recipes, per_effort = [*_AUTO_RECIPES, *others], _RECIPES_PER_EFFORT
        else:
            recipes = list(FAMILIES[self.family].recipes)
            per_effort = _RECIPES_PER_EFFORT_IN_ONE_FAMILY
        return list(dict.fromkeys(map(self._as_asked, recipes)))[: per_effort * self.effort]

    def _as_asked(self, recipe: Recipe) -> Recipe:
        names = ("hidden", "prune", "prune_neurons", "int8")
        asked: dict[str, Any] = {name: getattr(self, name) for name in names if getattr(self, name)}
        given = {"select": self.select, "capacity": self.leaves, "balance": self.balance}
        asked |= {name: value for name, value in given.items() if value is not None}
        if self.teacher is not None and FAMILIES[recipe.family].takes_soft_labels:
            name = self.teacher if isinstance(self.teacher, str) else "the given model"
            asked["teacher"] = None if name == NO_TEACHER else name
        return replace(recipe, **asked)
