"""The tables that say what was simulated, and on what data."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from sim.metrics.measures import Measure
from sim.report.study import Study, settings
from sim.report.tables.table import Table
from sim.report.words import marked, number, parameters, rests_on, text
from sim.study.command import anonymous

REGULARITY = (
    "the share of the variance in use that lies between groups of jobs. "
    "It is an assumption, and sets how much a predictor can learn."
)
RATES = {
    "speed": Measure("Speed", meaning="1 is the speed of the machine that the trace ran on."),
    "idle_w": Measure("Idle", "W"),
    "core_w": Measure("A busy core", "W"),
    "card_w": Measure("A busy card", "W"),
    "per_core_h": Measure("Price of a core-hour"),
    "per_gb_h": Measure("Price of a GB-hour"),
    "per_card_h": Measure("Price of a card-hour"),
    "per_kwh": Measure("Price of a kWh"),
    "carbon_g_kwh": Measure("Carbon", "g/kWh"),
}


def setup_tables(study: Study) -> Iterator[Table]:
    yield from (_pools(study), _rates(study), _links(study), _assumptions(study), _ledger(study))


def absent_runs(study: Study) -> Table:
    rows = study.results.runs.query("status != 'done'")
    labels = {name.capitalize(): rows[name] for name in ("policy", "seed", "status")}
    labels |= {"Window (s)": rows["window_s"]} if study.results.runs["window_s"].nunique() > 1 else {}
    labels |= {"Run": rows["run"], "Error": rows["error"].fillna("")}
    note = "These runs are in no table or figure. The same command does them again, and nothing else."
    return Table.of(
        "absent_runs", "Failed and missing runs", note, rows, labels, (), settings(rows, study.swept)
    )


def _pools(study: Study) -> Table:
    rows = pd.DataFrame({"pool": name, **pool} for name, pool in study.record["topology"]["pools"].items())
    rows = rows.drop(columns=["sites", "rates"], errors="ignore")
    headers = {"devices": "Devices", "cores": "Cores", "memory_gb": "Memory (GB)", "gpus": "GPUs"}
    columns = [(Measure(header), rows[name].map(number)) for name, header in headers.items()]
    labels = {"Pool": rows["pool"], "Tier": rows["tier"]}
    return Table.of(
        "pools", "Pools", f"Totals over each pool's devices. {study.where}", rows, labels, columns
    )


def _rates(study: Study) -> Table:
    pools, given = study.record["topology"]["pools"], study.record["configuration"]["pools"]
    found = []
    for name, pool in pools.items():
        signals = {"per_kwh": given[name]["price"]["energy"], "carbon_g_kwh": given[name]["carbon"]}
        if rates := pool["rates"]:
            ranges = {
                key: "–".join(dict.fromkeys(f"{end:.6g}" for end in ends)) for key, ends in rates.items()
            }
            found.append(
                {"pool": name}
                | ranges
                | {k: f"signal {text(v)}" for k, v in signals.items() if isinstance(v, str)}
            )
    rows = pd.DataFrame(found, columns=["pool", *RATES])
    note = f"""For one device, as a range where a pool's devices differ. All are assumed unless the scenario
        set them. {study.where}"""
    columns = [(how, rows[key]) for key, how in RATES.items()]
    return Table.of("rates", "Speeds, power and prices", note, rows, {"Pool": rows["pool"]}, columns)


def _links(study: Study) -> Table:
    topology = study.record["topology"]
    pools = {site: name for name, pool in topology["pools"].items() for site in pool["sites"]}
    alike = Counter((pools.get(a, a), pools.get(b, b), *link) for a, b, *link in topology["links"])
    names = ["from", "to", "latency_s", "bandwidth_bit_s", "links"]
    rows = pd.DataFrame([(*link, count) for link, count in alike.items()], columns=names)
    columns = [
        (Measure("Links"), rows["links"].map(number)),
        (Measure("Latency", "ms"), (rows["latency_s"].astype(float) * 1e3).round(9).map(number)),
        (Measure("Bandwidth", "Mbit/s"), (rows["bandwidth_bit_s"].astype(float) / 1e6).map(number)),
    ]
    note = f"Like links between the sites of two pools are counted together. {study.where}"
    if any(isinstance(link["bandwidth"], str) for link in study.record["configuration"]["links"]):
        note += " A bandwidth that follows a signal is shown as at the start of the run."
    return Table.of("links", "Links", note, rows, {"From": rows["from"], "To": rows["to"]}, columns)


def _given(values: dict[str, Any]) -> str:
    """Outside plugins a null is always the default, and says nothing."""

    def filled(section: dict[str, Any]) -> dict[str, Any]:
        inner = {key: filled(value) if isinstance(value, dict) else value for key, value in section.items()}
        return {key: value for key, value in inner.items() if value not in (None, [], {})}

    return parameters(filled(values))


def _plugin(given: dict[str, Any]) -> str:
    """A plugin's record holds only what the scenario set, so here a null counts."""
    own = parameters({key: value for key, value in given.items() if key != "name"})
    return f"{given['name']} ({own})" if own else str(given["name"])


