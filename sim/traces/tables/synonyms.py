"""What other programs call our columns."""

import re
from collections.abc import Iterable

from sim.scenario.table_file import Column, plain

_SYNONYMS = {
    "job": "job job_id job_no job_number job_name id task_id task_name task name pod pod_name",
    "submit_s": "submit submit_time submitted submitted_time submitted_at submission submission_time arrival "
    "arrival_time arrived created created_at creation_time queued queued_at timestamp time",
    "start_s": "start start_time started started_at begin begin_time scheduled_time",
    "end_s": "end end_time ended ended_at finish finish_time finished finished_at completed completed_at "
    "completion_time stop stop_time deletion_time",
    "duration_s": "duration runtime running_time elapsed elapsed_time execution_time exec_time walltime "
    "wallclock wallclock_time length",
    "cpu_request": "cpu_request cpu_requested requested_cpu requested_cpus req_cpu req_cpus cpu_req cpus cpu cores "
    "ncpus num_cpu num_cpus cpu_num cpu_count cpu_cores num_cores vcpu vcpus processors procs",
    "memory_request": "memory_request mem_request memory_requested mem_requested requested_memory requested_mem "
    "req_mem mem_req memory mem ram",
    "gpu_request": "gpu_request gpu_requested requested_gpus req_gpus gpus gpu num_gpu num_gpus ngpus gpu_num "
    "gpu_count",
    "instances": "instances inst_num replicas workers num_workers",
    "duration_request": "duration_request time_limit requested_time req_time walltime_limit estimate",
    "cpu_use": "cpu_use cpu_used cpu_usage used_cpu avg_cpu cpu_avg mean_cpu",
    "memory_use": "memory_use memory_used mem_used memory_usage mem_usage avg_mem avg_memory mem_avg",
    "memory_peak": "memory_peak peak_memory peak_mem mem_peak max_memory max_mem mem_max max_rss peak_rss",
    "gpu_use": "gpu_use gpu_used gpu_usage",
    "user": "user user_id user_name owner",
    "group": "group application app",
    "gpu_types": "gpu_types gpu_type gpu_model",
    "after": "after depends_on dependencies dependency parents predecessors",
    "priority": "priority prio",
}
"""For each of ours, the likeliest first."""
_UNITS = {
    **{unit: unit for unit in ("s", "ms", "us", "min", "h", "millicores", "percent")},
    **{"sec": "s", "secs": "s", "seconds": "s", "mins": "min", "minutes": "min", "hours": "h", "hrs": "h"},
    **{"days": "d", "bytes": "B", "milli": "millicores", "pct": "percent", "%": "percent", "cores": "cores"},
    **{f"{prefix}{ending}": f"{prefix.upper()}B" for prefix in "kmgt" for ending in ("b", "ib")},
}


def stem_and_unit(name: str) -> tuple[str, str | None]:
    """A column's name without its last word, and the unit that this word is, if any."""
    stem, last = re.fullmatch(r"(.*?)[\s_\-(\[]*([^\s_\-(\[)\]]*)[\s)\]]*", name, re.DOTALL).groups()  # type: ignore[union-attr]
    return stem, _UNITS.get(last.lower())


def guessed(header: Iterable[str]) -> dict[str, Column]:
    """Our columns among these names, each with the unit that its name gives, as `Memory (MB)` does."""
    known: dict[str, Column] = {}
    for name in header:
        stem, unit = stem_and_unit(name)
        if unit:
            known.setdefault(plain(stem), Column(name=name, unit=unit))
        known[plain(name)] = Column(name=name)
    found: dict[str, Column] = {}
    for ours, synonyms in _SYNONYMS.items():
        taken = {column.name for column in found.values()}
        matches = (known.get(plain(name)) for name in (ours, *synonyms.split()))
        if column := next((each for each in matches if each and each.name not in taken), None):
            found[ours] = column
    return found
