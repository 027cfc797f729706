"""Policies against a baseline: means, intervals, paired tests and verdicts. Tables, findings and page all use these."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sim.metrics.measures import BILLS, MEASURES, Measure, measure, resource_of
from sim.model.arrays import Floats, Ints, Mask
from sim.study.statistics import LEVEL, Paired, estimate, holm

HEADLINE = (
    *("cpu_fit", "memory_fit", "gpu_fit", "overutilized_share", "underutilized_share"),
    *("completion_mean_s", "wait_mean_s", "wait_max_s", "killed_share", "deadline_miss_share"),
    *BILLS,
)
SERVING = ("device_h", "cold_share", "completion_p95_s")
COLUMNS = (
    *(
        "workload",
        "metric",
        "policy",
        "oracle",
        "basis",
        "modelled_share",
        "incomplete",
        "n",
        "mean",
        "low",
        "high",
    ),
    *("difference", "difference_low", "difference_high", "p_value", "oracle_gain_share", "max"),
    *("pairs", "baseline_mean", "ahead", "ratio", "ratio_low", "ratio_high", "verdict"),
)
BETTER, WORSE, UNCLEAR, UNTESTED = "better", "worse", "no clear difference", "cannot be tested"
DROPS, SQUEEZES = "no gain: drops more work", "no gain: jobs end later"
SLIGHT = 0.005
"""A change of less than this part of the baseline's figure is not worth a mention."""
MORE_DROPPED = 0.01
"""A policy that drops this much more of the work than the baseline is credited with no gain."""
_COUNT_DROPPED_WORK = ("deadline_miss_share", "jobs_completed", "availability")
Figures = dict[str, NDArray[Any]]


class Replicates:
    """A table of runs as arrays with the axes point, workload, metric, policy and, last, replicate."""

    def __init__(
        self, table: pd.DataFrame, swept: Sequence[str], metrics: Sequence[str], own: Collection[str] = ()
    ) -> None:
        """Nothing is known of the user's `own` metrics, whatever their names."""
        self._table, self._metrics = table, list(metrics)
        self.codes = tuple(
            _codes(table, keys) for keys in (swept, ["workload"], ["policy"], [replicate_key(table)])
        )
        self.policies: list[str] = table["policy"].unique().tolist()
        self.values = self.of(metrics)
        hows = [Measure(name) if name in own else measure(name) for name in metrics]
        self._better, self._by_ratio = (
            np.array([[getattr(it, key)] for it in hows]) for key in ("better", "by_ratio")
        )
        known = np.array([[name in MEASURES and name not in own] for name in metrics])
        self._least = np.where(known & ~np.expand_dims((self.values < 0).any(axis=(0, 3, 4)), -1), 0, -np.inf)
        self._most = np.where([[it.unit == "%"] for it in hows], 1, np.inf)

    def of(self, columns: Sequence[str]) -> Floats:
        """Seeds within one replicate are averaged. NaN where there is no run."""
        values = self._table.reindex(columns=list(columns)).to_numpy(float)
        total, count = np.zeros((2, *(code.max() + 1 for code in self.codes), len(columns)))
        np.add.at(total, self.codes, np.nan_to_num(values))
        np.add.at(count, self.codes, ~np.isnan(values))
        return np.asarray(total / np.where(count, count, np.nan)).transpose(0, 1, 4, 2, 3)

    def means(self, confidence: float) -> Figures:
        found = estimate(self.values)
        low, high = _interval(found.mean, found.half(confidence), self._least, self._most)
        return {"n": found.n, "mean": found.mean, "low": low, "high": high}

    def against(self, baseline: str, confidence: float) -> Figures:
        """All differences in one metric and workload form a family.

        Their intervals hold together (Bonferroni), and their p-values are adjusted together (Holm).
        """
        is_base = np.array(self.policies) == baseline
        paired = _paired(self.values, is_base, self._by_ratio)
        p_value = np.where(is_base, np.nan, paired.p_value)
        joint = 1 - (1 - confidence) / np.maximum(np.isfinite(p_value).sum(axis=(0, 3), keepdims=True), 1)
        for cell in np.ndindex(*p_value.shape[1:3]):
            p_value[:, *cell] = holm(p_value[:, *cell])
        difference = paired.difference
        low, high = _interval(difference.mean, difference.half(joint), -self._most, self._most)
        verdict = self._verdicts(difference.mean, p_value, paired.agree, is_base)
        return {
            "difference": difference.mean,
            "difference_low": low,
            "difference_high": high,
            "p_value": p_value,
            "oracle_gain_share": self._gain_share(difference.mean, verdict),
            "pairs": difference.n,
            "baseline_mean": paired.base_mean,
            "ahead": np.where(
                self._better, (paired.differences * self._better[..., None] > 0).sum(axis=-1), np.nan
            ),
            "ratio": paired.ratio,
            "ratio_low": paired.ratio / (factor := np.exp(paired.log_ratio.half(joint).clip(max=700))),
            "ratio_high": paired.ratio * factor,
            "verdict": verdict,
        }

    def _verdicts(self, difference: Floats, p_value: Floats, agree: Mask, is_base: Mask) -> NDArray[Any]:
        gains, (drops, squeezes) = difference * self._better > 0, self._hidden_harm(is_base)
        cases = {
            "": np.isnan(difference),
            "baseline": is_base,
            "the same": difference == 0,
            DROPS: gains & drops,
            SQUEEZES: gains & squeezes,
            UNTESTED: np.isnan(p_value),
            UNCLEAR: (p_value >= LEVEL) | ~agree,
            BETTER: gains,
            WORSE: self._better != 0,
            "higher": difference > 0,
        }
        return np.select(np.broadcast_arrays(*cases.values()), list(cases), "lower")

    def _hidden_harm(self, is_base: Mask) -> tuple[Mask, Mask]:
        """Where a gain would come from dropping work, and where a shorter wait would come from running slower."""
        paired = _paired(self.of(["dropped_share", "wait_mean_s", "completion_mean_s"]), is_base, False)
        dropped, wait_s, completion_s = np.split(paired.difference.mean, 3, axis=2)
        squeezes = (wait_s < 0) & (completion_s > SLIGHT * paired.base_mean[:, :, 2:])
        waits = np.array([[name.startswith("wait_")] for name in self._metrics])
        return (dropped > MORE_DROPPED) & ~np.isin(self._metrics, _COUNT_DROPPED_WORK)[
            :, None
        ], squeezes & waits

    def _gain_share(self, difference: Floats, verdict: NDArray[Any]) -> Floats:
        """A policy's difference from the baseline, over that of the first oracle. NaN unless that is clearly a gain."""
        if not len(oracles := self.codes[2][self._table["oracle"].to_numpy(bool)]):
            return np.full_like(difference, np.nan)
        first = [oracles.min()]
        ceiling = np.where(
            np.isin(verdict[..., first], [BETTER, "higher", "lower"]), difference[..., first], np.nan
        )
        return np.asarray(difference / ceiling + 0.0)  # no negative zeros


