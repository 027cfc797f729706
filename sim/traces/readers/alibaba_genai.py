"""Alibaba's image-generation service, GenTD26 (Lin et al., SoCC 2025): its pods and its requests."""

from pathlib import Path

import pandas as pd

from sim.errors import ContinuumError
from sim.model.columns import FEATURE
from sim.model.reader import Reader
from sim.model.trace import Ledger, Trace, in_order, with_defaults
from sim.traces.measured_series import with_usage
from sim.traces.tables.delimited import has_columns
from sim.traces.tables.own_columns import SERIAL_DAYS
from sim.traces.tables.table_reader import TableReader, check_usable
from sim.traces.unmeasured import alike, requested_use

METRICS = {"gpu": ("pod_gpu_duty_cycle_anon", 100), "gpu_memory": ("pod_gpu_memory_used_bytes_anon", 2**30)}
"""For each column of use, its published table and that table's value for one GPU or one GB."""
PUBLISHED = {"container_ip": "text", "timestamp_anon": "number", "value": "number"}
JOINED = {"pod": "text", "time_s": "number", "gpu": "number", "gpu_memory_gb": "number"}

REQUESTS = {
    "gmt_create": "time",
    "exec_time_seconds": "number",
    "groupId": "text",
    "checkpoint_model_version_id": "text",
}
ON_ARRIVAL = (
    *("predict_type", "prompt_length", "negative_prompt_length"),
    *("num_images_per_prompt", "num_inference_steps", "num_lora"),
)


def pod_files(path: Path) -> list[Path]:
    """The two published tables, packed or not, or else the one joined table."""
    if path.is_file() and not has_columns(path, *PUBLISHED):
        return [path]
    folder = path.parent if path.is_file() else path
    found = [min(folder.glob(f"{name}.*"), default=None) for name, _ in METRICS.values()]
    if all(found):
        return list(filter(None, found))
    if joined := min(folder.glob("pods.*"), default=None):
        return [joined]
    names = " and ".join(name for name, _ in METRICS.values())
    raise ContinuumError(f"{folder} needs both {names}, as .csv or .tar.gz.")


def read_pods(path: Path) -> Trace:
    files, ledger = pod_files(path), Ledger()
    samples = _joined(files[0], ledger) if len(files) == 1 else _published(files, ledger)
    lives = samples.groupby("pod")["time_s"].agg(["min", "max"])
    lives = ledger.drop("pods", lives, lives["min"] == lives["max"], "only one sample")
    check_usable(path, lives, ledger, "pods")
    pods = {"job": lives.index, "submit_s": lives["min"], "duration_s": lives["max"] - lives["min"]}
    tasks = with_defaults(pd.DataFrame(pods).assign(gpu_request=1.0))
    samples = samples.assign(row=lives.index.get_indexer(pd.Index(samples["pod"])))
    samples["time_s"] -= samples["pod"].map(lives["min"])
    ledger.notes.append(
        "This trace has no requests. Each pod is assumed to request one GPU, and no cores or memory."
    )
    trace = Trace(tasks, alike(tasks, requested_use(tasks)), ledger)
    return in_order(with_usage(trace, samples[samples["row"] >= 0].sort_values(["row", "time_s"])))


def _published(files: list[Path], ledger: Ledger) -> pd.DataFrame:
    """Where one table lacks a sample of the other, its last value holds."""
    columns = {}
    for file, (column, (_, unit)) in zip(files, METRICS.items(), strict=True):
        rows = _samples(file, PUBLISHED, ledger).set_axis(["pod", "time_s", "value"], axis=1)
        columns[column] = rows.groupby(["pod", "time_s"])["value"].max() / unit
    samples = pd.DataFrame(columns).reset_index()
    whole = samples.groupby("pod")[list(METRICS)].transform("count").all(axis=1)
    return ledger.drop("joined samples", samples, ~whole, "its pod is in only one of the tables")


def _joined(file: Path, ledger: Ledger) -> pd.DataFrame:
    rows = _samples(file, JOINED, ledger).rename(columns={"gpu_memory_gb": "gpu_memory"})
    return rows.groupby(["pod", "time_s"], as_index=False).max()


def _samples(file: Path, kinds: dict[str, str], ledger: Ledger) -> pd.DataFrame:
    """The usable rows of a table whose columns are a pod, a time and values."""
    reader, (pod, _, *values) = TableReader(file, kinds, list(kinds)), kinds
    rows = reader.read()[list(kinds)]
    for name in values:
        reader.refuse(name, rows[name] < 0, "is negative.")
    rows = ledger.drop(file.name, rows, rows[pod].str.lower().isin(["", "none", "null"]), "no pod")
    rows = ledger.drop(file.name, rows, rows.isna().any(axis=1), "an empty cell")
    check_usable(file, rows, ledger, file.name)
    return rows


def has_pods(path: Path) -> bool:
    try:
        files = pod_files(path)
    except ContinuumError:
        return False
    return has_columns(files[0], *(JOINED if len(files) == 1 else PUBLISHED))


def request_file(path: Path) -> Path:
    if not (file := path if path.is_file() else min(path.glob("lora_request_trace.*"), default=None)):
        raise ContinuumError(f"{path} has no file lora_request_trace.csv.")
    return file


def read_requests(path: Path) -> Trace:
    """A request that failed has held its GPU too, so it is kept."""
    file, ledger = request_file(path), Ledger()
    reader = TableReader(file, REQUESTS | dict.fromkeys(ON_ARRIVAL, "text"), list(REQUESTS))
    submit_s, duration_s, user, model = (reader.column(name, kind) for name, kind in REQUESTS.items())
    reader.refuse("exec_time_seconds", duration_s < 0, "is negative.")
    reader.refuse(
        "gmt_create", submit_s.between(*SERIAL_DAYS), "is a spreadsheet's number. Save it as a date."
    )
    features = {FEATURE + name: reader.feature(name) for name in ON_ARRIVAL if name in reader.cells}
    known = {"submit_s": submit_s, "duration_s": duration_s, "user": user, "group": model, "needs": model}
    rows = pd.DataFrame(known | features).assign(
        job=[f"request-{n}" for n in range(len(user))], gpu_request=1.0
    )
    rows = ledger.drop("requests", rows, rows["submit_s"].isna(), "no time of arrival")
    rows = ledger.drop("requests", rows, ~(rows["duration_s"] > 0), "it never ran")
    check_usable(file, rows, ledger, "requests")
    ledger.notes.append("Each request is assumed to take one whole GPU, and no cores or memory.")
    tasks = with_defaults(rows)
    return in_order(Trace(tasks, alike(tasks, requested_use(tasks)), ledger))


def has_requests(path: Path) -> bool:
    return path.is_file() and has_columns(path, *REQUESTS)


PODS = Reader(read_pods, pod_files, has_pods)
REQUEST_TRACE = Reader(read_requests, request_file, has_requests)
