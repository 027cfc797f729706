"""A workload's `profiles` and `pairs`: reading them, and fitting its jobs to them."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from sim import limits
from sim.errors import ContinuumError, suggest
from sim.model.draws import keys
from sim.model.profiles import Pairs, ProfileTable
from sim.model.trace import Ledger, Trace
from sim.scenario.sources import PairsTable, ProfilesTable, SideTable, Workload
from sim.scenario.table_file import plain
from sim.traces import assumed_profiles
from sim.traces.tables.own_columns import read_columns

ELASTIC = ("min_instances", "max_instances")


def read_side_table(source: SideTable, needed: tuple[str, ...], values: list[str]) -> pd.DataFrame:
    """A row with an empty `needed` cell, or with other `values` than a row just like it, is refused."""
    rows = read_columns(source, source.KINDS, needed, ledger := Ledger())
    for ours in (name for name in source.KINDS if name not in rows and name not in source.columns):
        for theirs in (it for it in chain(*ledger.unused.values()) if plain(ours).rstrip("s") in plain(it)):
            raise ContinuumError(
                f"{source.path}: does '{theirs}' hold {ours}? Say so with `columns: {{{ours}: {theirs}}}`, "
                f"or else set `columns: {{{ours}: null}}`."
            )
    rows = rows.reindex(columns=list(source.KINDS))
    for name in (name for name, kind in source.KINDS.items() if kind == "text"):
        rows[name] = rows[name].astype("str").fillna("")
        rows[name] = rows[name].str.upper() if name in ("gpu_type", "kind") else rows[name]
    for name in needed:
        if (empty := rows[name].isna() | (rows[name] == "")).any():
            raise ContinuumError(f"{source.path}, row {empty.idxmax()}: the cell '{name}' is empty.")
    rows = rows.drop_duplicates()
    if (again := rows.drop(columns=values).duplicated()).any():
        raise ContinuumError(
            f"{source.path}, row {again.idxmax()}: an earlier row gives this case another {values[0]}."
        )
    return rows


def read_profiles(source: ProfilesTable) -> ProfileTable:
    if source.path:
        rows = read_side_table(source, ("profile", "throughput"), ["throughput"])
        _check_any_size(rows, source)
        table = ProfileTable(source.path.name, rows.fillna({"gpus": 0, "nodes": 0}))
    else:
        table = ProfileTable("the assumed table", assumed_profiles.table())
    types = {*table.rows["gpu_type"], *table.rows["kind"]} - {""}
    if (stated := source.measured_on) and types and stated.upper() not in types:
        raise ContinuumError(
            f"`measured_on: {stated}` has no row in {table.name}. {suggest(stated.upper(), types)}"
        )
    return table


def _check_any_size(rows: pd.DataFrame, source: ProfilesTable) -> None:
    """A row for any size leaves it open which sizes lie between the other rows."""
    case = ["profile", "gpu_type", "kind"]
    for name, alike in (("gpus", case), ("nodes", [*case, "gpus"])):
        beside = rows.groupby(alike, dropna=False)[name].transform("count") > 0
        if (unclear := rows[name].isna() & beside).any():
            raise ContinuumError(
                f"{source.path}, row {unclear.idxmax()}: '{name}' is empty, which stands for any number, "
                "but other rows of this case give one. Fill it in."
            )


def read_pairs(source: PairsTable) -> Pairs:
    rows = read_side_table(source, ("profile", "other", "speed"), ["speed"])
    if (wrong := rows["speed"] > 2).any():
        raise ContinuumError(
            f"{source.path}, row {wrong.idxmax()}: a speed is a share of that alone, such as 0.8."
        )
    return {
        (profile, other, gpu_type): speed for profile, other, gpu_type, speed in rows.itertuples(index=False)
    }


def job_sizes(tasks: pd.DataFrame, column: str = "instances") -> "pd.Series[float]":
    """For each task, its job's size in a table of profiles: the GPUs, or without any the instances."""
    given = tasks.reindex(columns=["instances", "gpu_request"]).fillna({"instances": 1, "gpu_request": 0})
    instances = tasks.get(column, given["instances"]).fillna(given["instances"])
    gpus, count = (
        it.groupby(tasks["job"]).transform("sum")
        for it in (instances * np.ceil(given["gpu_request"]), instances)
    )
    return gpus.where(gpus > 0, count)


