"""Where in each trace a run starts, and whether its windows lie within the traces."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sim.errors import ContinuumError
from sim.model.rounding import SLIVER_S
from sim.model.signal import is_date
from sim.model.trace import Trace
from sim.scenario.schema import Time
from sim.scenario.sources import AnyWorkload, TaskTable
from sim.world import replay

Span = tuple[float, float]


class Start(NamedTuple):
    """Two moments in a trace's own time. Traces that keep their offset share both."""

    zero_s: float
    """The trace's time 0. In a dated trace that is the first submission."""
    run_s: float
    """Where the run's clock starts, before any window moves it on."""


def starts(sources: Mapping[str, AnyWorkload], traces: Mapping[str, Trace], time: Time) -> dict[str, Start]:
    """By workload, in the scenario's order. Of traces that keep their offset, the first decides where `train` ends."""
    found: dict[str, Start] = {}
    for group in _keeping_their_offset(sources, traces, time):
        firsts_s = [_first_s(traces[name]) for name in group]
        deciding = group[:1] if time.train else group
        run_s = min(_own_start_s(name, sources[name], traces[name], time) for name in deciding)
        start = Start(min(firsts_s) * is_date(firsts_s[0]), run_s)
        found |= dict.fromkeys(group, start)
    return {name: found[name] for name in sources if name in found}


def _keeping_their_offset(
    sources: Mapping[str, AnyWorkload], traces: Mapping[str, Trace], time: Time
) -> list[list[str]]:
    """Dated traces whose spans overlap, and undated tables. Under `train` the tables must overlap too."""
    dated = [name for name in sources if name in traces and is_date(_first_s(traces[name]))]
    tables = [name for name, it in sources.items() if name in traces and isinstance(it, TaskTable)]
    tables = [name for name in tables if name not in dated]
    groups = _overlapping(dated, traces) + (_overlapping(tables, traces) if time.train else [tables])
    return [*filter(None, groups), *([name] for name in traces if name not in (*dated, *tables))]


def _overlapping(names: list[str], traces: Mapping[str, Trace]) -> list[list[str]]:
    if len(names) < 2:
        return [names]
    begins_s = shared_begins_s([(_first_s(traces[name]), _last_end_s(traces[name])) for name in names])
    return [[name for name, at in zip(names, begins_s, strict=True) if at == it] for it in set(begins_s)]


def shared_begins_s(spans: Sequence[Span]) -> list[float]:
    """For each span, the beginning of the chain of overlapping spans that it is part of."""
    begins_s, begin_s, end_s = {}, 0.0, -np.inf
    for span in sorted(spans):
        begin_s, end_s = span[0] if span[0] > end_s else begin_s, max(end_s, span[1])
        begins_s[span] = begin_s
    return [begins_s[span] for span in spans]


def _own_start_s(name: str, source: AnyWorkload, trace: Trace, time: Time) -> float:
    try:
        return replay.split(trace, time, source.service)[2]
    except ContinuumError as error:
        raise ContinuumError(f"workloads.{name}: {error}") from error


def _first_s(trace: Trace) -> float:
    return float(trace.tasks["submit_s"].iloc[0])


def _last_end_s(trace: Trace) -> float:
    return float((trace.tasks["submit_s"] + replay.job_durations(trace, trace.first_tasks())).max())


def check_windows(
    windows: Sequence[float], time: Time, source: AnyWorkload, trace: Trace, start_s: float
) -> None:
    """A window past the trace's end meets no jobs or, under `load`, an earlier window's. So it is no replicate."""
    last_s, several = max(windows), len(windows) > 1
    if not last_s or (source.load and not several):
        return
    times = trace.tasks["submit_s"].to_numpy()
    times = times[times >= start_s]
    end_s = _last_end_s(trace) if source.service else float(times.max(initial=start_s))
    # A trace may well go on quietly after its last arrival, for as long as its longest lull.
    lull_s = 0.0 if source.service else float(np.diff(times).max(initial=0))
    opens_s = start_s + last_s + time.warmup
    if opens_s > end_s or (several and opens_s + (time.measure or 0) > end_s + lull_s + SLIVER_S):
        raise ContinuumError(
            f"the window at {last_s:,.10g} s is measured past the end of the trace, whose replayed part lasts "
            f"{end_s - start_s:,.10g} s. Choose earlier `windows` or a shorter `time.measure`, or use seeds."
        )
