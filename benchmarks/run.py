"""Measure speed and memory against their targets: `python benchmarks/run.py [PART ...]`.

Every measurement has a process of its own. Run it on an idle machine. The exit status is 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common import (
    JOBS,
    LOAD,
    NODES,
    RATE,
    apart,
    crowded_pis,
    month,
    replay,
    with_use,
    workload,
    write_scenario,
    yardstick,
)

Figure = tuple[str, float, float | None]
"""What was measured, its value, and the most that it may be."""
COMMAND = [sys.executable, "-m", "sim.cli"]
SCHEDULERS = ("user-request", "c3-match", "forecast-driven")
PI_POLICIES = ("requests", "rump")


def measure(
    policy: str = "user-request", jobs: int = JOBS, load: float = LOAD, nodes: int = NODES
) -> dict[str, Any]:
    """`scheduler+predictor` sizes jobs by their use, which differs from job to job."""
    return apart([sys.executable, __file__, "--one", json.dumps([policy, jobs, load, nodes])])


def one(policy: str, jobs: int, load: float, nodes: int) -> dict[str, float]:
    table = workload(jobs, RATE * load / LOAD * nodes / NODES)
    if policy == "yardstick":
        return {"cpu_s": yardstick(table)}
    if "+" in policy:
        table = with_use(table)
    return replay(table, dict(zip(("scheduler", "predictor"), policy.split("+"), strict=False)), nodes)


def common() -> Iterator[Figure]:
    rounds = [(measure("yardstick"), measure()) for _ in range(3)]
    bare, full = (min(run["cpu_s"] for run in runs) for runs in zip(*rounds, strict=True))
    yield "yardstick, CPU s, best of 3", bare, None
    yield "user-request, CPU s, best of 3", full, None
    yield "user-request ÷ yardstick", full / bare, 2
    yield "best-fit ÷ yardstick", min(measure("best-fit")["cpu_s"] for _ in range(3)) / bare, 3.5
    with tempfile.TemporaryDirectory() as folder:
        scenario = write_scenario(Path(folder), "common", workload(), {"scheduler": "user-request"})
        whole = apart([*COMMAND, "run", str(scenario), "--out", folder])
    yield "the whole command with its report, peak MB", whole["peak_mb"], 400


def overload() -> Iterator[Figure]:
    for policy in (*SCHEDULERS, "c3-match+oracle", "forecast-driven+oracle"):
        # Short jobs first keeps the queue short, so it takes more of them to get to tens of thousands.
        jobs = 3 * JOBS if policy.startswith("forecast-driven") else JOBS
        calm, swamped = measure(policy, jobs), measure(policy, jobs, load=1.5)
        yield f"{policy}, longest queue at load 1.5", swamped["longest_queue"], None
        yield f"{policy}, load 1.5 ÷ load 0.7", swamped["cpu_s"] / calm["cpu_s"], 3


def overloaded_pis() -> Iterator[Figure]:
    times = {policy: apart([sys.executable, __file__, "--pis", policy])["cpu_s"] for policy in PI_POLICIES}
    for policy, seconds in times.items():
        yield f"100 Pis at twice their capacity, {policy}, CPU s", seconds, None
    yield "forecast-driven ÷ user-request", times["rump"] / times["requests"], 5


def scale() -> Iterator[Figure]:
    base = measure()["cpu_s"]
    yield "10 × the jobs ÷ the common workload", measure(jobs=10 * JOBS)["cpu_s"] / base, 12
    # Ten times the rate keeps the load, and three times the jobs fill the larger cluster for long enough.
    yield "10 × the devices, per job", measure(jobs=3 * JOBS, nodes=10 * NODES)["cpu_s"] / 3 / base, 3


def chain() -> Iterator[Figure]:
    """One workflow whose stages each wait for the one before. The shortest shows what any run costs."""
    with tempfile.TemporaryDirectory() as folder:
        runs = {}
        for length in (2, 2, 2000, 8000):  # the first compiles
            stages = {f"s{i}": {"duration": 10, "after": [f"s{i - 1}"] * (i > 0)} for i in range(length)}
            workflows = [{"name": "chain", "stages": stages}]
            scenario = {
                "pools": {"box": {"cores": 4, "memory": 16}},
                "workloads": {"chain": {"source": "workflows", "workflows": workflows, "count": 1}},
                "policies": {"requests": {"scheduler": "user-request"}},
            }
            (path := Path(folder, f"{length}.yaml")).write_text(json.dumps(scenario))
            runs[length] = apart(
                [*COMMAND, "run", str(path), "--no-figures", "--out", tempfile.mkdtemp(dir=folder)]
            )
    for length, run in runs.items():
        yield f"{length} chained stages, CPU s", run["cpu_s"], None
        yield f"{length} chained stages, peak MB", run["peak_mb"], None
    yield "4 × the stages, CPU time", runs[8000]["cpu_s"] / runs[2000]["cpu_s"], 4
    yield "4 × the stages, peak memory", runs[8000]["peak_mb"] / runs[2000]["peak_mb"], 4


def ten_jobs() -> Iterator[Figure]:
    """What any command costs. A loop is the yardstick's CPU time, and each figure is the best of 3."""
    with tempfile.TemporaryDirectory() as folder:
        scenario = write_scenario(Path(folder), "ten", workload(10), {"scheduler": "user-request"}, nodes=4)

        def command(*flags: str) -> dict[str, Any]:
            return apart([*COMMAND, "run", str(scenario), "--out", tempfile.mkdtemp(dir=folder), *flags])

        rounds = [(measure("yardstick"), command("--no-figures"), command()) for _ in range(3)]
    loop, plain, drawn = (min(runs, key=lambda run: run["cpu_s"]) for runs in zip(*rounds, strict=True))
    yield "a command on ten jobs, --no-figures, in loops", plain["cpu_s"] / loop["cpu_s"], 1
    yield "the same, peak MB", plain["peak_mb"], None
    yield "the same with its report and figures, in loops", drawn["cpu_s"] / loop["cpu_s"], None


