"""The Gymnasium environments, against whole runs of the same scenarios and against cases worked out by hand."""

import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from worlds import first_jobs, owner, random_tasks, random_world, scenario, series

import sim

gymnasium = pytest.importorskip("gymnasium", reason="needs the extra 'rl'")
from gymnasium.utils.env_checker import check_env  # noqa: E402

from sim.envs import CANDIDATE_FEATURES, JOB_FEATURES, Agent  # noqa: E402
from sim.envs.rewards import Payments, weights_of  # noqa: E402
from sim.envs.tallies import are_final  # noqa: E402

GOLDEN = Path(__file__).parents[1] / "golden"
BOTH = pytest.mark.parametrize("kind", ["Placement", "Sizing"])
SHORT = {"time.warmup": 20, "time.measure": 60}
TALLIED = [
    *("completion_mean_s", "wait_mean_s", "deadline_miss_share", "killed_share"),
    *(
        f"{r}_{it}"
        for r in ("cpu", "memory", "gpu")
        for it in ("fit", "over_allocated_h", "under_allocated_h")
    ),
]


def make(kind, given="offloading", **options):
    defaults = {"settings": SHORT} if given == "offloading" else {"split": "test"}
    return gymnasium.make(f"sim.envs:continuum/{kind}-v0", scenario=given, **defaults | options).unwrapped


def first(observation, mask):
    return 0 if len(observation) > len(JOB_FEATURES) else [0, 0, 0]


def erratic(observation, mask):
    """Any action, masked ones too. The least change in an observation changes it."""
    lots = np.random.default_rng(zlib.crc32(observation.tobytes() + mask.tobytes()))
    return lots.integers(len(mask)) if len(observation) > len(JOB_FEATURES) else lots.integers(12, size=3)


def episode(env, agent=first, **reset):
    """Its rewards and observations."""
    seen, rewards, over = [env.reset(**reset)[0]], [], False
    while not over:
        assert seen[-1] in env.observation_space
        observation, reward, over, truncated, _ = env.step(agent(seen[-1], env.action_masks()))
        assert not truncated
        seen.append(observation)
        rewards.append(reward)
    return rewards, np.array(seen)


def rough(folder, seed, **keys):
    """Gangs of unlike tasks, cards, owners, lost devices and kills, on too few devices."""
    return scenario(folder, random_tasks(seed, 80), **random_world(folder, seed) | keys)


def run_with(scheduler, given, folder, **models):
    settings = {"policies": {"p": {"scheduler": scheduler, **models}}, "baseline": None}
    return sim.run(given, folder / "out", settings=settings, figures=False)


def feature(observation, name, candidate=None):
    if candidate is None:
        return observation[..., JOB_FEATURES.index(name)]
    return observation[
        ..., len(JOB_FEATURES) + candidate * len(CANDIDATE_FEATURES) + CANDIDATE_FEATURES.index(name)
    ]


@BOTH
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("split", ["train", "test"])
def test_gymnasiums_checker_has_no_complaint(kind, split):
    check_env(make(kind, split=split))


@BOTH
def test_both_vector_wrappers_give_the_same_episodes(kind):
    played = []
    for mode in ("sync", "async"):
        name = f"sim.envs:continuum/{kind}-v0"
        envs = gymnasium.make_vec(name, 2, mode, scenario="offloading", settings=SHORT)
        envs.reset(seed=3)
        steps = [envs.step(np.zeros(envs.action_space.shape, int)) for _ in range(150)]
        assert (np.array(envs.call("action_masks")) == steps[-1][4]["action_mask"]).all()
        assert np.sum([step[2] for step in steps]) >= 2, "they were reset on the way"
        played.append([np.array([step[part] for step in steps]) for part in range(3)])
        envs.close()
    assert all(map(np.array_equal, *played))


