"""Each column's unit: from the user, the cells, the name or the layout, and else from the size of the numbers."""

import pandas as pd

from sim.scenario.table_file import plain
from sim.starter.table import plausible
from sim.starter.table.draft import Draft
from sim.starter.table.words import CLOCK, KINDS, REQUESTS, unit_in
from sim.traces.tables.own_columns import amounts

LAYOUTS = {
    "submit_s duration_s": {
        "cores": "cpu_request gpu_request cpu_use gpu_use",
        "s": "duration_request",
    },  # ours
    "plan_cpu inst_num": {"percent": "plan_cpu plan_gpu cpu_usage", "GB": "plan_mem"},  # Alibaba 2020
    "instance_sn deletion_time": {"s": "creation_time scheduled_time deletion_time"},  # Alibaba 2025
    "id_job time_submit": {"min": "timelimit"},  # Slurm's database
    "ts_submit resource_amount_requested": {"ms": "ts_submit runtime"},  # the Workflow Trace Archive
    "requested_number_of_resources workload_name": {  # Batsim
        "s": "submission_time starting_time finish_time execution_time requested_time"
    },
    "NProcs ReqNProcs": {"s": "SubmitTime RunTime ReqTime", "KB per cpu": "ReqMemory UsedMemory"},  # GWA
}
"""The units of published layouts, each under the names by which that layout is known."""


def convention(draft: Draft, ours: str) -> tuple[str, str]:
    """The column's unit in a published layout, and what it is counted per. Each is "" if there is none."""
    for signs, units in LAYOUTS.items():
        for unit, names in (
            units.items() if {*map(plain, signs.split())} <= {*map(plain, draft.header)} else ()
        ):
            if plain(draft.name(ours)) in map(plain, names.split()):
                return unit.partition(" per ")[::2]
    return "", ""


def read_numbers(draft: Draft) -> None:
    """First the columns that state their unit, since those help to judge the others."""
    order = dict.fromkeys(("duration_s", *CLOCK, *REQUESTS, *KINDS))
    numeric = [ours for ours in order if draft.has(ours) and KINDS[ours] not in ("text", "rank")]
    draft.reader.numeric = list(dict.fromkeys(map(draft.name, numeric)))
    cells = {ours: amounts(draft.reader, ours, draft.name(ours), KINDS[ours]) for ours in numeric}
    bare = pd.DataFrame({ours: numbers for ours, (numbers, _) in cells.items()})
    stated = {ours: _stated(draft, ours, bare[ours][bare[ours] > 0]) for ours in numeric}
    for ours in sorted(numeric, key=lambda ours: stated[ours] is None):
        values, unit = bare[ours], _likely(draft, ours, bare) if stated[ours] is None else stated[ours]
        if unit and unit != "cores":
            draft.columns[ours]["unit"], values = unit, plausible.scaled(values, ours, unit)
        draft.read[ours] = values.fillna(cells[ours][1])


def _stated(draft: Draft, ours: str, numbers: pd.Series) -> str | None:
    """Empty if the column needs no unit, and None if nothing gives one."""
    if "unit" in draft.columns[ours] or numbers.empty:
        return draft.columns[ours].get("unit", "")
    unit = unit_in(draft.name(ours), ours) or convention(draft, ours)[0]
    if unit == "percent" and ours.endswith("_use") and numbers.max() <= 100:
        draft.doubts[ours] = "100% is taken for one core or GPU, not for the whole request"
    if KINDS[ours] == "time":
        return unit or plausible.unix_unit(numbers)
    return unit or (None if ours.startswith(("cpu", "gpu", "memory", "duration")) else "")


def _likely(draft: Draft, ours: str, bare: pd.DataFrame) -> str:
    name = draft.name(ours)
    settled = {other: column["unit"] for other, column in draft.columns.items() if "unit" in column}
    units, usual, sure = plausible.readings(ours, name, bare, draft.read, settled)
    if len(units) != 1 and usual not in units:
        median = bare[ours][bare[ours] > 0].median()
        answers = [draft.columns[ours] | {"unit": unit} for unit in units or plausible.UNITS[KINDS[ours]]]
        verdict = "leave that open" if units else "are not all plausible in any"
        why = f"nothing says which unit '{name}' is in, and its numbers, around {median:,.10g}, {verdict}."
        draft.ask(why, f"columns.{ours}", *answers, *[None] * _can_go(draft, ours))
    if not (sure or (ours in CLOCK and "duration_s" in draft.doubts)):  # one doubt covers both
        draft.doubt(
            ours, f"the file gives no unit, and this is the {'usual' if units[1:] else 'only plausible'} one"
        )
    return usual if usual and usual in units else units[0]


def _can_go(draft: Draft, ours: str) -> bool:
    """Whether a replay can do without this column."""
    if ours in REQUESTS:
        return sum(map(draft.has, REQUESTS)) > 1
    stand_ins = {"submit_s": ["start_s"], "duration_s": ["start_s", "end_s"], "end_s": ["duration_s"]}
    return draft.has(*(stand_ins | {"start_s": ["submit_s", "duration_s"]}).get(ours, []))