def commands() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        first, second = (
            apart([*COMMAND, "run", "quickstart", "--out", f"{folder}/{n}"], NUMBA_CACHE_DIR=folder)["wall_s"]
            for n in "12"
        )
    yield from ten_jobs()
    yield "continuum --help, s", min(apart([*COMMAND, "--help"])["wall_s"] for _ in range(3)), 0.5
    yield "quickstart, s", second, 10
    yield "the first quickstart, which compiles, ÷ the second", first / second, 1.5


def demo() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield (
            "make demo, training included, s",
            apart([*COMMAND, "run", "demo", "--workers", "2", "--out", folder])["wall_s"],
            120,
        )
        spent: dict[str, float] = {}
        for file in Path(folder).glob("runs/*/run.json"):
            record = json.loads(file.read_text())
            spent[record["policy"]] = spent.get(record["policy"], 0) + record["cpu_s"]
    yield "demo, c3-match ÷ user-request", spent["matching"] / spent["requests"], 3
    yield "demo, forecast-driven ÷ user-request", spent["forecast"] / spent["requests"], 3


def workers() -> Iterator[Figure]:
    sweep = [
        *COMMAND,
        "run",
        "demo",
        "--no-figures",
        "--set",
        f"seeds={list(range(24))}",
        "--set",
        "baseline=a",
    ]
    sweep += ["--set", "policies={a: {scheduler: user-request}}"]
    with tempfile.TemporaryDirectory() as folder:
        alone, both = (apart([*sweep, "--workers", n, "--out", f"{folder}/{n}"])["wall_s"] for n in "12")
    yield "24 runs on one worker, s", alone, None
    yield "two workers' time ÷ one's", both / alone, round(1 / 1.7, 3)


