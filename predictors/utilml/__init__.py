"""UtilML, from Bauer, Mehran, Prodan and Kimovski, "Machine Learning Based Resource Utilization Prediction
in the Computing Continuum" (IEEE CAMAD 2023). The defaults are the paper's method at a smaller size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.optim.swa_utils import update_bn

from predictors.shared.ledger import CAPACITY, UNKNOWN, Ledger, Tasks
from predictors.shared.outcomes import by_target, in_order_of_ending
from predictors.shared.refitting import MIN_ROWS, labelled
from predictors.shared.request_features import RequestFeatures
from predictors.utilml.encoding import Encoding
from predictors.utilml.network import Network, squared_error
from predictors.utilml.sizes import SIZES, Size
from sim import TARGETS, ArrayPredictor, Columns, Floats

RESOURCES = (TARGETS.index("cpu_use"), TARGETS.index("memory_peak"))

HIDDEN_ROLES = 0.05
"""The share of training tasks shown without their role, so that an unseen role gets a sensible answer.
Likewise for each text feature."""


class UtilML(ArrayPredictor):
    """Stacked LSTM towers that predict CPU and peak memory from request, capacity, role and listed features."""

    uses_roles = True

    def __init__(
        self,
        size: Literal["small", "paper"] = "small",
        width: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        history: int = 0,
        instances: bool = False,
        under_penalty: float = 1.0,
        fine_tune_every: int | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        threads: int = 1,
        seed: int = 0,
    ) -> None:
        self.size = size
        self.width = width
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.history = history
        self.instances = instances
        self.under_penalty = under_penalty
        self.fine_tune_every = fine_tune_every
        self.device = device
        self.threads = threads
        self.seed = seed
        self._check()
        self._size = SIZES[size].with_changes(
            width=width, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate
        )
        self._device = _find_device(device)
        self._ledger = Ledger()
        self._learnt = 0  # how many of the ledger's tasks the network has been trained on
        self._model: tuple[Encoding, Network] | None = None

    def _check(self) -> None:
        if self.size not in SIZES:
            raise ValueError(f"size must be one of {', '.join(SIZES)}, not {self.size!r}")
        for name in ("width", "epochs", "learning_rate", "under_penalty", "fine_tune_every", "threads"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0, not {value}")
        for name, least in (("batch_size", 2), ("history", 0), ("seed", 0)):
            if (value := getattr(self, name)) is not None and value < least:
                raise ValueError(f"{name} must be at least {least}, not {value}")

    def fit_arrays(self, tasks: Columns) -> None:
        self._ledger, self._learnt, self._model = Ledger(), 0, None
        self._ledger.add(in_order_of_ending(tasks))
        self._train()
        if not self.learns:
            self._ledger = self._ledger.names_only()

    def observe_arrays(self, tasks: Columns) -> None:
        if self.learns:
            self._ledger.add(tasks)
        if self.fine_tune_every and len(self._ledger) - self._learnt >= self.fine_tune_every:
            self._fine_tune()

    @property
    def learns(self) -> bool:
        return bool(self.history or self.fine_tune_every)

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        if self._model is None or not len(tasks):
            return by_target(np.full((len(tasks), len(TARGETS)), np.nan))
        encoding, network = self._model
        encoded, step = self._ledger.encode(tasks), self._size.batch_size
        with _threads(self.threads), torch.inference_mode():
            parts = [
                network(self._inputs(encoding, encoded[i : i + step])) for i in range(0, len(tasks), step)
            ]
        return by_target(encoding.outcomes(torch.cat(parts).cpu().numpy()))

    def _train(self) -> None:
        """Start afresh, with a tower for each resource that has labels."""
        tasks = self._ledger.tasks
        self._learnt = len(tasks)
        if targets := [target for target in labelled(tasks) if target in RESOURCES]:
            columns = ("cpu_request", "memory_request", *CAPACITY, *["instances"] * self.instances)
            encoding = Encoding.of(tasks, RequestFeatures.of(tasks, columns, self.uses_roles), targets)
            network = self._new_network(encoding)
            self._descend(encoding, network, tasks, self._size)
            self._model = encoding, network

    def _fine_tune(self) -> None:
        """A few gentle passes over the new tasks and as many earlier ones. The scalers stay as they are."""
        if self._model is None:
            self._train()
            return
        earlier, new = np.split(self._ledger.tasks, [self._learnt])
        self._learnt = len(self._ledger)
        # Batches of new tasks alone, often all of one job, would distort the batch normalisation.
        again = np.random.default_rng([self.seed, self._learnt]).choice(earlier, max(len(new), 256))
        gentle = self._size.with_changes(epochs=5, learning_rate=self._size.learning_rate / 10)
        self._descend(*self._model, np.concatenate([again, new]), gentle)

    def _descend(self, encoding: Encoding, network: Network, tasks: Tasks, size: Size) -> None:
        tasks = tasks[np.isfinite(encoding.labels(tasks)).any(axis=1)]
        if len(tasks) < MIN_ROWS:
            return
        optimiser = torch.optim.AdamW(network.train().parameters(), size.learning_rate, fused=True)
        with _threads(self.threads):
            for step, (inputs, labels) in enumerate(self._examples(encoding, tasks, size)):
                if size.anneal:
                    optimiser.param_groups[0]["lr"] = size.learning_rate * (1 - step / size.steps(len(tasks)))
                torch.autograd.backward(squared_error(network(inputs), labels, self.under_penalty))
                optimiser.step()
                optimiser.zero_grad()
            # Running statistics lag behind the weights. Where tasks are much alike, that ruins the answers.
            update_bn(islice(self._examples(encoding, tasks, size), 50), network)
        network.eval()

    def _examples(self, encoding: Encoding, tasks: Tasks, size: Size) -> Iterator[tuple[Tensor, Tensor]]:
        random = np.random.default_rng([self.seed, self._learnt])
        for rows in size.batches(len(tasks), random):
            batch = tasks[rows]
            batch["role"][random.random(len(batch)) < HIDDEN_ROLES] = UNKNOWN
            batch["texts"][random.random(batch["texts"].shape) < HIDDEN_ROLES] = UNKNOWN
            yield self._inputs(encoding, batch), self._tensor(encoding.labels(batch))

    def _new_network(self, encoding: Encoding) -> Network:
        size = self._size
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            network = Network(encoding.width, len(encoding.targets), size.width, size.layers, size.head)
        return network.to(self._device)

    def _inputs(self, encoding: Encoding, tasks: Tasks) -> Tensor:
        return self._tensor(encoding.sequences(self._ledger, tasks, self.history))

    def _tensor(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)

    def state(self) -> dict[str, Any]:
        state = {"ledger": self._ledger.state(), "learnt": self._learnt}
        if self._model is not None:
            encoding, network = self._model
            state["encoding"] = encoding.state()
            state["weights"] = {
                name: each.cpu().numpy().copy() for name, each in network.state_dict().items()
            }
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self._ledger, self._learnt, self._model = Ledger.restored(state["ledger"]), state["learnt"], None
        if "weights" in state:
            encoding = Encoding.restored(state["encoding"])
            network = self._new_network(encoding)
            network.load_state_dict({name: torch.tensor(each) for name, each in state["weights"].items()})
            self._model = encoding, network.eval()


def _find_device(name: str) -> str:
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu" or (name == "cuda" and torch.cuda.is_available()):
        return name
    raise ValueError(f"device must be auto, cpu or, where PyTorch finds a GPU, cuda, not {name!r}")


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Rounding depends on the number of threads, so that number is a parameter and not the machine's choice."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
