"""Defaults that must not decide who wins: ties, busy links, idle pools, scaled observations and the ends of ranges."""

import uuid

import numpy as np
import pandas as pd
import pytest
from worlds import BOX, first_jobs, owner, play, random_tasks, scenario, table

import sim
from sim.model.draws import uniform
from sim.scenario.ranges import parse_range


def test_a_tuning_whose_steps_pass_over_the_end_is_refused(tmp_path):
    tune = {"ranges": {"pools.box.count": {"from": 1, "to": 12, "step": 5}}, "minimize": "makespan_s"}
    with pytest.raises(sim.ContinuumError, match=r"pools\.box\.count.*both its ends.*Set 'to' to 11 or 16"):
        sim.validate(scenario(tmp_path, [{}] * 12, tune=tune))
    with pytest.raises(ValueError, match="Set 'to' to 90 min or 120 min"):
        parse_range({"from": "30 min", "to": "100 min", "step": "0.5 h"})


def test_the_last_step_of_a_tuning_is_its_end_despite_rounding():
    assert parse_range({"from": 0, "to": "7 h", "step": "10 min"}).examples() == ["0 h", "7 h"]


def swept(folder, start, end, step):
    sweep = {"time.warmup": {"from": start, "to": end, "step": step}}
    results = sim.run(scenario(folder, [{"submit_s": 20}], sweep=sweep), folder / "out", figures=False)
    return results.summary["time.warmup"].tolist()


def test_a_sweep_includes_both_ends_or_is_refused(tmp_path):
    assert swept(tmp_path, 0.7, 0.1, -0.2) == [0.7, 0.5, 0.3, 0.1]
    for given, cure in (((1, 12, 5), "11 or 16"), ((12, 1, -5), "2 or -3"), ((1, 2, 5), "1 or 6")):
        with pytest.raises(sim.ContinuumError, match=f"Set 'to' to {cure}"):
            swept(tmp_path, *given)


