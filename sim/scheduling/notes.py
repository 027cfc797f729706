"""What passes between a scheduler and whoever calls it, besides the views and the actions."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from sim.model.job import Job, Outcome


@dataclass(slots=True)
class Changes:
    """What has happened since the scheduler's last call."""

    arrived: Sequence[Job] = ()
    freed: Sequence[int] = ()
    """The devices that gained room."""
    stopped: Sequence[int] = ()
    """The ids of the jobs that gave up their devices."""
    ended: Sequence[tuple[Job, Outcome]] = ()
    """Kept only for a scheduler with `on_end`."""
    due: bool = False
    """Whether a time has come at which it wanted to be called."""
    expired: Sequence[Job] = ()

    def then(self, later: "Changes") -> "Changes":
        freed = list(dict.fromkeys([*self.freed, *later.freed]))
        return Changes(
            [*self.arrived, *later.arrived],
            freed,
            [*self.stopped, *later.stopped],
            expired=[*self.expired, *later.expired],
        )


class Notes:
    """What a scheduler leaves behind through its `Cluster`."""

    def __init__(self, explaining: bool) -> None:
        self.explaining = explaining
        self.reasons: dict[int, str] = {}
        """Why jobs wait, by their id."""
        self.recorded: list[tuple[float, str, float]] = []
        self.wishes: dict[Hashable, float] = {}
        """When it wants to be called again, by the method that asked."""
        self._method: str | None = None

    def begin(self, method: str | None) -> None:
        """A call of `revise` or `schedule` cancels the wake-up that it last asked for. Those of `on_end` stay."""
        self._method = method
        self.wishes.pop(method, None)

    def wish(self, at_s: float) -> None:
        if at_s < self.wishes.get(key := self._method or at_s, math.inf):
            self.wishes[key] = at_s

    @property
    def next_call_s(self) -> float:
        return min(self.wishes.values(), default=math.inf)
