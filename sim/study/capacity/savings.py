"""What a search found: each replicate's count, and what each policy saves against the baseline's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sim.metrics.measures import BILLS
from sim.model.arrays import Floats
from sim.study.capacity.harm import OTHER_JOBS
from sim.study.capacity.search import Attempt, Search
from sim.study.statistics import LEVEL, NOISE, estimate

SAVED = ("count", *BILLS)
"""What a policy can save."""


def tried(search: Search) -> pd.DataFrame:
    """A row for each count that was tried."""
    return pd.DataFrame(
        {"policy": policy, search.question.replicate_key: replicate, "count": count} | _cells(attempt)
        for (policy, replicate), attempts in search.tried.items()
        for count, attempt in sorted(attempts.items())
    )


def _cells(attempt: Attempt) -> dict[str, Any]:
    return {**attempt.means, "ruled_out": "; ".join(attempt.faults), "runs": " ".join(attempt.runs)}


def counts(search: Search) -> pd.DataFrame:
    """A row for each policy and replicate. Without a count, `ruled_out` says why the largest was not enough."""
    rows = []
    for (policy, replicate), attempts in search.tried.items():
        enough = sorted(count for count, attempt in attempts.items() if not attempt.faults)
        row: dict[str, Any] = {"policy": policy, search.question.replicate_key: replicate}
        if enough:
            failed = max(attempts.keys() - enough, default=0)
            steady = next((count for count in enough if count > failed), None)
            rows.append(row | {"count": enough[0], "steady_count": steady} | _cells(attempts[enough[0]]))
        else:
            largest = attempts[max(attempts)]
            empty = dict.fromkeys(["count", "steady_count", *largest.means], math.nan)
            rows.append(row | empty | {"ruled_out": "; ".join(largest.faults), "runs": ""})
    return pd.DataFrame(rows).astype({"count": "Int64", "steady_count": "Int64"})


def savings(found: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """A row for each policy and figure, from `counts`. The intervals of one figure hold together (Bonferroni).

    A policy that lacks a count in any replicate has no figures, since a mean over the others would flatter it.
    """
    by_policy = {name: own[list(SAVED)].astype(float) for name, own in found.groupby("policy", sort=False)}
    confidence = 1 - LEVEL / max(len(by_policy) - 1, 1)
    return pd.DataFrame(
        {"policy": name, "figure": figure}
        | _saved(own[figure].to_numpy(), by_policy[baseline][figure].to_numpy(), confidence)
        for name, own in by_policy.items()
        for figure in SAVED
    )


def _saved(own: Floats, base: Floats, confidence: float) -> dict[str, float]:
    """The share is a ratio of two means. Its interval allows for the spread of both (the delta method)."""
    differences = np.where(np.isclose(own, base, rtol=NOISE, atol=0), 0.0, base - own)
    saved, share, half = float(differences.mean()), math.nan, math.nan
    if base.mean() > 0 and not math.isnan(saved):
        share = saved / base.mean()
        half = float(estimate((differences - share * base) / base.mean()).half(confidence))
    most = 1.0 if own.min() >= 0 else math.inf
    ends = {"share_low": share - half, "share_high": float(np.minimum(share + half, most))}
    return {"mean": float(own.mean()), "saved": saved, "share": share, **ends}


def doubts(search: Search, found: pd.DataFrame) -> Iterator[str]:
    """Reasons to doubt the counts."""
    question, counts = search.question, search.question.counts

    def policies(among: "pd.Series[bool]") -> str:
        return ", ".join(found.loc[among.fillna(False), "policy"].unique())

    if question.base.sweep:
        yield "The scenario's sweep was ignored."
    if names := policies(found["count"] != found["steady_count"].fillna(0)):
        yield f"Under {names}, a larger count than the fewest was not enough. `steady_count` has the safer figure."
    if names := policies(found["count"] == counts.least):
        yield f"Under {names}, the smallest count that the pool can have ({counts.least}) was enough."
    if any(OTHER_JOBS in it.faults for attempts in search.tried.values() for it in attempts.values()):
        yield "Some counts were ruled out because their measured window held other jobs than the baseline's."