def series(trace: str | None = None) -> Iterator[Figure]:
    """On the Bitbrains month in `trace`, by default where `source: bitbrains` finds it."""
    source = {"source": "bitbrains"} | ({"path": trace} if trace else {})
    with tempfile.TemporaryDirectory() as folder:
        cache, times = Path(folder, "cache"), {}
        for policy in ("yardstick", "requests", "recent-peak"):
            times[policy] = apart([sys.executable, __file__, "--month", json.dumps([policy, source])], cache)[
                "cpu_s"
            ]
            yield f"the month, {policy}, CPU s", times[policy], None
        yield "user-request ÷ a timeout a sample", times["requests"] / times["yardstick"], 1
        yield "recent-peak ÷ a timeout a sample", times["recent-peak"] / times["yardstick"], 10
        settings = [
            word for key, value in source.items() for word in ("--set", f"workloads.vms.{key}={value}")
        ]
        whole = apart(
            [*COMMAND, "run", "right-sizing", "--workers", "2", "--out", f"{folder}/out", *settings]
        )
    yield "right-sizing on two workers, s", whole["wall_s"], 300


def full_size(tables: str | None = None) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        cache, scenario = Path(folder, "cache"), Path(folder, "full.yaml")
        if tables is None:
            apart(
                [
                    sys.executable,
                    str(Path(__file__).with_name("alibaba_tables.py")),
                    tables := f"{folder}/tables",
                ]
            )
        source = {"source": "alibaba-2020", "path": tables}
        policies = {"requests": {"scheduler": "user-request"}}
        scenario.write_text(
            json.dumps({"pools": {"cloud": source}, "workloads": {"jobs": source}, "policies": policies})
        )
        read = [sys.executable, "-c", f"import sim; sim.read_tasks('alibaba-2020', {tables!r})"]
        imported, loaded = apart(read, cache), apart(read, cache)
        yield "full-size import, s", imported["wall_s"], 180
        yield "full-size import, peak MB", imported["peak_mb"], 6 * 1024
        yield "full-size load from the cache, s", loaded["wall_s"], 10
        replayed = apart([*COMMAND, "run", str(scenario), "--out", f"{folder}/out"], cache)
        yield "full-size replay, CPU s", replayed["cpu_s"], None
        yield "full-size replay, s", replayed["wall_s"], 300
        yield "full-size replay, peak MB", replayed["peak_mb"], 2 * 1024


PARTS: dict[str, Callable[..., Iterator[Figure]]] = {
    part.__name__: part
    for part in (common, overload, overloaded_pis, scale, chain, commands, demo, workers, series, full_size)
}
SCRIPTS = ("report", "hsmm", "envs", "planning", "sacct", "growth", "predicting")


def main(names: list[str]) -> int:
    """`full_size=FOLDER` uses the tables in that folder, such as the real ones."""
    missed = False
    for name, *arguments in (name.split("=") for name in names or [*PARTS, *SCRIPTS]):
        if name in SCRIPTS:
            missed |= bool(subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py")]))
            continue
        if name not in PARTS:
            sys.exit(f"The parts are: {', '.join([*PARTS, *SCRIPTS])}.")
        for what, value, most in PARTS[name](*arguments):
            verdict = "" if most is None else f"at most {most:g}: {'met' if value <= most else 'MISSED'}"
            print(f"{what:52}{value:10,.2f}  {verdict}", flush=True)
            missed |= most is not None and value > most
    return int(missed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(one(*json.loads(sys.argv[2]))))
    elif sys.argv[1:2] == ["--month"]:
        print(json.dumps({"cpu_s": month(*json.loads(sys.argv[2]))}))
    elif sys.argv[1:2] == ["--pis"]:
        print(json.dumps({"cpu_s": crowded_pis(sys.argv[2])}))
    else:
        sys.exit(main(sys.argv[1:]))
