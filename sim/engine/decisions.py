"""The decision log: why each job waited, where it went, and what became of it."""

from collections import Counter

from sim.model.job import Hold, Job, Placement, requested
from sim.scheduling.cluster import Cluster
from sim.scheduling.rules import shortage, show


class Decisions:
    def __init__(self) -> None:
        self.rows: list[tuple[float, int, str, str]] = []
        self._last_reason: dict[int, str] = {}

    def note(self, now: float, job: Job, event: str, why: str = "") -> None:
        self.rows.append((now, job.id, event, why))

    def waiting(self, now: float, new: list[Job], cluster: Cluster) -> None:
        """The scheduler's own reasons and, for a `new` job of which it said nothing, the engine's."""
        reasons, cluster._reasons = cluster._reasons, {}
        for job in new:
            if job.id not in reasons:
                lacking = shortage(job, [requested(task) for task in job.tasks], cluster.plan())
                reasons[job.id] = lacking or "there was room for its request, but the policy passed it over"
        for key, why in reasons.items():
            if self._last_reason.get(key) != why:
                self._last_reason[key] = why
                self.rows.append((now, key, "waits", why))

    def placed(self, now: float, placement: Placement, holds: list[Hold], cluster: Cluster) -> None:
        job, counts = placement.job, Counter[int]()
        for hold in holds:
            counts[hold.device] += hold.number
        where = [f"{cluster.name[device]}{f' × {n}' if n > 1 else ''}" for device, n in counts.items()]
        sizes = "; ".join(map(show, {hold.task: hold.size for hold in holds}.values()))
        more = f" and {len(where) - 8} more" if len(where) > 8 else ""
        parts = [f"on {', '.join(where[:8])}{more} with ({sizes})"]
        if job.id in self._last_reason and (
            freed := [device for device in counts if device in cluster.freed]
        ):
            parts.append(f"room came free on {cluster.name[freed[0]]}")
        self._last_reason.pop(job.id, None)
        cluster._reasons.pop(job.id, None)
        self.note(now, job, "placed", "; ".join(filter(None, [*parts, placement.reason])))
