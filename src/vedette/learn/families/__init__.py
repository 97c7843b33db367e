"""The model families, and the recipes that the search tries for each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module

from vedette.errors import needs_extra
from vedette.learn.recipe import Fitted, Job, Recipe

TEACHER_LAYERS = (256, 128, 64, 32)
STUDENT_LAYERS = (32, 16)


@dataclass(frozen=True)
class Family:
    entry: str  # "module.function", imported when needed
    recipes: tuple[Recipe, ...]  # best guess first
    takes_soft_labels: bool = True

    def load(self) -> Callable[[Job, Recipe], Iterator[Fitted]]:
        module, function = self.entry.split(".")
        with needs_extra("train"):
            return getattr(import_module(f"{__name__}.{module}"), function)


def _weightings(*recipes: Recipe) -> tuple[Recipe, ...]:
    first, *others = recipes
    return (
        first,
        replace(first, balance=0.5),
        *(replace(recipe, balance=balance) for recipe in others for balance in (0, 0.5)),
        replace(first, balance=1),
    )


STUDENT = Recipe("mlp", hidden=STUDENT_LAYERS, teacher="mlp")
BLEND = Recipe("blend", balance=0.5, hidden=STUDENT_LAYERS, dropout=0.15)
FAMILIES = {
    "mlp": Family(
        "mlp.fit",
        _weightings(STUDENT, replace(STUDENT, hidden=(64, 32)), replace(STUDENT, hidden=(16,))),
    ),
    "boosted": Family(
        "boosted.fit",
        _weightings(
            Recipe("boosted"), Recipe("boosted", frugal=True), Recipe("boosted", capacity=63)
        ),
    ),
    "blend": Family("blend.fit", (BLEND, replace(BLEND, balance=0), replace(BLEND, balance=1))),
    "tree": Family("trees.fit_tree", _weightings(Recipe("tree", capacity=512), Recipe("tree"))),
    "forest": Family(
        "trees.fit_forest", _weightings(Recipe("forest", capacity=1024), Recipe("forest"))
    ),
    "knn": Family(
        "knn.fit", tuple(Recipe("knn", capacity=k) for k in (5, 15, 3, 1)), takes_soft_labels=False
    ),
    "logistic": Family("linear.fit_logistic", _weightings(Recipe("logistic"))),
    "bayes": Family("linear.fit_bayes", _weightings(Recipe("bayes"))),
    "svm": Family("linear.fit_svm", _weightings(Recipe("svm")), takes_soft_labels=False),
}

# Each family's large form, when it is asked to teach.
TEACHERS = {name: replace(family.recipes[0], teacher=None) for name, family in FAMILIES.items()} | {
    "mlp": Recipe("mlp", balance=0.5, hidden=TEACHER_LAYERS)
}
SMALL_TREE = Recipe("tree", capacity=16)
