"""What the engine knows about jobs and devices while they run. Plugins see none of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from simpy import Event

from sim.engine.predictions import Predictions
from sim.engine.virtual_time import VirtualClock, VirtualPace
from sim.model.arrays import Floats, Ints
from sim.model.job import Hold, Job, Running
from sim.model.profiles import Pairs
from sim.scenario.sources import AnyWorkload
from sim.world.allowed_devices import AllowedDevices
from sim.world.demands import Demands
from sim.world.items import Item
from sim.world.spells import PHASES, RUN, START
from sim.world.throughputs import Throughputs

UNCAPPED = math.inf, math.inf


@dataclass(slots=True, eq=False)
class WorkloadState:
    """What the jobs of one workload share."""

    settings: AnyWorkload
    allowed: AllowedDevices
    demands: Demands
    predictions: Predictions | None
    first_row: int
    """The number of its first row of demands, among those of all workloads."""
    has_timers: bool
    """Overheads or time limits."""
    service: bool
    followed: bool
    """Whether a scheduler or a plot follows its jobs' use."""
    monitor_s: float
    source_job: Ints
    """For each task, the number of its job in the trace."""
    copies_left: Ints
    """For each of those jobs, how many of its copies have not ended."""
    throughputs: Throughputs | None
    pairs: Pairs
    pace: Any
    """The user's own function from a `Situation` to a speed, if any."""


@dataclass(slots=True, eq=False)
class JobState:
    """A job through all its attempts. Work is in seconds at speed 1."""

    job: Job
    workload: WorkloadState
    first_task: int
    """In its workload's table."""
    awaited: bool
    """The run goes on until it has ended."""
    earlier: bool
    """Whether it arrived before the measured window."""
    prior_work_s: float
    """The work that it had done before the run began."""
    saved_work_s: float
    """The work that its next attempt starts from."""
    head_start_s: float = 0.0
    """How long it had held its devices when the run began."""
    sure_to_fit: bool = False
    """Whether the empty cluster is known to hold it. If not, that is tried when it is submitted."""
    asked: Job | None = None
    """An elastic job as it was submitted. `job` has the size that it runs at."""
    item: Item | None = None
    output_gb: float = 0.0
    sent_s: float = math.nan
    """When its work was done and its output set out."""
    ended: bool = False
    entered_s: float = math.nan
    """When it first entered the queue."""
    queued_s: float = math.nan
    """Since when it has been waiting. NaN while it is not."""
    first_start_s: float = math.nan
    wait_s: float = 0.0
    ran_s: float = 0.0
    wasted_s: float = 0.0
    """The part of `ran_s` that it had when it last started from nothing. It does not count towards its time limit."""
    device: int = -1
    """That of its first instance, the last time it had one."""
    stretch: float = math.nan
    """How many times longer its last attempt's work took than on idle devices."""
    lost_work_s: float = 0.0
    attempts: int = 0
    memory_kills: int = 0
    owner_evictions: int = 0
    overcommit_evictions: int = 0
    interruptions: int = 0
    preemptions: int = 0
    resizes: int = 0
    migrations: int = 0
    rescales: int = 0
    cold_starts: int = 0
    warm_starts: int = 0
    paused_at_s: float = -1.0
    pauses_in_vain: int = 0
    """How often in a row it has been preempted or moved with that same work done."""
    losses_at_once: int = 0
    """How often in a row a service has been lost the moment it started."""

    @property
    def service(self) -> bool:
        return self.workload.service

    @property
    def prior_ran_s(self) -> float:
        """How long it had run when the run began."""
        return max(self.head_start_s - self.workload.settings.overheads.start, 0.0)

    def clock_s(self, now: float) -> float:
        """How far along a service is, whether or not it runs."""
        return now - self.job.submit_s + self.prior_work_s

    @property
    def tasks(self) -> range:
        return range(self.first_task, self.first_task + len(self.job.tasks))


