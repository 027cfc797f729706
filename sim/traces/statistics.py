"""The statistics of a trace, beside those that were published for the real data."""

import numpy as np
import pandas as pd

from sim.model.devices import RESOURCES
from sim.model.trace import RecordingSet, Trace

# Weng et al., NSDI 2022, and public audits of their tables.
QUANTILES: dict[str, dict[int, float]] = {
    "cores requested": {50: 6, 90: 10, 99: 20},
    "GB requested": {50: 29.3, 90: 29.3, 99: 78.1},
    "GPUs requested": {50: 0.5, 90: 1, 99: 4},
    "instances": {75: 1, 90: 10, 99: 80},
    "CPU used ÷ request": {50: 0.25, 90: 1.14, 99: 5.3},
    "peak memory ÷ request": {50: 0.196, 90: 1.133},
    "mean ÷ peak memory": {50: 0.76, 90: 0.91},
    "GPUs used": {50: 0.015, 90: 0.32},
    "run time in s": {50: 500},
}
ALIBABA = {
    **{f"{name}, P{p}": value for name, levels in QUANTILES.items() for p, value in levels.items()},
    "share under 100 s": 0.26,
    "share under 1,000 s": 0.6,
    "share under 10,000 s": 0.89,
    "share with no GPU request": 0.178,
    "share of GPU tasks that leave it idle": 0.35,
    "share of instances in gangs": 0.85,
    "share of jobs in groups of 5 or more": 0.686,
    "share of those within 25% of their group's median time": 0.78,
    "busiest ÷ quietest hour of the day": 2.49,
    "share with the role tensorflow": 0.493,
    "share with the role worker": 0.219,
    "share with the role ps": 0.145,
    "share with the role PyTorchWorker": 0.088,
}
# Kain et al., doi:10.5683/SP3/GOZAJE.
PI = {
    "cores when idle": "0.03",
    "cores when game": "0.4 to 0.5",
    "cores when stream": "1.0 to 1.6",
    "cores when augmented_reality": "1.24",
    "cores when mining": "3.7",
    "GB when idle": "0.55",
    "GB when stream": "1",
    "stay in s, P50": "600 to 1,200",
    "stay in s, longest": "3,600",
}


def _table(figures: dict[str, float], published: dict[str, object]) -> pd.DataFrame:
    table = pd.DataFrame(
        {"statistic": list(figures), "value": np.array(list(figures.values()), float)}
    ).dropna()
    return table.assign(published=table["statistic"].map(published)) if published else table


