"""Train MaskablePPO to place tasks, and compare it with other policies on seeds that it has never met.

    python examples/train_agent.py [--steps N] [--seed N] [--out FOLDER]

It needs the extra `rl`. docs/agents.md has the results.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import gymnasium
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import sim
from sim.envs import CANDIDATE_FEATURES, JOB_FEATURES, Agent

SCENARIO, ENVIRONMENTS = "offloading", 16
SHOWN = ["completion_mean_s", "completion_p99_s", "deadline_miss_share"]


class SoonestEnd(sim.Greedy):
    """The simplest rule that could work: the device on which a task of the scenario's median 30 s would end first."""

    def score(self, job, size, devices, cluster):
        return -(cluster.transfer_s(job.inputs) + 30 / cluster.speed)[devices]


class StayLocal(sim.Greedy):
    """Another: the fastest device at the task's own site or, if those are full, the fastest of all."""

    def score(self, job, size, devices, cluster):
        return (cluster.speed + 100 * (cluster.site == cluster.user(job).site))[devices]


class Networks(nn.Module):
    """One small network scores each candidate, so what it learns of one holds for all. Another values the state."""

    latent_dim_pi = latent_dim_vf = 64

    def __init__(self, features: int):
        super().__init__()
        each = len(JOB_FEATURES) + len(CANDIDATE_FEATURES)
        self.score = nn.Sequential(nn.Linear(each, 32), nn.Tanh(), nn.Linear(32, 1))
        self.forward_critic = nn.Sequential(nn.Linear(features, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh())

    def forward_actor(self, observation):
        job, rest = observation[:, None, : len(JOB_FEATURES)], observation[:, len(JOB_FEATURES) :]
        candidates = rest.unflatten(1, (-1, len(CANDIDATE_FEATURES)))
        scores = self.score(torch.cat([job.expand(-1, candidates.shape[1], -1), candidates], 2))
        return nn.functional.pad(scores[:, :, 0], (0, 1))  # the last action is to wait

    def forward(self, observation):
        return self.forward_actor(observation), self.forward_critic(observation)


class ScoringPolicy(MaskableActorCriticPolicy):
    def _build_mlp_extractor(self):
        self.mlp_extractor = Networks(self.features_dim)

    def _build(self, lr_schedule):
        super()._build(lr_schedule)
        self.action_net = nn.Identity()  # the scores are the logits


def train(steps: int, seed: int) -> MaskablePPO:
    torch.set_num_threads(1)  # the network is too small to gain from more
    make = partial(gymnasium.make, "sim.envs:continuum/Placement-v0", scenario=SCENARIO, max_waits=0)
    # Observations come scaled. Rewards are in the metric's unit, and are scaled here.
    envs = VecNormalize(DummyVecEnv([make] * ENVIRONMENTS), norm_obs=False, gamma=0.97)
    settings = {"n_steps": 256, "batch_size": 512, "n_epochs": 6, "gamma": 0.97, "gae_lambda": 0.9}
    model = MaskablePPO(ScoringPolicy, envs, learning_rate=lambda left: 2e-3 * left, seed=seed, **settings)
    return model.learn(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=120_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("results/offloading"))
    given, began = parser.parse_args(), time.process_time()
    given.out.mkdir(parents=True, exist_ok=True)
    train(given.steps, given.seed).save(file := given.out / "agent.zip")
    print(f"Trained in {time.process_time() - began:.0f} CPU-seconds, and saved as {file}.")

    # Without a predictor, forecast-driven allocates the requests, as the agent and the rules must.
    added = {"forecast-driven-requests": "forecast-driven"}
    added |= {"soonest-end": SoonestEnd, "stay-local": StayLocal, "agent": Agent(file)}
    settings = {f"policies.{name}.scheduler": scheduler for name, scheduler in added.items()}
    results = sim.run(SCENARIO, given.out, settings=settings)
    print(results.summary.groupby("policy", sort=False)[SHOWN].mean().round(3).to_string())
    print(f"The paired comparisons are in {given.out / 'report.html'}.")


if __name__ == "__main__":
    main()
