"""How far rounding may move an amount or a time, and the steps in which times lie."""

EPS = 1e-9
"""Amounts that differ by less than this are the same: ten allocations of 0.1 fill one core."""
SLIVER_S = 1e-6
"""Times that differ by less than this are the same. A time can be large, and so rounds more coarsely."""


def step_at(time_s: float, step_s: float) -> int:
    """The number of the step in which a time lies. A time that rounding has left just short of a step is in it."""
    return int(time_s / step_s + EPS)


def step_after(time_s: float, step_s: float, steps: float = 1) -> float:
    """When the step begins that comes so many `steps` after a time's own."""
    return (step_at(time_s, step_s) + steps) * step_s