@dataclass(slots=True, eq=False)
class DeviceState:
    """A device, and what the instances on it ask of it."""

    index: int
    clock: VirtualClock
    cores: float
    memory: float
    gpus: float
    gpu_memory: float
    overcommitted: bool
    has_owner: bool
    watched: bool
    """Whether its instances may suffer even though together they ask for no more than it has."""
    cpu_factor: float
    gpu_factor: float
    """Of interference."""
    gpu_type: str
    minds_gpus: bool
    """Whether jobs on one GPU may slow each other even though each keeps to its share."""
    instances: "list[Instances]" = field(default_factory=list)
    """Oldest first."""
    moving: "dict[Instances, None]" = field(default_factory=dict)
    """The running instances whose series moves."""
    cpu_asked: float = 0.0
    memory_asked: float = 0.0
    gpu_asked: float = 0.0
    """By all its running instances together."""
    overreaching: int = 0
    """How many of them ask more of their GPUs than they were allocated."""
    reshuffled: bool = False
    """Whether some have started or stopped since it was last settled. A step in memory changes nobody's pace."""
    changed_cards: int = 0
    """One bit for each GPU on which that has happened."""
    short_cards: int = 0
    """And for each that is asked for more time than it has."""
    slowed: bool = False
    granted: "tuple[Mapping[Instances, float], Mapping[Instances, float]]" = ({}, {})
    """Where its cores, and where a GPU, are short: the share of their demand that instances get."""
    ceilings: "dict[Instances, tuple[float, float]]" = field(default_factory=dict)
    """Where it `minds_gpus`: the caps that keep its running instances within its capacity."""
    watch: Event | None = None
    """Fires when its owner's load, or a job's series, calls for another look."""

    def ask(self, instances: "Instances") -> None:
        """Add what some of its instances ask for."""
        self.cpu_asked += instances.cpu
        self.memory_asked += instances.memory
        self.gpu_asked += instances.gpu
        if instances.overreaches:
            self.overreaching += 1
        self.changed_cards |= instances.hold.cards
        self.reshuffled = True

    def cease(self, instances: "Instances") -> None:
        """Take away what some of its instances ask for."""
        if self.moving:
            self.moving.pop(instances, None)
        if self.instances:
            self.cpu_asked -= instances.cpu
            self.memory_asked -= instances.memory
            self.gpu_asked -= instances.gpu
        else:
            self.cpu_asked = self.memory_asked = self.gpu_asked = 0.0  # without what rounding has left
        if instances.overreaches:
            self.overreaching -= 1
        self.changed_cards |= instances.hold.cards
        self.reshuffled = True

    def recount(self) -> None:
        """After its instances have changed what they ask for."""
        self.cpu_asked = self.memory_asked = self.gpu_asked = self.overreaching = 0
        self.granted = {}, {}
        for each in self.instances:
            self.ask(each)

    def steady_asked(self) -> tuple[float, float, float]:
        """The cores, GB and GPUs that the instances ask for which are not `moving`."""
        cpu = memory = gpu = 0.0
        for each in self.instances:
            if each not in self.moving:
                cpu, memory, gpu = cpu + each.cpu, memory + each.memory, gpu + each.gpu
        return cpu, memory, gpu


