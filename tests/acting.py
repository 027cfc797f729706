"""Policies and settings for the tests of actions on running jobs."""

from pytest import approx
from worlds import BOX

import sim

WIDE = {"cpu_request": 4}
OVERHEADS = {"overheads": {"save": 5, "restore": 3}}
TWO = {"slow": BOX, "fast": BOX | {"speed": 2}}
LINK = [{"between": ["slow", "fast"], "bandwidth": "1 Gbit/s"}]
CROSSING_S = 8 * 2**30 / 1e9


def acting(**at):
    """First fit, and at each time (`at20`) an action on the oldest running job."""
    times = {float(name[2:]): act for name, act in at.items()}

    class Acting(sim.Greedy):
        def setup(self, cluster):
            super().setup(cluster)
            self.times = dict(times)
            for time in times:
                cluster.call_again(time)

        def revise(self, queue, cluster):
            if act := self.times.pop(cluster.now, None):
                yield act(cluster.running()[0].job)

    return Acting


class ShortestRemaining(sim.Greedy):
    preemptive = True

    def order(self, job, cluster):
        return job.tasks[0].duration_request - cluster.ran_s(job)


def timed(*jobs):
    return [{"submit_s": at, "duration_s": s, "duration_request": s} | dict(*rest) for at, s, *rest in jobs]


def phases(run, job="a"):
    rows = run.table("segments").query("job == @job")
    return [(row.phase, row.start_s, approx(row.end_s), row.ended_by) for row in rows.itertuples()]