def durations_of_work(rows: pd.DataFrame, source: ProfilesTable | None) -> "pd.Series[float]":
    """Each task's `duration_s`, which for a task with `work` is that work at its profile's reference."""
    recorded = rows.get("duration_s", pd.Series(np.nan, rows.index))
    if source is None:
        if (lacking := rows["work"].notna() & recorded.isna()).any():
            job = rows["job"][lacking].iloc[0]
            raise ContinuumError(
                f"The job '{job}' has `work` and no duration, so its workload needs `profiles`."
            )
        return recorded
    working = rows["work"].notna()
    return recorded.mask(
        working, rows["work"] / _references(rows[working], job_sizes(rows), read_profiles(source), source)
    )


def _references(
    tasks: pd.DataFrame, sizes: "pd.Series[float]", table: ProfileTable, source: ProfilesTable
) -> "pd.Series[float]":
    cases = pd.DataFrame(
        {"job": tasks["job"], "profile": tasks.get("profile", ""), "size": sizes[tasks.index]}
    )
    found = {}
    for job, profile, size in cases.drop_duplicates(["profile", "size"]).itertuples(index=False):
        if not table.curves(profile):
            why = (
                f"has no profile '{profile}'. {suggest(profile, set(table.rows['profile']))}"
                if profile
                else "needs a `profile`."
            )
            raise ContinuumError(f"For the job '{job}', {table.name} {why}")
        found[profile, size] = table.reference(profile, size, source.measured_on)
        if not found[profile, size]:
            where = source.measured_on or "any type"
            raise ContinuumError(
                f"For the job '{job}', {table.name} gives '{profile}' no throughput on {size:g} GPUs of {where}."
            )
    return pd.Series(
        [found[case] for case in zip(cases["profile"], cases["size"], strict=True)], tasks.index, float
    )


def with_profiles(trace: Trace, workload: Workload) -> Trace:
    """With its tables, once every job is known to have the rows that it needs."""
    trace = replace(trace, pairs=read_pairs(workload.pairs)) if workload.pairs else trace
    if not (source := workload.profiles):
        _check_pairs(trace)
        _check_elastic(trace.tasks, None)
        return trace
    table, tasks = read_profiles(source), trace.tasks.assign(profile=trace.tasks.get("profile", ""))
    if (mixed := tasks.groupby("job")["profile"].transform("nunique") > 1).any():
        raise ContinuumError(f"The tasks of the job '{tasks['job'][mixed].iloc[0]}' differ in their profile.")
    stated = tasks["profile"] != ""
    tasks["group"] = tasks["group"].mask(tasks["group"] == "", tasks["profile"])  # for predictors
    _references(tasks[stated], job_sizes(tasks), table, source)
    _check_sizes(tasks, table)
    trace = replace(trace, tasks=tasks, profiles=table)
    trace = _with_drawn(trace, table, source) if source.draw else trace
    _check_elastic(trace.tasks, table)
    _check_type(trace.tasks, table, source)
    _check_pairs(trace)
    return trace


def _check_pairs(trace: Trace) -> None:
    if trace.pairs and "profile" not in trace.tasks:
        raise ContinuumError(
            "`pairs` needs jobs with a `profile`: a column of the trace, or `draw` under `profiles`."
        )
    listed = {profile for profile, _, _ in trace.pairs}
    if listed and not trace.tasks["profile"].isin(listed).any():
        raise ContinuumError(
            f"No job has a profile that `pairs` lists, such as '{min(listed)}'. "
            f"{suggest(min(listed), set(trace.tasks['profile']))}"
        )


