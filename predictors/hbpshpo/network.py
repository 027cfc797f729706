"""HBPSHPO's networks, and the training of one of them."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

ACTIVATIONS = {"tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "linear": nn.Identity, "relu": nn.ReLU}
OPTIMISERS = ("Adam", "Adamax", "NAdam", "RMSprop", "Adagrad", "Adadelta", "SGD")
"""Names in `torch.optim`."""
PATIENCE = 5
"""Training stops after this many epochs without a better validation loss."""


@dataclass(frozen=True)
class Design:
    """All that the searches choose."""

    convolutional: bool
    width: int
    layers: int
    dense_layers: int
    pool: int
    look_back: int
    dropout: float
    learning_rate: float
    epochs: int
    batch: int
    activation: str = "tanh"
    optimiser: str = "Adam"


class Network(nn.Module):
    """From the last `look_back` samples to the next `horizon`, both as windows × steps × features."""

    def __init__(self, design: Design, features: int, horizon: int) -> None:
        super().__init__()
        self.design, self.horizon = design, horizon
        self.body = (_Convolutions if design.convolutional else _Lstm)(design, features)
        widths = [self.body.outputs, *(max(design.width >> i, 1) for i in range(design.dense_layers))]
        self.head = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            self.head.extend([nn.Linear(inputs, outputs), ACTIVATIONS[design.activation]()])
            self.head.append(nn.Dropout(design.dropout))
        self.head.extend([nn.Linear(widths[-1], horizon * features), nn.Unflatten(1, (horizon, features))])

    def forward(self, past: Tensor) -> Tensor:
        ahead: Tensor = self.head(self.body(past[:, -self.design.look_back :]))
        return ahead


class _Lstm(nn.Module):
    def __init__(self, design: Design, features: int) -> None:
        super().__init__()
        self.layers = nn.LSTM(features, design.width, design.layers, batch_first=True)
        self.outputs = design.width

    def forward(self, past: Tensor) -> Tensor:
        hidden: Tensor = self.layers(past)[0]
        return hidden[:, -1]


class _Convolutions(nn.Module):
    def __init__(self, design: Design, features: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs in [features] + [design.width] * (design.layers - 1):
            # Padding lets any depth fit any look-back.
            self.layers.extend([nn.ConstantPad1d((1, 0), 0.0), nn.Conv1d(inputs, design.width, 2)])
            self.layers.append(ACTIVATIONS[design.activation]())
        self.layers.extend([nn.MaxPool1d(design.pool, ceil_mode=True), nn.Flatten()])
        self.outputs = design.width * math.ceil(design.look_back / design.pool)

    def forward(self, past: Tensor) -> Tensor:
        found: Tensor = self.layers(past.transpose(1, 2))
        return found


@dataclass(frozen=True)
class Windows:
    """The places in a series at which a forecast of `horizon` steps can be made and checked."""

    series: Tensor
    origins: Tensor
    """The index of each window's first step ahead."""
    horizon: int

    def loss(self, network: Network, chosen: Tensor) -> Tensor:
        """The mean squared error over the chosen windows."""
        steps = torch.arange(-network.design.look_back, self.horizon)
        windows = self.series[self.origins[chosen, None] + steps]
        return nn.functional.mse_loss(network(windows[:, : -self.horizon]), windows[:, -self.horizon :])


def train(design: Design, training: Windows, validation: Windows, per_epoch: int) -> tuple[float, Network]:
    """The best validation loss, and the network of that epoch. It draws on torch's generator."""
    network = Network(design, training.series.shape[1], training.horizon)
    optimiser = getattr(torch.optim, design.optimiser)(network.parameters(), lr=design.learning_rate)
    best, best_epoch, kept = _validate(network, validation, per_epoch), 0, copy.deepcopy(network)
    for epoch in range(1, design.epochs + 1):
        network.train()
        for batch in torch.split(torch.randperm(len(training.origins))[:per_epoch], design.batch):
            optimiser.zero_grad()
            torch.autograd.backward(training.loss(network, batch))
            optimiser.step()
        loss = _validate(network, validation, per_epoch)
        if loss < best:
            best, best_epoch, kept = loss, epoch, copy.deepcopy(network)
        elif epoch - best_epoch >= PATIENCE or not math.isfinite(loss):
            break
    return best, kept


def _validate(network: Network, windows: Windows, limit: int) -> float:
    count = len(windows.origins)
    with torch.no_grad():
        return float(windows.loss(network.eval(), torch.arange(0, count, math.ceil(count / limit))))
