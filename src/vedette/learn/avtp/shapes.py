"""The paper's three networks."""

from dataclasses import dataclass

from vedette.learn.options import CNN_FAMILIES


@dataclass(frozen=True)
class Shape:
    filters: tuple[int, ...]
    kernel: int
    hidden: int
    normalised: bool = True  # with batch norm, and dropout around the hidden layer
    penalty: float = 0  # L2, on the convolutions


TEACHER, STUDENT, ULTRA = CNN_FAMILIES
SHAPES = {
    TEACHER: Shape((32, 64), 5, 64, penalty=0.01),
    STUDENT: Shape((16, 32), 3, 32),
    ULTRA: Shape((4,), 3, 8, normalised=False),
}
