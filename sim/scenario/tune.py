"""The `tune` section: which keys are searched, and what counts as best."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from sim import limits
from sim.scenario.ranges import parse_range
from sim.scenario.section import Section, one_or_more, problem
from sim.scenario.units import Seconds, quantity

_FIXED = ("name", "sweep", "seeds", "windows", "baseline", "extends", "evaluate", "metrics", "tune")


def cannot_vary(dotted: str, earlier: Iterable[str], varied: str) -> str | None:
    """Why a key cannot be swept or tuned after the `earlier` ones, if so."""
    for other in sorted(earlier):
        if f"{other}.".startswith(f"{dotted}."):
            return f"'{dotted}' would overwrite '{other}', which is {varied} too."
    if (top := dotted.split(".")[0]) in _FIXED or dotted == "policies":
        return f"'{top}' cannot be {varied}. Give it at the top of the scenario."
    return None


class Limit(Section):
    """On a metric's mean over the runs. Each is a number, a share such as `1%`, or a duration for a metric in `_s`."""

    at_most: float | str | None = None
    """The highest mean that is allowed."""
    at_least: float | str | None = None
    """The lowest."""

    def bounds(self, metric: str) -> tuple[float, float]:
        def number(given: float | str) -> float:
            if metric.endswith("_s"):
                return quantity("duration", given)
            if isinstance(given, str) and any(map(str.isalpha, given.lower().replace("e", ""))):
                raise ValueError(f"'{given}' must be a plain number or a percentage.")
            return quantity("count", given)

        return (
            -float("inf") if self.at_least is None else number(self.at_least),
            float("inf") if self.at_most is None else number(self.at_most),
        )


class Tune(Section):
    """What `continuum tune` searches. A metric is a column of `summary.csv`, or `WORKLOAD.COLUMN`."""

    ranges: dict[str, Any] = Field(min_length=1)
    """Dotted keys, each with a list of choices or `{from, to}`. A range may have a `step`, and `log: true`."""
    maximize: str | None = None
    """The metric to raise. Give this or `minimize`."""
    minimize: str | None = None
    """The metric to lower."""
    constraints: dict[str, Limit] = Field(default={})
    """By metric."""
    policy: str | None = None
    """The policy that is tuned. Default: the one that the ranges name, or the only one."""
    trials: int = Field(default=40, ge=1, le=limits.RUNS)
    """Each runs the policy under all the scenario's seeds and windows."""
    at_once: int = Field(default=4, ge=1, le=limits.RUNS)
    """So many trials are drawn together, and can run side by side."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Of the search."""
    test_seeds: Annotated[tuple[int, ...], BeforeValidator(one_or_more)] = ()
    """The winner is tested on these. Default: the five after the scenario's highest."""
    test_windows: Annotated[tuple[Seconds, ...], BeforeValidator(one_or_more)] = ()
    """And in these. Default: the scenario's `windows`."""
    allow_incomplete: bool | None = None
    """Whether a trial may win that leaves jobs undone or services down. Default: if, in each workload, it leaves no
    more than the untuned policy."""

    @property
    def objective(self) -> str:
        return self.maximize or self.minimize or ""

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([self.objective, *self.constraints]))

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if bool(self.maximize) == bool(self.minimize):
            raise problem("give either 'maximize' or 'minimize', with a metric such as memory_fit.")
        for index, (key, given) in enumerate(self.ranges.items()):
            if fault := cannot_vary(key, list(self.ranges)[:index], "tuned"):
                raise problem(fault, "ranges", key)
            try:
                parse_range(given)
            except ValueError as error:
                raise problem(str(error), "ranges", key) from error
        return self

    @model_validator(mode="after")
    def _attainable(self) -> Self:
        for metric, limit in self.constraints.items():
            try:
                least, most = limit.bounds(metric)
            except ValueError as error:
                raise problem(str(error), "constraints", metric) from error
            if least > most or limit == Limit():
                raise problem("give 'at_most', 'at_least', or both with room between.", "constraints", metric)
        return self
