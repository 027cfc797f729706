"""Checks of a scheduler, each by small runs of the real engine."""

import io
import math
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from sim.checks.common import UNSEEDED, require
from sim.plugins.spec import PluginSpec
from sim.scenario.document import open_scenario
from sim.scenario.sources import TASK_COLUMNS, SyntheticAlibaba
from sim.scheduling.part import wants
from sim.simulation.needs import inputs_of
from sim.study.one_run import simulate
from sim.study.plan import plan
from sim.traces.generators import synthetic_alibaba

CUT_S = 450.0
CONTINUUM: dict[str, Any] = {
    "recordings": {"owners": {"source": "synthetic-pi", "count": 2, "duration": "1 h"}},
    "pools": {
        "cloud": {
            "count": 3,
            "cores": 48,
            "memory": 256,
            "gpus": 4,
            "churn": {"at": 300, "down": 200, "devices": 0},
        },
        "fog": {"tier": "fog", "cores": 8, "memory": 16, "speed": 0.8},
        "pis": {"tier": "edge", "preset": "raspberry-pi-4", "count": 3, "owner_load": "owners"},
    },
    "links": [{"between": ends, "bandwidth": "900 Mbit/s"} for ends in (["pis", "fog"], ["fog", "cloud"])],
    "workloads": {
        "edge": {
            "overheads": {"start": 1, "save": 2, "restore": 1},
            "source": "edge-tasks",
            "origin": "pis",
            "count": 15,
            "rate": "1 / min",
        },
        "flow": {"source": "workflows", "workflows": "road-sign", "origin": "pis", "at": [0, 100]},
    },
}
ONE_DEVICE: dict[str, Any] = {"pools": {"only": {"cores": 8, "memory": 64}}, "enforcement": "strict"}


@cache
def _jobs() -> pd.DataFrame:
    """Gangs, GPU shares and jobs of several tasks, more than the continuum holds. The first half is for training."""
    source = SyntheticAlibaba(source="synthetic-alibaba", days=1, rate=100 / 86_400)
    tasks = synthetic_alibaba.generate(source, 0).tasks
    small = {"instances": tasks["instances"].clip(upper=6), "duration_s": tasks["duration_s"] % 600 + 30}
    number = pd.factorize(tasks["job"])[0]
    return tasks.assign(**small, submit_s=number * 15.0, priority=number % 3).filter(list(TASK_COLUMNS))


def _decisions(
    spec: PluginSpec, jobs: pd.DataFrame, world: dict[str, Any], until_s: float = math.inf
) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        jobs.to_parquet(path := Path(folder, "jobs.parquet"))
        scenario = world | {
            "time": {"train": "750 s", "drain": "5 min", "batch": "10 min"},
            "decisions": True,
            "workloads": world.get("workloads", {})
            | {"jobs": {"source": "table", "path": path, "overheads": {"save": 5, "restore": 3}}},
            "policies": {"checked": {"scheduler": spec, "predictor": "history", "forecaster": "last-value"}},
        }
        run = plan(open_scenario(scenario))[1][0]
        files = simulate(run.setup, **inputs_of(run.needs))
    # What it records is checked with its decisions.
    tables = [
        pd.read_parquet(io.BytesIO(files[name]))
        for name in ("decisions.parquet", "recorded.parquet")
        if name in files
    ]
    return pd.concat([table[table["time_s"] < until_s] for table in tables], ignore_index=True).dropna(
        axis=1, how="all"
    )


def legal_and_repeatable(spec: PluginSpec) -> None:
    first = _decisions(spec, _jobs(), CONTINUUM)
    require((first["event"] == "placed").any(), "it never placed a job, though many fit.")
    paused = first.loc[first["event"].isin(["preempted", "migrated"]), "id"]
    require(
        (first["event"] == "completed").any() or paused.empty,
        "it keeps preempting or moving jobs, so that none ends.",
    )
    require(first.equals(_decisions(spec, _jobs(), CONTINUUM)), f"two runs of one seed differ. {UNSEEDED}")


def unusual_input(spec: PluginSpec) -> None:
    """One device with no GPU, owner or link, under strict enforcement; and jobs with no names."""
    _decisions(spec, _jobs().assign(user="", group="", role="", gpu_request=0.0, priority=0.0), ONE_DEVICE)


def no_future(spec: PluginSpec) -> None:
    if wants(spec.build()).oracle:
        return
    jobs = _jobs().copy()
    # Jobs that would run past the cut run longer still, and those that come after it are others.
    outlasts = (jobs["submit_s"] >= 750) & (jobs["submit_s"] + jobs["duration_s"] > 750 + CUT_S)
    jobs["memory_use"] = jobs["memory_peak"]  # or the moment of its step would move with the duration
    other = jobs.assign(duration_s=jobs["duration_s"].mask(outlasts, 5000 - jobs["duration_s"]))
    other = other[(other["submit_s"] < 750 + CUT_S) | (other.index % 3 == 0)]
    first, changed = (_decisions(spec, table, CONTINUUM, CUT_S) for table in (jobs, other))
    # A scheduler that differs from itself fails elsewhere.
    same = first.equals(changed) or not first.equals(_decisions(spec, jobs, CONTINUUM, CUT_S))
    require(
        same,
        "changing only later jobs and durations changed an earlier decision. Use only the views it is given.",
    )


CHECKS = {
    "makes legal and repeatable decisions": legal_and_repeatable,
    "copes with unusual input": unusual_input,
    "does not use the future": no_future,
}
