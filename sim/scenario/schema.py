"""A scenario as a whole, and the checks that span its sections."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from sim import limits
from sim.model.rounding import SLIVER_S
from sim.scenario.metrics import OwnMetric
from sim.scenario.policies import Evaluate, Policy
from sim.scenario.pools import Link, Network, Pool
from sim.scenario.section import Section, one_or_more, problem, unknown
from sim.scenario.sources import AnyRecordings, AnyWorkload, PluginTrace, TaskTable
from sim.scenario.surroundings import AnyMovers, AnySignal
from sim.scenario.tune import Tune
from sim.scenario.units import Factor, Seconds, Span, quantity, share


def _share_or_duration(given: object) -> float | str:
    given = share(given)
    if isinstance(given, str) and quantity("duration", given) >= 0:
        return given
    if isinstance(given, int | float) and 0 <= given < 1:
        return float(given)
    raise ValueError(
        "give a share of the jobs below 1, such as 0.3, or a duration with its unit, such as 7 d."
    )


class Time(Section):
    """Left out: no training part, the whole trace, run to the end."""

    train: Annotated[
        float | str, BeforeValidator(_share_or_duration), WithJsonSchema({"type": ["number", "string"]})
    ] = 0.0
    """The start of each trace that predictors train on and runs skip: a share of its jobs, or a duration."""
    warmup: Seconds = 0.0
    """Simulated before the measured window."""
    measure: Span | None = None
    """The measured window. Default: until the last job ends."""
    drain: Seconds | None = None
    """How long the window's jobs are followed after it. Default: 24 h, or without `measure` to their end."""
    interval: Span | None = None
    """The timeline's step. It changes no result. Default: a 200th of the window."""
    batch: Seconds = 300.0
    """Predictors get this much time's arrivals at once."""
    horizon: Span = 600.0
    """How far ahead forecasters look for the scheduler."""

    @property
    def train_s(self) -> float | None:
        return quantity("duration", self.train) if isinstance(self.train, str) else None


class Thresholds(Section):
    over: Factor = 1.0
    """A device is over-utilized while demand exceeds this share of any resource."""
    under: Factor = 0.3
    """It is under-utilized while demand is below this share of every resource."""


