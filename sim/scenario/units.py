"""The parser of quantities, such as `512 MiB` or `3m 20s`, for scenarios and for the cells of tables."""

import math
import re
from functools import partial
from numbers import Real
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, Field, WithJsonSchema

from sim import limits


class Kind(NamedTuple):
    base: str
    """The simulator's own unit, in which a bare number is read."""
    example: str
    units: dict[str, float]
    per: dict[str, float] | None = None
    """The units that may follow a slash."""


def _named(sizes: dict[str, float]) -> dict[str, float]:
    """Each key lists the names of one unit."""
    return {name: size for names, size in sizes.items() for name in names.split()}


_SECONDS = _named({"us µs μs microsecond": 1e-6, "ms msec millisecond": 1e-3, "s sec second": 1})
_SECONDS |= _named({"ns": 1e-9, "m min minute": 60, "h hr hour": 3600, "d day": 86_400, "w week": 604_800})
_GB = _named(
    {"b byte": 2**-30} | {f"{p} {p}b {p}i {p}ib": 1024**power for power, p in enumerate("kmgtp", start=-2)}
)
_CORES = _named({"core cpu vcpu gpu card": 1, "% percent": 1e-2, "m milli millicore": 1e-3})
_BITS = _named({"bit": 1, "B": 8}) | {
    prefix + name: bits * 1000**power
    for power, prefixes in enumerate(("kK", "mM", "gG", "tT"), start=1)
    for prefix in prefixes
    for name, bits in (("bit", 1), ("b", 1), ("B", 8))
    if not (name == "b" and prefix.islower())  # `mb/s` is typed for bits and for bytes
}
_KWH = {"kWh": 1.0, "MWh": 1000.0}

