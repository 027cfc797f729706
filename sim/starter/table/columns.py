"""Which of a table's columns holds each of ours."""

import re

import pandas as pd

from sim.errors import ContinuumError
from sim.scenario.sources import TASK_COLUMNS
from sim.scenario.table_file import Column, plain
from sim.starter.table.draft import Draft
from sim.starter.table.words import KINDS, REQUESTS, Match, match

WEIGHTY = ("submit_s", *REQUESTS, "instances")
"""The columns without which a replay would still run, and be wrong."""
_CELLS = {
    "text": ".*",
    "time": r".*\d.*",
    "duration": r"(?!\d+[-/.]\d+[-/.]\d)(PT?)?[.,]?\d.*|(?i:unlimited|.*limit)",
}
_AMOUNT = r"[-+]?[.,]?\d[^:]*"


def name_columns(draft: Draft) -> None:
    """The user's choices come first, and then the columns that have our own names."""
    given = draft.given
    draft.columns = {
        ours: column.model_dump(exclude_none=True) for ours, column in given.mapped.items() if column.name
    }
    own = [ours for ours in TASK_COLUMNS if plain(ours) in map(plain, draft.header)]
    for ours in dict.fromkeys((*own, *KINDS)):
        if not draft.has(ours) and given.columns.get(ours, True):
            _choose(draft, ours)
    _check_complete(draft)
    listing = [name for name in draft.header if re.search("[gt]res(?!s)|^gpu(type|model)?$", plain(name))]
    if listing and not draft.has("gpu_request") and "gpu_request" not in given.columns:
        draft.doubt("gpu_request", f"no job gets a GPU, though '{listing[0]}' may say that some had one")


def _choose(draft: Draft, ours: str) -> None:
    key, taken = f"columns.{ours}", {plain(draft.name(other)) for other in draft.columns}
    found = [each for name in draft.header if plain(name) not in taken and (each := match(name, ours))]
    cells = {each.name: _filled(draft, each.name) for each in found}

    def order(each: Match) -> tuple[int, ...]:
        """Of the names that are not our own, that of a column which is mostly empty comes last."""
        filled = len(cells[each.name])
        return each.strange, each.rank > 0, 2 * filled < len(draft.read), each.rank, -filled

    found = sorted((each for each in found if _could_hold(cells[each.name], ours)), key=order)
    if not found or (found[0].strange and ours not in WEIGHTY):
        return
    best, *others = found
    if best.strange:
        draft.ask(f"does '{best.name}' hold {ours}?", key, best.name, None)
    if ours == "memory_request" and 2 * len(cells[best.name]) < len(draft.read):
        draft.doubt(ours, f"most rows have no '{best.name}', so it is left out")
        return
    given = draft.given.mapped.get(ours, Column())
    draft.columns[ours] = {"name": best.name} | given.model_dump(exclude_none=True)
    if best.doubtful:
        draft.doubt(ours, f"'{best.name}' may mean something else")
    rivals = (each for each in others if not (each.strange or cells[each.name].equals(cells[best.name])))
    if KINDS[ours] != "text" and ours in TASK_COLUMNS and (rival := next(rivals, None)):
        if order(rival) == order(best):
            draft.ask(f"two columns could hold {ours}.", key, best.name, rival.name)
        if best.rank and ours in REQUESTS and not (rival.per or rival.doubtful):
            draft.doubt(ours, f"'{rival.name}' could hold it too")


def _filled(draft: Draft, name: str) -> pd.Series:
    cells = draft.reader.labels(name)
    return cells[~cells.isin(["", "-1", "-1.0", "-1,0"])]


def _could_hold(cells: pd.Series, ours: str) -> bool:
    """Whether most cells are of the right sort. A column `gpu` may hold a model's name."""
    if cells.empty:
        return ours in ("end_s", "submit_s")  # all jobs may outlast the trace
    return bool(cells.head(1000).str.fullmatch(_CELLS.get(KINDS[ours], _AMOUNT)).mean() >= 0.5)


def _check_complete(draft: Draft) -> None:
    if draft.has("submit_s", "end_s") and not (draft.has("duration_s") or draft.has("start_s")):
        why = "it has no run times or start times. If no job waited, the submit times are the start times."
        draft.ask(why, "columns.start_s", draft.name("submit_s"), "NAME")
    needed = {
        ("submit_s",): any(map(draft.has, ("submit_s", "start_s", "after"))),
        ("duration_s",): draft.has("duration_s") or draft.has("start_s", "end_s") or draft.has("work"),
        REQUESTS: any(map(draft.has, REQUESTS)),
    }
    taken = {draft.name(ours) for ours in draft.columns if ours in TASK_COLUMNS}
    if draft.has("profile") and not draft.given.profiles:
        for ours in filter(draft.has, ("work", "min_instances", "max_instances")):
            raise ContinuumError(
                f"{draft.given.path} gives jobs a profile and `{ours}`. Name the table of their throughputs with "
                f"--set profiles=FILE, or leave the column out with --set columns.{ours}=null."
            )
    others = ", ".join(name for name in draft.header if name not in taken) or "none"
    for lacking in (lacking for lacking in needed if not needed[lacking]):
        raise ContinuumError(
            f"{draft.given.path} has no column that is known to hold {' or '.join(lacking)}. Its other columns are: "
            f"{others:.400}. Name the right one with --set columns.{lacking[0]}=NAME."
        )
