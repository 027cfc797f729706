"""What is asked, checked before anything runs, and the runs of a policy on a pool of another size."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from sim import limits
from sim.errors import ContinuumError, suggest
from sim.metrics.measures import HIGHER, LOWER, measure
from sim.scenario.document import Document
from sim.scenario.tune import Limit
from sim.simulation.planner import PlannedRun, Planner
from sim.study import criteria
from sim.study.capacity.counts import Counts
from sim.study.plan import studied

_WAYS = {"higher": HIGHER, "lower": LOWER}


class Question:
    def __init__(
        self,
        document: Document,
        pool: str,
        match: Sequence[str],
        constraints: Mapping[str, Mapping[str, Any]],
        up_to: int | None,
    ) -> None:
        self.base, self.pool = studied(document), pool
        if pool not in self.base.pools:
            raise ContinuumError(f"--pool: there is no pool '{pool}'. {suggest(pool, self.base.pools)}")
        if not match:
            raise ContinuumError("--match: name a metric, such as wait_p95_s.")
        self.match = dict(map(self._with_direction, match))
        """By metric, which way is better."""
        self.bounds = self._bounds(constraints)
        """By metric, the least and the most that is allowed."""
        self.baseline = self.base.baseline or next(iter(self.base.policies))
        self._planner = Planner(self.base)  # which keeps the jobs of the pools as written
        self.as_written = self._planner.runs(self.base, {})
        self.counts = self._counts(up_to)
        self.replicate_key = "window_s" if len(self.base.windows) > 1 else "seed"
        self.replicates: Sequence[float] = (
            self.base.windows if len(self.base.windows) > 1 else self.base.seeds
        )

    def _with_direction(self, given: str) -> tuple[str, int]:
        metric, _, way = given.rpartition(":") if given.endswith((":higher", ":lower")) else (given, "", "")
        if fault := criteria.unknown(self.base, metric):
            raise ContinuumError(f"--match: {fault}")
        if not (better := _WAYS.get(way) or measure(criteria.parts(self.base, metric)[1]).better):
            raise ContinuumError(
                f"--match: say which way is better, as in {metric}:lower or {metric}:higher."
            )
        return metric, better

    def _bounds(self, constraints: Mapping[str, Mapping[str, Any]]) -> dict[str, tuple[float, float]]:
        """Those under the scenario's `tune` hold too, except for a side that is given anew."""
        tuned = self.base.tune.constraints if self.base.tune else {}
        given, bounds = {metric: limit.model_dump() for metric, limit in tuned.items()}, {}
        for metric in dict.fromkeys([*given, *constraints]):
            try:
                if fault := criteria.unknown(self.base, metric):
                    raise ValueError(fault)
                limit = Limit.model_validate({**given.get(metric, {}), **constraints.get(metric, {})})
                least, most = bounds[metric] = limit.bounds(metric)
                if least > most:
                    raise ValueError("its lower bound lies above its upper bound.")
            except (ValueError, TypeError) as error:
                words = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
                raise ContinuumError(f"The constraint on {metric}: {words}") from error
        return bounds

    def _counts(self, up_to: int | None) -> Counts:
        pool, devices = self.base.pools[self.pool], self.as_written[0].setup.devices
        written = int((devices.pool == self.pool).sum())
        named = (device + 1 for churn in pool.churn for device in churn.devices)
        limit = limits.DEVICES - len(devices) + written
        if up_to is not None and not written <= up_to <= limit:
            raise ContinuumError(
                f"--up-to: give a count from {written:,}, the pool as written, to {limit:,}."
            )
        least = max([len(pool.site_names(self.pool)), *named])
        return Counts(least, written, up_to or min(2 * written, limit))

    def runs(self, policy: str, replicate: float, count: int) -> list[PlannedRun]:
        """One for each seed of the replicate."""
        if count == self.counts.written:  # so that `continuum run` has the same ids
            wanted = {"policy": policy, self.replicate_key: replicate}
            return [run for run in self.as_written if wanted.items() <= run.labels.items()]
        pools = self.base.pools | {self.pool: self.base.pools[self.pool].model_copy(update={"count": count})}
        only = {"policies": {policy: self.base.policies[policy]}}
        replicates = {"seeds" if self.replicate_key == "seed" else "windows": (replicate,)}
        return self._planner.runs(self.base.model_copy(update={"pools": pools, **only, **replicates}), {})
