"""The Bitbrains trace, GWA-T-12 (Shen, van Beek and Iosup, CCGrid 2015): virtual machines and their use.

Materna's trace, GWA-T-13, has the same layout but for its dates, and gives no capacity in MHz.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.traces.measured_series import with_usage
from sim.traces.tables.delimited import has_columns
from sim.traces.tables.table_reader import TableReader, check_usable
from sim.traces.unmeasured import alike, requested_use

STEP_S = 300.0
KB_PER_GB = 2**20
COLUMNS = {
    "timestamp": "Timestamp [ms]",
    "cores": "CPU cores",
    "cpu_capacity_mhz": "CPU capacity provisioned [MHZ]",
    "cpu_usage_mhz": "CPU usage [MHZ]",
    "memory_capacity_kb": "Memory capacity provisioned [KB]",
    "memory_usage_kb": "Memory usage [KB]",
}
"""Each column's name in a Parquet file of all machines, which also has `vm`, and in the original files."""
PERCENT, DATE = "CPU usage [%]", "Timestamp"
TABLE = "samples"
_ORIGINAL = re.compile(r"([0-9]+)\.csv(\.gz|\.bz2|\.xz)?", re.IGNORECASE)


def find_files(path: Path, count: int | None = None) -> list[Path]:
    """A folder's Parquet file if it has one, else its first `count` original files."""
    if path.is_file():
        return [path]
    inside = sorted(entry for entry in path.iterdir() if entry.name[0] not in "._")
    joined = [file for file in inside if _is_joined(file)]
    # In reverse, so that a file goes before the archive that it came from.
    originals = {int(name[1]): file for file in inside[::-1] if (name := _ORIGINAL.fullmatch(file.name))}
    if originals and not joined:
        return [originals[number] for number in sorted(originals)[:count]]
    months = joined or [folder for folder in inside if folder.is_dir()]
    if not months:
        raise ContinuumError(f"{path} holds no Bitbrains files: 1.csv, 2.csv and so on, or a Parquet file.")
    if len(months) > 1:
        names = ", ".join(month.name for month in months[:5])
        raise ContinuumError(f"{path} holds {names}. One month is read at a time, so set `path` to one.")
    return find_files(months[0], count)


def _is_joined(file: Path) -> bool:
    return file.suffix.lower() in (".parquet", ".pq")


def read_trace(path: Path, count: int | None = None) -> Trace:
    ledger, files = Ledger(), find_files(path, count)
    rows = pd.concat([_read(file) for file in files], ignore_index=True)
    if path.is_dir() and _is_joined(files[0]):
        ledger.notes.append(f"Of this folder, only {files[0].name} is read.")
    rows = _usable(rows, count, ledger)
    check_usable(path, rows, ledger, TABLE)
    sizes = rows.groupby("vm")[["cores", "memory_capacity_kb"]].max()
    sizes = pd.DataFrame({"cpu": sizes["cores"], "memory": sizes["memory_capacity_kb"] / KB_PER_GB})
    samples = _on_grid(rows, _use(rows, sizes, ledger), ledger)
    first, last = (samples.groupby("vm")["time_s"].agg(end) for end in ("first", "last"))
    machines = {
        "job": sizes.index.astype(int).astype("str"),
        "submit_s": first,
        "duration_s": last - first + STEP_S,
        "cpu_request": sizes["cpu"],
        "memory_request": sizes["memory"],
    }
    tasks = with_defaults(pd.DataFrame(machines))
    samples["row"] = sizes.index.searchsorted(samples["vm"])
    samples["time_s"] -= first.to_numpy()[samples["row"]]
    return in_order(
        with_usage(
            Trace(tasks, alike(tasks, requested_use(tasks)), ledger), samples, capped=True, step_s=STEP_S
        )
    )


