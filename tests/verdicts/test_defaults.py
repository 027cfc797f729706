"""Defaults that must not decide who wins: ties, busy links, idle pools, scaled observations and the ends of ranges."""

import numpy as np
import pandas as pd
import pytest
from worlds import first_jobs, scenario

import sim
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
