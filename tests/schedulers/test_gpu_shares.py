"""GPU memory as a series, and shares of a GPU that follow it."""

import tarfile

import pandas as pd
import pytest
from pytest import approx
from worlds import play

import sim

POD = {"gpu_request": 1, "cpu_request": 0, "memory_request": 0, "duration_s": 20_000}
POLICIES = ["right-size", {"name": "forecast-driven", "resize": True, "migrate": True}]


def pods(folder, by_job, **keys):
    """The workload keys for these series, each a list of (time, GPU time, GB of GPU memory)."""
    rows = [(job, *sample) for job, samples in by_job.items() for sample in samples]
    pd.DataFrame(rows, columns=["job", "time_s", "gpu", "gpu_memory"]).to_csv(folder / "use.csv", index=False)
    return {"usage": str(folder / "use.csv"), "monitor": 60} | keys


def gpus(count, each=1):
    return {"g": {"count": count, "cores": 4, "memory": 4, "gpus": each, "gpu_memory": 40}}


@pytest.mark.parametrize(("enforcement", "killed_s"), [("borrow", 200), ("strict", 100)])
def test_a_job_is_killed_when_its_gpu_memory_outgrows_what_there_is(tmp_path, enforcement, killed_s):
    # Half the GPU is 20 GB. Beside b's 15 GB, a can borrow up to 25.
    use = pods(tmp_path, {"a": [(0, 0.1, 10), (100, 0.1, 24), (200, 0.1, 26)], "b": [(0, 0.1, 15)]})
    rows = [POD | {"gpu_request": 0.5, "duration_s": 300}] * 2
    run = play(tmp_path, rows, gpus(1), workload=use, enforcement=enforcement)
    assert run.table("segments").query("ended_by == 'killed'")[["job", "end_s"]].values.tolist() == [
        ["a", killed_s]
    ]


def test_monitoring_shows_each_steps_peak(tmp_path):
    seen = []

    class Watching(sim.Greedy):
        monitors_jobs, period_s = True, 120

        def revise(self, queue, cluster):
            if cluster.now == 120:
                seen.append(cluster.job_use([cluster.running()[0].job], 2)[0, :, 2:].tolist())
            return ()

    use = pods(tmp_path, {"a": [(0, 0.2, 10), (90, 0.6, 30), (100, 0.6, 5)]})
    play(tmp_path, [POD | {"duration_s": 200}], gpus(1), Watching, use)
    assert seen[0] == [approx([0.2, 10]), approx([0.4, 30])]


@pytest.mark.parametrize("scheduler", POLICIES)
@pytest.mark.parametrize("pool", [gpus(2), gpus(1, 2)])
def test_whole_gpus_shrink_and_move_together_for_a_job_that_waits(tmp_path, scheduler, pool):
    use = pods(tmp_path, {job: [(0, 0.1, 12)] for job in "abc"})
    run = play(tmp_path, [POD] * 3, pool, {"scheduler": scheduler, "forecaster": "last-value"}, use)
    assert run.jobs.loc["c", "start_s"] <= 120
    assert run.summary["memory_kills"] == 0
    assert run.table("segments").sort_values("start_s")["gpu"].iloc[-1] == approx(12 / 40, rel=0.05)


@pytest.mark.parametrize("scheduler", POLICIES)
def test_jobs_that_have_peaked_high_are_not_put_together(tmp_path, scheduler):
    use = pods(tmp_path, {job: [(0, 0.1, 30), (600, 0.1, 15), (15_000, 0.1, 30)] for job in "ab"})
    run = play(tmp_path, [POD] * 2, gpus(2), {"scheduler": scheduler, "forecaster": "last-value"}, use)
    assert run.summary[["migrations", "memory_kills"]].tolist() == [0, 0]


@pytest.mark.parametrize("scheduler", POLICIES)
def test_a_job_of_several_gpus_keeps_them(tmp_path, scheduler):
    use = pods(tmp_path, {"a": [(0, 0.1, 1)]})
    rows, policy = (
        [POD | {"gpu_request": 2, "duration_s": 600}],
        {"scheduler": scheduler, "forecaster": "last-value"},
    )
    assert set(play(tmp_path, rows, gpus(1, 2), policy, use).table("segments")["gpu"]) == {2}


def test_the_published_tables_read_as_the_joined_one(tmp_path):
    joined = pd.DataFrame(
        {"pod": list("xxxyy"), "time_s": [0, 57, 114, 57, 171], "gpu": [0.5, 0.25, 0, 1, 0]}
    )
    joined["gpu_memory_gb"] = [20, 30, 20, 8, 8]
    joined.to_csv(tmp_path / "pods.csv", index=False)
    (folder := tmp_path / "published").mkdir()
    for name, value in (
        ("duty_cycle", 100 * joined["gpu"]),
        ("memory_used_bytes", 2**30 * joined["gpu_memory_gb"]),
    ):
        rows = pd.DataFrame(
            {"timestamp_anon": joined["time_s"] + 1e4, "value": value, "container_ip": joined["pod"]}
        )
        pd.concat([rows[::-1], rows[:1].assign(container_ip="NULL")]).to_csv(tmp_path / "t.csv", index=False)
        with tarfile.open(folder / f"pod_gpu_{name}_anon.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "t.csv", f"pod_gpu_{name}_anon.csv")
    columns = ["job", "duration_s", "gpu_request", "gpu_use", "gpu_memory_peak"]
    for path in (tmp_path / "pods.csv", folder):
        tasks = sim.read_tasks("alibaba-genai-pods", path)
        assert tasks[columns].values.tolist() == [["x", 114, 1, 0.375, 30], ["y", 114, 1, 1, 8]]


def test_one_published_table_alone_is_refused(tmp_path):
    (tmp_path / "pod_gpu_duty_cycle_anon.csv").write_text("timestamp_anon,value,container_ip\n0,1,x\n")
    with pytest.raises(sim.ContinuumError, match="needs both"):
        sim.read_tasks("alibaba-genai-pods", tmp_path)


def test_the_real_pods_have_the_published_means(real):
    tasks = sim.read_tasks("alibaba-genai-pods", real("alibaba-genai"))
    assert len(tasks) == 72 and tasks["gpu_memory_peak"].max() < 47.31
    assert tasks["gpu_use"] @ tasks["duration_s"] / tasks["duration_s"].sum() == approx(0.07, abs=0.01)
