"""The paper's network in PyTorch, and its weights as the operations of a graph."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from vedette.graph import Array, ops
from vedette.learn.avtp.graphs import Layers
from vedette.learn.avtp.shapes import Shape
from vedette.learn.avtp.windows import COLUMNS, ROWS, Windows
from vedette.learn.neural.network import device

_DROPOUT = 0.3
_WINDOWS_AT_ONCE = 64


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


def _has_bfloat16() -> bool:
    """Without instructions for it, bfloat16 is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())  # not public API
