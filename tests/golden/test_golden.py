"""Golden results: small scenarios that together use every feature and scheduler, with their numbers pinned.

They show that a change has left the numbers alone. Whether those are right is for the hand-worked cases to say.
After a deliberate correction, run this file as a script to pin them anew, and say in the commit what moved and why.
`jobs.csv` and `owner.csv` are random.
"""

import json
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sim

FOLDER = Path(__file__).parent
SCENARIOS = sorted(FOLDER.glob("*.yaml"))
LABELS = ["run", "policy", "seed", "window_s", "oracle", "basis"]


def checksum(column):
    """A sum that depends on each value and on its place, and that rounding barely moves."""
    if not pd.api.types.is_numeric_dtype(column):
        return zlib.crc32("\n".join(column.astype("str").fillna("")).encode())
    values = np.nan_to_num(column.to_numpy(float), nan=-1.0, posinf=-2.0)
    return float(values @ np.linspace(1, 2, len(values)))


def figures(scenario, out):
    """By table and column, a value for each run: its summary as it is, and checksums of the rest."""
    results, found = sim.run(scenario, out, figures=False), {}
    found |= {
        f"summary.{name}": column.astype(float).tolist()
        for name, column in results.summary.select_dtypes(["number", "bool"]).items()
    }
    for run in results.summary["run"]:
        stored = sorted(file.stem for file in (results.folder / "runs" / run).glob("*.parquet"))
        tables = {name: results.table(run, name) for name in stored}
        for name in ("workloads", "tiers", "waits"):
            tables[name] = getattr(results, name).query("run == @run").drop(columns=LABELS, errors="ignore")
        for name, table in tables.items():
            for column in table:
                found.setdefault(f"{name}.{column}", []).append(checksum(table[column]))
    return found


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_the_numbers_are_unchanged(scenario, tmp_path):
    pinned, found = json.loads(scenario.with_suffix(".json").read_text()), figures(scenario, tmp_path)
    moved = {
        name: (values, found.get(name))
        for name, values in pinned.items()
        if found.get(name) != pytest.approx(values, rel=1e-9, abs=1e-9, nan_ok=True)
    }
    assert found.keys() == pinned.keys(), "a column is not pinned"
    assert not moved


def test_they_use_every_scheduler():
    used = {
        policy["scheduler"]["name"]
        for path in SCENARIOS
        for policy in sim.validate(path)["policies"].values()
    }
    assert used == set(sim.catalogue().query("kind == 'scheduler'")["name"]) - {"agent"}  # it needs a model


@pytest.mark.parametrize(
    "column",
    [
        *("memory_kills", "owner_evictions", "overcommit_evictions", "interruptions", "slowed_share"),
        *("jobs_rejected", "jobs_failed", "jobs_unfinished", "jobs_starved", "deadline_miss_share"),
    ],
)
def test_everything_that_can_befall_a_job_happens_in_them(column):
    assert any(
        np.nansum(json.loads(path.with_suffix(".json").read_text())[f"summary.{column}"])
        for path in SCENARIOS
    )


if __name__ == "__main__":
    for path in SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            lines = [
                f"{json.dumps(name)}: {json.dumps([float(f'{value:.12g}') for value in values])}"
                for name, values in figures(path, folder).items()
            ]
        path.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
