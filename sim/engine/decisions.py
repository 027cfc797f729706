"""The decision log: why each job waited, what was done with it, and what became of it."""

from collections import Counter

from sim.model.actions import JobAction
from sim.model.job import Hold, Job, requested
from sim.scheduling.cluster import Cluster
from sim.scheduling.notes import Notes
from sim.scheduling.rules import shortage, show, verb


class Decisions:
    """Rows of a time, a job's id, an event and why."""

    def __init__(self, notes: Notes) -> None:
        self.rows: list[tuple[float, int, str, str]] = []
        self._notes = notes
        self._last_reason: dict[int, str] = {}

    def note(self, now: float, job: Job, event: str, why: str = "") -> None:
        self.rows.append((now, job.id, event, why))

    def waiting(self, now: float, new: list[Job], cluster: Cluster) -> None:
        """The scheduler's own reasons and, for a `new` job of which it said nothing, the engine's."""
        reasons, self._notes.reasons = self._notes.reasons, {}
        for job in new:
            if job.id not in reasons:
                lacking = shortage(job, [requested(task) for task in job.tasks], cluster.plan())
                reasons[job.id] = lacking or "there was room for its request, but the policy passed it over"
        for key, why in reasons.items():
            if self._last_reason.get(key) != why:
                self._last_reason[key] = why
                self.rows.append((now, key, "waits", why))

    def acted(self, now: float, action: JobAction, holds: list[Hold], cluster: Cluster) -> None:
        """`holds` are what the job has now, if that has changed."""
        job, counts = action.job, Counter[int]()
        for hold in holds:
            counts[hold.device] += hold.number
        where = [f"{cluster.name[device]}{f' × {n}' if n > 1 else ''}" for device, n in counts.items()]
        sizes = "; ".join(map(show, {hold.task: hold.size for hold in holds}.values()))
        more = f" and {len(where) - 8} more" if len(where) > 8 else ""
        parts = [f"on {', '.join(where[:8])}{more} with ({sizes})"] if holds else []
        if job.id in self._last_reason and (
            freed := [device for device in counts if device in cluster.freed]
        ):
            parts.append(f"room came free on {cluster.name[freed[0]]}")
        self._last_reason.pop(job.id, None)
        self._notes.reasons.pop(job.id, None)
        self.note(now, job, verb(action), "; ".join(filter(None, [*parts, action.reason])))
