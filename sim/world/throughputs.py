"""A workload's profiles on a run's devices: as they are, and as its scheduler knows them."""

from collections.abc import Sequence

import numpy as np

from sim.errors import ContinuumError
from sim.model.devices import Devices
from sim.model.job import Job
from sim.model.profiles import Profiles, ProfileTable, gpus_of, is_helper
from sim.scenario.sources import ProfilesTable
from sim.world.allowed_devices import AllowedDevices


class Throughputs:
    def __init__(self, table: ProfileTable, source: ProfilesTable, devices: Devices, seed: int) -> None:
        self.true = self.known = Profiles(table, devices, source.measured_on)
        self._has_zeros = bool((table.rows["throughput"] == 0).any())
        if source.error:
            self.known = Profiles(table.mistaken(source.error, seed), devices, source.measured_on)

    def as_seen(self, job: Job, allowed: AllowedDevices) -> Job:
        """A job with its speed on each device, less the devices where it cannot run."""
        speeds = self.known.speeds(job.profile, gpus_of(job))
        if not speeds[allowed.workload.devices].any():
            name = allowed.workload.trace.tasks["job"].iloc[job.id - allowed.first_id]
            types = ", ".join(np.unique(allowed.devices.gpu_type[allowed.workload.devices])) or "none"
            raise ContinuumError(
                f"For the job '{name}', {self.true.table.name} gives '{job.profile}' no throughput on any device of "
                f"its pools, whose GPU types are: {types}."
            )
        able = speeds > 0
        speeds = np.where(able, speeds, speeds[able].min())  # so that a policy may divide by any device's
        tasks = (
            task._replace(devices=allowed.narrowed(task.devices, able | is_helper(task, job)), speeds=speeds)
            for task in job.tasks
        )
        job = job._replace(tasks=tuple(tasks), work_rate=self.known.reference(job))
        if self._has_zeros and len(job.tasks) == 1:
            job = job._replace(tasks=(job.tasks[0]._replace(barred_spans=self.true.barred_spans(job)),))
        return job

    def speed(self, job: Job, asked: Job, devices: Sequence[int]) -> float:
        """The true one, of a job that was `asked` for at another size, perhaps."""
        return self.true.throughput(job, devices) / self.true.reference(asked)