@dataclass(slots=True, eq=False)
class Attempt:
    """A job from its placement until it gives up its devices. All its instances advance together."""

    state: JobState
    placed_s: float
    progress: float
    """The work that it has done, from its job's start."""
    phase_since_s: float
    """When its current segments began."""
    instances: "list[Instances]"
    phase: int = START
    phases_ahead: tuple[int, ...] = ()
    """Those that follow the current one. After them it runs or, if it was `preempted`, queues."""
    awaits: object = None
    """What ends the current phase, other than its work: a timer, a shipment, its item or its time limit."""
    queued_as: int = 0
    """The instances that an elastic job had in the queue, and will have there again."""
    preempted: bool = False
    migration: "Migration | None" = None
    view: Running | None = None
    """As a scheduler last saw it. Whoever changes its holds or its job clears this."""
    milestones: "Sequence[tuple[float, bool, int, Instances]]" = ()
    """The progress at which instances' memory steps up (False) or they end (True), the next one last."""
    progress_at_s: float = 0.0
    """The time at which `progress` was true."""
    pace: float = 0.0
    curve: Floats | None = None
    """Its pace at each step from `curve_from_s`, where an owner's load makes it vary."""
    curve_from_s: float = 0.0
    virtual: VirtualPace | None = None
    """Its pace on its device's clock, if it has one. `pace` is then kept up to date only if it is `followed`."""
    timer: Event | None = None
    """Fires at its next milestone."""
    pace_since_s: float = 0.0
    """Since when `pace` has held. Infinite if the pace varies, as along a curve."""
    moves: bool = False
    """Whether the job is a service or has a measured series. All of a job's instances move, or none."""
    followed: bool = False
    """Whether each change of pace ends the attempt's spells. Otherwise a spell has the mean pace."""
    ran_s: float = 0.0
    idle_s: float = 0.0
    """How long its work took up to its last pause, and how long all of it would have taken on idle devices."""
    idle_pace: float = math.inf
    even: bool = False
    """Whether all its instances are known to be equally fast, so that one's end leaves its pace as it is."""
    paced: bool = False
    """Whether `pace` and `curve` follow its instances' current rates."""

    @property
    def overhead_s(self) -> float:
        """How long its phase takes. A job that was under way when the run began has some of its start behind it."""
        seconds: float = getattr(self.state.workload.settings.overheads, PHASES[self.phase])
        return max(
            seconds - self.state.head_start_s * (self.phase == START and self.state.attempts == 1), 0.0
        )

    def position(self, now: float) -> float:
        """The progress by now, if the pace has held."""
        return self.progress + self.pace * (now - self.progress_at_s)

    def running_s(self, now: float) -> float:
        """The time that it has run since its last pause."""
        return now - self.phase_since_s if self.phase == RUN else 0.0

    def stretch(self, ran_s: float) -> float:
        """The time that it has run ÷ the time that its work would have taken on idle devices."""
        return 1.0 if not ran_s else ran_s / self.idle_s if self.idle_s else math.inf


@dataclass(slots=True, eq=False)
class Instances:
    """Like instances of one attempt on one device, and on the same GPUs."""

    attempt: Attempt
    device: DeviceState
    hold: Hold
    row: int
    """In its workload's table of demands."""
    speed: float
    rate: float
    """How fast they could advance, if the job's other instances did not hold them back."""
    since_s: float
    position: float
    """When their current spell began, and the attempt's progress then."""
    segment: int = 0
    """The number that the spells of their current segment share, or 0 while it has only one."""
    sample: int = 0
    stop: int = 0
    """Their current sample in `World.usage`, and the one after their last."""
    stepped: bool = False
    """Whether a steady job's memory has stepped up in the current spell."""
    curve: Floats | None = None
    clock: VirtualClock | None = None
    """The device's clock, if a shortage of its cores sets their pace and the attempt has no other instances."""
    cpu: float = 0.0
    gpu: float = 0.0
    memory: float = 0.0
    """What they ask of the device together now: nothing unless they are running."""
    cpu_demand: float = 0.0
    gpu_demand: float = 0.0
    """What they would ask together, unthrottled."""
    gpu_memory: float = 0.0
    """For each instance."""
    limit: float = 1.0
    """The share of their demand that strict enforcement lets them have."""
    overreaches: bool = False
    """Whether they ask more of their GPUs, or the GPUs' memory, than they were allocated."""
    caps: tuple[float, float] = UNCAPPED
    """The most cores and GPUs that each instance is delivered."""

    def pause(self) -> None:
        self.cpu = self.gpu = self.memory = self.cpu_demand = self.gpu_demand = self.gpu_memory = 0.0
        self.rate, self.limit, self.overreaches, self.caps = self.speed, 1.0, False, UNCAPPED
        self.curve = self.clock = None


Flow = tuple[int, int, float]
"""Data to send: from which site, to which, and how many GB."""


@dataclass(slots=True, eq=False)
class Migration:
    """The end that a migrating attempt leaves. The attempt's own `instances` are at the other."""

    sources: list[Instances]
    flows: list[Flow]
    rescales: bool = False
    """A rescaled job sends nothing, and gives its sources up as soon as it has saved."""