def of_trace(trace: Trace, like_alibaba: bool) -> pd.DataFrame:
    """Over tasks, and with the use that a replay would meet."""
    rows = trace.instances
    memory = np.bincount(rows["task"], rows["memory_use"] * rows["count"]) / trace.tasks["instances"]
    tasks = trace.tasks.assign(**trace.outcomes(), memory_use=memory)
    jobs, gpu = tasks.iloc[trace.first_tasks()], tasks[tasks["gpu_request"] > 0]
    run_s = tasks["duration_s"].dropna()
    # Series go on to the end.
    last_s = tasks["submit_s"] + (tasks["duration_s"].fillna(0) if trace.usage else 0)
    figures = {
        "jobs": len(jobs),
        "tasks": len(tasks),
        "instances": tasks["instances"].sum(),
        "users": jobs.loc[jobs["user"] != "", "user"].nunique() or np.nan,
        "days": (last_s.max() - tasks["submit_s"].min()) / 86_400 if trace.timed else np.nan,
    }
    figures |= _of_series(trace)
    spreads = {
        "cores requested": tasks["cpu_request"],
        "GB requested": tasks["memory_request"],
        "GPUs requested": gpu["gpu_request"],
        "instances": tasks["instances"],
        "CPU used ÷ request": tasks["cpu_use"] / tasks["cpu_request"].replace(0, np.nan),
        "peak memory ÷ request": tasks["memory_peak"] / tasks["memory_request"].replace(0, np.nan),
        "mean ÷ peak memory": tasks["memory_use"] / tasks["memory_peak"],
        "GPUs used": gpu["gpu_use"],
        "run time in s": run_s,
    }
    for name in ("cores requested", "GB requested"):
        if not spreads[name].any():  # the trace has no such requests
            del spreads[name]
    figures |= {
        f"{name}, P{p}": values.quantile(p / 100) for name, values in spreads.items() for p in QUANTILES[name]
    }
    figures |= {f"share under {seconds:,} s": (run_s < seconds).mean() for seconds in (100, 1000, 10_000)}
    grouped = jobs[jobs["group"] != ""]
    recurring = grouped[grouped.groupby("group")["job"].transform("size") >= 5]
    usual_s = recurring.groupby("group")["duration_s"].transform("median")
    hours = np.bincount((tasks["submit_s"] // 3600 % 24).astype(int), minlength=24)
    figures |= {
        "share with no GPU request": 1 - len(gpu) / len(tasks),
        "share of GPU tasks that leave it idle": (gpu["gpu_use"] == 0).mean(),
        "share of instances in gangs": tasks.loc[tasks["instances"] > 1, "instances"].sum()
        / tasks["instances"].sum(),
        "share of jobs in groups of 5 or more": len(recurring) / len(jobs) if len(grouped) else np.nan,
        "share of those within 25% of their group's median time": (
            abs(usual_s / recurring["duration_s"] - 1) <= 0.25
        ).mean(),
        "busiest ÷ quietest hour of the day": hours.max() / hours.min() if hours.all() else np.nan,
    }
    roles = tasks["role"].value_counts(normalize=True).drop("", errors="ignore").head(4)
    figures |= {f"share with the role {role}": share for role, share in roles.items()}
    return _table(figures, dict(ALIBABA) if like_alibaba else {})


def _of_series(trace: Trace) -> dict[str, float]:
    """How well the requests fit the use that moves, and how well each task's own peak would."""
    if (usage := trace.usage) is None:
        return {}
    rows = trace.instances[trace.instances["series"] >= 0]
    tasks, series = trace.tasks.iloc[rows["task"]], rows["series"].to_numpy()
    weight = (rows["count"] * rows["duration_s"].fillna(1)).to_numpy()
    peaks = np.maximum.reduceat(usage.values, usage.first[:-1])[series]
    figures = {
        "tasks with a series": rows["task"].nunique(),
        "samples": len(usage.time_s),
        "step in s": usage.step_s or np.nan,
    }
    for resource, name, peak in zip(RESOURCES, ("CPU", "memory", "GPU"), peaks.T, strict=False):
        counted = weight * ~np.isnan(peak)
        for of, size in (("requests", tasks[f"{resource}_request"]), ("peaks", np.nan_to_num(peak))):
            if held := counted @ size:
                figures[f"{name} in all series ÷ their {of}"] = counted @ rows[f"{resource}_use"] / held
    return figures


def of_recordings(found: RecordingSet, like_pi: bool) -> pd.DataFrame:
    recordings = found.recordings
    values = np.concatenate([recording.values[:, :2] for recording in recordings])
    figures = {
        "recordings": len(recordings),
        "hours": sum(len(recording) * recording.step_s for recording in recordings) / 3600,
        "step in s": recordings[0].step_s,
        "cores, mean": values[:, 0].mean(),
        "GB, mean": values[:, 1].mean(),
    }
    labelled = [(recording, recording.labels) for recording in recordings if recording.labels is not None]
    if labelled:
        samples = pd.concat(
            pd.DataFrame(own.values[:, :2], labels, ["cores", "GB"]) for own, labels in labelled
        )
        means = samples.groupby(level=0).mean()
        figures |= {f"{unit} when {state}": mean for unit in means for state, mean in means[unit].items()}
        stays = pd.concat(
            pd.Series(np.diff(np.flatnonzero(labels[1:] != labels[:-1])) * own.step_s)
            for own, labels in labelled
        )
        figures |= {"stay in s, P50": stays[stays > 30].median(), "stay in s, longest": stays.max()}
    return _table(figures, dict(PI) if like_pi else {})