@pytest.mark.parametrize("world", [0, 1, "overload", "workflows", "moving"])
def test_the_first_choice_is_user_request(world, tmp_path):
    given = rough(tmp_path, world) if world in (0, 1) else GOLDEN / f"{world}.yaml"
    results = run_with("user-request", given, tmp_path)
    run = results.runs.iloc[0]
    for kind in ("Placement", "Sizing"):
        episode(env := make(kind, given), options={"seed": int(run["seed"]), "window_s": run["window_s"]})
        pd.testing.assert_frame_equal(env.simulation.table("jobs"), first_jobs(results), check_exact=True)
    assert world in ("workflows", "moving") or first_jobs(results)["wait_s"].max() > 0


@BOTH
def test_an_agent_behaves_as_a_scheduler_as_it_does_in_the_environment(kind, tmp_path):
    models = {"predictor": "history", "forecaster": "moving-average"}
    given = rough(tmp_path, 1, policy={"scheduler": "fifo", **models}, time={"train": 0.3})
    given["recordings"]["o"]["split"] = 0.2
    env = make(kind, given, policy="p", **({"candidates": 3} if kind == "Placement" else {}))
    episode(env, erratic)
    results = run_with(Agent(erratic, env), given, tmp_path, **models)
    pd.testing.assert_frame_equal(env.simulation.table("jobs"), first_jobs(results), check_exact=True)
    assert results.summary["memory_kills"][0] > 0


@BOTH
@pytest.mark.parametrize(
    ("keys", "exact"),
    [
        ({"retries": 0}, True),
        ({"time": {"warmup": 100, "measure": 700}}, False),
        ({"time": {"warmup": 200, "measure": 400, "drain": 20}}, False),
    ],
    ids=["failures", "window", "unfinished"],
)
def test_each_reward_adds_up_to_its_metric(kind, keys, exact, tmp_path):
    payments, sums = {}, dict.fromkeys([*TALLIED, "energy_kwh", "completion_p99_s"], 0.0)

    def pay_each(simulation, over):
        for name in sums:
            if name not in payments:
                payments[name] = Payments(weights_of(name), simulation)
            sums[name] += payments[name](simulation, over)
        return 0.0

    episode(env := make(kind, rough(tmp_path, 1, **keys), reward=pay_each), erratic)
    metrics = env.simulation.metrics()
    assert sums == pytest.approx({name: metrics[name] * (1 if "fit" in name else -1) for name in sums})
    assert are_final(env.simulation._engine) == exact
    assert metrics["memory_kills"] > 0 and (metrics["jobs_unfinished"] > 0) == (
        "drain" in keys.get("time", "")
    )
    assert metrics["jobs_failed"] or "retries" not in keys


@pytest.mark.parametrize("world", ["workflows", "moving", "overload"])
@pytest.mark.filterwarnings("ignore:This episode has no")
def test_weighted_rewards_add_up_with_workflows_services_and_starved_jobs(world):
    weights = {"completion_mean_s": 1, "wait_mean_s": 0.5, "memory_fit": 100}
    rewards, _ = episode(env := make("Placement", GOLDEN / f"{world}.yaml", reward=weights), erratic, seed=0)
    metrics = pd.Series(env.simulation.metrics()).fillna(0)  # a service has no completion time
    wanted = 100 * metrics["memory_fit"] - metrics["completion_mean_s"] - metrics["wait_mean_s"] / 2
    assert sum(rewards) == pytest.approx(wanted)


def test_completion_is_paid_as_time_passes(tmp_path):
    """Both run for 100 s. Until the second comes at 30 s there is one job, and then there are 70 + 100 s more."""
    rewards, _ = episode(make("Placement", scenario(tmp_path, [{}, {"submit_s": 30}])))
    assert rewards == pytest.approx([-30 / 2, -170 / 2])


def test_an_episode_without_the_metric_says_so(tmp_path):
    with pytest.warns(UserWarning, match="no deadline_miss_share"):
        assert episode(make("Placement", scenario(tmp_path, [{}]), reward="deadline_miss_share"))[0] == [0]


def waits(observation, mask):
    return len(mask) - 1


