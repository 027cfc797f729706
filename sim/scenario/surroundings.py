"""The `signals` and `movers` sections: a world that changes whatever a policy does."""

import re
from datetime import UTC, date, datetime
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from sim import limits
from sim.scenario.section import Names, Section, problem
from sim.scenario.table_file import TableFile
from sim.scenario.units import KINDS, Factor, Seconds, Share, Span, factor, quantity

SIGNAL_COLUMNS = {"time_s": "time", "value": "signed"}
PLACE_COLUMNS = {"latitude": "signed", "longitude": "signed"}
MOVER_COLUMNS = {"mover": "text", "time_s": "time", **PLACE_COLUMNS}
SIGNAL_KINDS = ("carbon", "price", "bandwidth")


def _constant_or_signal(kind: str, given: object) -> float | str:
    if isinstance(given, str) and not re.match(r"\s*[-+]?\.?\d", given):
        return given
    value = quantity(kind, given)
    if kind != "price" and (value < 0 or (value == 0 and kind == "bandwidth")):
        raise ValueError(f"should be {'above 0' if kind == 'bandwidth' else '0 or more'}, but is {given!r}.")
    return value


_SCHEMA = WithJsonSchema({"type": ["number", "string"]})
Carbon = Annotated[float | str, PlainValidator(partial(_constant_or_signal, "carbon")), _SCHEMA]
EnergyPrice = Annotated[float | str, PlainValidator(partial(_constant_or_signal, "price")), _SCHEMA]
LinkBandwidth = Annotated[float | str, PlainValidator(partial(_constant_or_signal, "bandwidth")), _SCHEMA]


def _date_or_duration(given: object) -> float | str:
    """Seconds, or a date in ISO 8601."""
    if not (isinstance(given, date) or re.match(r"\s*\d{4}-", str(given))):
        return quantity("duration", given)
    moment = datetime.fromisoformat(str(given).strip())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat()


class Timed(TableFile):
    """Keys of the tables whose rows hold from their time until the next row."""

    where: dict[str, str] = Field(default={})
    """Read only the rows with these cells, such as `{zone: DE}`."""
    start: Annotated[float | str, PlainValidator(_date_or_duration), _SCHEMA] | None = None
    """The run starts on this date (UTC), or this long after the table's time 0, which for dates is the first row.
    Default: the table follows [the jobs' clock](model.md#one-clock)."""
    step: Span | None = None
    """How far apart the samples are that schedulers and forecasters get. Default: the usual time between the rows
    up to the start, or else that between the first two rows, but at most an hour."""
    repeat: bool = False
    """Begin again once the last row has held as long as the one before. Otherwise the last row holds for good."""


class SignalKeys(Section):
    """Keys that every signal takes."""

    unit: str | None = None
    """Such as `g/kWh`, `EUR/MWh` or `kbit/s`. Default: g/kWh for carbon, per kWh for a price, bit/s for a bandwidth."""

    @model_validator(mode="after")
    def _known_unit(self) -> Self:
        if self.given_unit and not self.kind:
            examples = ", ".join(KINDS[kind].example for kind in SIGNAL_KINDS)
            raise problem(f"'{self.given_unit}' is no unit of a signal. Write it as in {examples}.", "unit")
        return self

    @property
    def given_unit(self) -> str | None:
        return self.unit

    @property
    def kind(self) -> str | None:
        """What its unit measures."""
        for kind in SIGNAL_KINDS if self.given_unit else ():
            try:
                factor(kind, str(self.given_unit))
            except ValueError:
                continue
            return kind
        return None

    @property
    def scale(self) -> float:
        return factor(self.kind, str(self.given_unit)) if self.kind else 1.0


class SignalTable(SignalKeys, Timed):
    """A table with `time_s` and `value`, or an export of Electricity Maps."""

    source: Literal["table"]

    @model_validator(mode="after")
    def _columns(self) -> Self:
        return self._check_columns(SIGNAL_COLUMNS)

    @property
    def given_unit(self) -> str | None:
        return self.unit or ("value" in self.mapped and self.mapped["value"].unit) or None


class DailySignal(SignalKeys):
    """A generated signal with a daily rhythm and slow noise, in hourly steps. It repeats after a year."""

    source: Literal["daily"]
    mean: float
    """In its `unit`."""
    swing: Share = 0.3
    """The rhythm goes this share of the mean above and below it."""
    peak: Seconds = 19 * 3600.0
    """The time of day at which it is highest. Undated jobs have their time 0 at midnight, after four weeks of past."""
    noise: Share = 0.1
    """The standard deviation of the noise, as a share of the value. It lasts for about a day."""
    seed: int | None = None
    """Default: the run's seed."""


class Movers(Section):
    """Keys that every set of movers takes."""

    attach: Names = ()
    """The pools or sites among which a mover takes the nearest site. Default: all sites that have coordinates."""


class MoverTable(Movers, Timed):
    """A table or a folder of tables, with `latitude`, `longitude`, and optionally `time_s` and `mover`."""

    source: Literal["table"]

    @model_validator(mode="after")
    def _columns(self) -> Self:
        return self._check_columns(MOVER_COLUMNS)


class RandomWaypoint(Movers):
    """Generated movers. Each goes straight to a random place in the box around the sites, pauses, and goes on."""

    source: Literal["random-waypoint"]
    count: int = Field(default=10, ge=1)
    """How many movers."""
    speed: Factor = 1.4
    """In metres a second. The default is a walk."""
    pause: Seconds = 0.0
    """At each waypoint."""
    step: Span = 10.0
    """The time between two positions."""
    duration: Span = 86_400.0
    """After this long, each begins again where it began."""
    seed: int | None = None
    """Default: the run's seed."""

    @model_validator(mode="after")
    def _size(self) -> Self:
        if self.count * max(self.duration / self.step, 100) > limits.SAMPLES:
            cure = "Give a longer `step`, a shorter `duration` or a lower `count`."
            raise problem(f"this is more than the limit of {limits.SAMPLES:,} positions. {cure}")
        return self


def _table_by_default(given: Any) -> Any:
    return {"source": "table"} | given if isinstance(given, dict) and "path" in given else given


AnySignal = Annotated[
    SignalTable | DailySignal, Field(discriminator="source"), BeforeValidator(_table_by_default)
]
AnyMovers = Annotated[
    MoverTable | RandomWaypoint, Field(discriminator="source"), BeforeValidator(_table_by_default)
]
