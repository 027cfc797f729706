"""What a job's name says: which other jobs are similar, and which sample the job works on."""

import re
from collections.abc import Iterable

from sim import Columns

_TAGGED = re.compile(r"(.+?) \((.+)\)(?: #\d+)?")
"""Nextflow's "PROCESS (tag)", with a count where the name repeats."""

_HASH = re.compile(r"(?<![^\W_])(?:[a-f\d]{8}[a-f\d-]*|[a-f]*\d[a-f\d]*|[^\W_]*\d[a-z][^\W_]*)(?![^\W_])")
"""A word of hexadecimal digits, or one in which a letter follows a digit."""

_LETTERS = re.compile(r"[^\W\d_]+")


def family(name: str) -> str:
    """The name without its tag, hashes and serial numbers. Nothing is left of a mere id."""
    if name.isdigit():
        return ""
    if tagged := _TAGGED.fullmatch(name):
        name = tagged[1]
    words = "-".join(_LETTERS.findall(_HASH.sub("", name.lower())))
    return "" if words in ("job", "task") else words


def tags(tasks: Columns) -> list[str]:
    """Each task's tag, or "". A bare number is no tag: Nextflow counts the tasks of a process that has no tag."""
    found = (" (" in name and _TAGGED.fullmatch(name) for name in _jobs(tasks))
    return [tagged[2] if tagged and not tagged[2].isdigit() else "" for tagged in found]


class Groups:
    """A task's group or, for a task without one, its user's jobs of the same `family`.

    A family that holds every job tells no jobs apart. So families count only once two have been seen.
    """

    def __init__(self, families: Iterable[str] = ()) -> None:
        self.families = list(families)

    def learn(self, tasks: Columns) -> None:
        if len(self.families) < 2:
            pairs = zip(tasks["group"].tolist(), _jobs(tasks), strict=True)
            seen = {family(job) for group, job in pairs if not group}
            self.families = sorted(seen.union(self.families) - {""})[:2]

    def __call__(self, tasks: Columns) -> list[str]:
        groups: list[str] = tasks["group"].tolist()
        if len(self.families) < 2:
            return groups
        return [
            group or ((name := family(job)) and f"jobs of {user} named {name}")
            for group, user, job in zip(groups, tasks["user"].tolist(), _jobs(tasks), strict=True)
        ]


def _jobs(tasks: Columns) -> list[str]:
    return tasks["job"].tolist() if "job" in tasks else [""] * len(tasks)
