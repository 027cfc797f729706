"""Owners' load on edge devices: arrays over a window of steps, never a process per device."""

from collections.abc import Mapping

import numpy as np

from sim.errors import ContinuumError
from sim.model.arrays import Floats, Ints, kernel
from sim.model.devices import Devices
from sim.model.draws import keys
from sim.model.recording import Recording
from sim.model.rounding import step_at
from sim.model.trace import RecordingSet
from sim.scenario.schema import Scenario

WINDOW = 120
"""The engine plans this many steps at a time."""
DEFAULT_STEP_S = 5.0


def held_out(recordings: RecordingSet, split: float) -> list[Recording]:
    return [recording.split(split)[1] for recording in recordings.recordings]


class Owners:
    """Each device with an owner loops the held-out part of a seeded recording, from a seeded offset."""

    def __init__(
        self,
        scenario: Scenario,
        sets: Mapping[str, RecordingSet],
        devices: Devices,
        seed: int,
        window_s: float,
    ) -> None:
        parts = {name: held_out(found, scenario.recordings[name].split) for name, found in sets.items()}
        played = [recording for recordings in parts.values() for recording in recordings]
        if len(steps := sorted({recording.step_s for recording in played})) > 1:
            raise ContinuumError(
                f"All recordings of a scenario need the same step, but theirs are {steps} s."
            )
        self.step_s = steps[0] if steps else DEFAULT_STEP_S
        self.devices = np.flatnonzero(devices.has_owner)
        self.capacity = devices.capacity[:, :2]
        # All recordings lie end to end. A device without an owner plays the one row of zeros after them.
        lengths = np.array([*map(len, played), 1])
        self.samples = np.concatenate([*(recording.values[:, :2] for recording in played), np.zeros((1, 2))])
        plays = np.full(len(devices), len(played))
        for name, pool in scenario.pools.items():
            if pool.owner_load is not None:
                members, choices = np.flatnonzero(devices.pool == name), parts[pool.owner_load]
                turn = keys(seed, "recording", [name])[0] % len(choices) + np.arange(len(members))
                plays[members] = played.index(choices[0]) + turn % len(choices)
        offsets = (keys(seed, "offset", devices.name) % lengths[plays] + self.step(window_s)) % lengths[plays]
        self.plays = np.column_stack([(np.cumsum(lengths) - lengths)[plays], lengths[plays], offsets])
        """For each device, where its recording begins among the samples, its length, and the offset into it."""
        self.longest_s = float(lengths.max()) * self.step_s
        self.distinct_s = float(lengths[np.unique(plays[self.devices])].sum()) * self.step_s
        self._window = -1
        self._left: dict[int, tuple[Floats, Floats]] = {}

    def step(self, time: float) -> int:
        return step_at(time, self.step_s)

    def rows(self, devices: Ints, step: int) -> Ints:
        """The sample that each device plays at a step."""
        first, length, offset = self.plays.take(devices, axis=0).T
        return np.asarray(first + (offset + step) % length)

    def load(self, devices: Ints, steps: Ints) -> Floats:
        """Devices × steps × (cores, GB)."""
        return _load(self.samples, self.plays, self.capacity, devices, steps)

    def left(self, device: int, step: int) -> tuple[Floats, Floats]:
        """The cores and GB that the owner leaves, at each step of the window that holds `step`."""
        if step // WINDOW != self._window:
            self._window, self._left = step // WINDOW, {}
        if device not in self._left:
            left = (
                self.capacity[device]
                - self.load(np.array([device]), self._window * WINDOW + np.arange(WINDOW))[0]
            )
            self._left[device] = left[:, 0].copy(), left[:, 1].copy()
        return self._left[device]


@kernel
def _load(samples: Floats, plays: Ints, capacity: Floats, devices: Ints, steps: Ints) -> Floats:
    load = np.empty((len(devices), len(steps), 2))
    for i, device in enumerate(devices):
        for j, step in enumerate(steps):
            row = plays[device, 0] + (plays[device, 2] + step) % plays[device, 1]
            for resource in range(2):  # an owner cannot use more than the device has
                load[i, j, resource] = min(samples[row, resource], capacity[device, resource])
    return load
