"""Trains the paper's networks: plain, distilled from a teacher, or pruned."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from vedette.console import log, progress
from vedette.graph import Array
from vedette.learn.avtp.cnn import Network
from vedette.learn.avtp.windows import Windows
from vedette.learn.neural.network import device, distillation_loss, largest, polynomial_sparsity
from vedette.learn.parallel import stop_if_cancelled, train_each

_HARD_LOSS_WEIGHT = 0.1  # the paper's alpha
_FIRST_SPARSITY, LAST_SPARSITY = 0.5, 0.9
_SHARE_OF_STEPS_PRUNING = 0.6
_STEPS_BETWEEN_PRUNINGS = 10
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

    def annealed_rate(self, done: float) -> float:
        """It rises over the first twentieth of the run, and then falls to zero."""
        return self.learning_rate * min(20 * done + 0.05, 1 - done)


def remembering(network: Network, windows: Windows) -> Teacher:
    """The network as a teacher that works each of these windows out only once."""
    known = np.full((len(windows.differences), 2), np.nan, np.float32)

    def teach(batch: Windows) -> Array:
        if len(new := batch[np.isnan(known[batch.starts, 0])]):
            known[new.starts] = network.probabilities(new)
        return known[batch.starts]

    return teach


def side_by_side[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Each takes its share of the cores, which keeps them busier than sharing out each layer."""
    threads = torch.get_num_threads()

    def on_its_share(item: Item) -> Result:
        torch.set_num_threads(max(1, threads // len(items)))
        return work(item)

    try:
        return train_each(on_its_share, items)
    finally:
        torch.set_num_threads(threads)


def _loss(logits: torch.Tensor, windows: Windows, soft: Array | None = None) -> torch.Tensor:
    labels = torch.as_tensor(windows.labels, dtype=torch.int64, device=device())
    hard = functional.cross_entropy(logits, labels)
    if soft is None:
        return hard
    taught = distillation_loss(logits, torch.as_tensor(soft, device=device())).mean()
    return _HARD_LOSS_WEIGHT * hard + (1 - _HARD_LOSS_WEIGHT) * taught


def _sparsity(final: float, done: float) -> float:
    first = min(_FIRST_SPARSITY, final)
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
    steps = batches * schedule.epochs
    pruning_steps = int(_SHARE_OF_STEPS_PRUNING * steps) if schedule.sparsity else -1
    best, best_loss, best_epoch, step = network, math.inf, 0, 0
    masks: list[torch.Tensor] = []
    with progress(name, steps) as advance:
        for epoch in range(schedule.epochs):
            network.train()
            for rows in np.array_split(_draw(train, drawn, random), batches):
                stop_if_cancelled()
                batch = train[rows]
                loss = _loss(network(batch, dropping), batch, teacher and teacher(batch))
                squares = sum(weights.square().sum() for weights in network.prunable[:-1])
                optimizer.zero_grad()
                if schedule.anneal:
                    optimizer.param_groups[0]["lr"] = schedule.annealed_rate(step / steps)
                torch.autograd.backward(loss + network.shape.penalty * squares)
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
