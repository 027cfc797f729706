"""A Stable-Baselines3 model as a scheduler."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from worlds import first_jobs, scenario

import sim

sb3_contrib = pytest.importorskip("sb3_contrib", reason="needs the extra 'rl'")
import gymnasium  # noqa: E402
from stable_baselines3 import PPO  # noqa: E402

from sim.envs import JOB_FEATURES, Agent  # noqa: E402

ROWS = [{"submit_s": 7 * i, "cpu_request": 1 + i % 3, "memory_peak": 0.7} for i in range(26)]


@pytest.fixture
def given(tmp_path):
    return scenario(tmp_path, ROWS, {"box": {"count": 6, "cores": 4, "memory": 8}})


def make(given, kind="Placement", **options):
    return gymnasium.make(f"sim.envs:continuum/{kind}-v0", scenario=given, split="test", **options)


def untrained(env, seed=0, algorithm=sb3_contrib.MaskablePPO):
    """Random weights, which choose as capriciously as a test needs."""
    return algorithm("MlpPolicy", env, n_steps=8, batch_size=8, n_epochs=1, seed=seed)


def jobs_in(env, model):
    observation, over = env.reset()[0], False
    while not over:
        masks = {} if isinstance(model, PPO) else {"action_masks": env.unwrapped.action_masks()}
        observation, _, over, _, _ = env.step(model.predict(observation, deterministic=True, **masks)[0])
    return env.unwrapped.simulation.table("jobs")


def run(given, folder, scheduler, **keys):
    return sim.run(given, folder / "out", settings={"policies.p.scheduler": scheduler}, figures=False, **keys)


@pytest.mark.parametrize(
    ("kind", "options", "algorithm"),
    [
        ("Placement", {"candidates": 3, "wait_s": 33, "max_waits": 2}, sb3_contrib.MaskablePPO),
        ("Placement", {"observe": lambda question: np.sin(question.cluster.now * np.arange(4))}, PPO),
        ("Sizing", {"shares": [1, 0.3, 0.6]}, sb3_contrib.MaskablePPO),
    ],
)
def test_a_saved_model_remembers_its_environment(kind, options, algorithm, given, tmp_path):
    model = untrained(env := make(given, kind, **options), algorithm=algorithm).learn(8)
    model.save(tmp_path / "agent")
    played = jobs_in(env, model)
    for agent in (Agent(model), Agent(tmp_path / "agent")):
        pd.testing.assert_frame_equal(first_jobs(run(given, tmp_path, agent)), played, check_exact=True)
    assert not played.equals(first_jobs(run(given, tmp_path, "user-request")))


def test_a_retrained_agent_is_run_again_and_a_moved_one_is_not(given, tmp_path):
    env, named = make(given), {"name": "sim.envs:Agent", "model": str(tmp_path / "a.zip")}
    untrained(env).save(tmp_path / "a.zip")
    before = first_jobs(run(given, tmp_path, named))
    (tmp_path / "a.zip").rename(tmp_path / "b.zip")
    named["model"] = str(tmp_path / "b.zip")
    assert run(given, tmp_path, named).reused == 1
    untrained(env, seed=1).save(tmp_path / "b.zip")
    assert not (after := run(given, tmp_path, named)).reused and not first_jobs(after).equals(before)


@pytest.mark.release
def test_an_agent_in_yaml_joins_a_sweep_on_workers(given, tmp_path):
    given["policies"]["mine"] = {"scheduler": {"name": "agent", "model": "agent.zip"}}
    (file := tmp_path / "study.yaml").write_text(
        yaml.safe_dump(given | {"sweep": {"pools.box.count": [6, 40]}})
    )
    model = untrained(env := make(file, policy="mine"))  # the scenario names a file that is not there yet
    model.save(tmp_path / "agent.zip")
    results = sim.run(file, tmp_path / "out", workers=2, figures=False)
    mine = results.summary.query("policy == 'mine'")
    assert mine["jobs_completed"].tolist() == [26, 26]
    pd.testing.assert_frame_equal(results.table(mine["run"].iloc[0]), jobs_in(env, model))


def test_an_agent_trained_without_a_predictor_is_shown_no_predictions(given, tmp_path):
    def act(observation, mask):
        assert observation[JOB_FEATURES.index("memory_predicted")] == 1
        return 0

    agent = Agent(act, make(given))
    given["policies"]["p"]["predictor"] = "oracle"
    assert run(given, tmp_path, agent).summary["jobs_completed"][0] == 26


def test_what_cannot_be_played_is_named(given, tmp_path):
    (tmp_path / "text.zip").write_text("hello")
    PPO("MlpPolicy", "CartPole-v1").save(tmp_path / "pole.zip")
    files = {
        "none.zip": "cannot be read",
        "text.zip": "cannot be loaded",
        "pole.zip": "actions are not those",
    }
    for file, message in files.items():
        with pytest.raises(sim.ContinuumError, match=f"scheduler.model: .*{message}"):
            run(given, tmp_path, {"name": "sim.envs:Agent", "model": str(tmp_path / file)})
    with pytest.raises(sim.ContinuumError, match="with its `env`"):
        Agent(lambda observation, mask: 0)
    with pytest.raises(sim.ContinuumError, match="from 0 to 8, but this is 9"):
        run(given, tmp_path, Agent(lambda observation, mask: 9, make(given)))
    predicted = make(given, policy="p", settings={"policies.p.predictor": "history"})
    with pytest.raises(sim.ContinuumError, match="trained with a predictor, but its policy has none"):
        run(given, tmp_path, Agent(lambda observation, mask: 0, predicted))


@pytest.mark.release
def test_an_agent_passes_the_checks_of_a_scheduler(given):
    assert len(sim.check(Agent(untrained(make(given))))) >= 3


@pytest.mark.thorough
def test_the_example(tmp_path):
    script = Path(__file__).parents[2] / "examples/train_agent.py"
    subprocess.run([sys.executable, script, "--steps", "1", "--out", tmp_path], check=True)
    assert sim.Results(tmp_path).summary["policy"].value_counts()["agent"] == 10
