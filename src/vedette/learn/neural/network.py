"""Trains dense networks in PyTorch: plain, distilled from a teacher, or pruned by magnitude."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from vedette.console import progress
from vedette.graph import Array
from vedette.learn.encoding import Encoding
from vedette.learn.neural.layers import Layer
from vedette.learn.parallel import stop_if_cancelled

# KD-IDS, section 3.3.2.
TEMPERATURE = 3.0
DISTILLATION_WEIGHT = 0.4
_SMALLEST_PROBABILITY = 1e-12
_ROWS_AT_ONCE = 1 << 14
_SHARE_OF_STEPS_PRUNING = 0.6
_STEPS_PER_PRUNING = 20
# PyTorch's thread count is global, and steps this small hold the GIL most of the time anyway.
_ONE_NETWORK_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Examples:
    features: Array
    labels: Array
    weights: Array
    teacher: Array | None = None  # its class probabilities


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_rows: int
    learning_rate: float
    patience: int
    anneal: bool = True
    sparsity: float = 0
    dropout: float = 0
    # With nothing left to validate on: stop after this share of the epochs, and keep the last.
    stop_at: float | None = None


def polynomial_sparsity(final: float, done: float) -> float:
    """Zhu and Gupta's schedule: prune fast while there is redundancy, and slowly near the end."""
    return final * (1 - (1 - min(done, 1)) ** 3)


def distillation_loss(logits: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    """KL(teacher || student) at the temperature, for each row. The paper has the sign wrong."""
    soft = functional.log_softmax(teacher.clamp_min(_SMALLEST_PROBABILITY).log() / TEMPERATURE, 1)
    student = functional.log_softmax(logits / TEMPERATURE, 1)
    return (soft.exp() * (soft - student)).sum(1) * TEMPERATURE**2


def initial_layers(widths: Sequence[int], seed: int) -> list[Layer]:
    """Glorot's uniform start, as in Keras."""
    random = np.random.default_rng(seed)
    return [
        Layer(random.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape)), np.zeros(shape[1]))
        for shape in pairwise(widths)
    ]


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def _one_thread() -> Iterator[None]:
    """Layers this small gain little from more, and the result then does not depend on the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    # Easy rows give subnormal gradients, which some CPUs take a hundred times longer over.
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class _Tensors:
    def __init__(self, encoding: Encoding, examples: Examples) -> None:
        def tensor(values: Array, dtype: torch.dtype = torch.float32) -> torch.Tensor:
            return torch.as_tensor(values, dtype=dtype, device=device())

        self.numbers = tensor(encoding.standardized(examples.features))
        self.hot = tensor(encoding.hot_columns(examples.features), torch.int64)
        self.one_hot_width = encoding.one_hot_width
        self.labels = tensor(examples.labels, torch.int64)
        self.weights = tensor(examples.weights / examples.weights.mean())
        self.teacher = None if examples.teacher is None else tensor(examples.teacher)

    def loss(
        self, parameters: list[torch.Tensor], rows: torch.Tensor, shown: torch.Tensor | int = 1
    ) -> torch.Tensor:
        """A number that is not `shown` counts as its column's mean."""
        one_hot = self.numbers.new_zeros(len(rows), self.one_hot_width)
        values = torch.cat([self.numbers[rows] * shown, one_hot.scatter_(1, self.hot[rows], 1)], 1)
        layers = zip(parameters[::2], parameters[1::2], strict=True)
        for depth, (weights, bias) in enumerate(layers):
            values = torch.addmm(bias, values.relu() if depth else values, weights)
        losses = functional.cross_entropy(values, self.labels[rows], reduction="none")
        if self.teacher is not None:
            soft = distillation_loss(values, self.teacher[rows])
            losses = DISTILLATION_WEIGHT * soft + (1 - DISTILLATION_WEIGHT) * losses
        return (losses * self.weights[rows]).sum()

    @torch.no_grad()
    def mean_loss(self, parameters: list[torch.Tensor]) -> float:
        parts = torch.split(torch.arange(len(self.labels), device=device()), _ROWS_AT_ONCE)
        return sum(self.loss(parameters, rows).item() for rows in parts) / len(self.labels)


