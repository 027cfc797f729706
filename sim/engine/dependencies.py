"""Jobs that follow others: a workflow's stages, and the jobs of a trace with an `after` column."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from simpy import Environment

from sim.engine.state import JobState

FOLLOWS_LOST = "a job that it follows did not complete"


class Edge(NamedTuple):
    """From a job to one that follows it."""

    follower: int
    delay_s: float = 0.0
    gb: float = 0.0
    """The data that the follower fetches from where the job ran."""


class Dependencies:
    """Holds a job back from its arrival until all that it follows have completed. Jobs go by their ids."""

    def __init__(self) -> None:
        self.edges: dict[int, list[Edge]] = {}
        """From each job that has not ended."""
        self.unmet: Counter[int] = Counter()
        """For each job that may not be submitted yet, how many of the edges to it are still open."""
        self.held: dict[int, JobState] = {}
        """Those of them that have arrived."""
        self.lost: dict[int, tuple[str, str]] = {}
        """For those that can never run, the state and the reason of the job that they lost."""
        self.delayed_until_s = 0.0
        """When the last delay that has begun is over."""
        self._inputs: dict[int, list[tuple[int, float]]] = defaultdict(list)

    def add(self, job: int, edge: Edge) -> None:
        self.edges.setdefault(job, []).append(edge)
        self.unmet[edge.follower] += 1

    def meet_after_delay(
        self, env: Environment, edge: Edge, site: int, submit: Callable[[JobState], None]
    ) -> None:
        """The edge's job has completed at `site`. Submit the follower once nothing holds it back."""

        def meet(_: object = None) -> None:
            if ready := self._meet(edge, site):
                submit(ready)

        if edge.delay_s:
            self.delayed_until_s = max(self.delayed_until_s, env.now + edge.delay_s)
            env.timeout(edge.delay_s).callbacks.append(meet)
        else:
            meet()

    def _meet(self, edge: Edge, site: int) -> JobState | None:
        """Close an edge whose job ran at `site`. Returns the follower if it has arrived and is now ready."""
        follower = edge.follower
        if edge.gb:
            self._inputs[follower].append((site, edge.gb))
        self.unmet[follower] -= 1
        if self.unmet[follower]:
            return None
        del self.unmet[follower]
        state = self.held.pop(follower, None)
        if state and (inputs := self._inputs.pop(follower, None)):
            state.job = state.workload.allowed.with_inputs(state.job, (*inputs, *state.job.inputs))
        return state

    def lose(self, job: int, final: str, reason: str) -> list[JobState]:
        """Mark all that follow a job which will never complete, and return those of them that have arrived."""
        found = [job]
        for each in found:
            later = [edge.follower for edge in self.edges.pop(each, ()) if edge.follower not in self.lost]
            self.lost |= dict.fromkeys(later, (final, reason))
            found += later
        return [self.held.pop(each) for each in sorted(found[1:]) if each in self.held]
