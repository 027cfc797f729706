"""Rounding times to steps."""


def step_at(time_s: float, step_s: float) -> int:
    """The number of the step in which a time lies. One that rounding has left just short of a step is in it."""
    return int(time_s / step_s + 1e-9)


def step_after(time_s: float, step_s: float, steps: float = 1) -> float:
    """When the step begins that comes so many `steps` after a time's own."""
    return (step_at(time_s, step_s) + steps) * step_s
