"""What a table's row stands for: a job or a part of one, on one node or several, whole or cut off by the trace."""

import math

import pandas as pd

from sim.scenario.table_file import plain
from sim.starter.table.draft import Draft
from sim.starter.table.plausible import YEAR
from sim.starter.table.units import convention
from sim.starter.table.words import REQUESTS, match, meanings
from sim.traces.readers.table import check_steps
from sim.traces.tables.own_columns import amounts

_COUNTED_BY = {
    "node": "nodes",
    "instance": "nodes",
    "task": "tasks",
    "cpu": "cpu_request",
    "gpu": "gpu_request",
}


def check_submit_times(draft: Draft) -> None:
    """A column `time` or `queued` may hold a length of time, and a job that was held arrives when it is eligible."""
    if draft.has("submit_s", "eligible") and not draft.labels("submit_s").equals(draft.labels("eligible")):
        draft.doubt("submit_s", f"a job that was held could not start before its '{draft.name('eligible')}'")
    if draft.has("submit_s", "start_s") and "submit_s" not in draft.given.mapped:
        name, waited = draft.name("submit_s"), (draft.read["start_s"] - draft.read["submit_s"]).median()
        if waited < 0 or waited > YEAR:
            why = f"jobs do not start soon after their '{name}'. With `null`, each is submitted at its start."
            draft.ask(why, "columns.submit_s", name, None)


def check_run_times(draft: Draft) -> None:
    """A `walltime` may be the limit, and a `duration` may include the wait."""
    if draft.has("duration_s", "start_s", "end_s") and "duration_s" not in draft.given.mapped:
        name, lasted = draft.name("duration_s"), draft.read["end_s"] - draft.read["start_s"]
        if ((draft.read["duration_s"] - lasted).abs() - lasted / 10).median() > 60:
            why = f"'{name}' is not the time from start to end. With `null`, a job runs from its start to its end."
            draft.ask(why, "columns.duration_s", name, None)


def multiply(draft: Draft) -> None:
    """Our figures are per instance. Those of a table may be per core, per node or for the whole job."""
    for ours in filter(draft.has, (*REQUESTS, "memory_use")):
        column, found = draft.columns[ours], match(draft.name(ours), ours)
        per, chosen = (found and found.per) or convention(draft, ours)[1], ours in draft.given.mapped
        count = _COUNTED_BY.get(per, "")
        of_instance = per in ("node", "task", "instance") and draft.has("instances")
        if "times" in column or per == "job" or of_instance or (per == "instance" and not draft.has("nodes")):
            continue
        if _is_plain_count(draft, count):
            column["times"] = draft.name(count)
            draft.read[ours] *= draft.read[count]
        elif per and not chosen:
            why = f"'{column['name']}' is no figure of a whole job. Name the column by which to multiply it, if any."
            draft.ask(why, f"columns.{ours}", column | {"times": "NAME"}, column, None)
        elif not chosen and ours in REQUESTS:
            _check_whole(draft, ours)


def _is_plain_count(draft: Draft, count: str) -> bool:
    """Whether the file's bare numbers are that count, since `times` takes them as they are."""
    return draft.has(count) and draft.read[count].equals(
        amounts(draft.reader, count, draft.name(count), "count")[0]
    )


def _check_whole(draft: Draft, ours: str) -> None:
    column, counts = draft.columns[ours], draft.read.reindex(columns=["instances", "nodes"])
    if (counts["instances"] > 1).any() and "instances" not in draft.given.columns:
        if "total" in meanings(column["name"]):
            why = f"'{column['name']}' may be the sum over all '{draft.name('instances')}'. If so, leave those out."
            draft.ask(why, "columns.instances", None, draft.name("instances"))
        if plain(draft.name("instances")) != "instances":
            draft.doubts["instances"] = "a row's requests are taken to be those of each instance"
    elif (counts["nodes"] > 1).any() and not draft.has("instances"):
        if ours == "memory_request":
            draft.doubt(
                ours, f"taken for the whole job's. If it is per node, add `times: {draft.name('nodes')}`"
            )
        elif draft.read[ours].between(1, counts["nodes"] - 1).any():
            why = f"some jobs have fewer '{column['name']}' than nodes, so that figure may be per node."
            draft.ask(why, f"columns.{ours}", column | {"times": draft.name("nodes")}, column)


def tell_jobs_apart(draft: Draft) -> None:
    """Rows of one id are a gang if our own layout or their roles say so. More often they are an array or retries."""
    if not draft.has("job") or "job" in draft.given.mapped:
        return
    name, ids = draft.name("job"), draft.labels("job")
    check_steps(draft.given.path, ids)
    if (ids.is_unique and (ids != "").all()) or _have_roles(draft):
        return
    if {"job", "submits"} <= {*map(plain, draft.header)} or draft.given.usage or draft.has("after"):
        if not ids.is_unique:
            draft.doubt("job", "rows that share an id start together, as one job")
        return
    del draft.columns["job"]
    if meanings(name) & {"job", "id"}:
        draft.doubts["job"] = (
            f"'{name}' is not unique, so each row is a job. Name it here if its rows start together"
        )


def _have_roles(draft: Draft) -> bool:
    """Whether the rows of most shared ids arrive together and differ in their role. Tasks' own names are no roles."""
    if not draft.has("role"):
        return False
    ids, roles = draft.labels("job"), draft.labels("role")
    if roles.is_unique and "role" not in meanings(draft.name("role")):
        return False
    rows = pd.DataFrame({"role": roles, "arrival": draft.read.get("submit_s", draft.read.get("start_s"))})
    distinct = rows[ids.duplicated(keep=False)].groupby(ids).nunique()
    return bool(((distinct["role"] > 1) & (distinct["arrival"] <= 1)).mean() > 0.5)


def close_open_ends(draft: Draft) -> None:
    """A job that failed may lack its end too. To run such jobs until the trace ends would multiply the load."""
    if not draft.has("start_s", "end_s") or "clip" in draft.given.model_fields_set:
        return
    start = draft.read["start_s"]
    early = draft.read.get("submit_s", start).isna()
    late = start.notna() & draft.read.filter(["end_s", "duration_s"]).isna().all(axis=1)
    if not (early | late).any():
        return
    if draft.has("state"):
        # A row with an end but no submit time began before the trace. One with no start may never have run.
        unsure = draft.read["end_s"].isna() if draft.has("submit_s") else True
        states = draft.labels("state")[late | (early & unsure)]
        if len(ended := states[~states.str.contains("(?i)run|active|^r?$")]):
            why = (
                f"{len(ended):,} rows lack a start or an end, but their state, such as '{ended.iloc[0]:.30}', is not "
                "that of a running job. `false` drops all such rows, and `true` runs them to the trace's edge."
            )
            draft.ask(why, "clip", False, True)
    draft.keys["clip"] = True
    draft.doubt("clip", "rows without a start or an end are taken to reach beyond the trace")


def span_nodes(draft: Draft) -> None:
    """A job on several nodes is split at the size of the largest node."""
    nodes = draft.read.reindex(columns=["nodes"])["nodes"]
    if (nodes > 1).any() and not (draft.has("instances") or draft.given.span):
        asked = draft.read.rename(columns={"cpu_request": "cores", "gpu_request": "gpus"})
        largest = asked.filter(["cores", "gpus"]).div(nodes[nodes > 0], axis=0).max()
        if sizes := largest[largest > 0].map(math.ceil).to_dict():
            draft.keys["span"] = sizes
