"""The tables of outcomes. Each has a section for every workload and point of a sweep."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd

from sim.metrics.measures import BILLS, HIGHER, LOWER, RESOURCES, Measure, measure
from sim.model.arrays import Floats
from sim.report.findings.of_results import JUDGED
from sim.report.study import WHOLE, Study
from sim.report.tables.table import Table
from sim.report.words import (
    EMPTY,
    INCOMPLETE,
    TARGETS,
    UNITS,
    marked,
    number,
    show,
    text,
    tier_name,
    workload_name,
)
from sim.study.comparison import HEADLINE, SERVING
from sim.study.digests import GANG_SIZES

FITS = [f"{resource}_fit" for resource in RESOURCES]
SERVICE = ["completion_mean_s", "wait_mean_s", "wait_max_s", "killed_share", "deadline_miss_share"]
ALLOCATION = [
    *(f"{resource}_{figure}" for resource in RESOURCES for figure in ("efficiency", "shortfall")),
    *("overutilized_share", "underutilized_share"),
]
FOLLOWING = [
    *("resizes", "migrations", "preemptions", "memory_kills", "lost_work_h", "devices_used_mean"),
    *(f"{resource}_unserved_share" for resource in RESOURCES),
    "availability",
]
JOBS = [
    f"jobs_{state}" for state in ("submitted", "completed", "rejected", "failed", "unfinished", "starved")
]
TIER_USE = [*(f"{resource}_utilization" for resource in RESOURCES), "overutilized_share", *BILLS]
TIER_ALLOCATION = [
    *(f"{resource}_{figure}" for resource in RESOURCES for figure in ("fit", "efficiency")),
    *("overutilized_share", "underutilized_share"),
]
_KEYS = ["point", "workload", "policy"]
_SHARE = Measure("Share of the oracle's gain", "%")
_JOBS = Measure("Jobs", meaning="How many jobs had this many instances.")
_WAITING = Measure("Still waiting", "", LOWER, "The jobs that were in the queue when the run ended.")
_WORST_WAITS = Measure("Mean of each run's worst wait (s)", of_jobs=True)


def comparison(study: Study) -> Table:
    note = "Fit is the figure to rank allocations by: errors either way lower it. The longest wait is that of any run."
    note += " The devices' idle draw counts only for the tiers." * bool(study.bills)
    shown = [*study.bills, *FITS, *SERVICE, *SERVING * study.sleeps, "user_latency_mean_s"]
    return _means(study, "comparison", "Fit and service", note, study.compared, shown)


def result_tables(study: Study) -> Iterator[Table]:
    compared = study.compared
    yield comparison(study)
    if study.own_metrics:
        yield _means(study, "own_metrics", "Your own metrics", "", compared, study.own_metrics)
    note = "Efficiency alone rewards allocating too little, which shows as shortfall."
    yield _means(study, "allocation", "Efficiency and shortfall", note, compared, ALLOCATION)
    if study.follows_use:
        note = "Unserved demand and availability are those of services, and include the time that they were down."
        shown = [name for name in FOLLOWING if study.runs[name].notna().any()]
        yield _means(study, "following", "What following the use costs", note, compared, shown)
    yield from (_of_workloads(study), _bills(study))
    note = "Load is what the window really had. Repeats is how often each source job was played."
    note += " Starved jobs came before the window and waited to the end. They count as unfinished."
    shown = [
        name
        for name in (*JOBS, "dropped_share", "overcommit_evictions", "load", "effective_load", "repeats")
        if name in study.runs
    ]
    yield _means(study, "jobs", "What became of the jobs", note, compared, shown)
    note = (
        "Of all jobs on a tier's devices. Efficiency alone rewards allocating too little, and fit does not."
    )
    yield _tiers(study, "tier_allocation", "Fit and efficiency per tier", note, TIER_ALLOCATION)
    note = "Energy includes idle devices. Cost is in the unit of the pools' prices."
    yield _tiers(study, "tiers", "Use, energy and cost per tier", note, TIER_USE)
    if len(study.waits):
        yield _waits(study)
    if len(study.results.predictor_errors):
        yield _predictor_errors(study)


def _headings(study: Study, rows: pd.DataFrame) -> list[str]:
    """Rows without a workload are about a tier or, without that too, about the whole cluster."""

    def heading(point: str, workload: object, tier: object) -> str:
        where = point and f" at {point}"
        if isinstance(workload, str):
            return f"{workload_name(workload)}{where}: {study.bases[point, workload]}"
        return f"{tier_name(tier) if isinstance(tier, str) else WHOLE}{where}"

    return [heading(*row) for row in rows.reindex(columns=["point", "workload", "tier"]).to_numpy()]


def _policies(rows: pd.DataFrame) -> list[str]:
    return list(map(marked, rows["policy"], rows["oracle"]))


def _replicates(study: Study, compared: pd.DataFrame, interval: str = "low") -> str:
    unit, rows = study.replicates, compared[compared["n"] > 0]
    counts, lacking = rows["n"], rows[interval].isna()
    if counts.empty or counts.max() == 1:
        return "One replicate gives no intervals. They take several seeds or windows."
    means = f"Means over {counts.min()}{f' to {counts.max()}' * (counts.nunique() > 1)} {unit}"
    if lacking.all():
        return f"{means}. What does not vary between them gives no intervals: set a load, or windows that differ."
    flat = f" What does not vary between {unit} has none." * bool(lacking.any())
    return f"{means}, ± half of the 95% interval, or its ends where the metric's range cuts it.{flat}"


def _cell(how: Measure, mean: float, low: float, high: float, incomplete: bool) -> str:
    if pd.isna(mean):
        return EMPTY
    mark, half = "†" * (incomplete and how.of_jobs), max(high - mean, mean - low)
    if pd.isna(half):
        return show(how, mean) + mark
    like = max(abs(mean), half / 10)
    if math.isclose(high - mean, mean - low, rel_tol=1e-6):
        return f"{show(how, mean, like)} ± {show(how, half, like)}{mark}"
    return f"{show(how, mean, like)} [{show(how, low, like)}, {show(how, high, like)}]{mark}"


def _spread(
    study: Study, compared: pd.DataFrame, metrics: Sequence[str]
) -> tuple[pd.DataFrame, list[tuple[Measure, list[str]]]]:
    """One row a point, workload or tier, and policy, with each metric as a column; and those columns in words."""
    keys = ["point", "workload" if "workload" in compared else "tier", "policy"]
    facts = [*study.swept, *keys, "oracle", "basis", "modelled_share", "incomplete"]
    weakest = compared.sort_values("modelled_share", kind="stable").drop_duplicates(keys, keep="last")
    data = compared.drop_duplicates(keys)[keys].merge(weakest)[facts]
    place = compared.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    names, figures = compared["metric"].to_numpy(), compared[["mean", "low", "high", "max"]].to_numpy(float)
    columns, added = [], dict[str, Floats]()
    for metric in (name for name in metrics if name in names):
        own, how = np.full((4, len(data)), math.nan), measure(metric)
        own[:, place[names == metric]] = figures[names == metric].T
        own = own[3] * [[1], [math.nan], [math.nan]] if metric == "wait_max_s" else own[:3]
        added |= dict(zip((metric, f"{metric}_low", f"{metric}_high"), own, strict=True))
        cells = zip(*own.tolist(), data["incomplete"], strict=True)
        columns.append((how, [_cell(how, *cell) for cell in cells]))
    return pd.concat([data, pd.DataFrame(added, index=data.index)], axis=1), columns


def _means(
    study: Study, name: str, title: str, note: str, compared: pd.DataFrame, metrics: Sequence[str]
) -> Table:
    data, columns = _spread(study, compared, metrics)
    flagged = any(cell.endswith("†") for _, cells in columns for cell in cells)
    counted = _replicates(study, compared[compared["metric"].isin(metrics)])
    note = f"{counted} {note} {study.owners} {INCOMPLETE * flagged}"
    return Table.of(name, title, note, data, {"Policy": _policies(data)}, columns, _headings(study, data))


def _tiers(study: Study, name: str, title: str, note: str, metrics: Sequence[str]) -> Table:
    return _means(study, name, title, f"{note} {study.rests_on(study.runs)}", study.by_tier, metrics)


def _ratio(ratio: float, low: float, high: float) -> str:
    return number(ratio) + f" [{number(low)}, {number(high)}]" * bool(low < high)


def _ahead(ahead: float, pairs: int) -> str:
    return EMPTY if pd.isna(ahead) else f"{ahead:.0f} of {pairs}"


def _of_workloads(study: Study) -> Table:
    """The main metrics, and every other that a finding can quote if any policy differs on it."""
    rows = study.compared
    quoted = rows.loc[rows["metric"].isin(JUDGED) & (rows["difference"].abs() > 0), "metric"].unique()
    shown = rows[rows["metric"].isin([*HEADLINE, *SERVING * study.sleeps, *study.own_metrics, *quoted])]
    return _differences(study, "differences", "Differences from the baseline", "", shown)


def _bills(study: Study) -> Table:
    """One tier alone would repeat the whole cluster."""
    parts = [study.whole.drop(columns="workload")] + [study.by_tier] * (len(study.places["tier"]) > 1)
    rows = pd.concat(parts, ignore_index=True).query("metric in @BILLS")
    note = f"Idle devices are included. A tier's gain may be another's loss. {study.rests_on(study.runs)}"
    return _differences(study, "bills", "Differences in energy, carbon and cost", note, rows)


def _differences(study: Study, stem: str, title: str, remark: str, rows: pd.DataFrame) -> Table:
    baseline = study.results.baseline
    # A difference is as doubtful as either of its sides.
    doubtful = (rows["incomplete"] & (rows["policy"] == baseline)).groupby(_headings(study, rows))
    rows = rows.assign(incomplete=rows["incomplete"] | doubtful.transform("any"))
    name = marked(baseline, rows.loc[rows["policy"] == baseline, "oracle"].any())
    rows = rows[(rows["policy"] != baseline) & rows["difference"].notna()]
    hows = [_WORST_WAITS if metric == "wait_max_s" else measure(metric) for metric in rows["metric"]]
    ends = rows["difference_low"], rows["difference_high"]
    cells = list(map(_cell, hows, rows["difference"], *ends, rows["incomplete"]))
    columns = [
        (
            Measure("Difference"),
            ["+" * (d > 0) + cell for d, cell in zip(rows["difference"], cells, strict=True)],
        ),
        (Measure("Ratio"), list(map(_ratio, rows["ratio"], rows["ratio_low"], rows["ratio_high"]))),
        (Measure("Ahead in"), list(map(_ahead, rows["ahead"], rows["pairs"]))),
        (
            Measure("p"),
            [EMPTY if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}" for p in rows["p_value"]],
        ),
        (_SHARE, [show(_SHARE, share) for share in rows["oracle_gain_share"]]),
    ]
    gain = "The gain is that of the first oracle, where it is significant." * bool(rows["oracle"].any())
    note = f"""Each policy minus {name}, paired by seed and window. Shares differ by percentage points.
        {_replicates(study, rows, "difference_low")}
        Times, energy, carbon and cost are tested by their ratio, which is a geometric mean.
        For one metric of one workload or tier, the 95% intervals hold together (Bonferroni) and the p-values are
        adjusted together (Holm). Holm is the sharper, so p can be under 0.05 where an interval spans no change. {gain}
        {remark} {study.owners} {INCOMPLETE * any(cell.endswith("†") for cell in cells)}"""
    labels = {
        "Policy": _policies(rows),
        "Metric": [how.label for how in hows],
        "Verdict": list(rows["verdict"]),
    }
    data = rows.drop(columns=["mean", "low", "high", "max"])
    about = data.assign(baseline=baseline)
    return Table.of(stem, title, note, data, labels, columns, _headings(study, rows), about)


def _over_runs(study: Study, table: pd.DataFrame, keys: list[str], how: dict[str, str]) -> pd.DataFrame:
    facts = dict.fromkeys([*study.swept, "oracle", "basis"], "first") | {"modelled_share": "mean"}
    groups = study.named(table).groupby([*_KEYS, *keys], sort=False, dropna=False, as_index=False)
    return groups.agg(facts | how)


def _waits(study: Study) -> Table:
    waits = study.waits.astype({"wait_mean_s": float, "wait_max_s": float})
    how = dict.fromkeys(("jobs", "wait_mean_s", "still_waiting"), "mean")
    rows = _over_runs(study, waits, ["gang_size"], how | {"wait_max_s": "max", "incomplete": "any"})
    order = {key: pd.Index(study.runs[key].unique()) for key in _KEYS} | {
        "gang_size": pd.Index(list(GANG_SIZES))
    }
    rows = rows.sort_values(
        ["point", "workload", "gang_size", "policy"],
        key=lambda column: order[str(column.name)].get_indexer(pd.Index(column)),
    )
    wait = measure("wait_mean_s")
    columns = [(_JOBS, rows["jobs"].map(number).tolist())]
    for name in ("wait_mean_s", "wait_max_s"):
        cells = zip(rows[name], rows["incomplete"], strict=True)
        columns.append(
            (measure(name), [_cell(wait, value, math.nan, math.nan, mark) for value, mark in cells])
        )
    columns.append((_WAITING, rows["still_waiting"].map(number).tolist()))
    note = f"""Means over the runs that had such jobs, but the longest wait is that of any run. {study.owners}
        {INCOMPLETE * bool(rows["incomplete"].any())}"""
    labels = {"Policy": _policies(rows), "Instances": rows["gang_size"].tolist()}
    return Table.of("waits", "Waits by gang size", note, rows, labels, columns, _headings(study, rows))


STAND_IN = """Answered is the share of tasks for which the predictor gave a figure of its own. For the rest the
    request stands in, and without a request 0."""
ERRORS = {
    "answered_share": Measure(
        "Answered", "%", HIGHER, "The tasks for which the predictor gave a figure of its own."
    ),
    "rmse": Measure("RMSE", "", LOWER, "The root of the mean squared error, in the target's unit."),
    "mae": Measure("MAE", "", LOWER, "The mean absolute error, in the target's unit."),
    "mape": Measure(
        "MAPE (%)", "", LOWER, "The mean of each error over the actual value, where that is not 0."
    ),
    "smape": Measure(
        "sMAPE (%)", "", LOWER, "The mean of each error over the mean of predicted and actual: 0 to 200."
    ),
    "over_share": Measure("Over", "%", 0, "The tasks that used no more than was predicted."),
    "under_share": Measure("Under", "%", 0, "The tasks that used more than was predicted."),
    "waste_share": Measure("Waste", "%", LOWER, "The share of the predicted resource-time that went unused."),
}


def target_names(targets: pd.Series) -> list[str]:
    return [f"{TARGETS[target]} ({UNITS[target]})" for target in targets]


def _predictor_errors(study: Study) -> Table:
    errors = study.results.predictor_errors.astype(dict.fromkeys([*ERRORS, "quantile"], float))
    rows = _over_runs(study, errors, ["target", "quantile"], dict.fromkeys(ERRORS, "mean"))
    labels = {
        "Policy": _policies(rows),
        "Target": target_names(rows["target"]),
        "Quantile": ["point" if pd.isna(level) else text(level) for level in rows["quantile"]],
    }
    columns = [(how, rows[name].map(partial(show, how))) for name, how in ERRORS.items()]
    note = f"""Means over runs, against the use that was replayed. Under is the share of tasks that used
        more than was predicted. {STAND_IN} Only measured data says what a predictor is worth."""
    return Table.of(
        "predictor_errors", "Predictor errors", note, rows, labels, columns, _headings(study, rows)
    )