def test_a_job_waits_only_so_often(tmp_path):
    env = make("Placement", scenario(tmp_path, [{}, {"submit_s": 3}]), wait_s=7, max_waits=4)
    rewards, _ = episode(env, waits)
    assert env.simulation.table()["start_s"].tolist() == [28, 31]
    assert len(rewards) == 10 and sum(rewards) == pytest.approx(-128)


@pytest.mark.parametrize("drain", [0, "20 min"])
@pytest.mark.parametrize("reward", ["completion_mean_s", "wait_mean_s", "deadline_miss_share"])
def test_always_waiting_gains_nothing(reward, drain):
    env = make("Placement", reward=reward, settings={"time.measure": 200, "time.drain": drain})
    assert sum(episode(env, waits, seed=0)[0]) < sum(episode(env, seed=0)[0])


def test_a_masked_action_counts_as_the_first(tmp_path):
    env = make("Placement", scenario(tmp_path, [{}], {"box": {"count": 2, "cores": 4, "memory": 4}}))
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 0, 0, 0, 0, 0, 0, 1]
    for action in (-1, 9, 0.5, None, [0, 1]):
        with pytest.raises(sim.ContinuumError, match="from 0 to 8"):
            env.step(action)
    assert env.step(5)[4]["masked"] and env.simulation.table()["device"][0] == "box/0"
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    assert not env.step(np.array(1))[4]["masked"] and env.simulation.table()["device"][0] == "box/1"


def test_every_pool_has_candidates_in_a_large_cluster(tmp_path):
    pools = {name: {"count": 300, "cores": 4, "memory": 4} for name in "abc"}
    env = make("Placement", scenario(tmp_path, [{"instances": 6}, {}], pools), candidates=5)
    env.reset()
    assert env.question.candidates.tolist() == [0, 1, 2, 300, 600]
    observation = env.step(4)[0]
    # The gang has filled 600 and half of 601, which is now the fullest of its pool that has room.
    assert env.simulation.cluster.free[600:603, 0].tolist() == [0, 2, 4]
    assert observation.shape == (len(JOB_FEATURES) + 5 * len(CANDIDATE_FEATURES),)
    env = make("Placement", scenario(tmp_path, [{"instances": 6}, {}], pools), candidates=7)
    env.reset()
    env.step(env.question.candidates.tolist().index(600))
    assert env.question.candidates.tolist() == [0, 1, 2, 300, 301, 601, 602]


def test_a_kill_masks_the_sizes_that_would_be_killed_again(tmp_path):
    rows = [{"memory_request": 10, "memory_peak": 4.5, "cpu_request": 2, "cpu_use": 0.5}]
    env = make("Sizing", scenario(tmp_path, rows, enforcement="strict"), shares=[1, 0.25, 0.5, 0.75])
    assert env.reset()[1]["action_mask"].tolist() == [1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0]
    assert env.step([2, 1, 0])[4]["action_mask"][4:8].tolist() == [1, 0, 0, 1]  # at least 1.2 × 4.5 GB
    assert env.step([1, 3, 0])[2]
    assert env.simulation.table("segments")[["cpu", "memory"]].to_numpy().tolist() == [[1, 2.5], [0.5, 7.5]]


def test_an_observation_by_hand(tmp_path):
    pools = {
        "near": {"cores": 4, "memory": 8, "speed": 0.5, "owner_load": "o"},
        "far": {"cores": 8, "memory": 32, "speed": 2},
    }
    given = scenario(
        tmp_path,
        [{"cpu_request": 2, "deadline_s": 120, "input_gb": 1, "duration_request": 60}],
        pools,
        workload={"origin": "near"},
        links=[{"between": ["near", "far"], "bandwidth": 2**30, "latency": 1}],
        recordings={"o": owner(tmp_path, [(1, 2)] * 4)},
    )
    seen = make("Placement", given).reset()[0]
    job = {
        "cpu": np.log(3),
        "duration_s": np.log(61) / 2,
        "slack_s": np.log(11),
        "cluster_memory_free": 38 / 40,
    }
    assert {name: feature(seen, name) for name in job} == pytest.approx(job)
    devices = {
        "offered": [1, 1, 0],
        "speed": [np.log(1.5), np.log(3), 0],
        "transfer_s": [0, np.log(10) / 2, 0],
        "memory_free": [0.75, 1, 0],
        "cpu_use": [0.25, 0, 0],
        "owner_cpu": [0.25, 0, 0],
    }
    for name, wanted in devices.items():
        assert [feature(seen, name, i) for i in range(3)] == pytest.approx(wanted), name


