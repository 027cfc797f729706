"""Calls that runs share, such as reading a trace or fitting a model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Step:
    """A call whose result depends only on what `key` hashes. `needs` become its keyword arguments."""

    key: str
    call: Callable[..., Any]
    needs: Mapping[str, "Step"] = field(default_factory=dict)
    reads_files: bool = False


Finished = tuple[Step, dict[str, bytes] | BaseException]


class Shared:
    """The results of steps, each made once and kept for as long as some run still needs it."""

    def __init__(self, runs: Sequence[Step], make: Callable[[Step, dict[str, Any]], Any]) -> None:
        self.make = make
        self._results: dict[str, Any] = {}
        self._users = Counter(step.key for run in runs for step in run.needs.values())

    def inputs(self, step: Step) -> dict[str, Any]:
        for need in step.needs.values():
            if need.key not in self._results:
                self._results[need.key] = self.make(need, self.inputs(need))
        return {name: self._results[need.key] for name, need in step.needs.items()}

    def release(self, run: Step) -> None:
        for need in run.needs.values():
            self._users[need.key] -= 1
            if not self._users[need.key]:
                del self._results[need.key]


def inputs_of(needs: Mapping[str, Step]) -> dict[str, Any]:
    """Do these steps here and now."""
    whole = Step("", dict, needs)
    return Shared([whole], lambda step, inputs: step.call(**inputs)).inputs(whole)
