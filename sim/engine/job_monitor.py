"""What monitoring shows of each job: its delivered use up to the last step, and a forecast from that."""

import math
from typing import Any

import numpy as np

from sim import limits
from sim.engine.jobs import Jobs
from sim.engine.samples import Samples
from sim.engine.spell_log import Bookmark, SpellLog
from sim.model.arrays import Floats, Ints, Mask, ranges, read_only
from sim.model.pasts import Pasts
from sim.model.rounding import EPS, SLIVER_S, step_at
from sim.model.usage import USED
from sim.prediction.checked_forecaster import CheckedForecaster
from sim.world import series, spells
from sim.world.load import requests
from sim.world.workload import Workload
from sim.world.world import World


class JobMonitor:
    """For the tasks of one workload, by their ids. It catches up on their samples only when a scheduler looks."""

    def __init__(
        self,
        world: World,
        workload: Workload,
        jobs: Jobs,
        log: SpellLog,
        forecaster: CheckedForecaster | None,
    ) -> None:
        trace, self._first_id = workload.trace, world.first_id(workload)
        self.step_s, self._features = series.monitor_s(workload.source, trace), series.features(trace)
        self.ids = range(self._first_id, self._first_id + len(trace.tasks))
        self.forecasts: list[tuple[float, ...]] = []
        """Of the tasks that are plotted: the id, the time, and the cores, GB and GPUs that were forecast."""
        self._usage, self._jobs, self._forecaster = world.usage, jobs, forecaster
        self._first_row, self._rows = world.first_row(workload), trace.first_instances()
        self._instances, self._work_s = trace.instances[["count", "duration_s"]].to_numpy(float).T
        self._names, self._groups = trace.tasks[["job", "group"]].to_numpy(object).T
        self._job = self._first_id + workload.job_of_task
        self._cores = series.most_cores(trace, world.devices.capacity[workload.devices, 0].max())
        self._caps = requests(trace.tasks) if trace.usage and trace.usage.capped else None
        self._plotted = np.isin(np.arange(len(trace.tasks)), workload.plotted)
        own_rows = np.zeros(len(world.moves), bool)
        own_rows[self._first_row : self._first_row + len(trace.instances)] = True
        self._bookmark = Bookmark(log, own_rows)
        self._samples = Samples(len(trace.tasks), len(self._features), self._present)
        self._step, self._latest, self._memo = 0, np.zeros(0, spells.SPELL), dict[str, Any]()
        # A job that was under way when the run began has been monitored since it started.
        done_s = trace.tasks["done_s"].to_numpy()
        begun = np.flatnonzero(done_s)
        self._samples.append(
            *self._unhindered(begun, -done_s[begun], np.zeros(len(begun)), np.ones(len(begun)), 0.0)
        )

    def use(self, ids: Ints, now: float, steps: int) -> Floats:
        self._catch_up(now)
        tasks, use = ids - self._first_id, np.zeros((len(ids), steps, len(USED)))
        if len(self._samples.values):
            use[:, :, : len(self._features)] = self._pasts(tasks).last(steps)
        use[np.arange(steps) < steps - self._samples.lengths[tasks, None]] = np.nan
        return use

    def throttled(self, ids: Ints, now: float) -> Mask:
        self._catch_up(now)
        end_s = self._step * self.step_s
        spell, since, until, demand, got = spells.pieces(
            self._usage, self._latest, end_s - self.step_s, end_s
        )
        short = (got[:, 0] < demand[:, 0] * (1 - EPS)) & (until - since > SLIVER_S)
        return np.isin(ids, self._latest["task"][spell[short]])

    def forecast(self, ids: Ints, now: float, quantile: float | None, horizon_s: float) -> Floats:
        tasks = ids - self._first_id
        made = (
            self._forecast(tasks, now, quantile, horizon_s)
            if self._forecaster
            else self.use(ids, now, 1)[:, 0]
        )
        if self._caps is not None:
            made[:, :3] = np.minimum(made[:, :3], self._caps[tasks])
        self.forecasts += [(ids[i], now, *made[i, :3]) for i in self._plotted[tasks].nonzero()[0]]
        return made

    def _forecast(self, tasks: Ints, now: float, quantile: float | None, horizon_s: float) -> Floats:
        assert self._forecaster
        self._catch_up(now)
        steps = max(math.ceil((now + horizon_s) / self.step_s - EPS) - self._step, 1)
        if oracle := self._forecaster.oracle:
            limits.check_ahead("the scheduler's period_s or horizon_s", self.step_s, horizon_s)
            self._show_future(tasks, now, steps)
        made, seen = np.zeros((len(tasks), len(USED))), self._samples.lengths[tasks] > 0
        if seen.any():
            made[seen, : len(self._features)] = self._forecaster.peaks(
                self._pasts(tasks[seen]), steps, quantile
            )
        self._samples.lengths[tasks] -= oracle * steps
        made[~seen] = np.nan
        return made

    def _catch_up(self, now: float) -> None:
        if (step := step_at(now, self.step_s)) > self._step:
            since_s, self._step = self._step * self.step_s, step
            found = self._latest = self._bookmark.reaching(since_s, step * self.step_s)
            tasks = found["task"] - self._first_id
            self._samples.append(
                *spells.monitored(self._usage, found, tasks, since_s, step * self.step_s, self.step_s)
            )

    def _pasts(self, tasks: Ints) -> Pasts:
        samples = self._samples
        return Pasts(
            values=read_only(samples.values),
            first=samples.first[tasks],
            lengths=samples.lengths[tasks],
            keys=tasks.copy(),
            names=self._names[tasks],
            groups=self._groups[tasks],
            cores=self._cores[tasks],
            features=self._features,
            step_s=self.step_s,
            memo=self._memo,
        )

    def _show_future(self, tasks: Ints, now: float, steps: int) -> None:
        """Append what the tasks will demand if nothing holds them back. Past its end, a task's last sample holds."""
        position, pace = np.array([self._jobs.whereabouts(job, now) for job in self._job[tasks].tolist()]).T
        end_s = (self._step + steps) * self.step_s
        found, counts, samples = self._unhindered(tasks, np.full(len(tasks), now), position, pace, end_s)
        future = np.zeros((len(tasks), steps, len(USED)))
        rows = (counts.cumsum() - counts)[:, None] + np.minimum(np.arange(steps), counts[:, None] - 1)
        order = tasks.argsort()
        future[order[tasks[order].searchsorted(found)]] = samples[rows]
        self._samples.append(tasks, np.full(len(tasks), steps), future.reshape(-1, len(USED)))

    def _unhindered(
        self, tasks: Ints, start_s: Floats, position: Floats, pace: Floats, end_s: float
    ) -> tuple[Ints, Ints, Floats]:
        """The samples that these tasks would give between two times, from a `position` on."""
        lengths = self._rows[tasks + 1] - self._rows[tasks]
        rows, own = ranges(self._rows[tasks], lengths), np.repeat(np.arange(len(tasks)), lengths)
        ends_s = start_s[own] + (self._work_s[rows] - position[own]) / pace[own]
        made = spells.unhindered(
            self._first_row + rows, self._instances[rows], start_s[own], position[own], ends_s
        )
        made["pace"] = pace[own]
        return spells.monitored(self._usage, made, tasks[own], -math.inf, end_s, self.step_s)

    def _present(self) -> Ints:
        """The tasks that a scheduler may still ask about."""
        return np.flatnonzero(np.isin(self._job, self._jobs.present()))
