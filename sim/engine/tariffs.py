"""Segments end where a device's price of energy or its carbon changes, so that both can be billed exactly."""

from collections.abc import Generator
from typing import Any

from simpy import Environment, Event

from sim.engine.lifecycle import Lifecycle
from sim.model.arrays import Mask
from sim.model.signal import Signal
from sim.world.spells import RUN


def follow_tariff(
    env: Environment, lifecycle: Lifecycle, signal: Signal, devices: Mask
) -> Generator[Event, Any, None]:
    while (at_s := signal.next_change_s(env.now)) < float("inf"):
        yield env.timeout(at_s - env.now)
        yield env.timeout(0)  # a job that ends at this very time gets to end
        for attempt in lifecycle.jobs.attempts.values():
            running = attempt.phase == RUN and attempt.phase_since_s < env.now
            if running and any(devices[each.device.index] for each in attempt.instances):
                lifecycle.execution.begin_segments(attempt, env.now, "tariff changed")
