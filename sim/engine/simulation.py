"""One run's course: warm-up, the measured window, and the wait for its jobs."""

import math
from collections.abc import Callable, Generator, Mapping
from typing import Any

from simpy import Environment, Event

from sim.engine.arrivals import Feed
from sim.engine.instants import THE_END, Last
from sim.engine.lifecycle import Lifecycle
from sim.engine.logs import Journal
from sim.engine.predictions import Predictions
from sim.engine.state import Gang
from sim.prediction.outlooks import Outlooks
from sim.scheduling.scheduler import Scheduler
from sim.world.allowed_devices import Reach
from sim.world.churn import Outages
from sim.world.replay import DAY
from sim.world.workload import drain_s
from sim.world.world import World

Process = Generator[Event, Any, None]
MOST_IDLE_DAYS = 30
"""How long a run waits, with nothing moving, for a scheduler that has asked to be called again."""


class Simulation:
    def __init__(
        self,
        world: World,
        scheduler: Scheduler,
        label: str,
        predictions: Mapping[str, Predictions],
        outlooks: Outlooks | None,
    ) -> None:
        self.world, self.env, self.journal = world, Environment(), Journal(*world.window_s)
        self.jobs = Lifecycle(self.env, world, self.journal, scheduler, label, outlooks)
        self.outages = Outages(self.env, self.jobs.device_went, self.jobs.device_returned)
        self.feeds: list[Feed] = []
        first_id = 0
        for index, workload in enumerate(world.workloads):
            awaited = world.cohort(workload) | (world.scenario.time.measure is None)
            reach = Reach(workload, world.devices, world.topology)
            self.feeds.append(Feed(index, first_id, workload, reach, predictions.get(workload.name), awaited))
            self.jobs.awaited += self.feeds[-1].awaited
            first_id += len(awaited)

    def run(self, progress: Callable[[float], None] | None = None) -> float:
        """Returns the time at which the devices' work ended."""
        env, jobs, scenario = self.env, self.jobs, self.world.scenario
        clock = env.process(self._clock())
        self.outages.start(scenario, self.world.devices, self.world.seed)
        for feed in self.feeds:
            env.process(feed.arrivals(env, scenario.time.batch, jobs.submit, jobs.wake))
        if progress:
            env.process(self._report(progress))
        env.run(clock)
        # The idle time that it takes to notice a stall counts against the jobs left waiting, but in no integral.
        idle = scenario.time.measure is None and not jobs.execution.runs
        jobs.give_up(self.outages.gone)
        return jobs.last_event_s if idle else env.now

    def _clock(self) -> Process:
        env, time, (start_s, end_s) = self.env, self.world.scenario.time, self.world.window_s
        if start_s:
            yield env.timeout(start_s)
        self.jobs.execution.measure(True)
        yield env.timeout(max((self.world.last_arrival_s if time.measure is None else end_s) - env.now, 0))
        if time.measure is not None:
            self.jobs.execution.measure(False)
        over = env.process(self._stalled()) if math.isinf(drain_s(time)) else env.timeout(drain_s(time))
        if self.jobs.awaited:
            yield self.jobs.all_ended | over
        # A job from before the window that still waits gets the same time to start. Then it counts as starved.
        while not over.processed and any(map(self._is_earlier, self.jobs.dispatch.gangs.values())):
            yield over | env.timeout(drain_s(time) / 100)
        yield Last(env, THE_END)

    def _is_earlier(self, gang: Gang) -> bool:
        return gang.job.submit_s < self.world.window_s[0] or gang.begun_s > 0

    def _stalled(self) -> Process:
        """Ends once a long while has passed in which nothing moved, as when a policy refuses the last jobs."""
        owners, execution = self.world.owners, self.jobs.execution
        before: object = None
        idle = 0
        while True:
            started = execution.catch_up()
            state = self.jobs.awaited, [(run.placed_s, run.progress) for run in started]
            asleep = self.env.now + owners.step_s < self.jobs.dispatch.next_call_s < math.inf
            idle = idle + 1 if state == before and len(started) == len(execution.runs) else 0
            if idle > asleep * MOST_IDLE_DAYS:
                return
            before = state
            yield self.env.timeout(max(DAY, self.outages.patience_s, owners.longest_s))

    def _report(self, progress: Callable[[float], None]) -> Process:
        for part in range(1, 51):
            yield self.env.timeout(self.world.last_arrival_s / 50)
            progress(part / 51)
