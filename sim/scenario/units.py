"""Quantities as users type them, turned into seconds, cores, GB, cards, bit/s and watts."""

import math
import re
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from sim import limits

if TYPE_CHECKING:
    from pint import UnitRegistry

_TIME = [
    "s = [time] = _ = sec = second",
    "ms = s / 1000 = _ = millisecond",
    "us = ms / 1000 = _ = µs = μs = microsecond",
    "min = 60 s = _ = minute",
    "h = 60 min = _ = hr = hour",
    "d = 24 h = _ = day",
    "week = 7 d",
]
_PREFIXES = list(enumerate("KMGT", start=1))
_BINARY = [f"{p}B = {1024**n} B = _ = {p}iB = {p}i = {p} = {p.lower()}b = {p.lower()}B" for n, p in _PREFIXES]
_DECIMAL = [f"{p}bit = {1000**n} bit = _ = {p}b = {p.lower()}bit" for n, p in _PREFIXES]
_DECIMAL += [f"{p}B = 8 {p}bit = _ = {p.lower()}B" for _, p in _PREFIXES]
_DECIMAL += [f"{p}bps = {p}bit / s = _ = {p.lower()}bps" for _, p in _PREFIXES]
_ENERGY = ["kWh = [energy]", "MWh = 1000 kWh"]
_MASSES = ["kg = 1000 g", "t = 1000 kg", "lb = 453.59237 g = _ = lbs"]

# Each kind has its own few units, because a GB of memory is binary and a GB/s is decimal.
KINDS = {
    "duration": ("s", "90 s", _TIME),
    "size": ("GB", "16 GB", ["B = [size] = _ = byte", *_BINARY]),
    "bandwidth": ("bit/s", "900 Mbit/s", [*_TIME, "bit = [bit]", "B = 8 bit", "bps = bit / s", *_DECIMAL]),
    "rate": ("1/s", "1000 / h", _TIME),
    "power": ("W", "250 W", ["W = [power] = _ = watt", "kW = 1000 W"]),
    "carbon": ("g/kWh", "400 g/kWh", [*_ENERGY, "g = [mass]", *_MASSES]),
    "price": ("1/kWh", "80 EUR/MWh", _ENERGY),
    "count": (
        "core",
        "0.5, 500 m or 50 %",
        ["core = [count] = _ = card", "percent = core / 100", "m = core / 1000 = _ = milli = millicore"],
    ),
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"({_NUMBER})?\s*([a-zA-Zµμ%]{{0,20}}\s?(?:/\s*[a-zA-Z]{{1,20}})?)")


@cache
def _registry(kind: str) -> "UnitRegistry[Any]":
    from pint import UnitRegistry

    registry: UnitRegistry[Any] = UnitRegistry(None)
    registry.load_definitions(KINDS[kind][2])
    return registry


@cache
def factor(kind: str, unit: str) -> float:
    """How many of the simulator's own units one `unit` is."""
    from pint import PintError

    base, example, _ = KINDS[kind]
    parts = _QUANTITY.fullmatch(_simplified(kind, unit)) if len(unit) < 100 else None
    try:
        if parts is None or re.search("(?i)nan|inf", unit):  # Pint would take those for numbers
            raise PintError
        name = re.sub("^/", "1/", parts[2].replace("%", "percent")) or base
        return float(parts[1] or 1) * float(_registry(kind).Quantity(1.0, name).m_as(base))
    except (PintError, ValueError) as error:
        raise ValueError(f"'{unit}' is not a {kind}. Write it like {example}.") from error


def _simplified(kind: str, unit: str) -> str:
    """A scenario has one currency, so its name says nothing. CO₂ says nothing either."""
    unit = re.sub(r"(?i)\s?CO[2₂](eq?)?", "", " ".join(unit.split())).replace("per ", "/")
    return re.sub(r"(\b[A-Z]{3}|[$€£¥])\s?(?=/)", "", unit) if kind == "price" else unit


def quantity(kind: str, value: object) -> float:
    """A bare number is in the simulator's own units."""
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | str)
        or not re.search(r"\d", str(value))
    ):
        raise ValueError(f"{value!r} is not a {kind}. Write it like {KINDS[kind][1]}.")
    number = factor(kind, value) if isinstance(value, str) else float(value)
    if not math.isfinite(number):
        raise ValueError(f"{value!r} is not a finite number.")
    return number


def share(value: object) -> object:
    """Lets `90%`, or "0.9" in quotes, stand for 0.9."""
    if isinstance(value, bool):
        raise ValueError(f"{value!r} is not a number.")
    plain = isinstance(value, str) and re.fullmatch(rf"\s*{_NUMBER}\s*%?\s*", value)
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
