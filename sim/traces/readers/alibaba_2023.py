"""Alibaba's GPU cluster trace of 2023 (Weng et al., ATC 2023): pods and nodes, with requests only."""

from pathlib import Path

import pandas as pd

from sim.errors import ContinuumError
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.traces.tables.delimited import has_columns
from sim.traces.tables.table_reader import TableReader, check_usable
from sim.traces.unmeasured import alike, modelled_use

PODS, NODES = "openb_pod_list_default.csv", "openb_node_list_all_node.csv"
_TIMES = ["creation_time", "deletion_time", "scheduled_time"]
_REQUESTS = ["cpu_milli", "memory_mib", "num_gpu", "gpu_milli"]


def find_file(path: Path, name: str = PODS) -> Path:
    """`path` itself, or in that folder the file called `name`, or else the only file of that kind."""
    if path.is_file():
        return path
    kind = "_".join(name.split("_")[:3])
    if default := sorted(path.glob(f"{name}*")) or sorted(path.glob(f"csv/{name}")):
        return default[0]
    files = list(path.glob(f"{kind}*"))
    if len(files) != 1:
        raise ContinuumError(f"{path} has no {name}. Set `path` to the file to read.")
    return files[0]


def read_trace(path: Path) -> Trace:
    file, ledger = find_file(path), Ledger()
    kinds = dict.fromkeys(["name", "gpu_spec", "qos", "pod_phase"], "text") | dict.fromkeys(
        _REQUESTS + _TIMES, "number"
    )
    reader = TableReader(file, kinds, ["name", *_REQUESTS])
    rows = reader.read()
    for name in _REQUESTS:
        reader.refuse(name, rows[name] < 0, "is negative.")
    rows = ledger.drop(file.name, rows, rows["name"] == "", "no name")
    rows = ledger.drop(file.name, rows, rows[_REQUESTS].isna().any(axis=1), "no request")
    rows = ledger.drop(file.name, rows, rows["name"].duplicated(), "repeats a pod")
    if timed := any(name in rows for name in _TIMES):
        if absent := [name for name in _TIMES if name not in rows]:
            raise ContinuumError(f"{file} has times, but no column '{absent[0]}'.")
        rows = ledger.drop(file.name, rows, rows["scheduled_time"].isna(), "never scheduled")
        lasted = rows["deletion_time"] - rows["scheduled_time"]
        rows = ledger.drop(file.name, rows, ~(lasted > 0) | rows["creation_time"].isna(), "no run time")
        # Running pods have a deletion time too. Only the trace's last second marks one as cut off.
        cut_off = (rows["deletion_time"] == rows["deletion_time"].max()) & (
            rows.get("pod_phase") == "Running"
        )
        ran = rows
        rows = ledger.drop(file.name, rows, cut_off & (cut_off.sum() > 1), "cut off by the trace's end")
        ledger.weigh(lasted[ran.index], ran["cpu_milli"], _gpus(ran), rows.index)
    check_usable(file, rows, ledger, file.name)
    tasks = with_defaults(
        rows.assign(
            job=rows["name"],
            role=rows.get("qos", ""),
            gpu_types=rows.get("gpu_spec", ""),
            submit_s=rows["creation_time"] if timed else 0.0,
            ended_s=rows["deletion_time"] if timed else None,
            duration_s=rows["deletion_time"] - rows["scheduled_time"] if timed else None,
            cpu_request=rows["cpu_milli"] / 1000,
            memory_request=rows["memory_mib"] / 1024,
            gpu_request=_gpus(rows),
        )
    ).astype({"ended_s": float, "duration_s": float})
    ledger.notes.append("This trace measured no use. It is drawn from the spread of the 2020 trace.")
    return in_order(Trace(tasks, alike(tasks, modelled_use(tasks)), ledger, timed=timed))


def _gpus(rows: pd.DataFrame) -> pd.Series:
    return rows["num_gpu"].where(rows["num_gpu"] != 1, rows["gpu_milli"] / 1000)


def read_machines(path: Path) -> pd.DataFrame:
    kinds = {"cpu_milli": "number", "memory_mib": "number", "gpu": "number", "model": "text"}
    rows = TableReader(find_file(path, NODES), kinds, list(kinds)).read()
    sizes = {"cores": rows["cpu_milli"] / 1000, "memory": rows["memory_mib"] / 1024, "gpus": rows["gpu"]}
    return pd.DataFrame({"gpu_type": rows["model"], **sizes})


def recognises(path: Path) -> bool:
    return has_columns(find_file(path), "cpu_milli", "gpu_milli")


READER = Reader(read_trace, find_file, recognises)