KINDS = {
    "duration": Kind("s", "90 s, 3m 20s or 1-02:03:04", _SECONDS),
    "size": Kind("GB", "16 GB or 512 MiB", _GB),
    "bandwidth": Kind("bit/s", "900 Mbit/s", _BITS, _SECONDS),
    "rate": Kind("1/s", "1000 / h", {"": 1}, _SECONDS),
    "power": Kind("W", "250 W", _named({"W watt": 1, "kW": 1000})),
    "carbon": Kind("g/kWh", "400 g/kWh", _named({"g": 1, "kg": 1e3, "t": 1e6, "lb": 453.59237}), _KWH),
    "price": Kind("1/kWh", "80 EUR/MWh", {"": 1}, _KWH),
    "count": Kind("core", "0.5, 500m or 50%", _CORES),
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_PART = re.compile(rf"\s*({_NUMBER})\s*([a-zA-Zµμ%]*)\s*(?:/\s*([a-zA-Zµμ]+))?[\s,]*")
_CLOCK = re.compile(
    r"(?:([0-9]+)(?:-|\.(?=\d+:\d+:)|\s*d(?:ays?)?,?\s*))?([0-9]+):([0-5]?[0-9])(?::([0-5]?[0-9]))?(\.[0-9]+)?"
)
_AMBIGUOUS = {
    r"[0-9]+:[0-5]?[0-9]": "it may be hours and minutes, or minutes and seconds. Write it like 0:03:04.",
    rf"(?:{_NUMBER})?\s*m": "a lone m may be minutes or thousandths. Write min.",
}
"""Durations that only a table can settle, because the other cells of their column show what is meant."""


def parse(kind: str, text: str) -> float:
    """A number with its unit, in the kind's base unit. Any other text gives NaN, even a bare or negative number."""
    if len(text) >= 100:
        return math.nan
    if kind == "duration":
        if clock := _CLOCK.fullmatch(text):
            return _clock_seconds(*clock.groups(""))
        if iso := re.fullmatch(r"p([0-9.]+[dw])?(?:t(.+))?", text.lower()):  # an M before the T is months
            text = "".join(iso.groups(""))
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or (len(parts) > 1 and kind != "duration"):
        return math.nan
    return sum(float(amount) * _unit(kind, unit, per) for amount, unit, per in parts)


def _clock_seconds(days: str, first: str, second: str, third: str, fraction: str) -> float:
    """As in Slurm, `03:04` begins with minutes and `1-03:04` goes on with hours."""
    hours, minutes, whole = (
        (first, second, third) if third or (days and not fraction) else ("", first, second)
    )
    total_minutes = (float(days or 0) * 24 + float(hours or 0)) * 60 + float(minutes)
    return total_minutes * 60 + float(whole or 0) + float(fraction or 0)


def _unit(kind: str, name: str, per: str) -> float:
    _, _, units, divisors = KINDS[kind]
    if divisors:
        return _look_up(name, units) * (1 / _look_up(per, divisors))
    if kind == "size" or (kind != "power" and name not in ("M", "W")):  # mega and watt are not m and w
        name = name.lower()
    return math.nan if per else _look_up(name, units)


def _look_up(name: str, units: dict[str, float]) -> float:
    singular = name.removesuffix("s") if len(name) > 2 else name  # `ms` is no plural of `m`
    return units.get(name) or units.get(singular, math.nan)


def factor(kind: str, unit: str) -> float:
    """How many of the kind's base unit one `unit` is. The unit may hold a number, as `0.01 cores` does."""
    text = _simplified(kind, unit)
    if re.fullmatch(rf"[-+]?{_NUMBER}", text):
        return float(text)
    sign, text = -1 if text.startswith("-") else 1, re.sub("^[-+]", "", text)
    for pattern, cause in _AMBIGUOUS.items() if kind == "duration" else ():
        if re.fullmatch(pattern, text):
            raise ValueError(f"'{unit}' is not a clear duration: {cause}")
    if math.isnan(size := parse(kind, text if re.search("[0-9]", text) else f"1 {text}")):
        raise ValueError(f"'{unit}' is not a {kind}. Write it like {KINDS[kind].example}.")
    return sign * size


def _simplified(kind: str, unit: str) -> str:
    """Drops the name of the currency, since a scenario has only one, and the CO₂ after a mass."""
    unit = re.sub(r"(?i)\s?CO[2₂](eq?)?", "", " ".join(unit.split())).replace("per ", "/")
    unit = re.sub("bps$", "bit/s", unit)
    return re.sub(r"(\b[A-Z]{3}|[$€£¥])\s?(?=/)", "", unit) if kind == "price" else unit


def quantity(kind: str, value: object) -> float:
    """A scenario's value in the kind's base unit. A bare number, Python's or NumPy's, is in that unit already."""
    if isinstance(value, bool) or not isinstance(value, Real | str) or not re.search(r"\d", str(value)):
        raise ValueError(f"{value!r} is not a {kind}. Write it like {KINDS[kind].example}.")
    number = factor(kind, value) if isinstance(value, str) else float(value)
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is not a finite number.")
    return number


def share(value: object) -> object:
    """Lets `90%`, or "0.9" in quotes, stand for 0.9."""
    if isinstance(value, bool):
        raise ValueError(f"{value!r} is not a number.")
    plain = isinstance(value, str) and re.fullmatch(rf"\s*[-+]?{_NUMBER}\s*%?\s*", value)
    return quantity("count", value) if plain else value


_SCHEMA = WithJsonSchema({"type": ["number", "string"]})
Seconds = Annotated[
    float, Field(ge=0, le=limits.SECONDS), BeforeValidator(partial(quantity, "duration")), _SCHEMA
]
Span = Annotated[
    float, Field(ge=1e-9, le=limits.SECONDS), BeforeValidator(partial(quantity, "duration")), _SCHEMA
]
Size = Annotated[float, Field(ge=0), BeforeValidator(partial(quantity, "size")), _SCHEMA]
Bandwidth = Annotated[float, Field(gt=0), BeforeValidator(partial(quantity, "bandwidth")), _SCHEMA]
Rate = Annotated[float, Field(gt=0), BeforeValidator(partial(quantity, "rate")), _SCHEMA]
Watts = Annotated[float, Field(ge=0), BeforeValidator(partial(quantity, "power")), _SCHEMA]
Amount = Annotated[float, Field(ge=0), BeforeValidator(partial(quantity, "count")), _SCHEMA]
Factor = Annotated[float, Field(gt=0), BeforeValidator(share), _SCHEMA]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(share), _SCHEMA]
