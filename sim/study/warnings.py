"""Reasons to doubt a comparison."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sim.study.comparison import replicate_key
from sim.study.statistics import varies

_LOST = {
    "rejected": "were rejected, as they fit no device (the workload key `span` lets a job spread over several)",
    "failed": "failed, which is what happens when use outgrows every device or retry, or a service never starts",
}
_RESOURCES = {"cpu": "CPU", "memory": "memory", "gpu": "GPU"}
WORSE_FIT = 0.98
MOST_NAMES = 6


def warnings(
    runs: pd.DataFrame, workloads: pd.DataFrame, records: Mapping[str, Any], swept: Sequence[str]
) -> list[str]:
    found = [
        f"{count} of {len(runs)} runs {words}, and are left out."
        for status, words in (("failed", "failed"), ("missing", "are missing"))
        if (count := int((runs["status"] == status).sum()))
    ]
    if workloads.empty:
        return found
    return [
        *found,
        *_lost_jobs(workloads),
        *_idle_predictors(records.values()),
        *_poor_fits(workloads, records, swept),
        *_known_copies(records.values()),
        *_missed_loads(records.values()),
        *_identical_runs(workloads, swept),
        *_queues(workloads, records.values(), swept),
    ]


def _some(policies: Collection[str]) -> str:
    if len(names := list(policies)) <= MOST_NAMES:
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
    return f"{', '.join(names[:3])} and {len(names) - 3} more policies"


def _lost_jobs(workloads: pd.DataFrame) -> Iterator[str]:
    for name, own in workloads.groupby("workload", sort=False):
        if not own["jobs_submitted"].any():
            yield f"No job of '{name}' arrived in the measured window."
        for state, hint in _LOST.items():
            if lost := own[f"jobs_{state}"].sum():
                share = lost / own["jobs_submitted"].sum()
                units = " Check the units of its columns and of the pools." * bool(share > 0.5)
                yield f"{share:.2%} of the jobs of '{name}' {hint}. The jobs table has each reason.{units}"
    if (starved := workloads["jobs_starved"] > 0).any():
        yield (
            f"Under {_some(workloads.loc[starved, 'policy'].unique())}, jobs from before the measured window "
            "were left waiting to the end of the run, and count as unfinished. Raise `time.drain` or lower "
            "`load` to see whether they ever start."
        )


def _idle_predictors(records: Collection[Any]) -> Iterator[str]:
    if untrained := dict.fromkeys(
        record["policy"] for record in records if 0 in record["trained_on"].values()
    ):
        yield f"The predictor of {_some(untrained)} had no finished task to train on. Set `time.train`."
    answers: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for record in records:
        for name, answered in record["answered"].items():
            answers[record["policy"], name].append(answered)
    for (policy, name), own in answers.items():
        if not all(own):
            some = f" in {own.count(False)} of {len(own)} runs" * any(own)
            yield (
                f"The predictor of {policy} gave no figures of its own for '{name}'{some}, so the requests stood "
                "in. Give it finished tasks to learn from with `time.train`, or check what `predict` returns."
            )


def _poor_fits(workloads: pd.DataFrame, records: Mapping[str, Any], swept: Sequence[str]) -> Iterator[str]:
    """Each policy, workload and resource once, at the point where it falls furthest behind the requests."""
    rows = [
        (policy, name, resource, _where(swept, values), fit["allocated"], fit["requested"])
        for run, policy, name, *values in workloads[["run", "policy", "workload", *swept]].itertuples(
            index=False
        )
        for resource, fit in records[run]["prediction_fit"].get(name, {}).items()
    ]
    if not rows:
        return
    keys = ["policy", "workload", "resource"]
    fits = pd.DataFrame(rows, columns=[*keys, "where", "allocated", "requested"]).dropna()
    means = fits.groupby([*keys, "where"], sort=False, as_index=False).mean()
    for _, poor in means[means["allocated"] < WORSE_FIT * means["requested"]].groupby(keys, sort=False):
        policy, name, resource, where, fit, asked = poor.iloc[
            np.argmin(poor["allocated"] / poor["requested"])
        ]
        yield (
            f"Under {policy}, the {_RESOURCES[resource]} fit of '{name}' is {fit:.1%}{where}, where the requests "
            f"would have had {asked:.1%}. Score its predictor with `continuum evaluate`, and try another "
            "predictor or quantile."
        )


def _where(swept: Sequence[str], values: Sequence[Any]) -> str:
    given = ", ".join(
        f"{key} = {value}" for key, value in zip(swept, values, strict=True) if not pd.isna(value)
    )
    return given and f" at {given}"


def _known_copies(records: Collection[Any]) -> Iterator[str]:
    def repeats(record: Any) -> bool:
        return any((row.get("repeats") or 0) > 1 for row in record["metrics"]["workloads"].values())

    if policies := dict.fromkeys(it["policy"] for it in records if it["learns_from_ends"] and repeats(it)):
        yield (
            f"`load` repeats the trace's jobs, so {_some(policies)} may learn a job's run time from an earlier copy. "
            "Check any gain without `load`."
        )


def _missed_loads(records: Collection[Any]) -> Iterator[str]:
    """Only on the cluster that the load refers to."""
    shares: dict[str, list[float]] = defaultdict(list)
    for record in (it for it in records if not it["configuration"]["load_pools"]):
        for name, row in record["metrics"]["workloads"].items():
            if asked := record["configuration"]["workloads"][name]["load"]:
                shares[name].append((row["load"] or 0) / asked)
    for name, own in shares.items():
        if abs(np.mean(own) - 1) > 0.15:
            yield f"The windows of '{name}' had {np.mean(own):.0%} of the `load` asked for. Measure for longer."


def _identical_runs(workloads: pd.DataFrame, swept: Sequence[str]) -> Iterator[str]:
    key, figures = replicate_key(workloads), workloads.loc[:, "cpu_efficiency":].to_numpy(float)
    twins: dict[str, dict[str, None]] = defaultdict(dict)
    for _, own in workloads.groupby(["workload", "policy", *swept], sort=False, dropna=False):
        if own[key].nunique() > 1 and not varies(values := figures[own.index].T, values).any():
            twins[own["workload"].iloc[0]][own["policy"].iloc[0]] = None
    what, remedy = (
        ("Seeds", "Set `load` or several `windows`")
        if key == "seed"
        else ("Windows", "Choose `windows` that hold different jobs")
    )
    for name, policies in twins.items():
        yield (
            f"{what} gave identical runs of '{name}' for {_some(policies)}, so they get no intervals or "
            f"p-values. {remedy} to get them."
        )


def _queues(workloads: pd.DataFrame, records: Collection[Any], swept: Sequence[str]) -> Iterator[str]:
    points = [workloads[key] for key in swept] or np.zeros(len(workloads))
    of_services = workloads["availability"].notna()  # they are not meant to queue
    queued = ((workloads["wait_max_s"] > 0) | of_services).groupby(points, dropna=False).any()
    if not queued.all():
        where = f" at {(~queued).sum()} of {len(queued)} points" if len(queued) > 1 else ""
        yield f"Nothing ever queued{where}, so waits cannot tell the policies apart. Raise `load`."
    if growing := dict.fromkeys(record["policy"] for record in records if _growing(record["queue_quarters"])):
        yield f"The queue never settled under {_some(growing)}, so waits depend on the window's length."


def _growing(quarters: list[float]) -> bool:
    """Longer in every quarter, by half in all, and by more than a few jobs."""
    return (
        bool(quarters)
        and all(np.diff(quarters) > 0)
        and quarters[-1] > max(1.5 * quarters[0], quarters[0] + 10)
    )
