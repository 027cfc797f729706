"""UtilML's network (Bauer et al., figure 1) and its loss."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """One layer makes the initial state, from which a tower for each resource reads the sequence."""

    def __init__(self, inputs: int, towers: int, width: int, layers: int, head: tuple[int, ...]) -> None:
        super().__init__()
        self.state_shape = (2, layers, width)  # hidden state and cell state
        self.initial = nn.Linear(inputs, 2 * layers * width)
        self.towers = nn.ModuleList(Tower(inputs, width, layers, head) for _ in range(towers))

    def forward(self, sequences: Tensor) -> Tensor:
        """From (task, step, feature) to (task, resource). The last step is the task itself."""
        state = self.initial(sequences[:, -1]).unflatten(1, self.state_shape)
        hidden, cell = state.permute(1, 2, 0, 3).contiguous()
        return torch.cat([tower(sequences, hidden, cell) for tower in self.towers], dim=1)


class Tower(nn.Module):
    """Stacked LSTM layers and a batch-normalised head, whose output is never negative."""

    def __init__(self, inputs: int, width: int, layers: int, head: tuple[int, ...]) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, layers, batch_first=True)
        self.head = nn.Sequential()
        for wide, narrow in pairwise((width, *head)):
            self.head.extend([nn.Linear(wide, narrow), nn.LeakyReLU(0.01), nn.BatchNorm1d(narrow)])
        self.output = nn.Linear(head[-1], 1)
        # Scaled labels crowd near 0. Starting just above it keeps tasks on one side of the absolute value.
        nn.init.zeros_(self.output.weight)
        nn.init.constant_(self.output.bias, 0.05)

    def forward(self, sequences: Tensor, hidden: Tensor, cell: Tensor) -> Tensor:
        steps, _ = self.lstm(sequences, (hidden, cell))
        return torch.abs(self.output(self.head(steps[:, -1])))


def squared_error(predicted: Tensor, actual: Tensor, under_penalty: float) -> Tensor:
    """The mean over the known labels, with a prediction that falls short counted `under_penalty` times."""
    known = actual.isfinite()
    error = predicted[known] - actual[known]
    return (torch.where(error < 0, under_penalty, 1.0) * error**2).mean()
