"""The read-only view of the devices that a scheduler gets."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from sim.model.actions import Placement
from sim.model.allocations import Allocations
from sim.model.arrays import Floats, Ints, Mask, read_only
from sim.model.devices import Devices, Names
from sim.model.draws import uniform
from sim.model.job import Hold, Inputs, Job, Resources, Running, Task, requested, whole_cards
from sim.model.profiles import Pairs, Profiles, pair_speed
from sim.model.rounding import step_after, step_at
from sim.model.signal import Signal
from sim.model.space import Score, Space
from sim.model.topology import Topology
from sim.model.usage import USED
from sim.scheduling.notes import Notes
from sim.scheduling.signal_view import Forecasting, SignalView

if TYPE_CHECKING:
    import networkx as nx


class Outlook(NamedTuple):
    """What the forecaster expects of some devices' owners, over the next periods of `period_s` each."""

    cpu: NDArray[np.float32]
    """Cores: devices × cases × periods. The cases run from the lightest use to the heaviest."""
    memory: NDArray[np.float32]
    """The GB that each device's owner may reach: devices × periods."""
    chances: Floats
    """The probability of each case."""
    period_s: float


class Monitoring(Protocol):
    """What has been seen up to the last monitoring step."""

    step_s: float

    def use(self) -> Floats: ...
    def owner_load(self, steps: int) -> Floats: ...
    def outlook(self, devices: Ints) -> Outlook: ...


class JobMonitoring(Protocol):
    """What has been seen of one workload's tasks, by their ids."""

    step_s: float
    ids: range

    def use(self, ids: Ints, now: float, steps: int) -> Floats: ...
    def throttled(self, ids: Ints, now: float) -> Mask: ...
    def forecast(self, ids: Ints, now: float, quantile: float | None, horizon_s: float) -> Floats: ...


class Holders(Protocol):
    """The jobs that hold capacity."""

    def running(self) -> list[Running]: ...
    def running_one(self, job: int) -> Running | None: ...
    def vacating(self) -> list[Hold]: ...
    def is_leaving(self, job: int) -> bool: ...
    def predicted_again(self, job: Job, now: float) -> Job: ...
    def ran_s(self, job: int, now: float) -> float: ...


class Users(Protocol):
    """Where the user of each job is, by the job's id."""

    def site_at(self, job: int, time_s: float) -> int: ...
    def position_at(self, job: int, time_s: float) -> Floats | None: ...
    def output_of(self, job: int) -> float: ...


class Warmth(Protocol):
    """Which devices sleep, and which items they have."""

    has_cold_starts: bool

    def asleep(self) -> Mask: ...
    def boot_s(self) -> Floats: ...
    def idle_s(self) -> Floats: ...
    def cached(self, job: Job) -> Mask: ...
    def setup_s(self, job: Job) -> Floats: ...


class Arriving(Protocol):
    """The jobs of a workload and their work, step by step."""

    arrivals: Signal
    work: Signal

    def work_so_far(self) -> Signal: ...


class Surroundings(NamedTuple):
    """The world that changes around the devices. A real cluster has none."""

    signals: Mapping[str, Signal] = {}
    forecasting: Callable[[str, Signal], Forecasting] | None = None
    users: Callable[[], Users] | None = None
    flows: Callable[[], Ints | None] = lambda: None
    warmth: Warmth | None = None
    demand: Callable[[str, float], Arriving] | None = None


class Demand(NamedTuple):
    """What a workload has brought in each step. A sample tells of the step that has just ended."""

    arrivals: SignalView
    """In jobs a second."""
    work: SignalView
    """In the mean devices that those jobs keep busy. A job counts with the mean duration until it has completed."""


UNCHANGING = Surroundings()


class Knowledge(NamedTuple):
    """What a scheduler is told of how the workloads' jobs run. The first three are by workload."""

    profiles: Mapping[str, Profiles] = {}
    pairs: Mapping[str, Pairs] = {}
    pause_s: Mapping[str, float] = {}
    elastic: bool = False


NO_KNOWLEDGE = Knowledge()


class User(NamedTuple):
    """Where a job's origin is now."""

    site: int
    position: tuple[float, float] | None
    """The latitude and longitude of a mover."""
    output_gb: float
    """What the job will send back."""


