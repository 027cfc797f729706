import numpy as np
import pytest
from worlds import play

from schedulers.easy_backfill.reservation import Calendar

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


def textbook(rows, cores):
    """EASY on a plain count of processors, from Mu'alem and Feitelson's description."""
    began, times = {}, {row["submit_s"] for row in rows}

    def start(index):
        began[index] = now
        times.add(now + rows[index]["duration_s"])

    def free_at(time_s):
        return cores - sum(rows[i]["instances"] for i in began if began[i] + rows[i]["duration_s"] > time_s)

    while times:
        times.remove(now := min(times))
        queue = [i for i, row in enumerate(rows) if row["submit_s"] <= now and i not in began]
        while queue and rows[queue[0]]["instances"] <= free_at(now):
            start(queue.pop(0))
        for index in queue[1:]:
            needed, row = rows[queue[0]]["instances"], rows[index]
            if row["instances"] <= free_at(now):
                shadow_s = next(time_s for time_s in sorted(times) if free_at(time_s) >= needed)
                if now + row["duration_s"] <= shadow_s or row["instances"] <= free_at(shadow_s) - needed:
                    start(index)
    return [began[index] for index in range(len(rows))]


@pytest.mark.parametrize("seed", range(3))
def test_it_is_the_textbooks_on_a_count_of_processors(tmp_path, seed):
    rng = np.random.default_rng(seed)
    rows = [
        job(int(submit_s), 1, int(rng.integers(1, 200)), instances=int(2 ** rng.uniform(0, 4.05)))
        for submit_s in np.sort(rng.integers(0, 3000, 150))
    ]
    assert starts(tmp_path, rows, {"box": {"cores": 16, "memory": 64}}) == textbook(rows, 16)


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

    def noting(calendar, head, sizes):
        reservation = reserve(calendar, head, sizes)
        promised.setdefault(head.id, reservation.start_s)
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
