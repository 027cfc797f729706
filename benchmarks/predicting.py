"""How long a run takes with a predictor in the loop, in CPU time, and the predictor's part of that time.

    python benchmarks/predicting.py [NAME ...]

A *loop* is the CPU time of the bare SimPy loop in `common.yardstick`. The logs come from `$CONTINUUM_DATA`, and a
measurement whose log is missing is skipped. With names, only the measurements whose names contain one are made.
"""

import os
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from common import workload, yardstick

import sim
from sim.engine.predictions import Predictions

DATA = Path(os.environ.get("CONTINUUM_DATA", "data"))


class Log(NamedTuple):
    path: str
    source: dict[str, Any]
    pool: dict[str, Any]
    warm: str
    """A part that is long enough to load every kernel."""
    measure: str | None = None


LOGS = {
    "KTH": Log(
        "validate-kth-easy/KTH-SP2.swf.gz",
        {"source": "swf", "processors": "requested"},
        {"cores": 100, "memory": 100},
        "10 d",
    ),
    "LANL": Log(
        "swf/LANL-CM5-1994-4.1-cln.swf.gz", {"source": "swf"}, {"cores": 1024, "memory": 32}, "1 d", "40 d"
    ),
    "Nextflow": Log(
        "nextflow/trace_mag.csv.gz", {"source": "nextflow"}, {"count": 8, "cores": 32, "memory": 128}, "1 h"
    ),
}
TARGETS = {"KTH, history": 8, "KTH, gradient-boosting": 12, "KTH, oracle": 1.3, "KTH, easy-backfill": 2}
"""In loops, with a predictor under `forecast-driven`. The oracle's is a ratio to no predictor, in `shortest-first`."""


def timed(log: Log, scheduler: str, predictor: str | None) -> tuple[float, float]:
    """CPU-seconds of a whole `sim.run`, and of its predicting, learning and calibrating."""
    batch, predicting_s = Predictions._predict_batch, 0.0

    def timed_batch(self: Predictions, start: int) -> None:
        nonlocal predicting_s
        began = time.process_time()
        batch(self, start)
        predicting_s += time.process_time() - began

    scenario = {
        "pools": {"machine": log.pool},
        "workloads": {"log": log.source | {"path": str(DATA / log.path)}},
        "policies": {"timed": {"scheduler": scheduler, "predictor": predictor}},
    }
    with tempfile.TemporaryDirectory() as folder, patch.object(Predictions, "_predict_batch", timed_batch):
        for name, measure in (("warm", log.warm), ("timed", log.measure)):
            predicting_s, began = 0.0, time.process_time()
            sim.run(scenario | {"time": {"measure": measure}}, Path(folder, name), figures=False)
        return time.process_time() - began, predicting_s


def in_loops(name: str, predictor: str, loop_s: float) -> tuple[float, str]:
    whole_s, predicting_s = timed(
        LOGS[name], *((predictor, None) if predictor == "easy-backfill" else ("forecast-driven", predictor))
    )
    return whole_s / loop_s, f"loops ({whole_s:.1f} s, of which {predicting_s:.1f} s predicting)"


def oracle(name: str) -> tuple[float, str]:
    with_s, _ = timed(LOGS[name], "shortest-first", "oracle")
    without_s, _ = timed(LOGS[name], "shortest-first", None)
    return with_s / without_s, f"× no predictor ({with_s:.1f} s)"


def main(wanted: list[str]) -> bool:
    """Whether a target was missed."""
    loop_s, missed = min(yardstick(workload()) for _ in range(3)), False
    print(f"One loop: {loop_s:.2f} s")
    for name, predictor in product(LOGS, ("history", "gradient-boosting", "oracle", "easy-backfill")):
        label = f"{name}, {predictor}"
        if wanted and not any(part in label for part in wanted):
            continue
        if not (path := DATA / LOGS[name].path).exists():
            print(f"{label}: skipped, since {path} is missing")
            continue
        figure, unit = oracle(name) if predictor == "oracle" else in_loops(name, predictor, loop_s)
        target = TARGETS.get(label)
        print(f"{label}: {figure:.2f} {unit}" + (f"; the target is {target}" if target else ""), flush=True)
        missed |= bool(target and figure > target)
    return missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
