"""Cases worked out by hand, each of which tells a policy from `user-request` and its nearest kin."""

from collections import Counter

import numpy as np
import pytest
from worlds import play, scenario

import sim
from schedulers.combined import Combined
from schedulers.fgd import Fgd, fragmentation, typical_shapes

ORACLE = {"predictor": "oracle"}


def starts(played):
    return played.jobs["start_s"].to_dict()


def pools_of(played):
    return [device.split("/")[0] for device in played.jobs["device"]]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("fifo", [0, 100, 200]), ({"name": "fifo", "skipping": True}, [0, 102, 2])],
)
def test_only_strict_fifo_holds_back_a_job_that_fits(tmp_path, policy, expected):
    rows = [{"cpu_request": 3}, {"submit_s": 1, "cpu_request": 4}, {"submit_s": 2}]
    assert list(starts(play(tmp_path, rows, policy=policy)).values()) == expected


# No two fit together. c is the smallest, since b has two instances and d three quarters of the memory.
ONE_AT_A_TIME = [
    {"cpu_request": 4},
    {"submit_s": 1, "cpu_request": 2, "instances": 2, "duration_s": 10},
    {"submit_s": 2, "cpu_request": 2.5, "duration_s": 30, "duration_request": 50},
    {"submit_s": 3, "cpu_request": 2, "memory_request": 12, "duration_s": 20, "duration_request": 40},
]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("smallest-first", "acdb"),
        ("shortest-first", "adcb"),  # b has no duration
        ({"scheduler": "shortest-first", **ORACLE}, "abdc"),
    ],
)
def test_orders(tmp_path, policy, expected):
    assert "".join(play(tmp_path, ONE_AT_A_TIME, policy=policy).jobs.sort_values("start_s").index) == expected


@pytest.mark.parametrize("policy", ["drf", {"name": "greedy", "order": "drf", "place": "best-fit"}])
def test_drf_gives_the_allocation_of_its_papers_example(tmp_path, policy):
    rows = [{"user": "A", "memory_request": 4}] * 6 + [{"user": "B", "cpu_request": 3}] * 6
    first = play(tmp_path, rows, {"box": {"cores": 9, "memory": 18}}, policy).jobs.query("start_s == 0")
    assert "".join(first.index) == "abcgh"  # three of A's and two of B's


def test_drf_forgets_jobs_that_have_ended(tmp_path):
    rows = [
        {"user": "A", "cpu_request": 3},
        {"user": "B", "duration_s": 500},
        {"user": "B", "cpu_request": 3, "submit_s": 1},
        {"user": "A", "cpu_request": 3, "submit_s": 2},
    ]
    assert starts(play(tmp_path, rows, policy="drf")) == {"a": 0, "b": 0, "c": 200, "d": 100}


THREE_SIZES = {name: {"cores": cores, "memory": 16} for name, cores in {"m": 4, "s": 2, "l": 7}.items()}


@pytest.mark.parametrize(
    ("policy", "expected"),
    # Spread keeps 6/7, then 3/4 rather than 5/7, then 5/7 rather than 1/2 of the cores free.
    [("user-request", "mmm"), ("best-fit", "ssm"), ("spread", "lml")],
)
def test_placements(tmp_path, policy, expected):
    assert "".join(pools_of(play(tmp_path, [{}] * 3, THREE_SIZES, policy))) == expected


def test_spread_scatters_a_gang(tmp_path):
    rows = [{"instances": 2, "cpu_request": 2}, {"cpu_request": 4}]
    pools = {"box": {"count": 2, "cores": 4, "memory": 16}}
    assert starts(play(tmp_path, rows, pools, "spread"))["b"] == 100


def test_random_is_even_and_follows_the_seed(tmp_path):
    def devices(seed):
        pools = {"box": {"count": 4, "cores": 400, "memory": 400}}
        return list(play(tmp_path, [{}] * 400, pools, "random", seeds=seed).jobs["device"])

    first = devices(1)
    assert first == devices(1) != devices(2)
    assert sorted(abs(count - 100) < 30 for count in Counter(first).values()) == [True] * 4


def test_fragmentation_by_hand():
    # Of 1.7 idle cards, a task of half a card cannot use 0.3 + 0.4, and the other three kinds can use none.
    shapes = typical_shapes(Counter({(0.5, 1): 4, (0, 1): 3, (2, 1): 2, (0.5, 9): 1}))
    assert fragmentation(shapes, 8.0, np.array([0.3, 0.4, 1.0])) == pytest.approx(0.4 * 0.7 + 0.6 * 1.7)