@BOTH
def test_no_observation_shows_true_use_or_the_future(kind, tmp_path):
    """From 400 s on, jobs use and take other amounts, and after the first of them other jobs come."""
    rows, world = random_tasks(0, 80), random_world(tmp_path, 0)
    policy, cut = (
        {"scheduler": "fifo", "predictor": "history"},
        min(row["submit_s"] for row in rows if row["submit_s"] >= 400),
    )
    truth = {"duration_s": 777, "cpu_use": 0.1, "memory_peak": 0.1, "memory_use": 0.1, "gpu_use": 0}
    other = [row | truth if row["submit_s"] >= cut else row for row in rows]
    other = [row | {"cpu_request": 2} if row["submit_s"] > cut else row for row in other]
    shown = []
    for tasks in (rows, other):
        env, times = make(kind, scenario(tmp_path, tasks, policy=policy, **world), policy="p"), []
        _, seen = episode(
            env,
            lambda *both, env=env, times=times: (times.append(env.simulation.cluster.now), first(*both))[1],
        )
        shown.append((seen[: np.searchsorted(times, cut, "right")], seen[-20:]))
    assert len(shown[0][0]) > 20 and np.array_equal(shown[0][0], shown[1][0])
    assert not np.array_equal(shown[0][1], shown[1][1])


@BOTH
def test_a_seed_gives_the_same_episodes_whatever_came_before(kind):
    used, fresh = (make(kind, policy="forecast-driven") for _ in range(2))
    other = episode(used, erratic, seed=8)
    for reset in ({"seed": 7}, {}):
        (rewards, seen), again = episode(used, erratic, **reset), episode(fresh, erratic, **reset)
        assert rewards == again[0] != other[0] and np.array_equal(seen, again[1])


def test_tests_take_the_scenarios_runs_in_turn_and_training_never_does():
    env = make("Placement", split="test", settings=SHORT | {"seeds": [4, 5], "windows": [0, 60]})
    runs = [
        (info["seed"], info["window_s"])
        for info in (env.reset(seed=seed)[1] for seed in (0, None, None, None))
    ]
    assert sorted(runs) == [(4, 0), (4, 60), (5, 0), (5, 60)]
    drawn = make("Placement").reset(seed=0)[1]["seed"]
    env = make("Placement", settings=SHORT | {"seeds": drawn})
    assert env.reset(seed=0)[1]["seed"] != drawn
    with pytest.raises(sim.ContinuumError, match="kept for tests"):
        env.reset(options={"seed": drawn})


@pytest.mark.parametrize("train", [0.4, "800 s"])
@pytest.mark.parametrize("load", [{}, {"load": 0.3}])
def test_training_replays_only_the_training_parts(train, load, tmp_path):
    """Of 200 jobs, 80 are for training: 40 to fit models on, and 40 for episodes. The owner takes 1 core there."""
    rows = [{"submit_s": 10 * i, "duration_s": 5, "user": str(i)} for i in range(200)]
    recordings = {"o": owner(tmp_path, [(1, 0)] * 50 + [(3, 0)] * 50) | {"split": 0.5}}
    policy = {"scheduler": "fifo", "predictor": "history", "forecaster": "last-value"}
    pools, time = {"box": {"cores": 4, "memory": 4, "owner_load": "o"}}, {"train": train, "measure": 100}
    given = scenario(tmp_path, rows, pools, policy, load, time=time, recordings=recordings)
    sim.run(given, tmp_path / "out", figures=False)  # which caches the forecasts of the test part
    for split, users, cores in (("train", range(40, 80), 1), ("test", range(80, 200), 3)):
        env, met, windows = make("Placement", given, split=split, policy="p"), set(), set()
        for seed in range(4):
            _, seen = episode(
                env, lambda *_, env=env, met=met: met.add(int(env.question.job.user)) or 0, seed=seed
            )
            windows.add(env.simulation._setup.window.offset_s)
            assert (feature(seen, "owner_cpu", 0) == cores / 4).all()
        assert met <= set(users) and len(windows) == (4 if split == "train" and not load else 1)
        assert len(env.simulation._inputs["trace w"].tasks) == users.stop


