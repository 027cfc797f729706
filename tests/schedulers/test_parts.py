"""Any parts make a policy."""

import numpy as np
import pytest
from acting import WIDE, timed
from worlds import BOX, play, random_tasks, random_world, seeds

import sim
from schedulers.drf import Drf
from sim.plugins.loading import find_class, registered
from sim.plugins.spec import parse_spec

PRESETS = {name: find_class("scheduler", name) for name in registered("scheduler") if name != "agent"}
PRESETS = {name: cls for name, cls in PRESETS.items() if issubclass(cls, sim.Greedy)}
LENDERS = {
    slot: [name for name, cls in PRESETS.items() if slot in cls.parts]
    for slot in ("order", "reserve", "size", "place", "revise")
}
LENDERS["reserve"] += [{"name": "easy-backfill", "after_s": 60, "correction": "doubling"}]
LENDERS["revise"].remove("forecast-driven")
LENDERS["revise"] += [{"name": "forecast-driven", "migrate": True, "resize": True}]
LENDERS["place"] = [name for name in LENDERS["place"] if name != "cloud-only"]


class Books(sim.Greedy):
    """Keeps books from the events alone, and checks them against the cluster at each round."""

    def setup(self, cluster):
        self.running = {}

    def on_start(self, placement, cluster):
        assert placement.job.id not in self.running
        self.running[placement.job.id] = placement.job

    def on_stop(self, job_id, cluster):
        del self.running[job_id]

    def after_round(self, queue, cluster):
        running, held = cluster.running(), np.zeros((len(cluster), 3))
        assert {each.job.id for each in running} <= self.running.keys()
        assert all(map(cluster.holds, self.running.values()))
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


@pytest.mark.parametrize("seed", [*seeds(7, 11), 11, 15, 87, 89, 95, 97])
def test_random_parts_keep_the_invariants(tmp_path, seed):
    rng = np.random.default_rng(seed)
    drawn = {slot: names[rng.integers(len(names))] for slot, names in LENDERS.items() if rng.random() < 0.8}
    revise = [drawn.pop("revise")] if "revise" in drawn else []
    drawn.setdefault("order", "smallest-first" if revise else "user-request")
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
    preset = parse_spec("scheduler", name).build()
    assert {*preset.decides()} - {"revise"} == preset.parts.keys() - {"revise"}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"size": "drf"}, "Drf has no `size` to lend, only `order`"),
        ({"revise": ["best-fit"]}, "BestFit has no `revise`"),
        ({"revise": ["priority"]}, "preempts by the policy's `order`"),
        ({"order": type("Mine", (sim.Greedy,), {"preemtive": True})}, "Did you mean 'preemptive'"),
    ],
)
def test_a_part_that_would_be_ignored_is_refused(tmp_path, parts, message):
    with pytest.raises(sim.ContinuumError, match=message):
        play(tmp_path, [{}], policy={"name": "greedy"} | parts)


def test_reorder_ranks_the_like_jobs_of_one_user(tmp_path):
    class LeastLaxity(sim.Greedy):
        reorder = True

        def order(self, job, cluster):
            return job.deadline_s - cluster.now

    jobs = timed(*[(at, 100, WIDE | {"deadline_s": due}) for at, due in enumerate([5000, 4000, 250])])
    assert play(tmp_path, jobs, policy=LeastLaxity).ends == {"a": 100, "c": 200, "b": 300}


def test_a_backfilled_job_goes_where_the_placing_part_wants(tmp_path):
    pools = {name: BOX | {"carbon": grams} for name, grams in (("clean", 10), ("coal", 900), ("fair", 20))}
    pools["clean"] |= {"cores": 8}
    jobs = timed((0, 100, WIDE), (1, 100, {"cpu_request": 8}), (2, 500, {}))
    run = play(tmp_path, jobs, pools, {"name": "greedy", "reserve": "easy-backfill", "place": "carbon-aware"})
    assert run.jobs["device"].tolist() == ["clean/0", "clean/0", "fair/0"]


def test_a_job_that_is_turned_away_does_not_preempt_again(tmp_path):
    class NotBefore50(sim.Greedy):
        def place(self, job, sizes, cluster):
            return None if job.priority and cluster.now < 50 else super().place(job, sizes, cluster)

    jobs = timed((0, 100, WIDE), (10, 10, WIDE | {"priority": 1}))
    run = play(tmp_path, jobs, policy={"name": "greedy", "order": "priority", "place": NotBefore50})
    assert run.summary["preemptions"] == 1 and run.ends == {"a": 105, "b": 115}


def test_a_brought_part_has_its_wants_met(tmp_path):
    class Inner(sim.Greedy):
        oracle = monitors_jobs = True

        def before_round(self, queue, cluster):
            cluster.job_use(list(queue))

    class Outer(sim.Scheduler):
        def __init__(self):
            self.brings = [Inner()]

        def schedule(self, queue, cluster):
            return self.brings[0].schedule(queue, cluster)

    assert play(tmp_path, [{}], policy=Outer).summary["oracle"]


def test_easy_expects_a_job_under_way_to_end_when_it_will(tmp_path):
    """The window opens at 90 s, 10 s before `a` ends. `c` takes 50 s, so it would delay `b`."""
    jobs = timed((0, 100, {"cpu_request": 2}), (91, 10, WIDE), (92, 50, {}))
    run = play(tmp_path, jobs, policy="easy-backfill", windows=[90])
    assert run.ends == {"b": 20, "c": 70}


@pytest.mark.parametrize("answer", [[], [0], [True, True]])
def test_allowed_must_answer_for_each_device(tmp_path, answer):
    class ByNumber(sim.Greedy):
        def allowed(self, job, cluster):
            return np.array(answer)

    with pytest.raises(sim.RunsFailed, match="True or False for each device"):
        play(tmp_path, [{}], policy=ByNumber)