class Scenario(Section):
    """`continuum run` needs `pools`, `workloads` and `policies`. Relative paths start at the scenario file."""

    extends: str | None = None
    """A bundled scenario, whose top-level keys stand wherever this one gives none."""
    name: str = "scenario"
    """Default: the file's name. Results go to `results/<name>`."""
    description: str = ""
    """One line, shown by `continuum list` and in the report."""
    seeds: Annotated[tuple[int, ...], BeforeValidator(one_or_more)] = Field(default=(1,), min_length=1)
    """Every policy runs under each. A lone number is that one seed, not a count."""
    windows: Annotated[tuple[Seconds, ...], BeforeValidator(one_or_more)] = Field(
        default=(0.0,), min_length=1
    )
    """Every policy also runs from each of these offsets into the replayed part of the traces. Their measured parts
    may not overlap. Without `time.measure`, each ends where the next begins."""
    time: Time = Time()
    """The training part and the windows."""
    enforcement: Literal["borrow", "strict"] = "borrow"
    """Whether an instance may use what is idle on its device, or its allocation is a hard limit."""
    retries: int = Field(default=3, ge=0, le=1000)
    """How often a job queues again after a memory kill before it fails."""
    thresholds: Thresholds = Thresholds()
    """What counts as over- and under-utilized."""
    decisions: bool = False
    """Keep the decision log that `continuum explain` reads."""
    recordings: dict[str, AnyRecordings] = Field(default={})
    """Owners' load, by name."""
    signals: dict[str, AnySignal] = Field(default={})
    """Time series by name, for a pool's `carbon` and `price.energy`, and a link's `bandwidth`."""
    movers: dict[str, AnyMovers] = Field(default={})
    """Sets of moving users by name, for a workload's `origin`."""
    pools: dict[str, Pool] = Field(default={})
    """Devices, by name, in first-fit order."""
    load_pools: Annotated[dict[str, Pool], WithJsonSchema({"type": ["object", "string"]})] = Field(default={})
    """The cluster that `load` refers to, written like `pools`. Default: `pools` before a sweep or a tuning changes
    them. With `swept`, the jobs grow with the cluster."""
    links: tuple[Link, ...] = ()
    """With no links at all, transfers take no time."""
    network: Network = Network()
    """A topology from a file, and whether links are shared."""
    workloads: dict[str, AnyWorkload] = Field(default={})
    """Jobs, by name."""
    policies: dict[str, Policy] = Field(default={})
    """What is compared, by name."""
    baseline: str | None = None
    """The policy that the others are compared with. Default: the first."""
    sweep: dict[str, Any] = Field(default={})
    """Dotted keys, each with a list or `{from, to, step}`. `points` is a list of settings that go together."""
    metrics: dict[str, OwnMetric] = Field(default={})
    """Further columns of the results, by name. Each is `my_file.py:function` or `package.module:function`."""
    tune: Tune | None = None
    """Read by `continuum tune`."""
    evaluate: Evaluate = Evaluate()
    """Read by `continuum evaluate`, which needs no pools or policies."""

    @model_validator(mode="before")
    @classmethod
    def _swept_pools(cls, given: Any) -> Any:
        swept = isinstance(given, dict) and given.get("load_pools") == "swept"
        return given | {"load_pools": given.get("pools", {})} if swept else given

    @property
    def all_windows(self) -> list[float]:
        """With those on which a tuning is tested, in rising order."""
        return sorted({*self.windows, *(self.tune.test_windows if self.tune else ())})

    @model_validator(mode="after")
    def _windows_apart(self) -> Self:
        for first_s, next_s in pairwise(self.all_windows):
            keys = ("windows",) if {first_s, next_s} <= {*self.windows} else ("tune", "test_windows")
            pair = f"the windows at {first_s:,.10g} s and {next_s:,.10g} s"
            if next_s - first_s < (self.time.measure or 0) - SLIVER_S:
                advice = (
                    f"Set them at least `time.measure` ({self.time.measure:,.10g} s) apart, or shorten that."
                )
                raise problem(f"{pair} measure the same jobs, so they are no replicates. {advice}", *keys)
            if not self.time.measure and next_s - first_s <= self.time.warmup:
                advice = "Set `time.measure`, or set them further apart."
                raise problem(f"between {pair} there is only the warm-up. {advice}", *keys)
        return self

    @model_validator(mode="after")
    def _references(self) -> Self:
        for name, pool in self.pools.items():
            if pool.owner_load is not None and pool.owner_load not in self.recordings:
                raise unknown(
                    "set of recordings", pool.owner_load, self.recordings, "pools", name, "owner_load"
                )
        for name, workload in self.workloads.items():
            for wanted in workload.pools:
                if wanted not in self.pools:
                    raise unknown("pool", wanted, self.pools, "workloads", name, "pools")
            for key, way in (("input", "come from"), ("output", "go to")):
                if getattr(workload, key) and not (
                    workload.origin or isinstance(workload, TaskTable | PluginTrace)
                ):
                    raise problem(f"an '{key}' needs an 'origin' to {way}.", "workloads", name, key)
        if self.baseline is not None and self.baseline not in self.policies:
            raise unknown("policy", self.baseline, self.policies, "baseline")
        for key in ("seeds", "windows"):
            if len(set(getattr(self, key))) < len(getattr(self, key)):
                raise problem("a value is repeated, and its runs would count twice.", key)
        return self

    def signal_uses(self) -> Iterator[tuple[str, str, tuple[str | int, ...]]]:
        """Each place that names a signal: the name, what it must measure, and the keys that lead there."""
        places: list[tuple[object, str, tuple[str | int, ...]]] = []
        for name, pool in self.pools.items():
            places += [(pool.carbon, "carbon", ("pools", name, "carbon"))]
            places += [(pool.price.energy, "price", ("pools", name, "price", "energy"))]
        places += [
            (link.bandwidth, "bandwidth", ("links", i, "bandwidth")) for i, link in enumerate(self.links)
        ]
        return ((given, kind, keys) for given, kind, keys in places if isinstance(given, str))

    @model_validator(mode="after")
    def _signals(self) -> Self:
        for name, kind, keys in self.signal_uses():
            if name not in self.signals:
                raise unknown("signal", name, self.signals, *keys)
            if self.signals[name].kind not in (None, kind):
                raise problem(
                    f"the signal '{name}' is in {self.signals[name].given_unit}, which is no {kind}.", *keys
                )
        return self

    @model_validator(mode="after")
    def _places(self) -> Self:
        if sum(max(pool.count or 1, pool.sites) for pool in self.pools.values()) > limits.DEVICES:
            raise problem(f"this is more than the limit of {limits.DEVICES:,} devices.", "pools")
        if self.network.graphml or not self.pools:
            return self  # the file may hold more sites, and is checked when it is read
        places = {*self.pools, *(site for name, pool in self.pools.items() for site in pool.site_names(name))}
        for index, link in enumerate(self.links):
            for end in link.between:
                if end not in places:
                    raise unknown("pool or site", end, places, "links", index, "between")
        if both := places & self.movers.keys():
            raise problem(
                "a pool or site has this name too, so an `origin` could mean either.", "movers", min(both)
            )
        for name, workload in self.workloads.items():
            origin = workload.origin
            if origin is not None and origin not in places and origin.partition("/")[0] not in self.movers:
                what = "pool, site or set of movers" if self.movers else "pool or site"
                raise unknown(what, origin, {*places, *self.movers}, "workloads", name, "origin")
        return self