class TestAgents:
    """A model plays as a scheduler as it does in its environment. Its weights are nearly random."""

    @pytest.fixture(autouse=True)
    def _libraries(self, tmp_path):
        self.contrib = pytest.importorskip("sb3_contrib", reason="needs the extra 'rl'")
        rows = [{"submit_s": 7 * i, "cpu_request": 1 + i % 3} for i in range(26)]
        self.given, self.folder = (
            scenario(tmp_path, rows, {"box": {"count": 6, "cores": 4, "memory": 8}}),
            tmp_path,
        )

    def env(self, **options):
        import gymnasium

        return gymnasium.make("sim.envs:continuum/Placement-v0", scenario=self.given, split="test", **options)

    def normalized(self, env, **options):
        from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

        return VecNormalize(DummyVecEnv([lambda: env]), **options)

    def trained(self, env, algorithm="MaskablePPO", policy="MlpPolicy"):
        model = getattr(self.contrib, algorithm)(policy, env, n_steps=16, batch_size=16, n_epochs=1, seed=0)
        model.learn(16).save(self.folder / "agent.zip")
        return model

    def in_env(self, env, model, scale=lambda seen: seen, remember=True):
        (seen, info), state, over = env.reset(), None, False
        while not over:
            masks = (
                {"action_masks": info["action_mask"]} if isinstance(model, self.contrib.MaskablePPO) else {}
            )
            action, state = model.predict(
                scale(seen), state if remember else None, deterministic=True, **masks
            )
            seen, _, over, _, info = env.step(action)
        return env.unwrapped.simulation.table("jobs")

    def as_scheduler(self, model=None, **keys):
        agent = {"name": "agent", "model": model or str(self.folder / "agent.zip"), **keys}
        settings = {"policies.p.scheduler": agent}
        return first_jobs(sim.run(self.given, self.folder / "out", settings=settings, figures=False))

    @pytest.mark.parametrize(
        "options", [{}, {"observe": lambda it: 9 + np.sin(it.cluster.now * np.arange(4))}]
    )
    def test_one_trained_on_normalized_observations_is_played_on_them_or_refused(self, options):
        model = self.trained(wrapper := self.normalized(self.env(**options)))
        right = self.in_env(self.env(**options), model, wrapper.normalize_obs)
        assert not right.equals(self.in_env(self.env(**options), model))
        pd.testing.assert_frame_equal(self.as_scheduler(model), right)
        if not options:  # `VecNormalize.save` cannot pickle a lambda
            wrapper.save(stats := str(self.folder / "stats.pkl"))
            pd.testing.assert_frame_equal(self.as_scheduler(normalization=stats), right)
        for bare in (None, self.contrib.MaskablePPO.load(self.folder / "agent.zip")):
            with pytest.raises(sim.ContinuumError, match=r"give `normalization: stats\.pkl`"):
                self.as_scheduler(bare)

    def test_one_trained_on_normalized_rewards_needs_no_statistics(self):
        model = self.trained(self.normalized(self.env(), norm_obs=False))
        pd.testing.assert_frame_equal(self.as_scheduler(), self.in_env(self.env(), model))

    def test_one_trained_behind_gymnasiums_normalization_is_refused(self):
        from gymnasium.wrappers import NormalizeObservation

        self.trained(NormalizeObservation(self.env()))
        with pytest.raises(sim.ContinuumError, match="train with the environment's `observe`"):
            self.as_scheduler()

    def test_a_file_that_holds_no_statistics_is_named(self):
        self.trained(self.env())
        with pytest.raises(sim.ContinuumError, match=r"normalization: .*cannot be loaded as the file of Vec"):
            self.as_scheduler(normalization=str(self.folder / "agent.zip"))

    def test_a_recurrent_one_keeps_its_memory_through_a_run(self):
        model = self.trained(self.env(), "RecurrentPPO", "MlpLstmPolicy")
        for weights in model.policy.lstm_actor.parameters():
            weights.data *= 10  # so that its memory sways its choices
        model.save(self.folder / "agent.zip")
        right = self.in_env(self.env(), model)
        assert not right.equals(self.in_env(self.env(), model, remember=False))
        pd.testing.assert_frame_equal(self.as_scheduler(), right)


FROM_KUBERNETES = ["fgd", "best-fit", "dot-product", "gpu-packing", "gpu-clustering", "spread"]
NODE = {"cores": 4, "memory": 16, "gpus": 1}


def devices_taken(folder, rows, pools, scheduler, seed=1):
    return play(folder, rows, pools, scheduler, seeds=seed).jobs["device"].tolist()


