"""What the findings rest on, and what a reader should know before quoting them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from sim.report.study import Study
from sim.report.words import listed, text, workload_name

MOSTLY = 0.5


def assumed(study: Study, workload: str) -> list[str]:
    """What the scenario adds to a workload's trace."""
    scenario = study.record["configuration"]
    given = scenario["workloads"].get(workload, {})
    found = [f"{key}s" for key in ("input", "output", "deadline") if given.get(key)]
    found += ["set-up times"] * bool(given.get("items"))
    if profiles := given.get("profiles"):
        found += ["profiles"] * (profiles["draw"] or not profiles["path"]) + ["knowledge of throughputs"]
    linked = scenario["links"] or scenario["network"]["graphml"]
    travels = given.get("origin") or study.runs.loc[study.runs["workload"] == workload, "migrations"].any()
    return found + ["network"] * bool(linked and travels)


def caveats(study: Study, workloads_named: bool) -> str:
    """`workloads_named` says whether findings have already said what each workload rests on."""
    sources = study.record["sources"]
    others = [("owners' load", source) for source in sources["recordings"].values()]
    others += [(key.split(".")[0], source) for key, source in sources["surroundings"].items()]
    generated = list(dict.fromkeys(name for name, source in others if source["basis"] != "measured"))
    said = [f"Generated, not measured: {listed(generated)}."] * bool(generated)
    if not workloads_named:
        said.insert(0, study.rests_on(study.runs))
    elif generated or set(study.runs["basis"]) != {"measured"}:
        said.append("Only measured data shows a predictor's worth.")
    else:
        said.append("The jobs' use is measured. The devices, their power and their prices are assumed.")
    return " ".join([*said, *_clock(study), *_same_jobs(study)])


def _clock(study: Study) -> Iterator[str]:
    if together := study.record["sources"]["started_together"]:
        yield f"The dates of {listed(list(map(text, together)))} lie apart, so they start together."
    shares = defaultdict(list)
    for record in study.results.records.values():
        for key, source in record["sources"]["surroundings"].items():
            shares[key.partition(".")[2]].append(source.get("run_out_share", 0.0))
    for name, own in shares.items():
        if (share := np.mean(own)) >= 0.005:
            yield f"The signal {text(name)} has run out for {share:.0%} of the measured time, where its last row holds."


def _same_jobs(study: Study) -> Iterator[str]:
    """Two replicates share about that part of their jobs which each has of the whole trace."""
    if study.runs[study.replicate_key].nunique() < 2:
        return
    for name, own in study.at_focus.groupby("workload", sort=False):
        records = [study.results.records[run] for run in own["run"]]
        share = float(np.mean([record["sources"]["workloads"][name]["played_share"] for record in records]))
        if not records[0]["configuration"]["workloads"][name]["load"]:
            share = float(share > 0 and study.replicate_key == "seed")
        if share > MOSTLY:
            yield (
                f"The {study.replicates} replay mostly the same jobs of {workload_name(str(name))} "
                f"({share:.0%}), so the tests speak of these jobs, and not of others from their source."
            )