def _check_type(tasks: pd.DataFrame, table: ProfileTable, source: ProfilesTable) -> None:
    if (tasks["profile"] == "").all():
        raise ContinuumError(
            f"No job has a `profile` of {table.name}. Give that column, or set `draw: true`."
        )
    timed = (tasks["profile"] != "") & tasks.get("work", pd.Series(np.nan, tasks.index)).isna()
    if timed.any() and not source.measured_on and len(table.rows[["gpu_type", "kind"]].drop_duplicates()) > 1:
        raise ContinuumError(
            f"The job '{tasks['job'][timed].iloc[0]}' has a duration, and {table.name} has several types. "
            "Say on which it took that long, as in `profiles: {path: ..., measured_on: V100}`."
        )


def _check_sizes(tasks: pd.DataFrame, table: ProfileTable) -> None:
    """Between rows a throughput is interpolated, but beyond them nothing is known."""
    listed = table.rows[table.rows["gpus"] > 0].groupby("profile")["gpus"]
    least, most = (tasks["profile"].map(end) for end in (listed.min(), listed.max()))
    for sizes in (job_sizes(tasks, column) for column in ("instances", *ELASTIC)):
        if (beyond := (sizes < least) | (sizes > most)).any():
            job, profile = tasks[["job", "profile"]].iloc[row := int(beyond.argmax())]
            raise ContinuumError(
                f"The job '{job}' may run on {sizes.iloc[row]:g} GPUs, but {table.name} has rows of '{profile}' "
                f"only for {least.iloc[row]:g} to {most.iloc[row]:g}."
            )


def _check_elastic(tasks: pd.DataFrame, table: ProfileTable | None) -> None:
    if not any(name in tasks for name in ELASTIC):
        return
    least, most = (tasks.get(name, tasks["instances"]).fillna(tasks["instances"]) for name in ELASTIC)
    sized = set(table.rows["profile"][table.rows["gpus"] > 0] if table else ())
    whole = (least % 1 == 0) & (most % 1 == 0) & (least >= 1) & (most <= limits.INSTANCES)
    faults = {
        "needs whole numbers with 1 ≤ min_instances ≤ instances ≤ max_instances": ~(
            whole & tasks["instances"].between(least, most)
        ),
        "is elastic, so it can have only one task": (least < most) & tasks["job"].duplicated(keep=False),
        "is elastic, so it needs a profile with `gpus` in the workload's `profiles`": (least < most)
        & ~tasks.reindex(columns=["profile"])["profile"].isin(sized),
    }
    for why, wrong in faults.items():
        if wrong.any():
            raise ContinuumError(f"The job '{tasks['job'][wrong].iloc[0]}' {why}.")


def _with_drawn(trace: Trace, table: ProfileTable, source: ProfilesTable) -> Trace:
    """A group draws among the profiles that can run at all its jobs' sizes. A job without a group draws for itself."""
    tasks, sizes = trace.tasks, job_sizes(trace.tasks)
    drawing = (tasks["profile"] == "") & (tasks["gpu_request"].groupby(tasks["job"]).transform("max") > 0)
    groups = tasks["group"].mask(tasks["group"] == "", tasks["job"]).groupby(tasks["job"]).transform("first")
    largest, names = sizes.groupby(groups).transform("max"), sorted(set(table.rows["profile"]))
    reach = table.rows.groupby("profile")["gpus"].max()
    able = [
        name
        for name in names
        if all(table.reference(name, it, source.measured_on) for it in sizes[drawing].unique())
    ]
    if not able:
        raise ContinuumError(f"No profile of {table.name} has a throughput at every size of these jobs.")
    lots, profiles = keys(0, "profile", groups.to_numpy(object)), tasks["profile"].copy()
    for size in largest[drawing].unique():
        # Past the table's end, the profiles that reach furthest stand in.
        among = np.array([name for name in able if reach[name] >= min(size, reach[able].max())], object)
        own = (drawing & (largest == size)).to_numpy()
        profiles[own] = among[lots[own] % len(among)]
    trace.ledger.notes.append(
        f"The profiles of {drawing.sum():,} tasks are assumed: each group drew one from {table.name}."
    )
    modelled = (
        trace.instances["gpu_modelled"]
        | (drawing & (tasks["gpu_request"] > 0)).to_numpy()[trace.instances["task"]]
    )
    return replace(
        trace, tasks=tasks.assign(profile=profiles), instances=trace.instances.assign(gpu_modelled=modelled)
    )