def _read(file: Path) -> pd.DataFrame:
    names = {name: name for name in ("vm", *COLUMNS)} if _is_joined(file) else dict(COLUMNS)
    if has_columns(file, DATE):
        names["timestamp"] = DATE
    kinds = dict.fromkeys((*names.values(), PERCENT), "number") | {names["timestamp"]: "time"}
    reader = TableReader(file, kinds, list(names.values()))
    rows = reader.read()
    for name in rows:
        reader.refuse(str(name), rows[name] < 0, "is negative.")
    percent, rows = rows.get(PERCENT), rows[list(names.values())].set_axis(list(names), axis=1)
    if percent is not None and not (rows["cpu_capacity_mhz"] > 0).any():  # as if a core had 100 MHz
        rows = rows.assign(cpu_capacity_mhz=100 * rows["cores"], cpu_usage_mhz=percent * rows["cores"])
    if "vm" not in rows:
        number = re.match("[0-9]+", file.name)
        rows["vm"] = float(number[0] if number else 1)
    # The original header says ms, but its values are seconds. A copy may have made the header true.
    return rows.assign(timestamp=rows["timestamp"] / 1000) if rows["timestamp"].min() > 1e11 else rows


def _usable(rows: pd.DataFrame, count: int | None, ledger: Ledger) -> pd.DataFrame:
    rows = ledger.drop(TABLE, rows, rows.isna().any(axis=1), "an empty cell")
    wanted = np.sort(rows["vm"].unique())[:count]
    rows = ledger.drop(TABLE, rows, ~rows["vm"].isin(wanted), "beyond `count`")
    if count and len(wanted) < count:
        ledger.notes.append(f"`count` is {count:,}, but there are only {len(wanted):,} machines.")
    rows = rows.take(np.lexsort((rows["timestamp"], rows["vm"])))
    again = rows["timestamp"].diff() == 0
    copies = rows[again | again.shift(-1, fill_value=False)].duplicated()
    rows = ledger.drop(TABLE, rows, rows.index.isin(copies.index[copies]), "repeats another row")
    sized = (rows[["cores", "cpu_capacity_mhz", "memory_capacity_kb"]] > 0).all(axis=1)
    return ledger.drop(TABLE, rows, ~rows["vm"].isin(rows["vm"][sized]), "its machine never has a size")


def _use(rows: pd.DataFrame, sizes: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Cores and GB, up to the machine's size."""
    core_mhz = (rows["cpu_capacity_mhz"] / rows["cores"]).where(lambda mhz: (mhz > 0) & (mhz < np.inf))
    if count := core_mhz.isna().sum():
        ledger.notes.append(
            f"{count:,} rows have no CPU capacity, and take their machine's usual MHz a core."
        )
        core_mhz = core_mhz.fillna(core_mhz.groupby(rows["vm"]).transform("median"))
    use = pd.DataFrame(
        {"cpu": rows["cpu_usage_mhz"] / core_mhz, "memory": rows["memory_usage_kb"] / KB_PER_GB}
    )
    most = sizes.to_numpy()[sizes.index.searchsorted(rows["vm"])]
    ledger.notes += [
        f"{count:,} rows use more {name} than their machine's largest size, and are cut to it."
        for name, count in (use > most * (1 + 1e-6)).sum().items()
        if count
    ]
    return pd.DataFrame(np.minimum(use.to_numpy(), most), columns=use.columns)


def _on_grid(rows: pd.DataFrame, use: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """On one grid, since a sample that straddled a monitoring step would show a scheduler part of the next."""
    origin = rows["timestamp"].min()
    time_s = origin + np.floor((rows["timestamp"] - origin) / STEP_S + 0.5) * STEP_S
    steps = pd.DataFrame({"vm": rows["vm"], "time_s": time_s})
    begins = (steps.diff() != 0).any(axis=1).to_numpy()
    first = np.flatnonzero(begins)
    samples = steps[begins].reset_index(drop=True)
    samples[use.columns] = np.add.reduceat(use.to_numpy(), first) / np.diff(first, append=len(use))[:, None]
    missing = (samples.groupby("vm")["time_s"].diff() / STEP_S - 1).sum()
    ledger.notes.append(
        f"Each row goes to the nearest step of one {STEP_S:g} s grid. {len(rows) - len(samples):,} rows are "
        f"averaged with another in their step, and {missing:,.0f} steps without a row hold the one before."
    )
    return samples


def recognises(path: Path) -> bool:
    file = find_files(path, 1)[0]
    return has_columns(file, "cpu_usage_mhz") or has_columns(file, "CPU usage [MHZ]")


READER = Reader(read_trace, find_files, recognises)
