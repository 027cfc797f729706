"""A run that a program steps through, taking the scheduler's decisions itself."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd

from sim.engine.history import history
from sim.errors import ContinuumError, suggest
from sim.metrics.measurement import Measurement, measure
from sim.model.actions import Action
from sim.scenario.document import Document, ScenarioLike, open_scenario
from sim.scenario.schema import Scenario
from sim.scheduling.greedy import Greedy
from sim.scheduling.part import wants
from sim.scheduling.scheduler import Scheduler
from sim.simulation.basis import rests_on, sources
from sim.simulation.needs import inputs_of
from sim.simulation.planner import Planner, runnable
from sim.simulation.setup import Setup, build_engine, uses_oracle
from sim.simulation.threads import one_thread
from sim.storage import cache_left_as_it_is


class Simulation:
    """One run of a scenario, which your program steps. It stores no results.

    ```python
    simulation = sim.Simulation("quickstart")
    while simulation.advance():
        for job in simulation.queue:
            if placement := simulation.cluster.pack(job):
                simulation.apply(placement)
    print(simulation.metrics())
    ```
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        *,
        policy: str | None = None,
        seed: int | None = None,
        window_s: float | None = None,
        settings: Mapping[str, Any] | None = None,
        monitors_jobs: bool = False,
    ) -> None:
        """`policy` lends its predictor and forecaster. The seed and the window default to the scenario's first.

        `settings` overrides dotted keys. A sweep is ignored. `monitors_jobs` is as for a scheduler.
        """
        with cache_left_as_it_is():
            whole = (document := open_scenario(scenario, settings)).validate()
            one, stand_in = _one_run(document, whole, policy, seed, window_s, monitors_jobs)
            (run,) = Planner(whole).runs(runnable(one), {})
            self._start(run.setup, inputs_of(run.needs), stand_in, "The program")

    @classmethod
    def _of(cls, setup: Setup, inputs: dict[str, Any], scheduler: Scheduler, label: str) -> Self:
        simulation = cls.__new__(cls)
        simulation._start(setup, inputs, scheduler, label)
        return simulation

    def _start(self, setup: Setup, inputs: dict[str, Any], scheduler: Scheduler, label: str) -> None:
        self._setup, self._inputs, self._engine = setup, inputs, build_engine(setup, inputs, scheduler, label)
        self.queue, self.cluster = self._engine.queue, self._engine.cluster
        """What a scheduler would see."""

    def advance(self) -> bool:
        """Go on to the next moment at which a scheduler would be asked. False once the run is over.

        That is when jobs wait and one has arrived or capacity has come free, and at `cluster.call_again` times.
        """
        return self._engine.advance()

    def apply(self, action: Action) -> None:
        """Carry out a `Placement` or another action. An illegal one raises and changes nothing."""
        self._engine.apply(action)

    def metrics(self) -> dict[str, Any]:
        """The figures of `summary.csv`. Before the run is over, they are as if it ended now."""
        with one_thread():
            measured = self._measure()
        basis = rests_on(sources(self._engine.world, self._inputs, measured.window_s))
        return {"oracle": uses_oracle(self._setup)} | basis | measured.whole

    def table(self, name: str = "jobs") -> pd.DataFrame:
        """One of the run's tables, as in `Results.table`."""
        if name not in (measured := self._measure()).table_names:
            raise ContinuumError(f"This run has no table '{name}'. {suggest(name, measured.table_names)}")
        return pd.concat(measured.take_table(name), ignore_index=True)

    def _measure(self) -> Measurement:
        engine = self._engine
        measured = measure(history(engine))
        if engine.decisions:
            log = pd.DataFrame(engine.decisions.rows, columns=["time_s", "id", "event", "why"])
            measured.tables["decisions"] = log.astype({"id": int}).merge(measured.names, on="id")
        if engine.notes.recorded:
            measured.tables["recorded"] = pd.DataFrame(
                engine.notes.recorded, columns=["time_s", "name", "value"]
            )
        return measured


def _one_run(
    document: Document,
    scenario: Scenario,
    policy: str | None,
    seed: int | None,
    window_s: float | None,
    monitors_jobs: bool,
) -> tuple[Document, Scheduler]:
    """The scenario cut down to one run, and a scheduler that asks for the point prediction and the policy's."""
    stand_in, models = Greedy(), {}
    stand_in.monitors_jobs = monitors_jobs
    if policy is not None:
        if (lender := scenario.policies.get(policy)) is None:
            raise ContinuumError(f"There is no policy '{policy}'. {suggest(policy, scenario.policies)}")
        stand_in.quantiles = tuple(dict.fromkeys([*wants(lender.scheduler.build()).quantiles, None]))
        models = lender.plugins
    one = {
        "policies": {"stepped": models | {"scheduler": stand_in}},
        "seeds": scenario.seeds[0] if seed is None else seed,
        "windows": scenario.windows[0] if window_s is None else window_s,
    }
    return document.set(one | {"baseline": None, "sweep": None, "tune": None}, "sim.Simulation"), stand_in