def compare(
    table: pd.DataFrame,
    swept: Sequence[str],
    baseline: str,
    metrics: Sequence[str],
    confidence: float,
    own: Collection[str] = (),
) -> pd.DataFrame:
    """One row for each point, workload, metric and policy that was run, labelled as its first run is."""
    if table.empty:
        return pd.DataFrame(columns=[*swept, *COLUMNS])
    replicates = Replicates(table, swept, metrics, own)
    figures = replicates.means(confidence) | replicates.against(baseline, confidence)
    cell, shape = replicates.codes[:3], figures["n"].shape
    first, incomplete = np.full((2, shape[0], shape[1], shape[3]), -1)
    first[tuple(code[::-1] for code in cell)] = np.arange(len(table))[::-1]
    np.maximum.at(incomplete, cell, table["incomplete"].to_numpy(int))
    largest = np.full((*first.shape, len(metrics)), np.nan)
    np.fmax.at(largest, cell, table[list(metrics)].to_numpy(float))
    shares = [
        f"{resource}_modelled_share" if (resource := resource_of(it)) else "modelled_share" for it in metrics
    ]
    figures |= {
        "metric": np.array(metrics)[:, None],
        "incomplete": incomplete[:, :, None] > 0,
        "max": largest.swapaxes(2, 3),
        "modelled_share": np.nan_to_num(estimate(replicates.of(shares)).mean),
    }
    ran = (rows := np.broadcast_to(first[:, :, None], shape)) >= 0
    found = table[[*swept, "workload", "policy", "oracle", "basis"]].iloc[rows[ran]].reset_index(drop=True)
    cells = pd.DataFrame({name: np.broadcast_to(each, shape)[ran] for name, each in figures.items()})
    found = pd.concat([found, cells], axis=1)
    # A figure on one resource rests on the use of that resource alone.
    modelled = found["modelled_share"].gt(0).map({True: "modelled", False: "measured"})
    return found.assign(basis=modelled.mask(found["basis"] == "synthetic", "synthetic"))[[*swept, *COLUMNS]]


def replicate_key(table: pd.DataFrame) -> str:
    """Seeds within one window meet the same jobs, so with several windows it is the windows that replicate."""
    return "window_s" if table["window_s"].nunique() > 1 else "seed"


def _codes(table: pd.DataFrame, keys: Sequence[str]) -> Ints:
    """Numbers the combinations of `keys` in order of appearance."""
    codes = np.zeros(len(table), np.int64)
    for key in keys:
        own, distinct = pd.factorize(table[key], use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own)[0]
    return codes


def _paired(values: Floats, is_base: Mask, by_ratio: Mask | bool) -> Paired:
    return Paired(values, values[..., is_base, :] if is_base.any() else values * np.nan, by_ratio)


def _interval(mean: Floats, half: Floats, least: Floats, most: Floats) -> tuple[Floats, Floats]:
    """Cut to the metric's range, though never past the mean."""
    return np.maximum(mean - half, np.minimum(least, mean)), np.minimum(mean + half, np.maximum(most, mean))