def test_rare_shapes_are_not_typical():
    assert typical_shapes(Counter({(1, 4): 72, (0.5, 2): 24, (8, 64): 4})).tolist() == [
        [0.5, 2, 0.25],
        [1, 4, 0.75],
    ]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("fgd", "rich"), ({"name": "greedy", "order": "drf", "place": "fgd"}, "rich"), ("best-fit", "poor")],
)
def test_fgd_leaves_cores_beside_an_idle_card(tmp_path, policy, expected):
    pools = {"poor": {"cores": 4, "memory": 16, "gpus": 1}, "rich": {"cores": 16, "memory": 16, "gpus": 1}}
    rows = [{"cpu_request": 4, "gpu_request": 1}, {"submit_s": 200, "gpu_request": 0}]
    assert pools_of(play(tmp_path, rows, pools, policy))[1] == expected


def test_fgd_does_not_learn_from_later_jobs(tmp_path):
    pools = {"poor": {"cores": 4, "memory": 16, "gpus": 1}, "rich": {"cores": 16, "memory": 16, "gpus": 1}}
    rows = [{"gpu_request": 0}, {"submit_s": 1, "cpu_request": 4, "gpu_request": 1}]
    assert pools_of(play(tmp_path, rows, pools, "fgd"))[0] == "poor"


TIERS = {tier: {"tier": tier, "cores": 1, "memory": 4} for tier in ("fog", "cloud", "edge")}


def test_fgd_learns_from_a_job_that_waits_behind_its_like(tmp_path):
    # The two waiting jobs of 4 cores outweigh the one of 16, so the cores beside the poor card are kept for them.
    pools = {"poor": {"cores": 4, "memory": 16, "gpus": 1}, "rich": {"cores": 16, "memory": 16, "gpus": 1}}
    pools["full"] = {"cores": 16, "memory": 99, "gpus": 1}
    big = {"memory_request": 99, "gpu_request": 1}
    rows = [
        big | {"cpu_request": 16},
        *[big | {"submit_s": 1, "cpu_request": 4}] * 2,
        {"submit_s": 2, "gpu_request": 0},
    ]
    policy = Combined(place=Fgd())  # as objects, which each run copies
    assert pools_of(play(tmp_path, rows, pools, policy))[3] == "rich"
    assert pools_of(play(tmp_path, [*rows[:2], rows[3]], pools, policy))[2] == "poor"


def test_cloud_only_counts_the_clouds_overcommit(tmp_path):
    pools = {
        "fog": {"tier": "fog", "cores": 8, "memory": 8},
        "cloud": {"cores": 4, "memory": 8, "overcommit": 2},
    }
    assert pools_of(play(tmp_path, [{"cpu_request": 6}], pools, "cloud-only")) == ["cloud"]


def test_cloud_only_waits_for_the_cloud_unless_that_is_too_small(tmp_path):
    pools = TIERS | {"fog": {"tier": "fog", "cores": 2, "memory": 4}}
    played = play(tmp_path, [{}, {}, {"cpu_request": 2}], pools, "cloud-only")
    assert pools_of(played) == ["cloud", "cloud", "fog"]
    assert starts(played) == {"a": 0, "b": 100, "c": 0}


def test_edge_first_climbs_the_tiers_from_the_nearest_edge(tmp_path):
    pools = TIERS | {"home": TIERS["edge"]}
    links = [{"between": ["home", name], "bandwidth": "1 Gbit/s"} for name in ("fog", "cloud")]
    links.append({"between": ["home", "edge"], "bandwidth": "1 Mbit/s"})
    played = play(tmp_path, [{}] * 4, pools, "edge-first", {"origin": "home", "input": "10 MB"}, links=links)
    assert pools_of(played) == ["home", "edge", "fog", "cloud"]


@pytest.mark.parametrize(
    ("policy", "together"),
    [
        ({"name": "fixed-overcommit", "factor": 3}, 2),  # the cards are the limit
        ({"name": "fixed-overcommit", "factor": 3, "resources": ["cpu", "memory", "gpu"]}, 3),
        ({"name": "fixed-overcommit", "factor": 3, "resources": "memory"}, 1),
        ({"scheduler": "predicted-size", **ORACLE}, 4),
        ("predicted-size", 1),
    ],
)
def test_sizes(tmp_path, policy, together):
    row = {"cpu_request": 4, "memory_request": 16, "gpu_request": 0.5}
    row |= {"cpu_use": 1, "memory_use": 1, "memory_peak": 1, "gpu_use": 0.1}
    played = play(tmp_path, [row] * 6, {"box": {"cores": 4, "memory": 16, "gpus": 1}}, policy)
    assert (played.jobs["start_s"] == 0).sum() == together