@pytest.mark.filterwarnings("error")
def test_training_on_the_tests_signal_is_warned_of(tmp_path):
    (file := tmp_path / "grid.csv").write_text("time_s,value\n0,100\n3600,300\n7200,200\n")
    given = scenario(
        tmp_path,
        None,
        {"box": {"cores": 4, "memory": 4, "carbon": "grid"}},
        workload={"source": "edge-tasks", "rate": "1 / min"},
        signals={"grid": {"source": "table", "path": str(file)}},
        time={"measure": 600},
    )
    with pytest.warns(UserWarning, match="signals.grid has no training part"):
        make("Placement", given, split="train")
    make("Placement", given, split="test")
    make("Placement", given, split="train", settings={"windows": 3600})
    make("Placement", given | {"signals": {"grid": {"source": "daily", "mean": 250}}}, split="train")


def test_a_service_ends_with_the_training_part(tmp_path):
    use = series(tmp_path, {"a": [(time, 1 if time < 2000 else 3, 1) for time in range(0, 4000, 100)]})
    rows, workload = [{"duration_s": 4000, "cpu_request": 4}], use | {"service": True}
    env = make("Sizing", scenario(tmp_path, rows, workload=workload, time={"train": 0.5}), split="train")
    episode(env)
    assert env.simulation.table()["end_s"][0] == 1000
    assert env.simulation.metrics()["cpu_fit"] == pytest.approx(0.25)


def test_a_generated_trace_follows_the_seed_as_in_a_run(tmp_path):
    workload = {"source": "synthetic-alibaba", "days": 1, "rate": "2 / h"}
    given = scenario(
        tmp_path, None, {"gpus": {"preset": "alibaba-2020", "count": 8}}, workload=workload, seeds=6
    )
    episode(env := make("Placement", given))
    pd.testing.assert_frame_equal(env.simulation.table(), first_jobs(sim.run(given, tmp_path, figures=False)))
    assert make("Placement", given, split="train").reset()


def test_ones_own_observation_and_reward(tmp_path):
    def observe(question):
        return np.array([question.cluster.now, len(question.candidates)])

    given = scenario(tmp_path, [{}, {"submit_s": 30}])
    env = make(
        "Placement", given, observe=observe, reward=lambda simulation, over: simulation.cluster.now + over
    )
    rewards, seen = episode(env, lambda *_: 0)
    assert rewards == [30, 131] and seen[:2].tolist() == [[0, 1], [30, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reward": "completion_mean"}, "Did you mean 'completion_mean_s'"),
        ({"reward": {"killed_share": -1}}, "The metric gives the sign"),
        ({"reward": 3}, "A reward is"),
        ({"candidate": 3}, "Did you mean 'candidates'"),
        ({"candidates": 0}, "from 1 up"),
        ({"wait_s": 0}, "number of seconds"),
        ({"split": "val"}, "Choose from: test, train"),
        ({"split": "train"}, "workloads.w has no training part"),
        ({"policy": "q"}, "no policy 'q'"),
        ({"observe": lambda question: {}}, "observation_space"),
        ({"settings": {"pools.box.cores": 0.5}}, "nothing to decide"),
    ],
)
def test_bad_options_are_named(options, message, tmp_path):
    with pytest.raises(sim.ContinuumError, match=message):
        make("Placement", scenario(tmp_path, [{}]), **options).reset()


def test_without_the_extra():
    code = "import sys; sys.modules['gymnasium'] = None; import sim; sim.Simulation; print('ok'); import sim.envs"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "ok\n" and "sim.envs needs the extra 'rl'" in done.stderr
