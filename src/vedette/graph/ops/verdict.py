"""From a model's raw outputs to probabilities, a score and a class."""

from dataclasses import dataclass

import numpy as np

from vedette.graph.ops.base import Array, Flags, Op, TensorType, require, require_shape, vector
from vedette.graph.ops.layers import EXP_FLOOR

LOGIT_LIMIT = 1e30
# Added to each attack class's probability, so that doubt has somewhere to go when all are zero.
DOUBT_FLOOR = 1e-12


@dataclass(frozen=True, eq=False)
class Softmax(Op):
    """Logits to probabilities, which are finite whatever comes in. NaN is the lowest logit."""

    name = "softmax"

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(inputs[0].width())

    def evaluate(self, *inputs: Array) -> Array:
        limit = np.float32(LOGIT_LIMIT)
        logits = np.fmin(np.fmax(inputs[0], -limit), limit).astype(np.float64)
        powers = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), EXP_FLOOR))
        return (powers / powers.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Normalize(Op):
    """Votes to probabilities: each divided by their sum, which must be positive."""

    name = "normalize"

    def infer(self, *inputs: TensorType) -> TensorType:
        return vector(inputs[0].width())

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0] / inputs[0].sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class AttackShare(Op):
    """The score: the sum of the attack classes' probabilities, at most 1."""

    name = "attack_share"
    is_attack: Flags

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("is_attack", self.is_attack, inputs[0].width())
        return vector(1)

    def evaluate(self, *inputs: Array) -> Array:
        return np.minimum((inputs[0] * self.is_attack).sum(axis=1, keepdims=True), 1)


@dataclass(frozen=True, eq=False)
class Doubt(Op):
    """Move a share of the benign probability to the attack classes, keeping their proportions.

    The inputs are the probabilities and that share, in 0..1, as a novelty detector gives it.
    """

    name = "doubt"
    arity = range(2, 3)
    is_attack: Flags

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("is_attack", self.is_attack, inputs[0].width())
        require(self.is_attack.any(), "there is no attack class")
        require(inputs[1] == vector(1), "the share has the wrong type")
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        probabilities, share = (values.astype(np.float64) for values in inputs)
        attacks = (probabilities + DOUBT_FLOOR) * self.is_attack
        moved = share * (probabilities * ~self.is_attack).sum(axis=1, keepdims=True)
        gained = probabilities + moved * attacks / attacks.sum(axis=1, keepdims=True)
        return np.where(self.is_attack, gained, probabilities * (1 - share)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class ArgMax(Op):
    """The index of the first largest value."""

    name = "argmax"

    def infer(self, *inputs: TensorType) -> TensorType:
        inputs[0].width()
        return vector(1, "int32")

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].argmax(axis=1, keepdims=True).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Gate(Op):
    """Keep the attack classes if the score is above the threshold, and the benign ones if not.

    The inputs are the probabilities and the score. The classes not kept become -1.
    """

    name = "gate"
    arity = range(2, 3)
    is_attack: Flags
    threshold: float

    def infer(self, *inputs: TensorType) -> TensorType:
        require_shape("is_attack", self.is_attack, inputs[0].width())
        require(inputs[1] == vector(1), "the score has the wrong type")
        require(0 <= self.threshold <= 1, "the threshold is not in 0..1")
        return inputs[0]

    def evaluate(self, *inputs: Array) -> Array:
        flagged = inputs[1] > np.float32(self.threshold)
        return np.where(flagged == self.is_attack, inputs[0], np.float32(-1))
