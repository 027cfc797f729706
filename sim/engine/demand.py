"""A workload's arrivals and work as signals, so that a scheduler can forecast them."""

import numpy as np

from sim import limits
from sim.engine.logs import JOB, STATES, JobLog
from sim.errors import ContinuumError, suggest
from sim.model.arrays import Floats, Ints
from sim.model.signal import Signal
from sim.model.trace import Trace
from sim.world.load import mean_speed, requests, task_speeds
from sim.world.world import World


class Demand:
    """A sample tells of the step that has just ended. The signals reach back over the trace before the run.

    A job's duration shows only once the job has completed. Until then it counts with the mean of those that have.
    """

    def __init__(self, world: World, log: JobLog, name: str, step_s: float) -> None:
        if not (workload := next((each for each in world.workloads if each.name == name), None)):
            raise ContinuumError(f"there is no workload '{name}'. {suggest(name, world.scenario.workloads)}")
        self._log, self._read, self._first_id, self._step_s = log, 0, world.first_id(workload), step_s
        self._capacity = world.devices.capacity[workload.fitting].mean(axis=0)
        self._speed = mean_speed(world.devices, workload.fitting)
        # Jobs from before the run are taken from the whole trace, where there is one.
        firsts, self._row = np.unique(workload.job_of_task, return_inverse=True)
        own = self._jobs(workload.trace, firsts, workload.trace.tasks["arrived_s"].to_numpy())
        own[own[:, 0] < 0, 1:], past = 0, own[:0]
        if workload.whole:
            trace, start_s = workload.whole
            past = self._jobs(trace, trace.first_tasks(), trace.tasks["submit_s"].to_numpy() - start_s)
            past = past[past[:, 0] < 0]
        arrived_s, count, self._share, self._busy_s = np.concatenate([own, past]).T
        first, last = (
            np.floor(arrived_s[count > 0].min(initial=0) / step_s),
            arrived_s.max(initial=0) // step_s,
        )
        if last - first > limits.SAMPLES:
            raise ContinuumError(
                f"steps of {step_s:g} s are over the limit of {limits.SAMPLES:,} for '{name}'"
            )
        self._time_s = np.arange(first, last + 3) * step_s
        self._step = (arrived_s // step_s - first + 1).clip(0).astype(int)
        self.arrivals, self.work = (self._signal(self._sums(it)) for it in (count, self._busy_s))
        """Jobs a second, and the mean devices that those jobs keep busy. Only an oracle may see `work`."""
        self._hidden = self._sums(self._share)
        self._shown, self._shown_s, self._shown_share = np.zeros(len(self._time_s)), 0.0, 0.0
        self._show(len(own) + np.flatnonzero(past[:, 0] + past[:, 3] / past[:, 2].clip(1e-300) <= 0))

    def _jobs(self, trace: Trace, first: Ints, arrived_s: Floats) -> Floats:
        """For each job or stage: its arrival, 1, the mean devices that it requests, and those times its duration."""
        tasks = trace.tasks
        shares = np.divide(requests(tasks), self._capacity, out=0 * requests(tasks), where=self._capacity > 0)
        share = shares.max(axis=1) * tasks["instances"].to_numpy() * tasks["admitted"].to_numpy()
        busy_s = share * trace.outcomes()["duration_s"].to_numpy() / task_speeds(tasks, self._speed)
        return np.column_stack(
            [arrived_s[first], np.ones(len(first)), *np.add.reduceat([share, busy_s], first, 1)]
        )

    def _sums(self, values: Floats) -> Floats:
        return np.bincount(self._step, values, len(self._time_s)).astype(float)

    def _signal(self, sums: Floats) -> Signal:
        return Signal(self._time_s, sums / self._step_s, self._step_s, even=True)

    def _show(self, rows: Ints) -> None:
        np.add.at(self._shown, self._step[rows], self._busy_s[rows])
        np.subtract.at(self._hidden, self._step[rows], self._share[rows])
        self._shown_s += self._busy_s[rows].sum()
        self._shown_share += self._share[rows].sum()

    def work_so_far(self) -> Signal:
        """`work` as it can be known now."""
        ended = np.frombuffer(self._log.after(self._read), JOB)
        self._read += len(ended)
        tasks = ended["id"][ended["state"] == STATES.index("completed")] - self._first_id
        self._show(self._row[tasks[(tasks >= 0) & (tasks < len(self._row))]])
        return self._signal(self._shown + self._hidden.clip(0) * self._shown_s / (self._shown_share or 1))
