"""The keys that an unknown table of jobs needs. Where the table leaves a figure open, `init` stops and asks."""

from typing import Any

from sim.scenario.sources import TaskTable
from sim.starter.table import rows
from sim.starter.table.columns import name_columns
from sim.starter.table.draft import Draft
from sim.starter.table.units import read_numbers


def table_keys(given: TaskTable) -> tuple[dict[str, Any], dict[str, str]]:
    """The workload's further keys, and the doubt about each key or column that may be wrong."""
    draft = Draft(given)
    name_columns(draft)
    read_numbers(draft)
    rows.check_submit_times(draft)
    rows.check_run_times(draft)
    rows.multiply(draft)
    rows.tell_jobs_apart(draft)
    rows.close_open_ends(draft)
    rows.span_nodes(draft)
    return draft.keys | {"columns": draft.mapping()}, draft.doubts
