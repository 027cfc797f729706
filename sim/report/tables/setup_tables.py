"""The tables that say what was simulated, and on what data.

A sweep or a tuning changes the set-up. A row that holds for only some runs stands under a heading that says which.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from sim.metrics.measures import Measure
from sim.report.study import Study, settings
from sim.report.tables.settings import NOT_RECORDED, plugin, section, setting
from sim.report.tables.table import Table
from sim.report.words import lasting, marked, number, rests_on, swept_value, text, workload_name
from sim.scenario.schema import Time
from sim.study.command import anonymous
from sim.world.workload import drain_s

REGULARITY = (
    "the share of the variance in use that lies between groups of jobs. "
    "It is an assumption, and sets how much a predictor can learn."
)
RATES = {
    "speed": Measure("Speed", meaning="1 is the speed of the machine that the trace ran on."),
    "idle_w": Measure("Idle", "W"),
    "core_w": Measure("A busy core", "W"),
    "card_w": Measure("A busy GPU", "W"),
    "per_core_h": Measure("Price of a core-hour"),
    "per_gb_h": Measure("Price of a GB-hour"),
    "per_card_h": Measure("Price of a GPU-hour"),
    "per_kwh": Measure("Price of a kWh"),
    "per_device_h": Measure("Price of a device-hour"),
    "carbon_g_kwh": Measure("Carbon", "g/kWh"),
}
ENFORCEMENT = {
    "borrow": "borrow: an instance may use what is idle on its device",
    "strict": "strict: an allocation is a hard limit",
}
Record = dict[str, Any]
Entry = dict[str, Any]
"""A row. With a `workload` or a `policy`, the page shows it only while that one is shown."""


def setup_tables(study: Study) -> Iterator[Table]:
    yield from (_pools(study), *_rates(study), *_links(study), _assumptions(study), *_ledger(study))


def absent_runs(study: Study) -> Table:
    rows = study.results.runs.query("status != 'done'")
    labels = {name.capitalize(): rows[name] for name in ("policy", "seed", "status")}
    labels |= {"Window (s)": rows["window_s"]} if study.results.runs["window_s"].nunique() > 1 else {}
    labels |= {"Run": rows["run"], "Error": rows["error"].fillna("")}
    note = "These runs are in no table or figure. The same command does them again, and nothing else."
    return Table.of(
        "absent_runs", "Failed and missing runs", note, rows, labels, (), settings(rows, study.swept)
    )


def _gathered(study: Study, entries: Callable[[Record], Iterable[Entry]]) -> pd.DataFrame:
    """The entries of each point and policy, with a `heading`. What all policies or all points share is there once."""
    setups = study.runs.drop_duplicates(["point", "policy"])[["point", "policy", "run"]].to_numpy()
    everyone: dict[str, list[str]] = defaultdict(list)
    found: dict[str, tuple[Entry, dict[str, list[str]]]] = {}
    for point, policy, run in setups:
        everyone[point].append(policy)
        for entry in entries(study.results.records[run]):
            found.setdefault(repr(entry), (entry, defaultdict(list)))[1][point].append(policy)
    rows = [entry | scope for entry, held in found.values() for scope in _scopes(entry, held, everyone)]
    places = study.places["point"] | {None: -1}
    rows.sort(key=lambda row: (places[row.get("point")], row["heading"], "policy" not in row))
    return pd.DataFrame(rows)


def _scopes(entry: Entry, held: dict[str, list[str]], everyone: dict[str, list[str]]) -> Iterator[Entry]:
    """`held` and `everyone` have, by point, the policies for which an entry holds and those that ran."""
    if own := entry.get("policy"):
        everyone = {point: [own] for point, policies in everyone.items() if own in policies}
    if held == everyone:
        yield {"heading": ""}
        return
    for point, policies in held.items():
        if policies == everyone[point]:
            yield {"point": point, "heading": f"At {point}"}
        else:
            under = f"At {point}, under" if point else "Under"
            yield from ({"point": point, "policy": it, "heading": f"{under} {text(it)}"} for it in policies)


def _table(
    name: str,
    title: str,
    note: str,
    rows: pd.DataFrame,
    labels: dict[str, str],
    numbers: Iterable[tuple[Measure, Iterable[str]]] = (),
) -> Table:
    """Of gathered rows. `labels` has the column of each header."""
    data = rows.drop(columns=["workload", "policy", "heading"], errors="ignore")
    data = data.assign(holds=rows["heading"]) if "point" in rows else data
    words = {header: rows[column] for header, column in labels.items()}
    return Table.of(name, title, note, data, words, numbers, rows["heading"], about=rows)


def _pools(study: Study) -> Table:
    headers = {"devices": "Devices", "cores": "Cores", "memory_gb": "Memory (GB)", "gpus": "GPUs"}

    def entries(record: Record) -> Iterator[Entry]:
        for name, pool in record["topology"]["pools"].items():
            yield {"pool": name} | {key: pool[key] for key in ("tier", *headers)}

    rows = _gathered(study, entries)
    columns = [(Measure(header), rows[name].map(number)) for name, header in headers.items()]
    labels = {"Pool": "pool", "Tier": "tier"}
    return _table("pools", "Pools", "Totals over each pool's devices.", rows, labels, columns)


def _pool_rates(record: Record) -> Iterator[Entry]:
    for name, pool in record["topology"]["pools"].items():
        given = record["configuration"]["pools"][name]
        signals = {"per_kwh": given["price"]["energy"], "carbon_g_kwh": given["carbon"]}
        ranges = {
            key: "–".join(dict.fromkeys(f"{end:.6g}" for end in ends)) for key, ends in pool["rates"].items()
        }
        if ranges:
            yield (
                {"pool": name}
                | ranges
                | {k: f"signal {text(v)}" for k, v in signals.items() if isinstance(v, str)}
            )


def _rates(study: Study) -> Iterator[Table]:
    if len(rows := _gathered(study, _pool_rates)):
        note = "For one device, as a range where a pool's devices differ. All are assumed unless the scenario set them."
        columns = [(how, rows[key]) for key, how in RATES.items() if key in rows]
        yield _table("rates", "Speeds, power and prices", note, rows, {"Pool": "pool"}, columns)


def _like_links(record: Record) -> Iterator[Entry]:
    topology = record["topology"]
    pools = {site: name for name, pool in topology["pools"].items() for site in pool["sites"]}
    alike = Counter((pools.get(a, a), pools.get(b, b), *link) for a, b, *link in topology["links"])
    for link, count in alike.items():
        yield dict(zip(("from", "to", "latency_s", "bandwidth_bit_s", "links"), (*link, count), strict=True))


def _links(study: Study) -> Iterator[Table]:
    if not len(rows := _gathered(study, _like_links)):
        return
    columns = [
        (Measure("Links"), rows["links"].map(number)),
        (Measure("Latency", "ms"), (rows["latency_s"].astype(float) * 1e3).round(9).map(number)),
        (Measure("Bandwidth", "Mbit/s"), (rows["bandwidth_bit_s"].astype(float) / 1e6).map(number)),
    ]
    note = "Like links between the sites of two pools are counted together."
    if any(isinstance(link["bandwidth"], str) for link in study.record["configuration"]["links"]):
        note += " A bandwidth that follows a signal is shown as at the start of the run."
    yield _table("links", "Links", note, rows, {"From": "from", "To": "to"}, columns)


def _policy(record: Record) -> Entry:
    policy = record["policy"]
    plugins = anonymous(record.get("plugins") or record["configuration"]["policies"][policy])
    described = "; ".join(f"{kind} {plugin(given)}" for kind, given in plugins.items() if given)
    return {"setting": f"Policy {marked(policy, record['oracle'])}", "value": described, "policy": policy}


def _sources(given: dict[str, Any]) -> Iterator[Entry]:
    for kind in ("workloads", "recordings", "signals", "movers", "pools"):
        for name, source in given[kind].items():
            about = {"workload": name} if kind == "workloads" else {}
            yield {
                "setting": f"{kind[:-1].capitalize()} {name}",
                "value": section(source, kind, name),
            } | about
            if source["source"] == "synthetic-alibaba" and "regularity" in source:
                value = f"{text(source['regularity'])}: {REGULARITY}"
                yield {"setting": f"Regularity of {name}", "value": value} | about
            if profiles := source.get("profiles"):
                off = f", each throughput off by a log-normal factor with σ = {text(profiles['error'])}"
                value = f"They know the table of profiles{off if profiles['error'] else ' exactly'}. A real one must measure it."
                yield {"setting": f"What schedulers know of {name}", "value": value} | about
    for link in given["links"]:
        if link["one_way"] or isinstance(link["bandwidth"], str):
            yield {"setting": "Link", "value": section(link, "links")}


def _rules(given: dict[str, Any]) -> dict[str, str]:
    over, under = (f"{given['thresholds'][side] * 100:g}% of capacity" for side in ("over", "under"))
    drain = drain_s(Time.model_construct(**given["time"]))
    return {
        "Enforcement": ENFORCEMENT[given["enforcement"]],
        "Retries after a memory kill": setting("retries", given["retries"]),
        "Over-utilized": f"demand above {over} on any resource",
        "Under-utilized": f"demand below {under} on every resource",
        "Time": section(given["time"] | {"drain": drain if math.isfinite(drain) else "to the end"}, "time"),
        "Network": section(given["network"], "network"),
    }


def _of_study(study: Study) -> dict[str, str]:
    """What is said once, of all runs."""
    planned, records = study.results.runs, study.results.records.values()
    lengths = [end_s - start_s for start_s, end_s in (record["measured_s"] for record in records)]
    versions = {f"{name} {it}": None for record in records for name, it in record["versions"].items()}
    swept = {key: planned[key].dropna().unique() for key in study.swept}
    return {
        **{f"Swept {key}": "; ".join(map(swept_value, values)) for key, values in swept.items()},
        "Measured window": " to ".join(dict.fromkeys(map(lasting, (min(lengths), max(lengths))))),
        "Seeds": ", ".join(map(str, study.runs["seed"].unique())),
        "Windows": setting("windows", study.runs["window_s"].unique().tolist()),
        **({"Command": study.results._command} if study.results._command else {}),
        "Versions": ", ".join(versions),
    }


def _assumptions(study: Study) -> Table:
    def of_run(record: Record) -> list[Entry]:
        given = anonymous(record["configuration"])
        rest = [{"setting": name, "value": value} for name, value in (_rules(given) | shared).items()]
        return [_policy(record), *_sources(given), *rest]

    shared = _of_study(study)
    rows = _gathered(study, of_run)
    note = f"""Defaults are included. The manual's reference says what a key means, and what holds where it is not set.
        Each run's run.json has its whole configuration. {NOT_RECORDED * ("plugins" not in study.record)}"""
    return _table("assumptions", "Assumptions", note, rows, {"Setting": "setting", "Value": "value"})


