"""The user's own table of a device's load."""

import numpy as np

from sim import limits
from sim.errors import ContinuumError
from sim.model.arrays import Floats
from sim.model.recording import Recording
from sim.model.trace import Ledger, RecordingSet
from sim.scenario.sources import SAMPLE_COLUMNS, SampleTable
from sim.traces.tables.own_columns import read_columns


def _even_step(times: Floats) -> float | None:
    """The step of rows that are evenly spaced but for jitter. 5.004 s counts as 5 s."""
    gaps = np.diff(times)
    step = round(float(np.median(gaps)), 6)
    if np.ptp(gaps) > 1e-6:
        step = next(
            near for digits in (2, 3) if abs((near := float(f"{step:.{digits}g}")) - step) <= step / 100
        )
    drift = abs(times - step * np.arange(len(times)))
    return step if (abs(gaps - step) < step / 4).all() and (drift <= step / 2 + times / 100).all() else None


def read_samples(source: SampleTable) -> RecordingSet:
    ledger, table = Ledger(), source.path.name
    rows = read_columns(source, SAMPLE_COLUMNS, ("time_s", "cpu", "memory"), ledger)
    rows = ledger.drop(table, rows, rows[["time_s", "cpu", "memory"]].isna().any(axis=1), "an empty cell")
    rows = ledger.drop(table, rows, rows["time_s"].duplicated(), "repeats a time").sort_values("time_s")
    if len(rows) < 2:
        raise ContinuumError(f"{source.path} needs at least two usable rows.")
    if (too_many := rows["cpu"] > source.cores * 1.05).any():
        raise ContinuumError(
            f"{source.path}, row {too_many.idxmax()}, column 'cpu': more than the device's "
            f"{source.cores:g} cores. Set `cores`, or the column's `unit`."
        )
    times = rows["time_s"].to_numpy() - rows["time_s"].iloc[0]
    usual = _even_step(times)
    step = source.step or usual or 5.0
    if step != usual:
        if times[-1] / step > limits.SAMPLES:
            raise ContinuumError(
                f"{source.path} has over the limit of {limits.SAMPLES:,} steps. Set a longer `step`."
            )
        rows = rows.iloc[np.searchsorted(times, np.arange(int(times[-1] / step) + 1) * step + 1e-9) - 1]
        ledger.notes.append(f"Each row holds until the next, sampled every {step:g} s.")
    labels = rows["state"].to_numpy(str) if "state" in rows and (rows["state"] != "").any() else None
    values = rows[["cpu", "memory"]].to_numpy(float)
    return RecordingSet(
        (Recording(source.path.stem, values, step_s=step, cores=source.cores, labels=labels),), ledger
    )
