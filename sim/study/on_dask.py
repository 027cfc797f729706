"""Runs on Dask workers. Data and plugin files go out with the tasks and results come back, so no disk is shared."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import dask
import distributed

from sim.errors import ContinuumError
from sim.guard import describe
from sim.simulation.needs import Finished, Shared, Step
from sim.storage import code_version, writing_to
from sim.study.local_cluster import local_cluster

CONNECT_S = 10
POLL_S = 0.5
"""How often to look for workers that have joined or died, while no run ends."""
_LOST = "The Dask cluster was lost. Finished runs are stored: run again to do the rest."
_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # it would sample the engine a hundred times a second
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "100 GB",
    "distributed.worker.daemon": False,
    # Dask's low threshold makes a worker ask the system anew for each large array, which is slow.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "logging.distributed": "critical",
}


class Parcel:
    """Travels by cloudpickle, which carries the classes of plugin files and notebooks along."""

    def __init__(self, content: Any) -> None:
        self.packed = cloudpickle.dumps(content)

    def open(self) -> Any:
        return cloudpickle.loads(self.packed)


def _on_worker(version: str, call: Parcel, inputs: dict[str, Parcel]) -> Parcel:
    if version != code_version():
        raise ContinuumError(f"A worker has continuum-sim {code_version()}, but this machine has {version}.")
    try:
        with writing_to():
            return Parcel(call.open()(**{name: parcel.open() for name, parcel in inputs.items()}))
    except (Exception, SystemExit) as error:
        raise ContinuumError(describe(error)) from None  # the plugin's own class may not survive the way back


def _as_is(parcel: Parcel) -> Parcel:
    return parcel


class WorkerDied(ContinuumError):
    def __init__(self) -> None:
        super().__init__("Every worker that tried this run died, perhaps for lack of memory.")


class Batch:
    """Submits steps under keys of its own, so that Dask holds no earlier failure against them."""

    def __init__(self, client: Any) -> None:
        self._client, self._id = client, uuid.uuid4().hex[:8]

    def submit(self, kind: str, step: Step, inputs: dict[str, Any], worker: str | None = None) -> Any:
        """Dask expects tasks of one `kind` to take equally long, and never moves a brief one to an idle worker."""
        key = f"continuum-{kind}-{self._id}-{step.key}"
        if step.reads_files:
            return self._client.submit(_as_is, Parcel(step.call()), key=key)
        call = Parcel(step.call)
        return self._client.submit(_on_worker, code_version(), call, inputs, key=key, workers=worker)

    def share(self, step: Step, inputs: dict[str, Any]) -> Any:
        return self.submit("read" if step.reads_files else "prepare", step, inputs)

    def share_alone(self, step: Step, inputs: dict[str, Any]) -> Any:
        """A step that kills workers, such as too large a fit, then takes no other task with it."""
        _wait(future := self.share(step, inputs))
        return future


def on_dask(runs: Sequence[Step], workers: int, address: str | None) -> Generator[Finished, None, None]:
    """Dask does again whatever was lost with a worker, but blames each death on every task that was sent there.

    So a run that Dask gives up on is only a suspect, and is tried once more with a worker to itself.
    """
    with _client(workers, address) as client:
        suspects = []
        for run, outcome in _together(client, runs):
            if isinstance(outcome, WorkerDied):
                suspects.append(run)
            else:
                yield run, outcome
        yield from _apart(client, suspects)


def _together(client: Any, runs: Sequence[Step]) -> Iterator[Finished]:
    batch = Batch(client)
    shared, waiting = Shared(runs, batch.share), iter(runs)
    running: dict[Any, Step] = {}
    ended: SimpleQueue[Any] = SimpleQueue()
    while True:
        # Only a few runs a thread are out at a time, so that a long sweep's inputs are not all held at once.
        room = max(4 * sum(_threads(client).values()), 8) - len(running)
        for run in islice(waiting, max(room, 0)):
            running[future := batch.submit("run", run, shared.inputs(run))] = run
            future.add_done_callback(ended.put)
        if not running:
            return
        try:
            run = running.pop(future := ended.get(timeout=POLL_S))
        except Empty:
            continue  # workers may have joined, which makes room
        yield run, _outcome(future)
        shared.release(run)


def _apart(client: Any, runs: Sequence[Step]) -> Iterator[Finished]:
    """In rounds of one run for each worker. A run is bound to its worker, so it can kill no other."""
    batch = Batch(client)
    shared, waiting = Shared(runs, batch.share_alone), deque(runs)
    while waiting:
        inputs = [shared.inputs(run) for run in islice(waiting, len(_threads(client)))]
        bound = []
        for worker, given in zip(_threads(client), inputs, strict=False):  # an input may have killed workers
            run = waiting.popleft()
            bound.append((run, worker, batch.submit("run", run, given, worker)))
        for run, worker, future in bound:
            yield run, _outcome_on(client, worker, future)
            shared.release(run)
        if not bound:
            time.sleep(POLL_S)


def _outcome_on(client: Any, worker: str, future: Any) -> dict[str, bytes] | BaseException:
    while worker in _threads(client):
        if future.done():
            return _outcome(future)
        _wait(future, POLL_S)
    future.cancel()
    return WorkerDied()


def _outcome(future: Any) -> dict[str, bytes] | BaseException:
    if future.cancelled():
        raise ContinuumError(_LOST)
    try:
        files: dict[str, bytes] = future.result().open()
    except distributed.KilledWorker:
        return WorkerDied()
    except Exception as error:
        return error
    return files


def _wait(future: Any, timeout_s: float | None = None) -> None:
    """Until the task has ended in any way, without fetching its result."""
    with suppress(TimeoutError, CancelledError):
        future.exception(timeout_s)


def _threads(client: Any) -> dict[str, int]:
    """The number of threads of each worker, by its address."""
    if client.status != "running":
        raise ContinuumError(_LOST)
    try:
        return dict(client.nthreads())
    except OSError as error:
        raise ContinuumError(_LOST) from error


@contextmanager
def _client(workers: int, address: str | None) -> Iterator[Any]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask.config.set(_SETTINGS), ExitStack() as stack:
        try:
            if address:
                client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
            else:
                client = distributed.Client(stack.enter_context(local_cluster(workers)), set_as_default=False)
        except (OSError, ValueError) as error:
            raise ContinuumError(
                f"No Dask scheduler answers at {address or 'this machine'}: {error}"
            ) from error
        with client:
            yield client
