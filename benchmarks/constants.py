"""What each constant of `forecast-driven` is worth: `python benchmarks/constants.py [NAME ...]`.

Each line runs one scenario with a constant as it is, and with the value that leaves its rule out. The traces come
from `$CONTINUUM_DATA`.
"""

import os
import sys
import tempfile
import time
from functools import cache
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import yaml

import scenarios
import sim

RESIZING = {"name": "forecast-driven", "resize": True, "migrate": True}


def bundled(name: str, policy: str | dict[str, Any], point: str = "", **keys: Any) -> dict[str, Any]:
    """One policy of a bundled scenario under one seed."""
    given = yaml.safe_load(Path(scenarios.__file__).with_name(f"{name}.yaml").read_text())
    given |= given["sweep"]["points"][point] if point else {}
    policies = {"p": given["policies"][policy] if isinstance(policy, str) else policy}
    return (
        given | {"policies": policies, "seeds": [1], "sweep": None, "baseline": None, "evaluate": None} | keys
    )


SCENARIOS = {
    **{
        name: bundled("league", "history", name)
        for name in ("kth", "lanl", "opendc", "iwd", "mag", "methylseq", "alibaba-2020")
    },
    "edge": bundled(
        "extreme-edge", "last-value-migrate", time={"train": 0.3, "warmup": "15 min", "measure": "1 h"}
    ),
    "interfering": bundled(
        "extreme-edge",
        "rump",
        pools={"pis": {"tier": "edge", "preset": "raspberry-pi-4", "count": 40, "owner_load": "pi"}},
        workloads={"tasks": {"source": "edge-tasks", "duration": "40 s", "slack": 7.5, "load": 0.3}},
    ),
    "bitbrains": bundled("right-sizing", "forecast", workloads={"vms": {"source": "bitbrains"}}),
    **{
        name: bundled(
            "right-sizing",
            {"scheduler": RESIZING, "forecaster": forecaster},
            workloads={"vms": {"source": "bitbrains", "count": 150}},
            time={"train": 0.9},
        )
        for name, forecaster in (("vms", "n-sigma"), ("vms-quantiles", "gradient-boosting"))
    },
    "moving": bundled(
        "league",
        {"scheduler": {"name": "forecast-driven", "migrate": True}, "predictor": "history"},
        "alibaba-2020",
    ),
    "workflow": bundled("workflow-resizing", "resizing"),
}
ABLATIONS = [
    ("sizing.TYPICAL", 0.9, "lanl", "memory_fit"),
    ("sizing.GAIN", 0.0, "mag", "memory_fit killed_share"),
    ("sizing.KILLS", 1.0, "mag", "memory_fit killed_share"),
    ("price.AIM", 1.0, "vms", "cpu_shortfall memory_shortfall"),
    ("overdue.RECORD", 1e9, "kth", "wait_max_s completion_mean_s"),
    ("overdue.STARTS", 0, "methylseq", "completion_mean_s"),
    ("overdue.EXPRESS", 0.0, "iwd", "completion_mean_s"),
    ("held.DEPTH", 300, "opendc", "completion_mean_s cpu_s"),
    ("pooling.STILL_UNSURE", 1.0, "opendc", "completion_mean_s slowed_share"),
    ("placing.LATE", 0.0, "interfering", "deadline_miss_share"),
    ("placing.TIE", 0.0, "alibaba-2020", "wait_mean_s slowed_share killed_share"),
    ("placing.WORTH", 0.1, "edge", "deadline_miss_share migrations"),
    ("following.GAIN", 0.0, "vms", "cpu_shortfall memory_shortfall"),
    ("following.HIGH", 0.73, "vms-quantiles", "cpu_shortfall memory_shortfall"),
    ("following.HEADROOM", 0.0, "vms", "cpu_shortfall memory_shortfall"),
    ("following.YOUTH_S", 0.0, "workflow", "killed_share"),
    ("emptying.PERIOD_S", 1e9, "vms", "devices_used_mean"),
    ("emptying.SLACK", 0.0, "bitbrains", "migrations availability"),
    ("emptying.LASTING_S", 0.0, "moving", "migrations completion_mean_s"),
]


def run(scenario: str, name: str = "", value: float = 0.0) -> dict[str, Any]:
    """Call it in a new process, since compiled code keeps the constants that it was compiled with."""
    with tempfile.TemporaryDirectory() as folder:
        if name:
            os.environ["NUMBA_CACHE_DIR"] = folder
            usual, constant = _usual(name), name.split(".")[1]
            for key, module in list(sys.modules.items()):
                if key.startswith("schedulers.") and vars(module).get(constant) is usual:
                    setattr(module, constant, value)
        began_s, results = time.process_time(), sim.run(SCENARIOS[scenario], folder, figures=False)
        return dict(results.summary.iloc[0]) | {"cpu_s": time.process_time() - began_s}


def _usual(name: str) -> Any:
    module, constant = name.split(".")
    import_module("schedulers.forecast_driven")
    return getattr(
        import_module(f"schedulers.{'shared' if module == 'emptying' else 'forecast_driven'}.{module}"),
        constant,
    )


def main(wanted: list[str]) -> None:
    as_it_is = cache(run)
    for name, value, scenario, metrics in ABLATIONS:
        if not wanted or name in wanted:
            with get_context("spawn").Pool(1) as process:
                before, after = as_it_is(scenario), process.apply(run, (scenario, name, value))
            changes = ", ".join(f"{it} {before[it]:.4g} → {after[it]:.4g}" for it in metrics.split())
            print(f"{name} {_usual(name):g} → {value:g}, on {scenario}: {changes}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
