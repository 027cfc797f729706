"""What `init` has understood of a trace, in figures that its owner can check."""

from collections.abc import Iterator

from sim.model.trace import Ledger, Trace

REQUESTS = ["cpu_request", "gpu_request", "memory_request"]


def summary(trace: Trace) -> Iterator[str]:
    tasks, rows = trace.tasks, trace.instances
    asked = tasks[REQUESTS].mul(tasks["instances"], axis=0).groupby(tasks["job"]).sum()
    core_h, gpu_h, _ = (
        (rows["count"] * rows["duration_s"]).to_numpy() @ tasks[REQUESTS].to_numpy()[rows["task"]] / 3600
    )
    duration_s, start_s = trace.outcomes()["duration_s"], tasks["submit_s"] + tasks.get("lag_s", 0.0)
    cores, gpus, gb = map(_figure, asked.max())
    longest = _time(duration_s.max())
    yield f"Jobs: {len(asked):,} (instances: {tasks['instances'].sum():,})"
    yield f"Span: {_time((start_s + duration_s).max() - start_s.min())}, if no job waits"
    yield f"Work: {_figure(core_h)} core-hours and {_figure(gpu_h)} GPU-hours"
    yield f"Largest job, by each measure: cores {cores}, GPUs {gpus}, memory {gb} GB, run time {longest}"
    yield f"Dropped: {_dropped(trace.ledger)}"


def _dropped(ledger: Ledger) -> str:
    """Of the first table, which is that of the jobs."""
    table = next(iter(ledger.dropped), "")
    if not (reasons := ledger.dropped.get(table)):
        return "no rows"
    shares = " and ".join(f"{share:.1%} of the {name}-hours" for name, share in ledger.dropped_work.items())
    work = f"with {shares} where run times are known" if shares else "whose work is not known"
    why = "; ".join(f"{reason}: {count:,}" for reason, count in reasons.items())
    return f"{sum(reasons.values()):,} of {ledger.read[table]:,} rows, {work} ({why})"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _time(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{_figure(seconds / size)} {unit}"
    return f"{_figure(seconds)} s"
