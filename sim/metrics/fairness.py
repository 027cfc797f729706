"""Whether jobs and users got their share: finish-time fairness (Mahajan et al., NSDI 2020) and Jain's index."""

import math

import numpy as np
import pandas as pd

from sim.metrics.job_table import REQUESTS
from sim.model.arrays import Floats
from sim.world.load import mean_speed, task_speeds
from sim.world.world import World


def finish_time_fairness(jobs: pd.DataFrame, submitted: pd.DataFrame, world: World) -> Floats:
    """Each job's completion ÷ what it would take on a private 1 ÷ N of its pools, at their mean speed.

    N is the mean number of `submitted` jobs that were waiting for those pools, or running, during its life.
    """
    fairness = np.full(len(jobs), np.nan)
    for workload in world.workloads:
        sharing = [it.name for it in world.workloads if np.isin(it.fitting, workload.fitting).any()]
        own, rivals = (jobs["workload"] == workload.name).to_numpy(), submitted["workload"].isin(sharing)
        since, took_s, duration_s, *asked = (
            jobs[it].to_numpy(float)[own] for it in ("submit_s", "completion_s", "duration_s", *REQUESTS)
        )
        entered, ended = (submitted[it].to_numpy(float)[rivals] for it in ("entered_s", "end_s"))
        if not (present := ~np.isnan(entered)).any():
            continue
        until = np.minimum(since + took_s, jobs["end_s"].to_numpy(float)[own])
        number = _mean_present(entered[present], ended[present], since, until)
        share = np.max(
            asked / world.devices.capacity[workload.fitting].sum(axis=0).clip(1e-9)[:, None], axis=0
        )
        speeds = task_speeds(workload.trace.tasks, mean_speed(world.devices, workload.fitting))
        alone_s = duration_s / speeds[jobs["id"].to_numpy()[own] - world.first_id(workload)]
        fairness[own] = took_s / np.where(alone_s > 0, alone_s * np.maximum(number * share, 1), np.nan)
    return fairness


def _mean_present(entered: Floats, ended: Floats, since: Floats, until: Floats) -> Floats:
    times = np.concatenate([entered, ended])
    order = times.argsort(kind="stable")
    present = np.where(order < len(entered), 1, -1).cumsum()[:-1]
    area = np.append(0, (present * np.diff(times := times[order])).cumsum())
    return np.asarray(
        (np.interp(until, times, area) - np.interp(since, times, area)) / (until - since).clip(1e-9)
    )


def jain_index(jobs: pd.DataFrame) -> float:
    """Over users, of their jobs' total duration ÷ their total completion time. NaN without users."""
    took_s, users = jobs["completion_s"].to_numpy(float), jobs["user"]
    if not (counted := (took_s > 0) & (users != "").to_numpy()).any():
        return math.nan
    user = pd.factorize(users[counted])[0]
    rates = np.bincount(user, jobs["duration_s"].to_numpy(float)[counted]) / np.bincount(
        user, took_s[counted]
    )
    return float(rates.sum() ** 2 / (len(rates) * (rates @ rates))) if rates.any() else math.nan
