"""Any parts make a policy."""

import numpy as np
import pytest
from acting import WIDE, timed
from worlds import play, random_tasks, random_world

import sim
from schedulers.combined import Combined
from schedulers.drf import Drf
from sim.model.plugin import overrides
from sim.plugins.loading import find_class, registered
from sim.plugins.spec import parse_spec

PRESETS = {name: find_class("scheduler", name) for name in registered("scheduler") if name != "agent"}
PRESETS = {name: cls for name, cls in PRESETS.items() if issubclass(cls, sim.Greedy)}
LENDERS = {
    slot: [name for name, cls in PRESETS.items() if slot in cls.parts]
    for slot in ("order", "reserve", "size", "place", "revise")
}
LENDERS["reserve"] += [{"name": "easy-backfill", "after_s": 60, "correction": "doubling"}]
LENDERS["revise"] += [{"name": "forecast-driven", "migrate": True, "resize": True}]
LENDERS["place"] = [name for name in LENDERS["place"] if name != "cloud-only"]


class Books(sim.Greedy):
    """Keeps books from the events alone, and checks them against the cluster at each round."""

    def setup(self, cluster):
        self.running, self.checks = set(), 0

    def on_start(self, placement, cluster):
        assert placement.job.id not in self.running
        self.running.add(placement.job.id)

    def on_stop(self, job_id, cluster):
        self.running.remove(job_id)

    def after_round(self, queue, cluster):
        running, held = cluster.running(), np.zeros((len(cluster), 3))
        assert {each.job.id for each in running} <= self.running
        assert cluster.vacating() or len(running) == len(self.running)
        for hold in (hold for each in running for hold in each.holds):
            held[hold.device] += np.multiply(hold.size, hold.number)
        assert (held <= cluster.allocated + 1e-6).all() and not held[~cluster.online].any()
        most = cluster.capacity * np.where(cluster.pool == "cpu", 1.5, 1)[:, None]
        assert (cluster.allocated <= most + 1e-6).all()
        cluster.record("checked", 1)


def check_invariants(folder, scheduler, seed):
    scheduler = scheduler | {"revise": [*scheduler.get("revise", ()), Books]}
    policy = {"scheduler": scheduler, "predictor": "history", "forecaster": "last-value"}
    rows = [row | {"user": row["group"], "priority": len(row["job"])} for row in random_tasks(seed, 50)]
    world = random_world(folder, seed)
    world["workload"] |= {"overheads": {"start": 1, "save": 3, "restore": 2}}
    run = play(folder, rows, policy=policy, **world)
    jobs, row = run.jobs, run.summary
    assert len(run.table("recorded")) > 20 and row["jobs_completed"] > 25
    assert row[["jobs_completed", "jobs_rejected", "jobs_failed"]].sum() == 50 == len(jobs)
    done = jobs[jobs["state"] == "completed"]
    assert (done["completion_s"] + 1e-6 >= done["duration_s"] + done["wait_s"]).all()
    assert row.filter(regex="_fit$|_efficiency$|_share$").astype(float).fillna(0).between(0, 1 + 1e-9).all()


@pytest.mark.parametrize("seed", [*range(12), 15, 87, 89, 95, 97])
def test_random_parts_keep_the_invariants(tmp_path, seed):
    rng = np.random.default_rng(seed)
    drawn = {slot: names[rng.integers(len(names))] for slot, names in LENDERS.items() if rng.random() < 0.8}
    revise = [drawn.pop("revise")] if "revise" in drawn else []
    check_invariants(tmp_path, {"name": "greedy", "revise": revise} | drawn, seed)


class PreemptiveDrf(Drf):
    preemptive = True


@pytest.mark.parametrize(
    "parts",
    [
        {"order": "easy-backfill", "size": "forecast-driven", "place": "c3-match"},
        {"order": "drf", "size": "right-size", "place": "best-fit"},
        {"order": PreemptiveDrf},
    ],
)
def test_parts_that_keep_books_combine(tmp_path, parts):
    check_invariants(tmp_path, {"name": "greedy"} | parts, 0)


def test_a_preemptive_drf_gives_a_new_user_a_share_at_once(tmp_path):
    jobs = timed(*[(0, 100, {"user": "ann"})] * 4, (10, 20, {"user": "bob"}))
    plain, preemptive = (play(tmp_path, jobs, policy=policy).ends["e"] for policy in (Drf, PreemptiveDrf))
    assert (plain, preemptive) == (120, 30)


@pytest.mark.parametrize("name", ["drf", "easy-backfill", "c3-match", "forecast-driven", "tiresias"])
def test_a_preset_named_as_the_order_fills_every_slot(tmp_path, name):
    rows, world = random_tasks(0, 40), random_world(tmp_path, 0)
    alone, named = (
        play(tmp_path, rows, policy={"scheduler": it, "predictor": "history"}, **world).ends
        for it in (name, {"name": "greedy", "order": name})
    )
    assert alone == named


def test_easy_reserves_only_for_a_job_that_has_waited(tmp_path):
    """Narrow jobs keep the box busy until 330. The wide one has its turn once those that began by 101 have ended."""
    jobs = timed((0, 50, {}), (1, 10, WIDE), *[(at, 50, {}) for at in range(40, 300, 40)])
    starts = [
        play(tmp_path, jobs, policy={"name": "greedy", "reserve": reserve}).ends["b"] - 10
        for reserve in ("user-request", "easy-backfill", {"name": "easy-backfill", "after_s": 100})
    ]
    assert starts == [330, 50, 130]


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_listed_parts_are_those_that_it_has(name):
    plain, preset = sim.Greedy, parse_spec("scheduler", name).build()

    def has(*methods):
        return any(overrides(preset, method) for method in methods)

    own = {
        "order": has(plain.order),
        "reserve": has(plain.reserve, plain.serve) or not preset.skipping,
        "size": has(plain.size, plain.size_job),
        "place": has(plain.allowed, plain.score, plain.place, plain.match),
    }
    assert isinstance(preset, Combined) or {slot for slot in own if own[slot]} == preset.parts.keys() - {
        "revise"
    }