@pytest.mark.parametrize(
    "scheduler",
    [*FROM_KUBERNETES, {"name": "best-fit", "paper": True}, {"name": "greedy", "place": "fgd"}],
    ids=str,
)
@pytest.mark.parametrize("gpu", [0, 1])
def test_ties_follow_one_drawn_order_however_the_pools_are_listed(tmp_path, scheduler, gpu):
    """Each job fills one of six equal devices, so every choice is a tie. The second six find them empty again."""
    rows = [{"submit_s": 200 * (i // 6), "cpu_request": 4, "gpu_request": gpu} for i in range(12)]
    names = [f"{pool}/0" for pool in "uvwxyz"]
    for seed, listed in ((1, "uvwxyz"), (2, "zyxwvu")):
        drawn = [names[i] for i in np.argsort(-uniform(seed, "ties", names))]
        assert drawn not in (names, names[::-1])
        assert devices_taken(tmp_path, rows, dict.fromkeys(listed, NODE), scheduler, seed) == 2 * drawn


@pytest.mark.parametrize("seed", range(4))
def test_the_drawn_order_never_outweighs_a_score(tmp_path, seed):
    pools = {"large": NODE | {"count": 5}, "snug": NODE | {"memory": 15.999999}}
    assert devices_taken(tmp_path, [{}], pools, "best-fit", seed) == ["snug/0"]


def test_first_fit_keeps_the_listed_order(tmp_path):
    taken = devices_taken(tmp_path, [{"cpu_request": 4}] * 3, dict.fromkeys("zxy", NODE), "user-request")
    assert taken == ["z/0", "x/0", "y/0"]


def offloaded(folder, scheduler, gap_s=1, **keys):
    """A job takes 100 s where it is. In the cloud it takes 25 s, after 30 s alone on the link."""
    pools = {
        "edge": {"tier": "edge", "cores": 8, "memory": 8},
        "cloud": {"cores": 8, "memory": 8, "speed": 4},
    }
    rows = [{"submit_s": gap_s * i, "duration_request": 100, "input_gb": 30} for i in range(4)]
    links = [{"between": ["edge", "cloud"], "bandwidth": 8 * 2**30}]
    return play(folder, rows, pools, scheduler, {"origin": "edge"}, links=links, **keys).jobs


@pytest.mark.parametrize("gap_s", [1, 0])
def test_forecast_driven_keeps_off_a_link_on_which_it_would_slow_another_job(tmp_path, gap_s):
    """In the cloud, the second job would gain 15 s and cost the first 30 s."""
    jobs = offloaded(tmp_path, "forecast-driven", gap_s)
    assert sorted(jobs["end_s"] - jobs["submit_s"]) == pytest.approx([55, 100, 100, 100])


@pytest.mark.parametrize("gap_s", [1, 0])
def test_c3_match_allows_for_busy_links(tmp_path, gap_s):
    """The second job expects 60 + 25 s in the cloud, and the third 90 + 25 s. That holds within a burst too."""
    jobs = offloaded(tmp_path, "c3-match", gap_s)
    assert sorted(jobs["device"]) == ["cloud/0", "cloud/0", "edge/0", "edge/0"]
    assert sorted(jobs["end_s"] - jobs["submit_s"]) == pytest.approx([85 - gap_s, 85 - gap_s, 100, 100])


def test_edge_first_takes_the_device_that_the_input_reaches_soonest(tmp_path):
    """An input takes 30 s to `near` and 40 s to `far`. The second job would share the first one's link, for 60 s."""
    pools = {"home": BOX, "near": BOX, "far": BOX}
    links = [
        {"between": ["home", to], "bandwidth": gb_s * 8 * 2**30} for to, gb_s in (("near", 4), ("far", 3))
    ]
    workload = {"origin": "home", "pools": ["near", "far"], "input": "120 GB"}
    run = play(tmp_path, [{}, {"submit_s": 1}], pools, "edge-first", workload, links=links)
    assert run.ends == pytest.approx({"a": 30 + 100, "b": 1 + 40 + 100})


def test_the_published_c3_match_swamps_the_link(tmp_path):
    jobs = offloaded(tmp_path, {"name": "c3-match", "busy_links": False}, gap_s=0)
    assert jobs["end_s"].tolist() == pytest.approx([4 * 30 + 25] * 4)


def test_a_link_that_is_not_shared_is_never_busy(tmp_path):
    jobs = offloaded(tmp_path, "c3-match", gap_s=0, network={"sharing": False})
    assert jobs["end_s"].tolist() == pytest.approx([30 + 25] * 4)


def test_only_c3_match_has_the_switch(tmp_path):
    with pytest.raises(sim.ContinuumError, match="no parameter 'busy_links'"):
        offloaded(tmp_path, {"name": "forecast-driven", "busy_links": True})


SCHEDULERS = [
    *(name for name in sim.catalogue().query("kind == 'scheduler'")["name"] if name != "agent"),
    {"name": "best-fit", "paper": True},
    {"name": "c3-match", "capacity": 2},
    {"name": "carbon-aware", "slack_s": 600},
    {"name": "easy-backfill", "correction": "doubling"},
    {"name": "forecast-driven", "migrate": True, "resize": True},
]
WEIGHING = ["smallest-first", "drf", "best-fit", "carbon-aware", "c3-match", "forecast-driven"]
"""These weigh jobs or devices against the rest of the cluster, so a further pool is likeliest to sway them."""
UNUSED = {"count": 3, "cores": 64, "memory": 12, "gpus": 8, "speed": 3, "carbon": "other"}


def signal(folder, values, step_s):
    path = folder / f"{step_s}.csv"
    pd.DataFrame({"time_s": step_s * np.arange(len(values)), "value": values}).to_csv(path, index=False)
    return {"source": "table", "path": str(path), "repeat": True}


def crowded(folder, seed, schedulers):
    """These schedulers, on a workload that queues for the pools `a` and `b`."""
    rng, rows = np.random.default_rng(seed), random_tasks(seed, 40)
    for row, work_s in zip(rows, rng.uniform(20, 600, len(rows)), strict=True):
        row |= {"duration_s": work_s, "duration_request": work_s * rng.uniform(0.5, 2), "deadline_s": 3000}
        row |= {"user": f"u{int(row['job'][1:]) % 3}", "input_gb": 0}
    box = {"count": 2, "cores": 16, "memory": 24, "gpus": 2}
    pools = {"a": box | {"carbon": "grid"}, "b": box | {"cores": 12, "gpus": 4, "speed": 0.5, "carbon": 200}}
    return scenario(folder, rows, pools, workload={"pools": ["a", "b"]}, seeds=seed) | {
        "signals": {"grid": signal(folder, [400, 100, 300], 500), "other": signal(folder, [900, 10], 70)},
        "recordings": {"o": owner(folder, [(1, 1)] * 6 + [(3, 2)] * 6)},
        "policies": {str(each): {"scheduler": each} for each in schedulers},
    }


def jobs_by_scheduler(given, folder):
    results = sim.run(given, folder / uuid.uuid4().hex, figures=False)
    return {it.policy: results.table(it.run).query("workload == 'w'") for it in results.summary.itertuples()}


def assert_unchanged(alone, given, folder):
    for name, jobs in jobs_by_scheduler(given, folder).items():
        assert alone[name]["wait_s"].max() > 100, "without a queue, the order would not matter"
        pd.testing.assert_frame_equal(
            jobs, alone[name], check_dtype=False, check_categorical=False, rtol=1e-9, obj=name
        )


@pytest.mark.parametrize(
    ("seed", "schedulers"),
    [
        pytest.param(1, WEIGHING, id="weighing"),
        pytest.param(
            1, [it for it in SCHEDULERS if it not in WEIGHING], id="others", marks=pytest.mark.release
        ),
        pytest.param(2, SCHEDULERS, id="all", marks=pytest.mark.thorough),
    ],
)
def test_a_pool_that_a_workload_may_not_use_changes_nothing_for_it(tmp_path, seed, schedulers):
    alone = jobs_by_scheduler(given := crowded(tmp_path, seed, schedulers), tmp_path)
    restless = UNUSED | {"tier": "edge", "owner_load": "o", "churn": {"up": 200, "down": 50}}
    assert_unchanged(alone, given | {"pools": {"u": restless} | given["pools"]}, tmp_path)
    given["pools"]["u"] = UNUSED
    given["workloads"]["later"] = table(tmp_path, [{"submit_s": 30_000}]) | {"pools": ["u"]}
    assert_unchanged(alone, given, tmp_path)


def test_workloads_that_share_a_pool_are_ranked_on_one_scale(tmp_path):
    """The job of 3 cores is the smaller, though it takes 3/4 of its own pools and the other 4/104 of its."""
    pools = {"small": {"cores": 4, "memory": 100}, "other": {"count": 100, "cores": 1, "memory": 1}}
    given = scenario(tmp_path, [{"job": "four", "cpu_request": 4}], pools, "smallest-first")
    given["workloads"]["confined"] = table(tmp_path, [{"job": "three", "cpu_request": 3}]) | {
        "pools": ["small"]
    }
    jobs = first_jobs(sim.run(given, tmp_path / "out", figures=False))
    assert jobs.set_index("job")["start_s"].to_dict() == {"three": 0, "four": 100}
