import numpy as np
import pytest
from worlds import play

from schedulers.shared.calendar import Calendar

TRUE = {"scheduler": "easy-backfill", "predictor": "oracle"}


def starts(folder, rows, pools=None, policy=TRUE):
    return list(play(folder, rows, pools, policy).jobs["start_s"])


def job(submit_s, cores, duration_s, **more):
    return {"submit_s": submit_s, "cpu_request": cores, "duration_s": duration_s, **more}


# b is promised 3 cores at 100 s. c takes the fourth, d would need a fifth, and e ends in time.
QUEUE = [job(0, 2, 100), job(1, 3, 100), job(2, 1, 500), job(3, 1, 500), job(4, 1, 96)]


def test_jobs_overtake_if_they_end_in_time_or_use_spare_room(tmp_path):
    assert starts(tmp_path, QUEUE) == [0, 100, 2, 200, 4]


def test_without_durations_only_spare_room_is_used(tmp_path):
    assert starts(tmp_path, QUEUE, policy="easy-backfill") == [0, 100, 2, 200, 200]


def test_the_reservation_moves_up_when_a_job_ends_early(tmp_path):
    # c is promised 1000 s at first, and 100 s once b has ended. So d must not start.
    rows = [job(0, 2, 100), job(0, 2, 10, duration_request=1000), job(1, 4, 50), job(2, 1, 500)]
    rows = [{"duration_request": row["duration_s"]} | row for row in rows]
    assert starts(tmp_path, rows, policy="easy-backfill") == [0, 0, 100, 150]


def test_a_long_job_avoids_the_reserved_device(tmp_path):
    pools = {"large": {"cores": 4, "memory": 16}, "small": {"cores": 2, "memory": 16}}
    assert starts(tmp_path, [job(0, 3, 100), job(1, 4, 100), job(2, 1, 500)], pools) == [0, 100, 2]


def test_a_head_whose_device_is_gone_holds_nobody_up(tmp_path):
    pools = {
        "large": {"cores": 4, "memory": 16, "churn": {"at": 0, "down": 50}},
        "small": {"cores": 2, "memory": 1},
    }
    assert starts(tmp_path, [job(1, 4, 100), job(2, 1, 500)], pools) == [50, 2]


CORRECTED = {
    "none": lambda first_s, requested_s: [],
    "increments": lambda first_s, requested_s: [min(first_s + d, requested_s) for d in (60, 300, 900, 1800)],
    "requested": lambda first_s, requested_s: [requested_s],
    "doubling": lambda first_s, requested_s: [first_s * 2**k for k in range(1, 12)],
}


def textbook(rows, cores, shortest_first, correction, last_two):
    """EASY on a plain count of processors."""
    began, estimates, times = {}, {}, {row["submit_s"] for row in rows}

    def end_s(i):
        return began[i] + rows[i]["duration_s"]

    def estimate(row):
        own = sorted((end_s(i), i) for i in began if end_s(i) <= now and rows[i]["user"] == row["user"])
        mean_s = sum(rows[i]["duration_s"] for _, i in own[-2:]) / 2
        return min(mean_s, row["duration_request"]) if last_two and len(own) > 1 else row["duration_request"]

    def believed_end_s(i):
        later = CORRECTED[correction](estimates[i], rows[i]["duration_request"])
        return began[i] + next((s for s in [estimates[i], *later] if began[i] + s > now), estimates[i])

    def free_at(time_s):
        return cores - sum(
            rows[i]["instances"] for i in began if end_s(i) > now and believed_end_s(i) > time_s
        )

    def start(i):
        began[i] = now
        times.add(end_s(i))

    while times:
        times.remove(now := min(times))
        estimates |= {i: estimate(row) for i, row in enumerate(rows) if row["submit_s"] == now}
        queue = [i for i in estimates if i not in began]
        while queue and rows[queue[0]]["instances"] <= free_at(-1):
            start(queue.pop(0))
        for i in sorted(queue[1:], key=lambda i: shortest_first * estimates[i]):
            needed, own = rows[queue[0]]["instances"], rows[i]["instances"]
            if own <= free_at(-1):
                shadow_s = min(s for s in map(believed_end_s, began) if free_at(s) >= needed)
                if now + estimates[i] <= shadow_s or own <= free_at(shadow_s) - needed:
                    start(i)
    return [began[i] for i in range(len(rows))]


