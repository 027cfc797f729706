"""The columns of task tables."""

import pandas as pd

TARGETS = ("cpu_use", "memory_peak", "gpu_use", "gpu_memory_peak", "duration_s")
"""What predictors predict."""

REQUESTS = {
    "cpu_use": "cpu_request",
    "memory_peak": "memory_request",
    "gpu_use": "gpu_request",
    "duration_s": "duration_request",
}
"""The user's own figure for each target that has one."""

SUBMITTED = (
    "id",
    "job",
    "submit_s",
    "instances",
    *REQUESTS.values(),
    "user",
    "group",
    "role",
    "cpu_capacity",
    "memory_capacity",
)
"""What a predictor may know of a task that has not ended, besides the workload's `features`."""

FEATURE = "feature:"
"""In a trace, this goes before the name of each of a workload's `features`, so that none hides a column of ours."""

USES = ("cpu_use", "memory_use", "memory_peak", "gpu_use", "gpu_memory_peak")


def features(tasks: pd.DataFrame) -> list[str]:
    """The columns of a predictor's table that the workload lists under `features`. Each holds numbers or text."""
    return [name for name in tasks.columns.tolist() if name not in _OURS]


_OURS = frozenset((*SUBMITTED, *TARGETS, "ended_s", "killed"))
MODELLED = ("cpu_modelled", "memory_modelled", "gpu_modelled")
"""Whether a row of instances requests a resource whose use was not measured."""