def _counts(record: Record) -> Iterator[Entry]:
    for kind in ("workloads", "recordings"):
        for name, source in record["sources"][kind].items():
            ledger, basis = source["ledger"], rests_on(source["basis"], source.get("modelled_share", 0))
            about = {"source": name, "basis": source["basis"]} | (
                {"workload": name} if kind == "workloads" else {}
            )
            about["origin"] = f"{workload_name(name)}, from {source['source']}: {basis}"
            for table, read in ledger["read"].items():
                dropped = {f"dropped: {why}": rows for why, rows in ledger["dropped"].get(table, {}).items()}
                for what, count in ({"read": read, "kept": ledger["kept"][table]} | dropped).items():
                    yield about | {"table": table, "rows": what, "count": count}


def _ledger(study: Study) -> Iterator[Table]:
    if not len(rows := _gathered(study, _counts)):
        return
    notes = {
        f"{text(name)}: {text(note)}": None
        for run in study.runs.drop_duplicates("point")["run"]
        for kind in ("workloads", "recordings")
        for name, source in study.results.records[run]["sources"][kind].items()
        for note in source["ledger"]["notes"]
    }
    rows["heading"] = (rows["heading"] + ": ").str.lstrip(": ") + rows.pop("origin")
    labels, columns = {"Table": "table", "Rows": "rows"}, [(Measure("Count"), rows["count"].map(number))]
    note = f"For each table, rows read = kept + dropped. {' '.join(notes)}"
    yield _table("ledger", "Ledger", note, rows, labels, columns)