def fit_network(
    name: str,
    encoding: Encoding,
    start: Sequence[Layer],
    train: Examples,
    validation: Examples,
    schedule: Schedule,
    seed: int,
) -> tuple[list[Layer], float]:
    """Adam with early stopping. Gives the best weights, and the share of the epochs they took."""
    learning, judging = _Tensors(encoding, train), _Tensors(encoding, validation)
    parameters = [
        torch.tensor(values, dtype=torch.float32, device=device())
        for layer in start
        for values in (layer.weights, layer.bias)
    ]
    # A category that training never shows keeps no random weights: it will add nothing.
    occurs = torch.bincount(learning.hot.ravel(), minlength=encoding.one_hot_width) > 0
    parameters[0][encoding.numeric_width :] *= occurs[:, None]
    optimizer = torch.optim.Adam([p.requires_grad_() for p in parameters], fused=True)
    random, rows = np.random.default_rng(seed), len(train.labels)
    steps, step = schedule.epochs * math.ceil(rows / schedule.batch_rows), 0
    pruning_steps = int(_SHARE_OF_STEPS_PRUNING * steps) if schedule.sparsity else 0
    masks: list[torch.Tensor] = []
    best, best_loss, best_epoch = list(start), math.inf, 0

    def shown(rows: int) -> torch.Tensor | int:
        if not schedule.dropout:
            return 1
        draws = random.random((rows, encoding.numeric_width), np.float32)
        return torch.as_tensor(draws >= schedule.dropout, device=device())

    with _ONE_NETWORK_AT_A_TIME, _one_thread(), progress(name, schedule.epochs) as advance:
        for epoch in range(1, schedule.epochs + 1):
            order = torch.as_tensor(random.permutation(rows), device=device())
            for batch in torch.split(order, schedule.batch_rows):
                stop_if_cancelled()
                fade = (1 + math.cos(math.pi * step / steps)) / 2 if schedule.anneal else 1
                optimizer.param_groups[0]["lr"] = schedule.learning_rate * fade
                optimizer.zero_grad()
                mean = learning.loss(parameters, batch, shown(len(batch))) / len(batch)
                torch.autograd.backward(mean)
                optimizer.step()
                is_due = step <= pruning_steps and (pruning_steps - step) % _STEPS_PER_PRUNING == 0
                if schedule.sparsity and is_due:
                    share = polynomial_sparsity(schedule.sparsity, (step + 1) / (pruning_steps + 1))
                    masks = [largest(weights, share) for weights in _prunable(parameters)]
                for weights, mask in zip(_prunable(parameters), masks, strict=False):
                    weights.data *= mask
                step += 1
            loss = judging.mean_loss(parameters)
            advance(f"validation loss {loss:.4f}")
            if step <= pruning_steps:
                continue
            if loss < best_loss or schedule.stop_at:
                arrays = [p.detach().cpu().numpy().copy() for p in parameters]
                best, best_loss = list(map(Layer, arrays[::2], arrays[1::2], strict=True)), loss
                best_epoch = epoch
            is_stale = epoch - best_epoch >= schedule.patience
            if is_stale or epoch / schedule.epochs >= (schedule.stop_at or 1):
                break
    return best, best_epoch / schedule.epochs


def _prunable(parameters: list[torch.Tensor]) -> list[torch.Tensor]:
    """The output layer is small and every weight in it counts, so it stays whole."""
    return parameters[:-2:2] or parameters[:1]


def largest(weights: torch.Tensor, share_dropped: float) -> torch.Tensor:
    """A mask of the weights that pruning by magnitude keeps."""
    sizes = weights.detach().abs()
    cut = sizes.ravel().sort().values[int(share_dropped * sizes.numel())]
    return sizes >= cut
