"""The `pools`, `links` and `network` sections: the devices and what joins them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from sim import limits
from sim.scenario.section import Location, Section, beside_scenario, one_or_more, problem, unknown
from sim.scenario.surroundings import Carbon, EnergyPrice, LinkBandwidth
from sim.scenario.units import Amount, Bandwidth, Factor, Seconds, Size, Span, Watts


def _machines(*rows: tuple[int, str, int, int, int]) -> list[dict[str, Any]]:
    return [dict(zip(("count", "gpu_type", "cores", "memory", "gpus"), row, strict=True)) for row in rows]


PRESETS: dict[str, list[dict[str, Any]]] = {
    # The machine table of Weng et al., NSDI 2022.
    "alibaba-2020": _machines(
        (83, "", 96, 512, 0),
        (798, "P100", 64, 512, 2),
        (497, "T4", 96, 512, 2),
        (280, "MISC", 96, 512, 8),
        (135, "V100M32", 96, 384, 8),
        (59, "V100", 96, 512, 8),
        (45, "V100", 96, 384, 8),
    ),
    # Assumed speed: in C3-MATCH's testbed a Pi 4 takes 4 to 9 times as long as a large VM.
    "raspberry-pi-4": [{"count": 1, "cores": 4, "memory": 4, "speed": 0.2, "kind": "rpi4"}],
}
PI_INTERFERENCE = 3.9
"""Fitted on the run times of Kain and Sorour (IWCMC 2022), in `validation/pi_slowdown.py`."""


class Power(Section):
    """A device's draw, which rises in a straight line with what its jobs consume. The defaults are assumed."""

    idle: Watts | None = None
    """While it is up. Default: 1.5 W a core and 30 W a GPU; 0.7 W a core at the edge."""
    sleep: Watts | None = None
    """In place of `idle` while it sleeps or, if nothing puts it to sleep, while it holds no job. Default: `idle`."""
    cpu: Watts | None = None
    """Added when all cores are busy. Default: 3 W a core; 0.9 W at the edge."""
    gpu: Watts = 200.0
    """Added for each busy GPU."""


class Interference(Section):
    """A job's speed is 1 ÷ (1 + factor × its own use × its neighbours' use). A bare number is both factors."""

    cpu: Amount = 0.0
    """Each use is a share of the device's cores, and an owner is a neighbour too."""
    gpu: Amount = 0.0
    """Each use is a share of one GPU's time. Fitted on training jobs on an RTX 3090, this is 0.4."""

    @model_validator(mode="before")
    @classmethod
    def _both(cls, given: Any) -> Any:
        return {"cpu": given, "gpu": given} if isinstance(given, int | float) else given


class Price(Section):
    """What a pool charges, in any one currency. The defaults are assumed."""

    cpu: float | None = Field(default=None, ge=0)
    """Per allocated core-hour. Default: 0.03 in the cloud, else 0."""
    memory: float | None = Field(default=None, ge=0)
    """Per allocated GB-hour. Default: 0.004 in the cloud, else 0."""
    gpu: float | None = Field(default=None, ge=0)
    """Per allocated GPU-hour. Default: 1 in the cloud, else 0."""
    energy: EnergyPrice | None = None
    """Per kWh, or a signal's name. It may be negative. Default: 0 in the cloud, whose rent includes it, else 0.2."""
    device: float = Field(default=0.0, ge=0)
    """Per hour in which a device is awake or booting."""


class Churn(Section):
    """Devices go and return: at random (`up` and `down`), or once (`at`)."""

    kind: Literal["fail", "leave"] = "fail"
    """A device that leaves gives notice, so its jobs checkpoint first if their workload does at all."""
    up: Span | None = None
    """The mean time until a device goes."""
    down: Span | None = None
    """The time that it stays away: the mean with `up`, exactly with `at`. Default: for good."""
    shape: float = Field(default=1, ge=0.1)
    """Random times are Weibull with this shape; 1 is exponential."""
    at: Seconds | None = None
    """When it goes, on the run's clock."""
    devices: Annotated[tuple[Annotated[int, Field(ge=0)], ...], BeforeValidator(one_or_more)] = ()
    """Which of the pool's devices, counted from 0. Default: all."""

    @model_validator(mode="after")
    def _one_clock(self) -> Self:
        if (self.up is None) == (self.at is None):
            raise problem("give either 'up' (at random) or 'at' (once).")
        return self


Place = tuple[float, float]


def _places(given: object, info: ValidationInfo) -> object:
    if given is None or isinstance(given, str | Path):
        return given and beside_scenario(Path(given), info)
    try:
        places = np.array(given, float, ndmin=2)
        if places.shape[1:] != (2,) or not (abs(places) <= [90, 360]).all():
            raise ValueError
    except (ValueError, TypeError, IndexError) as error:
        raise ValueError(
            "give `[latitude, longitude]` in degrees, a list of such pairs, or a table's path."
        ) from error
    return places.tolist()


