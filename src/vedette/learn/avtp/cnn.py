"""Trains the paper's networks in PyTorch: plain, distilled from a teacher, or pruned."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from vedette.console import log, progress
from vedette.graph import Array, ops
from vedette.learn.avtp.graphs import Layers
from vedette.learn.avtp.shapes import Shape
from vedette.learn.avtp.windows import COLUMNS, ROWS, Windows
from vedette.learn.neural.network import device, distillation_loss, largest, polynomial_sparsity
from vedette.learn.parallel import Item, Result, stop_if_cancelled, train_each

HARD_LOSS_WEIGHT = 0.1  # the paper's alpha
FIRST_SPARSITY, LAST_SPARSITY = 0.5, 0.9
_DROPOUT = 0.3
_SHARE_OF_STEPS_PRUNING = 0.6
_STEPS_BETWEEN_PRUNINGS = 10
_WINDOWS_AT_ONCE = 64
_FEW_INJECTED, _FAVOUR = 2, 8.0

Teacher = Callable[[Windows], Array]  # its two probabilities for each


@dataclass(frozen=True)
class Schedule:
    epochs: int = 30
    batch_windows: int = 64
    learning_rate: float = 1e-3
    # An epoch draws this many of the training windows. With None, it takes all.
    epoch_windows: int | None = None
    patience: int = 5
    anneal: bool = False  # a short run has no time to wait for the loss to stall
    sparsity: float = 0


class Network(nn.Module):
    def __init__(self, shape: Shape, seed: int) -> None:
        super().__init__()
        self.shape, channels = shape, (1, *shape.filters)
        self.convolutions = nn.ModuleList(
            nn.Conv2d(inputs, outputs, shape.kernel, padding="same")
            for inputs, outputs in pairwise(channels)
        )
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(count) if shape.normalised else nn.Identity() for count in shape.filters
        )
        shrunk = 2 ** len(shape.filters)
        self.hidden = nn.Linear((ROWS // shrunk) * (COLUMNS // shrunk) * channels[-1], shape.hidden)
        self.last = nn.Linear(shape.hidden, 1)
        random = torch.Generator().manual_seed(seed)
        for layer in (*self.convolutions, self.hidden, self.last):
            nn.init.xavier_uniform_(layer.weight, generator=random)  # as in Keras
            nn.init.zeros_(layer.bias)
        self.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, windows: Windows, random: torch.Generator | None = None) -> torch.Tensor:
        """Two logits, of which the benign one is zero: a softmax of one would always be 1.

        Dropout draws from `random`, so that networks on other threads do not change the result.
        """

        def dropout(values: torch.Tensor) -> torch.Tensor:
            if random is None or not self.shape.normalised:
                return values
            draws = torch.rand(values.shape, generator=random, device=values.device)
            return values * (draws.ge_(_DROPOUT) / (1 - _DROPOUT)).to(values.dtype)

        images = torch.as_tensor(windows.images(), device=device()).float()
        values = images[..., None].permute(0, 3, 1, 2)
        with torch.autocast(device().type, torch.bfloat16, enabled=_has_bfloat16()):
            for convolve, normalise in zip(self.convolutions, self.norms, strict=True):
                values = functional.max_pool2d(normalise(convolve(values).relu_()), 2)
            values = self.hidden(dropout(values.permute(0, 2, 3, 1).flatten(1))).relu()
        return functional.pad(self.last(dropout(values.float())), (1, 0))

    @torch.no_grad()
    def logits(self, windows: Windows) -> torch.Tensor:
        self.eval()
        steps = range(0, len(windows), _WINDOWS_AT_ONCE)
        return torch.cat([self(windows[at : at + _WINDOWS_AT_ONCE]) for at in steps])

    def probabilities(self, windows: Windows) -> Array:
        return self.logits(windows).softmax(1).cpu().numpy()

    @property
    def prunable(self) -> list[torch.Tensor]:
        """Each convolution's weights, then the hidden layer's."""
        return [layer.weight for layer in (*self.convolutions, self.hidden)]

    @property
    def parameter_count(self) -> int:
        """With batch norm's running statistics, as Keras counts."""
        return sum(part.numel() for part in self.state_dict().values() if part.is_floating_point())

    def layers(self) -> Layers:
        """As the graph's operations, whose images have channels before columns."""

        def arrays(*tensors: torch.Tensor) -> list[Array]:
            return [tensor.detach().cpu().numpy() for tensor in tensors]

        steps, columns = list[ops.Op](), COLUMNS
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            weights, bias = arrays(*convolution.parameters())
            scale, shift = np.ones_like(bias), np.zeros_like(bias)
            if isinstance(norm, nn.BatchNorm2d):
                gain, offset, mean, variance, _ = arrays(*norm.state_dict().values())
                scale = gain / np.sqrt(variance + norm.eps)
                shift = offset - mean * scale
            steps += ops.Conv(weights, bias, scale, shift, columns), ops.MaxPool(len(bias), columns)
            columns //= 2
        weights, bias = arrays(*self.hidden.parameters())
        by_channel = weights.reshape(len(bias), -1, columns, self.shape.filters[-1]).swapaxes(2, 3)
        hidden = ops.Dense(by_channel.reshape(len(bias), -1).T, bias, relu=True)
        weights, bias = arrays(*self.last.parameters())
        return *steps, hidden, ops.Dense(np.pad(weights.T, [(0, 0), (1, 0)]), np.pad(bias, (1, 0)))