def _assumptions(study: Study) -> Table:
    record = study.record
    found: list[tuple[str, str]] = []
    given, (start_s, end_s) = anonymous(record["configuration"]), record["measured_s"]
    if command := study.results._command:
        found.append(("Command", command))
    oracles = study.at_focus.groupby("policy")["oracle"].any()
    for policy, plugins in anonymous(study.plugins).items():
        described = "; ".join(f"{kind} {_plugin(plugin)}" for kind, plugin in plugins.items() if plugin)
        found.append((f"Policy {marked(policy, oracles[policy])}", described))
    for kind in ("workloads", "recordings", "signals", "movers", "pools"):
        for name, source in given[kind].items():
            found.append((f"{kind[:-1].capitalize()} {name}", _given(source)))
            if source["source"] == "synthetic-alibaba" and "regularity" in source:
                found.append((f"Regularity of {name}", f"{text(source['regularity'])}: {REGULARITY}"))
    special = [link for link in given["links"] if link["one_way"] or isinstance(link["bandwidth"], str)]
    found += [("Link", _given(link)) for link in special]
    planned = study.results.runs
    found += [(f"Swept {key}", "; ".join(map(text, planned[key].dropna().unique()))) for key in study.swept]
    enforcement = {
        "borrow": "borrow: an instance may use what is idle on its device",
        "strict": "strict: an allocation is a hard limit",
    }
    found += [
        ("Enforcement", enforcement[given["enforcement"]]),
        ("Retries after a memory kill", text(given["retries"])),
        ("Over-utilized", f"demand above {given['thresholds']['over'] * 100:g}% of capacity on any resource"),
        (
            "Under-utilized",
            f"demand below {given['thresholds']['under'] * 100:g}% of capacity on every resource",
        ),
        ("Time (s, or a share)", _given(given["time"])),
        ("Measured window", f"{number((end_s - start_s) / 3600)} h"),
        ("Seeds", ", ".join(map(str, study.runs["seed"].unique()))),
        ("Windows (s)", ", ".join(map(text, study.runs["window_s"].unique()))),
        ("Network", _given(given["network"])),
        ("Versions", _given(record["versions"])),
    ]
    rows = pd.DataFrame(found, columns=["setting", "value"])
    note = f"""In seconds, cores and GB. Each run's run.json has its whole configuration, and docs/model.md
        has the assumptions of the model itself. {study.where}"""
    labels = {"Setting": rows["setting"], "Value": rows["value"]}
    return Table.of("assumptions", "Assumptions", note, rows, labels)


def _ledger(study: Study) -> Table:
    found, headings, notes = [], [], []
    for kind in ("workloads", "recordings"):
        for name, source in study.record["sources"][kind].items():
            ledger, basis = source["ledger"], rests_on(source["basis"], source.get("modelled_share", 0))
            notes += [f"{text(name)}: {text(note)}" for note in ledger["notes"]]
            for table, read in ledger["read"].items():
                dropped = {f"dropped: {why}": rows for why, rows in ledger["dropped"].get(table, {}).items()}
                for what, count in ({"read": read, "kept": ledger["kept"][table]} | dropped).items():
                    found.append((name, source["basis"], table, what, count))
                    headings.append(f"{text(name)}, from {source['source']}: {basis}")
    rows = pd.DataFrame(found, columns=["source", "basis", "table", "rows", "count"])
    labels, columns = (
        {"Table": rows["table"], "Rows": rows["rows"]},
        [(Measure("Count"), rows["count"].map(number))],
    )
    note = f"For each table, rows read = kept + dropped. {study.where} {' '.join(notes)}"
    return Table.of("ledger", "Ledger", note, rows, labels, columns, headings)