class Pool(Section):
    """Like devices. Keys given here override those of the preset or machine table."""

    tier: Literal["cloud", "fog", "edge"] = "cloud"
    """Results are also kept by tier."""
    preset: str | None = None
    """`alibaba-2020` or `raspberry-pi-4`."""
    source: Literal["alibaba-2020", "alibaba-2023"] | None = None
    """Take the devices from this trace's machine table."""
    path: Location | None = None
    """Where that trace is, as for workloads."""
    count: int | None = Field(default=None, ge=1, le=limits.DEVICES)
    """How many devices. A preset or table keeps its mix. Default: its own size, else 1."""
    cores: Amount | None = None
    """Per device. Needed unless there is a preset or source."""
    memory: Size | None = None
    """Per device. Needed unless there is a preset or source."""
    gpus: int | None = Field(default=None, ge=0, le=limits.CARDS)
    """GPUs per device. Default: 0."""
    gpu_type: str | None = None
    """What a job's `gpu_types` constraint is matched against."""
    gpu_memory: Size | None = None
    """Per GPU. Default, assumed: 32 GB for V100M32, else 16 GB."""
    speed: Factor | None = None
    """Default: 1, the speed of the machine that the trace ran on."""
    kind: str | None = None
    """The name under which workflows give run times for it. Default: the pool's name."""
    sites: int = Field(default=1, ge=1, le=limits.DEVICES)
    """Spread its devices over this many sites, named `<pool>-0` and so on. One site has the pool's name."""
    site: Annotated[tuple[str, ...], BeforeValidator(one_or_more)] = ()
    """Or spread them over these named sites, such as a GraphML file's nodes."""
    coordinates: Annotated[tuple[Place, ...] | Path | None, BeforeValidator(_places)] = None
    """Where its sites lie, in order: `[latitude, longitude]`, a list of such pairs, or a table with those columns."""
    owner_load: str | None = None
    """The recordings that its devices replay."""
    overcommit: Factor = 1.0
    """Allocations may add up to this many times the capacity."""
    interference: Interference | None = None
    """How much jobs slow each other even when they fit. Default: none, but as measured for `raspberry-pi-4`."""
    cache: Size | None = None
    """Each device's space for the workloads' `items`. Default: no limit."""
    keep_alive: Seconds | None = None
    """A device that has held no job for this long goes to sleep, and loses its items. Default: never."""
    boot: Seconds = 0.0
    """The time that a sleeping device takes to wake."""
    power: Power = Power()
    """What each device draws."""
    price: Price = Price()
    """What it charges."""
    carbon: Carbon = 400.0
    """What its energy emits, in g of CO₂e per kWh, or a signal's name. The default is assumed."""
    churn: Annotated[tuple[Churn, ...], BeforeValidator(one_or_more)] = ()
    """When devices go and return: one entry or a list."""

    @model_validator(mode="after")
    def _sized(self) -> Self:
        if self.preset is not None and self.preset not in PRESETS:
            raise unknown("preset", self.preset, PRESETS, "preset")
        if self.preset and self.source:
            raise problem("give either 'preset' or 'source', not both.", "source")
        if self.site and self.sites > 1:
            raise problem("give either 'sites' or 'site', not both.", "site")
        if self.path and not self.source:
            raise problem("'path' needs a 'source'.", "path")
        for key in ("cores", "memory"):
            if getattr(self, key) == 0 or not (getattr(self, key) or self.preset or self.source):
                raise problem(f"a pool needs '{key}' above 0, or a 'preset' or 'source'.", key)
        return self

    @property
    def factors(self) -> tuple[float, float]:
        """Of interference, on cores and on a GPU."""
        given = self.interference or Interference(cpu=PI_INTERFERENCE * (self.preset == "raspberry-pi-4"))
        return given.cpu, given.gpu

    def site_names(self, name: str) -> tuple[str, ...]:
        return self.site or ((name,) if self.sites == 1 else tuple(f"{name}-{i}" for i in range(self.sites)))


class Link(Section):
    """A full-duplex link. Between pools, each site of the one with more is linked to one of the other's."""

    between: tuple[str, str]
    """Two pools or sites. The same name twice is the network within each of its sites, otherwise free."""
    bandwidth: LinkBandwidth
    """In each direction, or a signal's name. While a signal is 0, the link is down and its transfers wait."""
    latency: Seconds | None = None
    """One way. Default: that of a straight fibre if both sites have coordinates, else 0."""
    one_way: bool = False
    """Only from the first to the second."""


class Network(Section):
    graphml: Location | None = None
    """A file of sites and links, whose edges have `bandwidth` and `latency`, written as in `links`.
    A file of the Internet Topology Zoo works as it is."""
    bandwidth: Bandwidth | None = None
    """For the file's edges that have none. Default, assumed: 10 Gbit/s in a map or a file of the Zoo."""
    latency: Seconds | None = None
    """For the file's edges that have none, and no coordinates at their ends. Default: 0, but a map must set it."""
    sharing: bool = True
    """Transfers share links max-min fairly. If false, each gets its route's whole bandwidth."""