@pytest.mark.parametrize(
    ("seed", "order", "correction", "predictor"),
    [
        (0, "arrival", "none", None),
        (1, "shortest", "none", None),
        (2, "shortest", "increments", "last-two"),
        (3, "arrival", "requested", "last-two"),
        (4, "shortest", "doubling", "last-two"),
        (5, "arrival", "none", "last-two"),
    ],
)
def test_it_is_the_textbooks_on_a_count_of_processors(tmp_path, seed, order, correction, predictor):
    rng = np.random.default_rng(seed)
    rows = [
        job(submit_s, 1, (work_s := rng.uniform(1, 900)), instances=int(2 ** rng.uniform(0, 4.05)))
        | {"duration_request": work_s * rng.uniform(1, 2), "user": f"u{rng.integers(3)}"}
        for submit_s in np.sort(rng.integers(0, 16_000, 120)).tolist()
    ]
    scheduler = {"name": "easy-backfill", "backfill_order": order, "correction": correction}
    policy, pools = {"scheduler": scheduler, "predictor": predictor}, {"box": {"cores": 16, "memory": 64}}
    ours = play(tmp_path, rows, pools, policy, time={"batch": 0}).jobs["start_s"].tolist()
    assert ours == pytest.approx(textbook(rows, 16, order == "shortest", correction, predictor))


@pytest.mark.parametrize("seed", range(4))
def test_with_true_durations_later_jobs_never_delay_the_head(tmp_path, seed):
    """A job starts no later than it would if all that overtook it at the head of the queue had never come."""
    rng = np.random.default_rng(seed)
    pools = {
        "fast": {"count": 2, "cores": 8, "memory": 16, "gpus": 2},
        "slow": {"cores": 8, "memory": 32, "speed": 0.5},
    }
    rows = [
        job(submit_s, int(rng.integers(1, 5)), int(rng.integers(5, 300)), instances=int(rng.integers(1, 3)))
        | {"memory_request": int(rng.integers(1, 9)), "gpu_request": rng.choice([0, 0, 0, 0.5, 1])}
        for submit_s in range(30)
    ]
    rows[0] = job(0, 1, 5, instances=1, gpu_request=0)
    for row in rows[1:4]:
        row["gpu_request"] = 0  # so that the first few all start at once
    rows[4] = job(4, 7, 50, instances=int(rng.integers(2, 4)), gpu_request=0)
    began = starts(tmp_path, rows, pools)
    head = next(index for index, row in enumerate(rows) if began[index] > row["submit_s"])
    assert min(began[head + 1 :]) < began[head], "nothing was backfilled"
    assert began[head] == starts(tmp_path, rows[: head + 1], pools, "fifo")[head]


def test_every_head_of_several_tasks_starts_by_the_time_first_promised(tmp_path, monkeypatch):
    promised, reserve = {}, Calendar.reserve

    def noting(calendar, head):
        reservation = reserve(calendar, head)
        promised.setdefault(head.job.id, reservation.start_s)
        return reservation

    monkeypatch.setattr(Calendar, "reserve", noting)
    rng = np.random.default_rng(0)
    rows = [
        job(5 * number, rng.integers(1, 6), rng.integers(1, 200), job=f"j{number}", role=f"r{role}")
        | {"instances": rng.integers(1, 4), "gpu_request": rng.choice([0, 0, 0.3, 0.6, 1, 2])}
        for number in range(120)
        for role in range(rng.integers(1, 4))
    ]
    pools = {
        "gpu": {"count": 4, "cores": 12, "memory": 32, "gpus": 4},
        "slow": {"cores": 8, "memory": 16, "speed": 0.5},
    }
    began = play(tmp_path, rows, pools, TRUE).jobs.set_index("id")["start_s"]
    assert len(promised) > 20 and not began.is_monotonic_increasing
    assert [head for head, start_s in promised.items() if began[head] > start_s + 1e-6] == []
