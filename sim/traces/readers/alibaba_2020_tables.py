"""The official layout of Alibaba's 2020 tables."""

from pathlib import Path

import pandas as pd

from sim.errors import ContinuumError
from sim.traces.tables.table_reader import TableReader

JOBS, TASKS, INSTANCES = "pai_job_table", "pai_task_table", "pai_instance_table"
SENSORS, GROUPS, MACHINES = "pai_sensor_table", "pai_group_tag_table", "pai_machine_spec"

LAYOUTS = {
    JOBS: "job_name inst_id user status start_time end_time",
    TASKS: "job_name task_name inst_num status start_time end_time plan_cpu plan_mem plan_gpu gpu_type",
    INSTANCES: "job_name task_name inst_name worker_name inst_id status start_time end_time machine",
    SENSORS: "job_name task_name worker_name inst_id machine gpu_name cpu_usage gpu_wrk_util avg_mem max_mem "
    "avg_gpu_wrk_mem max_gpu_wrk_mem read write read_count write_count",
    GROUPS: "inst_id user gpu_type_spec group workload",
    MACHINES: "machine gpu_type cap_cpu cap_mem cap_gpu",
}
_UNUSED = {
    JOBS: "status end_time",
    TASKS: "gpu_type",
    INSTANCES: "machine",
    SENSORS: "gpu_name avg_gpu_wrk_mem read write read_count write_count",
    GROUPS: "workload",
    MACHINES: "",
}
_NUMBERS = ("inst_num", "start_", "end_", "plan_", "cap_", "cpu_", "gpu_wrk", "avg_", "max_")
_ENDINGS = (".csv", ".tsv", ".txt", ".parquet", ".csv.gz", ".csv.bz2", ".csv.xz", ".tar", ".tar.gz", ".tgz")


def find_tables(path: Path) -> dict[str, Path]:
    """Each table's file, a CSV rather than its archive. A lone file is the table that it is named for."""
    if path.is_file():
        return {next((table for table in LAYOUTS if table in path.name.lower()), TASKS): path}
    # Unpacking by a double click puts each table into a folder of its name.
    files = [*sorted(path.glob("pai_*/*")), *sorted(path.iterdir())]
    present = {file.name.lower(): file for file in files if file.is_file()}
    pairs = [(table, table + ending) for table in LAYOUTS for ending in reversed(_ENDINGS)]
    return {table: present[name] for table, name in pairs if name in present}


def need(files: dict[str, Path], table: str, path: Path) -> None:
    if table not in files:
        raise ContinuumError(
            f"{path} has no {table} (.csv or .tar.gz). Get it with: continuum data fetch alibaba-2020"
        )


def read(files: dict[str, Path], table: str) -> pd.DataFrame:
    layout = LAYOUTS[table].split()
    wanted = [name for name in layout if name not in _UNUSED[table].split()]
    kinds = {name: "number" if name.startswith(_NUMBERS) else "text" for name in wanted}
    return TableReader(files[table], kinds, wanted, layout).read()