class Cluster:
    """A scheduler's read-only view of the devices and the running jobs.

    A device is known by its number, which is its row in each array. Resource columns are cores, GB and GPUs.
    Besides the members below, it has each device's `capacity`, `has_owner`, `gpu_type` and `gpu_memory` (GB a GPU),
    and in `carbon_signal` and `price_signal` the name of the signal that the device follows.
    """

    def __init__(
        self,
        devices: Devices,
        topology: Topology,
        room: Allocations,
        monitoring: Monitoring,
        holders: Holders,
        notes: Notes,
        enforcement: str,
        job_monitors: Mapping[str, JobMonitoring] | None,
        surroundings: Surroundings = UNCHANGING,
        seed: int = 0,
        pools: Mapping[str, Ints] | None = None,
        knowledge: Knowledge = NO_KNOWLEDGE,
    ) -> None:
        """`job_monitors` are by workload, and None if the scheduler has not asked for any.

        `pools` has the devices that each workload may use. A workload that is left out may use them all.
        """
        space = room.space
        self.now = 0.0
        """The simulated time, in seconds."""
        self.enforcement = enforcement
        """`strict` if an allocation is a hard limit, and `borrow` if a job may use what is idle."""
        self.step_s = monitoring.step_s
        """The time between two monitoring steps of the devices."""
        self.monitor_s = {name: each.step_s for name, each in (job_monitors or {}).items()}
        """How often the jobs of each workload are sampled, for a scheduler that `monitors_jobs`."""
        self.name = read_only(devices.name)
        self.pool = read_only(devices.pool)
        self.tier = read_only(devices.tier)
        self.kind = read_only(devices.kind)
        self.site = read_only(devices.site)
        """The number of each device's site in `graph`."""
        self.speed = read_only(devices.speed)
        """1 is the machine that the trace ran on."""
        self.gpu_type, self.gpu_memory = read_only(devices.gpu_type), read_only(devices.gpu_memory)
        self.capacity, self.has_owner = read_only(devices.capacity), read_only(devices.has_owner)
        self.free = read_only(space.free)
        """What can still be allocated, less the owner's memory as last monitored. Negative while a device is away."""
        self.cards = read_only(space.cards)
        """The free share of each GPU: devices × GPUs."""
        self.power = read_only(devices.power)
        """Watts: when idle, per busy core and per busy GPU."""
        self.carbon_signal, self.price_signal = (
            read_only(devices.carbon_signal),
            read_only(devices.price_signal),
        )
        """The name of the signal that each device's carbon, and its price of energy, follows. "" for a constant."""
        self._surroundings, self._warmth = surroundings, surroundings.warmth
        self.signals = {name: self._view(name, signal) for name, signal in surroundings.signals.items()}
        """The scenario's signals, by name."""
        self.freed: Sequence[int] = ()
        """The devices that gained free capacity since the scheduler's last call."""
        self.stopped: Sequence[int] = ()
        """The ids of the jobs that ended or lost their devices since then."""
        self.explaining = notes.explaining
        """Whether a decision log is kept."""
        self._room, self._space, self._empty, self._topology = room, space, room.empty, topology
        self._monitoring, self._holders, self._notes = monitoring, holders, notes
        self._job_monitors, self._devices = job_monitors, devices
        self._demands: dict[tuple[str, float], Demand] = {}
        self._seed, self._pools, self._knowledge = seed, pools or {}, knowledge
        self.interference = read_only(devices.interference)
        """Each device's factors for `sim.interfered`: on cores, and on a GPU."""
        self.has_elastic_jobs, self.has_pairs = knowledge.elastic, bool(knowledge.pairs)
        """Whether any workload has such jobs, and a table of `pairs`."""
        self.has_cold_starts = bool(self._warmth and self._warmth.has_cold_starts)
        """Whether any workload has `items`, or any pool a `boot`."""
        self.boot_time_s = read_only(devices.boot_s)
        """Each device's `boot`."""
        self.workloads = list(self._pools)
        """The workloads' names."""

    def __len__(self) -> int:
        return len(self.name)

    @cached_property
    def lots(self) -> Floats:
        """A number between 0 and 1 for each device, to break ties. It depends only on the seed and the name."""
        return read_only(uniform(self._seed, "ties", self.name))

    def usable(self, job: Job | str) -> Mask:
        """The devices in the pools of a job's workload, or of the workload with this name."""
        usable = np.zeros(len(self), bool)
        usable[self._pools.get(job if isinstance(job, str) else job.workload, slice(None))] = True
        return usable

    def contested(self, job: Job) -> Mask:
        """The `usable` devices, and those of each workload that shares a pool with the job's, even by way of others."""
        contested = self.usable(job)
        for _ in self._pools:
            for devices in self._pools.values():
                contested[devices] |= contested[devices].any()
        return contested

    @property
    def graph(self) -> "nx.DiGraph[str]":
        """The sites, in the order of their numbers, and the links with the bandwidth that they have now."""
        for link, signal in self._topology.changing.items():
            self._graph.edges[self._topology.links[link]]["bandwidth"] = float(signal.at(self.now))
        return self._graph

    @cached_property
    def _graph(self) -> "nx.DiGraph[str]":
        import networkx as nx  # slow to load, and most runs need no graph

        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(self._topology.places.items())
        graph.add_edges_from((*ends, link) for ends, link in self._topology.given.items())
        nx.freeze(graph)
        return graph

    @property
    def carbon(self) -> Floats:
        """The g per kWh of each device's energy now."""
        return self._now_of(self._devices.carbon, self.carbon_signal)

    @property
    def price(self) -> Floats:
        """What each device charges now: per core-hour, GB-hour, GPU-hour and kWh."""
        price = self._devices.price.copy()
        price[:, 3] = self._now_of(price[:, 3], self.price_signal)
        return price

    def _now_of(self, constants: Floats, names: Names) -> Floats:
        return sum(
            ((names == name) * signal.value for name, signal in self.signals.items()), constants.copy()
        )

    def demand(self, workload: str, step_s: float = 300.0) -> Demand:
        """A workload's arrivals and work, as signals that the policy's forecaster continues."""
        if not 0 < step_s < math.inf:
            raise ValueError("step_s must be above 0")
        if not self._surroundings.demand:
            raise LookupError("only a simulation knows a workload's demand")
        if (workload, step_s) not in self._demands:
            found = self._surroundings.demand(workload, step_s)
            self._demands[workload, step_s] = Demand(
                self._view(f"arrivals of {workload}", found.arrivals),
                self._view(f"work of {workload}", found.work, found.work_so_far),
            )
        return self._demands[workload, step_s]

    def _view(self, name: str, signal: Signal, known: Callable[[], Signal] | None = None) -> SignalView:
        forecasting = self._surroundings.forecasting
        return SignalView(
            known or (lambda: signal), lambda: self.now, forecasting(name, signal) if forecasting else None
        )

    @property
    def asleep(self) -> Mask:
        """Which devices sleep. Their capacity counts as free, and a placement wakes them."""
        return self._warmth.asleep() if self._warmth else np.zeros(len(self), bool)

    @property
    def boot_s(self) -> Floats:
        """How long each device would take from now to be awake."""
        return self._warmth.boot_s() if self._warmth else np.zeros(len(self))

    @property
    def idle_s(self) -> Floats:
        """How long each device has held no job. Negative while it holds one."""
        return self._warmth.idle_s() if self._warmth else np.where(self.allocated.any(axis=1), -1.0, 0.0)

    def cached(self, job: Job) -> Mask:
        """The devices on which the job's item is ready. For a job that needs none, those are all."""
        return self._warmth.cached(job) if self._warmth else np.ones(len(self), bool)

    def setup_s(self, job: Job) -> Floats:
        """How long each device would take, once it is awake, to pull the job's item and set it up."""
        return self._warmth.setup_s(job) if self._warmth else np.zeros(len(self))

    def user(self, job: Job) -> User | None:
        """Where the job's user is now. None for a job without an origin."""
        users = self._surroundings.users and self._surroundings.users()
        if not users or (site := users.site_at(job.id, self.now)) < 0:
            return None
        position = users.position_at(job.id, self.now)
        return User(
            site, None if position is None else (position.item(0), position.item(1)), users.output_of(job.id)
        )

    @property
    def online(self) -> Mask:
        """Which devices are up."""
        return self._room.up.copy()

    @property
    def allocated(self) -> Floats:
        """What jobs hold on each device."""
        return self._room.allocated()

    def allocated_on(self, devices: Ints) -> Floats:
        """What jobs hold on each of `devices`."""
        return self.allocated.take(devices, axis=0)

    @property
    def use(self) -> Floats:
        """What jobs and owner together used at the last monitoring step."""
        return self._monitoring.use()

    def owner_load(self, steps: int = 1) -> Floats:
        """The owners' cores and GB over the last monitoring steps, oldest first: devices × steps × 2."""
        return self._monitoring.owner_load(steps)

    def outlook(self, devices: Ints) -> Outlook:
        """The forecast for these devices. Without a forecaster, the owner's load stays as last monitored."""
        return self._monitoring.outlook(devices)

    def job_use(self, jobs: Sequence[Job], steps: int = 1) -> Floats:
        """What one instance of each task of these jobs was delivered in its last samples: tasks × steps × 4.

        The columns are cores, GB, GPU time and GB on its GPUs. The oldest sample comes first, and those that a task
        does not have yet are NaN.
        """
        ids = _task_ids(jobs)
        use = np.full((len(ids), steps, len(USED)), np.nan)
        for monitor, own in self._by_workload(ids):
            use[own] = monitor.use(ids[own], self.now, steps)
        return use

    def throttled(self, jobs: Sequence[Job]) -> Mask:
        """For each task of these jobs, whether it got fewer cores than it wanted in the last step. Not how many."""
        ids = _task_ids(jobs)
        throttled = np.zeros(len(ids), bool)
        for monitor, own in self._by_workload(ids):
            throttled[own] = monitor.throttled(ids[own], self.now)
        return throttled

    def forecast(self, jobs: Sequence[Job], quantile: float | None = None, horizon_s: float = 0.0) -> Floats:
        """For one instance of each task of these jobs, the highest use that is forecast within the horizon: tasks × 4.

        The horizon is at least the current step. A task without samples gets NaN. Without a forecaster, its use
        stays as last monitored.
        """
        if not (quantile is None or 0 < quantile < 1) or not 0 <= horizon_s < math.inf:
            raise ValueError(
                "a forecast takes a quantile between 0 and 1, or None, and a horizon of 0 s or more"
            )
        ids = _task_ids(jobs)
        made = np.full((len(ids), len(USED)), np.nan)
        for monitor, own in self._by_workload(ids):
            made[own] = monitor.forecast(ids[own], self.now, quantile, horizon_s)
        return made

    def _by_workload(self, ids: Ints) -> Iterator[tuple[JobMonitoring, Mask]]:
        if self._job_monitors is None:
            raise LookupError("to see or forecast a job's use, set `monitors_jobs = True` on the scheduler")
        for monitor in self._job_monitors.values():
            if (own := (ids >= monitor.ids.start) & (ids < monitor.ids.stop)).any():
                yield monitor, own

    def running(self) -> list[Running]:
        """The jobs that hold devices and can be acted on, oldest first. The list is built on each call.

        Those in the middle of a preemption or a migration are left out. An unchanged entry stays the same object.
        """
        return self._holders.running()

    def holds(self, job: Job) -> Sequence[Hold]:
        """What one job holds now. A job that migrates has the holds that it is moving to."""
        return running.holds if (running := self._holders.running_one(job.id)) else ()

    def vacating(self) -> list[Hold]:
        """The capacity that will come free once the preemptions and migrations under way are over."""
        return self._holders.vacating()

    def predicted_again(self, job: Job) -> Job:
        """A waiting job with the predictions that it would get now, if it has waited for `time.batch` or longer."""
        return self._holders.predicted_again(job, self.now)

    def ran_s(self, job: Job) -> float:
        """How long a job has run over all its attempts, without transfers and overheads."""
        return self._holders.ran_s(job.id, self.now)

    @property
    def step(self) -> int:
        """The number of the current monitoring step."""
        return step_at(self.now, self.step_s)

    def next_step_s(self, steps: float = 1) -> float:
        """When the next monitoring step begins, or the one so many `steps` from now."""
        return step_after(self.now, self.step_s, steps)

    def transfer_s(self, inputs: Inputs, busy: bool = True) -> Floats:
        """The time until a job's `inputs` would be on each device, if the links kept the bandwidth that they have now.

        The links are shared with the transfers that are under way. With `busy=False` they are taken to be idle.
        """
        flows = self._surroundings.flows() if busy and inputs else None
        times = [self._topology.transfer_s(site, gb, self.now, flows) for site, gb in inputs]
        return reduce(np.maximum, times)[self.site] if times else np.zeros(len(self))

    def output_s(self, job: Job, busy: bool = True) -> Floats:
        """The time that a job's output would take from each device to where its user is now. See `transfer_s`."""
        if not (user := self.user(job)) or not user.output_gb:
            return np.zeros(len(self))
        flows = self._surroundings.flows() if busy else None
        return self._topology.return_s(user.site, user.output_gb, self.now, flows)[self.site]

    def throughput(self, job: Job, devices: Sequence[int]) -> float:
        """The work a second that the job's profile gives, with one of `devices` for each instance.

        Without a profile, that is the speed of the slowest of them.
        """
        if job.profile and (profiles := self._knowledge.profiles.get(job.workload)):
            return profiles.throughput(job, devices)
        return float(job.tasks[0].speeds[list(devices)].min())

    def pair_speed(self, job: Job, other: Job, device: int) -> float | None:
        """The job's speed beside the other on one GPU of the device, as a share of that alone. None if not listed."""
        return pair_speed(self._knowledge.pairs.get(job.workload, {}), job, other, self.gpu_type.item(device))

    def pause_s(self, job: Job) -> float:
        """How long the job takes to save and to restore."""
        return self._knowledge.pause_s.get(job.workload, 0.0)

    def slots(self, size: Resources, devices: Ints) -> Ints:
        """How many instances of this size fit on each of `devices`."""
        return self._space.slots(size, devices)

    def pack(
        self,
        job: Job,
        sizes: Sequence[Resources] | None = None,
        score: Score | None = None,
        scatter: bool = False,
    ) -> Placement | None:
        """A device for every instance, or None if the gang does not fit now. See `Space.pack`."""
        return self._space.pack(job, sizes, score, scatter)

    def plan(self) -> Space:
        """A copy of the free capacity, to try placements on."""
        return self._space.copy()

    def vacant(self) -> Space:
        """A copy of all the capacity that the devices have when they hold nothing, overcommit included."""
        return self._empty.copy()

    def legal(self, job: Job, wanted: Sequence[Resources]) -> tuple[Resources, ...]:
        """The nearest sizes that the engine accepts and that the empty cluster could hold.

        So no prediction, however wild, keeps a job from running.
        """
        plain = tuple(map(requested, job.tasks))
        if all(map(operator.is_, wanted, plain)):
            return plain
        sizes = tuple(map(_at_least_minimum, job.tasks, wanted))
        # Smaller sizes are sure to fit only for one task. Several may be packed in another order, and then fail.
        if len(sizes) == 1 and all(map(operator.le, sizes[0], plain[0])):
            return sizes
        for _ in range(6):
            if self._empty.pack(job, sizes):
                return sizes
            sizes = tuple(map(self._nearer, job.tasks, sizes))
        sizes = tuple(Resources(*map(min, size, most)) for size, most in zip(sizes, plain, strict=True))
        return sizes if self._empty.pack(job, sizes) else plain

    def _nearer(self, task: Task, size: Resources) -> Resources:
        """No more than the largest device or, if it is within that, half way back to the request."""
        largest = self._empty.free[task.devices].max(axis=0)
        largest[2] = self.capacity[task.devices, 2].max()
        wanted = np.array(size)
        nearer = np.minimum(wanted, largest if (wanted > largest).any() else (wanted + requested(task)) / 2)
        return _at_least_minimum(task, Resources(*nearer.tolist()))

    def call_again(self, at_s: float) -> None:
        """Ask for another call by this time, even if nothing happens or waits. The present means the next step.

        What `schedule` or `revise` has asked for lapses when that method is next called.
        """
        self._notes.wish(self.next_step_s() if at_s <= self.now else at_s)

    def explain(self, job: Job, reason: str) -> None:
        """Tell the decision log why this job has to wait."""
        if self.explaining:
            self._notes.reasons[job.id] = reason

    def record(self, name: str, value: float) -> None:
        """Keep a figure of the policy's own, with the time, in the run's table `recorded`."""
        self._notes.recorded.append((self.now, str(name), float(value)))


def _task_ids(jobs: Sequence[Job]) -> Ints:
    """A job's id is that of its first task."""
    # One task each, which needs no Python loop.
    if sum(map(len, map(operator.attrgetter("tasks"), jobs))) == len(jobs):
        return np.fromiter(map(operator.attrgetter("id"), jobs), np.int64, len(jobs))
    return np.array([job.id + task for job in jobs for task in range(len(job.tasks))], np.int64)


def _at_least_minimum(task: Task, size: Resources) -> Resources:
    cpu, memory, gpu = map(float, size)
    if math.isnan(cpu + memory + gpu):
        raise ValueError(f"a size must hold numbers, but is {size}")
    least = task.minimum
    gpu = whole_cards(min(max(gpu, least.gpu), 1e6)) if least.gpu else 0.0
    return Resources(max(cpu, least.cpu), max(memory, least.memory), gpu)