def test_greedy_takes_each_part_from_its_own_policy(tmp_path):
    size = {"name": "fixed-overcommit", "factor": 2}
    policy = {"name": "greedy", "order": "shortest-first", "size": size, "place": "best-fit"}
    rows = [{"cpu_request": 4, "cpu_use": 1, "duration_request": seconds} for seconds in (40, 30, 20, 10)]
    played = play(tmp_path, rows, {name: THREE_SIZES[name] for name in "ms"}, policy)
    assert starts(played) == {"a": 100, "b": 0, "c": 0, "d": 0}
    assert pools_of(played)[1:] == ["m", "m", "s"]


@pytest.mark.parametrize("order", ["right-size", {"name": "forecast-driven", "resize": True}])
def test_greedy_takes_an_order_that_resizes(tmp_path, order):
    policy = {"name": "greedy", "order": order, "size": {"name": "fixed-overcommit", "factor": 2}}
    sizes = play(tmp_path, [{"cpu_request": 4, "cpu_use": 1}], policy=policy).table("segments")["cpu"]
    assert sizes.iloc[0] == 2 > sizes.iloc[-1]


def test_greedy_keeps_a_parts_limits_and_quantiles(tmp_path):
    class Padded(sim.Greedy):
        quantiles = (0.9,)

        def size(self, task, cluster):
            return task.predicted(0.9).size

    policy = {"scheduler": {"name": "greedy", "size": Padded, "place": "cloud-only"}, **ORACLE}
    played = play(tmp_path, [{"cpu_use": 0.5}] * 3, TIERS, policy)
    assert starts(played) == {"a": 0, "b": 0, "c": 100}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"name": "fixed-overcommit", "factor": 0.5}, "at least 1"),
        ({"name": "fixed-overcommit", "resources": "disk"}, "'cpu', 'memory' or 'gpu'"),
        ({"name": "greedy", "place": "gavel"}, "'gavel' is no sim.Greedy, so it has no parts"),
        ({"name": "greedy", "order": "shortest"}, "shortest-first"),
    ],
)
def test_bad_parameters_are_refused(tmp_path, policy, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.validate(scenario(tmp_path, [{}], policy=policy))


def gpu_devices(tmp_path, policy, requests, pools):
    rows = [{"submit_s": at, "gpu_request": cards} for at, cards in enumerate(requests)]
    return play(tmp_path, rows, pools, policy).jobs["device"].tolist()


def test_fgd_keeps_a_device_whole_for_a_gain_of_under_a_point(tmp_path):
    # One job in 30 needs more cores than the small device would have left, which is worth a thirtieth of a card.
    # Under this seed, ties go to the small device.
    pools = {"small": {"cores": 4, "memory": 16, "gpus": 2}, "large": {"cores": 64, "memory": 16, "gpus": 2}}
    rows = [{"submit_s": 100 * i, "gpu_request": 1, "cpu_request": 4 if i < 2 else 1} for i in range(70)]
    rows += [{"submit_s": 7000, "gpu_request": 0}]
    assert pools_of(play(tmp_path, rows[:5] + rows[-1:], pools, "fgd", seeds=2))[-1] == "large"
    assert pools_of(play(tmp_path, rows, pools, "fgd", seeds=2))[-1] == "small"


def test_dot_product_takes_the_device_with_least_of_what_the_task_needs_most(tmp_path):
    pools = {"cards": {"cores": 4, "memory": 16, "gpus": 8}, "cores": {"cores": 64, "memory": 16, "gpus": 2}}
    rows = [{"gpu_request": 2}, {"gpu_request": 0, "cpu_request": 4}]
    assert pools_of(play(tmp_path, rows, pools, "dot-product")) == ["cores", "cards"]


def test_gpu_packing_prefers_a_used_card_then_a_used_device_then_a_small_one(tmp_path):
    pools = {name: {"cores": 8, "memory": 16, "gpus": n} for name, n in (("large", 4), ("small", 2))}
    devices = gpu_devices(tmp_path, "gpu-packing", [0.5, 3, 0.4, 1], pools)
    assert devices == ["small/0", "large/0", "small/0", "large/0"]


def test_gpu_clustering_keeps_a_class_together_and_forgets_jobs_that_end(tmp_path):
    pools = {"box": {"count": 3, "cores": 8, "memory": 16, "gpus": 4}}
    rows = [{"submit_s": at, "gpu_request": n} for at, n in ((0, 1), (1, 0.5), (2, 2), (3, 0.2), (100.5, 3))]
    devices = play(tmp_path, rows, pools, "gpu-clustering").jobs["device"].tolist()
    assert len(set(devices[:3])) == 3 and devices[3:] == [devices[1], devices[0]]


def test_the_papers_best_fit_ignores_memory(tmp_path):
    pools = {"lean": {"cores": 8, "memory": 4}, "roomy": {"cores": 6, "memory": 64}}
    assert pools_of(play(tmp_path, [{}], pools, "best-fit")) == ["lean"]
    assert pools_of(play(tmp_path, [{}], pools, {"name": "best-fit", "paper": True})) == ["roomy"]
