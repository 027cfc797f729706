"""A workload's own `pace` function, which takes the place of the engine's rules for how fast its jobs run."""

import math

import numpy as np

from sim.engine.state import DeviceState, Instances
from sim.errors import ContinuumError
from sim.guard import blame
from sim.model.arrays import Floats
from sim.model.devices import Devices
from sim.model.job import Resources
from sim.model.profiles import Neighbour, Situation
from sim.world.spells import RUN


class OwnPaces:
    def __init__(self, devices: Devices) -> None:
        self._devices = devices

    def set(self, device: DeviceState, cores: Floats | None) -> list[Instances]:
        """Ask for the rate of each instance that has such a function. `cores` are as for `share_out`.

        A hard limit still holds the instance back, or too small an allocation would cost nothing.
        """
        running = [each for each in device.instances if each.attempt.phase == RUN]
        asked = [each for each in running if each.attempt.state.workload.pace]
        owner, step = np.unique(np.zeros(1) if cores is None else device.cores - cores, return_inverse=True)
        for each in asked:
            situation = self._situation(each, running)
            rates = each.limit * np.array(
                [_rate(each, situation._replace(owner_cores=it)) for it in owner.tolist()]
            )
            each.rate, each.curve = float(rates.max()), rates[step] if len(rates) > 1 else None
        return asked

    def _situation(self, each: Instances, running: list[Instances]) -> Situation:
        devices, index = self._devices, each.device.index
        gang = [
            devices.name.item(it.device.index) for it in each.attempt.instances for _ in range(it.hold.number)
        ]
        neighbours = [
            Neighbour(it.attempt.state.job, _use([it]), bool(it.hold.cards & each.hold.cards))
            for it in running
            if it.attempt is not each.attempt
        ]
        own = _use([it for it in running if it.attempt is each.attempt])
        name, gpu_type, kind = (
            column.item(index) for column in (devices.name, devices.gpu_type, devices.kind)
        )
        return Situation(each.attempt.state.job, own, gang, name, gpu_type, kind, each.speed, neighbours, 0.0)


def _use(instances: list[Instances]) -> Resources:
    return Resources(
        *np.sum([(it.cpu_demand, it.memory, it.gpu_demand) for it in instances], axis=0).tolist()
    )


def _rate(each: Instances, situation: Situation) -> float:
    with blame(f"The pace function of the workload '{situation.job.workload}'", f"on {situation.device}"):
        if not 0 <= (rate := float(each.attempt.state.workload.pace(situation))) < math.inf:
            raise ContinuumError(f"it must return a speed of 0 or more, not {rate}")
    return rate