def remembering(network: Network, windows: Windows) -> Teacher:
    """The network as a teacher that works each of these windows out only once."""
    known = np.full((len(windows.differences), 2), np.nan, np.float32)

    def teach(batch: Windows) -> Array:
        if len(new := batch[np.isnan(known[batch.starts, 0])]):
            known[new.starts] = network.probabilities(new)
        return known[batch.starts]

    return teach


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Each takes its share of the cores, which keeps them busier than sharing out each layer."""
    threads = torch.get_num_threads()

    def on_its_share(item: Item) -> Result:
        torch.set_num_threads(max(1, threads // len(items)))
        return work(item)

    try:
        return train_each(on_its_share, items)
    finally:
        torch.set_num_threads(threads)


def _has_bfloat16() -> bool:
    """Without instructions for it, bfloat16 is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def _loss(logits: torch.Tensor, windows: Windows, soft: Array | None = None) -> torch.Tensor:
    labels = torch.as_tensor(windows.labels, dtype=torch.int64, device=device())
    hard = functional.cross_entropy(logits, labels)
    if soft is None:
        return hard
    taught = distillation_loss(logits, torch.as_tensor(soft, device=device())).mean()
    return HARD_LOSS_WEIGHT * hard + (1 - HARD_LOSS_WEIGHT) * taught


def _sparsity(final: float, done: float) -> float:
    first = min(FIRST_SPARSITY, final)
    return first + polynomial_sparsity(final - first, done)


def _draw(windows: Windows, count: int, random: np.random.Generator) -> Array:
    """Windows that an attack barely reaches are the last to be learnt, so a sample favours them."""
    if count == len(windows):
        return random.permutation(count)
    odds = np.where(windows.labels & (windows.injected <= _FEW_INJECTED), _FAVOUR, 1.0)
    return random.choice(len(windows), count, p=odds / odds.sum())


def fit(
    name: str,
    start: Network,
    train: Windows,
    validation: Windows,
    schedule: Schedule,
    seed: int,
    teacher: Teacher | None = None,
) -> Network:
    """Adam, which slows when the validation loss stalls and then stops. Gives the best epoch's."""
    network, random = copy.deepcopy(start), np.random.default_rng(seed)
    dropping = torch.Generator(device()).manual_seed(seed)
    optimizer = torch.optim.Adam(network.parameters(), schedule.learning_rate, fused=True)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.3, patience=1)
    drawn = min(len(train), schedule.epoch_windows or len(train))
    batches = math.ceil(drawn / schedule.batch_windows)
    pruning_steps = (
        int(_SHARE_OF_STEPS_PRUNING * batches * schedule.epochs) if schedule.sparsity else -1
    )
    best, best_loss, best_epoch, step = network, math.inf, 0, 0
    masks: list[torch.Tensor] = []
    with progress(name, schedule.epochs * batches) as advance:
        for epoch in range(schedule.epochs):
            network.train()
            for rows in np.array_split(_draw(train, drawn, random), batches):
                stop_if_cancelled()
                batch = train[rows]
                loss = _loss(network(batch, dropping), batch, teacher and teacher(batch))
                size = sum(weights.square().sum() for weights in network.prunable[:-1])
                optimizer.zero_grad()
                if schedule.anneal:
                    done = step / (batches * schedule.epochs)
                    optimizer.param_groups[0]["lr"] = schedule.learning_rate * min(
                        20 * done + 0.05, 1 - done
                    )
                torch.autograd.backward(loss + network.shape.penalty * size)
                optimizer.step()
                if step <= pruning_steps and (pruning_steps - step) % _STEPS_BETWEEN_PRUNINGS == 0:
                    share = _sparsity(schedule.sparsity, (step + 1) / (pruning_steps + 1))
                    masks = [largest(weights, share) for weights in network.prunable]
                for weights, mask in zip(network.prunable, masks, strict=False):
                    weights.data *= mask
                step += 1
                advance(f"epoch {epoch + 1}")
            judged = _loss(network.logits(validation), validation).item()
            log.debug("%s, epoch %d: validation loss %.4f", name, epoch + 1, judged)
            if step <= pruning_steps:
                continue
            plateau.step(judged)
            if judged < best_loss:
                best, best_loss, best_epoch = copy.deepcopy(network), judged, epoch
            elif epoch - best_epoch >= schedule.patience:
                break
    return best
