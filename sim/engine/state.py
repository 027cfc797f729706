"""What the engine knows about jobs and devices while they run. Plugins see none of it."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from simpy import Event

from sim.model.arrays import Floats
from sim.model.job import Hold, Job

if TYPE_CHECKING:
    from sim.engine.arrivals import Feed
    from sim.engine.workflows import Stages


@dataclass(slots=True, eq=False)
class Gang:
    """A job, or a stage of a workflow, through all its attempts."""

    job: Job
    feed: "Feed"
    row: int
    """Its first task in the workload's table."""
    awaited: bool
    """The run goes on until it has ended."""
    begun_s: float
    """The work that it had done when the run began."""
    done_s: float
    """The work that its next attempt starts from."""
    sure_to_fit: bool
    """Whether the empty cluster is known to hold it. If not, that is tried when it is submitted."""
    stages: "Stages | None" = None
    queued_s: float = math.nan
    """Since when it has been waiting. NaN while it is not."""
    ended: bool = False
    wait_s: float = 0.0
    first_start_s: float = math.nan
    device: int = -1
    stretch: float = math.nan
    """How many times longer its last attempt's work took than on idle devices."""
    lost_s: float = 0.0
    owner_evictions: int = 0
    overcommit_evictions: int = 0
    interruptions: int = 0


@dataclass(slots=True, eq=False)
class Device:
    index: int
    cores: float
    memory: float
    gpus: float
    gpu_memory: float
    overcommitted: bool
    has_owner: bool
    slots: "list[Slot]" = field(default_factory=list)
    cpu_asked: float = 0.0
    memory_asked: float = 0.0
    gpu_asked: float = 0.0
    """By all its running instances together."""
    overreaching: int = 0
    """How many of its slots ask more of their cards than they were allocated."""
    reshuffled: bool = False
    """Whether a slot has started or ended since it was last settled. A step in memory changes nobody's pace."""
    changed_cards: int = 0
    """One bit for each card on which that has happened."""
    short_cards: int = 0
    """And for each that is asked for more time than it has."""
    slowed: bool = False
    watch: Event | None = None
    """Fires when its owner's memory will no longer fit beside its jobs'."""

    def add(self, slot: "Slot") -> None:
        """Count what one of its slots asks for, now that it has started."""
        self.cpu_asked += slot.cpu
        self.memory_asked += slot.memory
        self.gpu_asked += slot.gpu
        self.overreaching += slot.overreaches
        self.changed_cards |= slot.hold.cards
        self.reshuffled = True

    def remove(self, slot: "Slot") -> None:
        self.slots.remove(slot)
        if self.slots:
            self.cpu_asked -= slot.cpu
            self.memory_asked -= slot.memory
            self.gpu_asked -= slot.gpu
        else:
            self.cpu_asked = self.memory_asked = self.gpu_asked = 0.0  # without what rounding has left
        self.overreaching -= slot.overreaches
        self.changed_cards |= slot.hold.cards
        self.reshuffled = True


@dataclass(slots=True, eq=False)
class Run:
    """One attempt of a gang. All its instances advance together."""

    gang: Gang
    placed_s: float
    progress: float
    slots: "list[Slot]"
    milestones: "list[tuple[float, bool, int, Slot]]"
    """The progress at which a slot's memory steps up (False) or it ends (True), the next one last."""
    started_s: float = math.nan
    """When its input had arrived."""
    since_s: float = 0.0
    """The time at which `progress` was true."""
    pace: float = 0.0
    curve: Floats | None = None
    """Its pace at each step from `curve_from_s`, where an owner's load makes it vary."""
    curve_from_s: float = 0.0
    timer: Event | None = None
    measured_from: float = math.inf
    measured_to: float = math.inf
    """Its progress when the measured window opened and closed."""
    idle_s: float = 0.0
    """How long its work so far would have taken on idle devices."""
    idle_pace: float = math.inf
    even: bool = False
    """Whether all its slots are known to be equally fast, so that one's end leaves its pace as it is."""
    paced: bool = False
    """Whether `pace` and `curve` follow its slots' current rates."""


@dataclass(slots=True, eq=False)
class Slot:
    """Like instances of one run on one device, and on the same cards."""

    run: Run
    device: Device
    hold: Hold
    row: int
    """In its workload's table of demands."""
    speed: float
    rate: float
    """How fast it could advance, if its gang did not hold it back."""
    curve: Floats | None = None
    cpu: float = 0.0
    gpu: float = 0.0
    memory: float = 0.0
    """What all its instances together ask of the device now: nothing until they start."""
    cpu_demand: float = 0.0
    gpu_demand: float = 0.0
    peak_memory: float = 0.0
    """What they would ask together, unthrottled and at their peak."""
    gpu_memory: float = 0.0
    """For each instance."""
    limit: float = 1.0
    """The share of its demand that strict enforcement lets it have."""
    overreaches: bool = False
    """Whether it asks more of its cards, or their memory, than it was allocated."""
    stepped_s: float = math.inf
