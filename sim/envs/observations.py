"""The built-in observation. It is made from a scheduler's views alone, so it holds no true use and no future."""

import math

import numpy as np
from numpy.typing import NDArray

from sim.model.arrays import Floats, Ints, kernel
from sim.model.job import Job, Task, requested
from sim.scheduling.cluster import Cluster

Features = NDArray[np.float32]
HIGH = 0.95
"""The quantile that is shown beside the point prediction."""
BOUND = 10.0
JOB_FEATURES = (
    *("cpu", "memory", "gpu", "instances", "input_gb", "kills", "jobs_waiting"),
    *("duration_s", "age_s", "slack_s", "has_deadline"),
    *("cpu_predicted", "memory_predicted", "gpu_predicted", "cpu_high", "memory_high", "gpu_high"),
    *("cluster_cpu_free", "cluster_memory_free", "cluster_gpu_free"),
)
CANDIDATE_FEATURES = (
    *("offered", "speed", "cores", "transfer_s", "cpu_free", "memory_free", "gpu_free", "cpu_use"),
    *("owner_cpu", "owner_memory", "core_w", "carbon", "core_price"),
)
PER_JOB, PER_CANDIDATE = len(JOB_FEATURES), len(CANDIDATE_FEATURES)


def features(job: Job, task: Task, waiting: int, cluster: Cluster, devices: Ints, slots: int) -> Features:
    """The slots that no device fills hold zeros."""
    observation, now = np.zeros(PER_JOB + slots * PER_CANDIDATE, np.float32), cluster.now
    point = task.predicted()
    high = task.predicted(HIGH) if task.predictions else point
    instances = sum([each.instances for each in job.tasks])
    amounts = *requested(task), instances, sum([gb for _, gb in job.inputs]), job.kills, waiting
    times = point.duration_s, now - job.submit_s, job.deadline_s - now
    known = np.array((*amounts, *times, *point[:3], *high[:3], *task.request))
    _describe_job(observation, known, cluster.free, cluster.capacity, task.devices)
    if slots:
        transfer_s = cluster.transfer_s(job.inputs) + cluster.output_s(job)
        state = cluster.capacity, cluster.free, cluster.use, _owners(cluster, devices)
        rates = cluster if cluster.signals else cluster._devices  # which spares two copies
        bills = cluster.power, rates.carbon, rates.price
        _describe_devices(observation[PER_JOB:], devices[:slots], task.speeds, transfer_s, *state, *bills)
    return observation


def are_unscaled(observations: Features) -> bool:
    """Whether these rows are as `features` made them. Scaled ones no longer show a whole number of instances."""
    shown = observations[..., JOB_FEATURES.index("instances")]
    instances = np.expm1(shown.clip(0, BOUND), dtype=float).round().clip(1)
    return np.allclose(shown, np.log1p(instances).clip(max=BOUND), rtol=1e-6, atol=0)


def _owners(cluster: Cluster, devices: Ints) -> Floats:
    """The mean cores and the most memory that each device's owner is forecast to take."""
    if not any(map(cluster.has_owner.item, devices.tolist())):
        return np.zeros((len(devices), 2))
    cpu, memory, chances, _ = cluster.outlook(devices)
    return _expected(cpu, memory, chances)


@kernel
def _expected(cpu: Features, memory: Features, chances: Floats) -> Floats:
    load = np.zeros((len(cpu), 2))
    for i in range(len(cpu)):
        for case, chance in enumerate(chances):
            load[i, 0] += chance * cpu[i, case].mean()
        load[i, 1] = memory[i].max()
    return load


@kernel
def _log(value: float) -> float:
    """Amounts span orders of magnitude. One that is not known is 0."""
    return math.copysign(min(math.log1p(abs(value)), BOUND), value) if math.isfinite(value) else 0.0


@kernel
def _share(part: float, whole: float) -> float:
    return min(max(part / whole, 0.0), BOUND) if whole > 0 and math.isfinite(part) else 0.0


@kernel
def _describe_job(out: Features, known: Floats, free: Floats, capacity: Floats, allowed: Ints) -> None:
    """`known` has 7 amounts, 3 times, and for each resource the prediction, its quantile and the request."""
    for i in range(10):
        out[i] = _log(known[i]) if i < 7 else _log(known[i]) / 2
    out[10] = math.isfinite(known[9])
    for resource in range(3):
        out[11 + resource] = _share(known[10 + resource], known[16 + resource])
        out[14 + resource] = _share(known[13 + resource], known[16 + resource])
        spare = whole = 0.0
        for device in allowed:
            spare, whole = spare + max(free[device, resource], 0.0), whole + capacity[device, resource]
        out[17 + resource] = _share(spare, whole)


@kernel
def _describe_devices(
    out: Features,
    devices: Ints,
    speeds: Floats,
    transfer_s: Floats,
    capacity: Floats,
    free: Floats,
    use: Floats,
    owners: Floats,
    power: Floats,
    carbon: Floats,
    price: Floats,
) -> None:
    for slot, device in enumerate(devices):
        row, whole = out[slot * PER_CANDIDATE :], capacity[device]
        row[0], row[1], row[2] = 1, _log(speeds[device]), _log(whole[0])
        row[3] = _log(transfer_s[device]) / 2
        for resource in range(3):
            row[4 + resource] = _share(free[device, resource], whole[resource])
        row[7] = _share(use[device, 0], whole[0])
        row[8], row[9] = _share(owners[slot, 0], whole[0]), _share(owners[slot, 1], whole[1])
        row[10], row[11], row[12] = _log(power[device, 1]), _log(carbon[device] / 400), _log(price[device, 0])
