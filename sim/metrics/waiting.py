"""When jobs waited: the queue over time, and the waits that the measured window takes over from before it."""

import numpy as np
import pandas as pd

from sim.metrics.integrals import Timeline
from sim.metrics.segments import Segments


class Waiting:
    """A job waits from its entry into the queue until its end, except during its attempts."""

    def __init__(self, submitted: pd.DataFrame, segments: Segments) -> None:
        jobs = submitted.loc[submitted["wait_s"] > 0, ["id", "entered_s", "end_s", "sent_s"]].dropna(
            subset="entered_s"
        )
        attempts = segments.attempts(jobs["id"].to_numpy())
        present_s = np.array([jobs["entered_s"], jobs["sent_s"].fillna(jobs["end_s"])])
        self._ids = np.concatenate([jobs["id"], attempts.index.get_level_values("id")])
        self._spans_s = np.hstack([present_s, attempts.to_numpy().T])
        self._signs = np.repeat([1.0, -1.0], [len(jobs), len(attempts)])

    def since(self, start_s: float) -> "pd.Series[float]":
        """By id, how long each job has waited from this time on."""
        since, until = self._spans_s.clip(start_s)
        return pd.Series((until - since) * self._signs).groupby(self._ids).sum().clip(0).round(9)

    def queue(self, over: Timeline) -> list[float]:
        """The mean number of waiting jobs in each interval."""
        since, until = np.ascontiguousarray(self._spans_s.clip(over.start_s, over.end_s))
        means = over.means(since, until, self._signs[:, None], np.zeros(len(since), np.int64), 1)
        return list(means[0, 0].tolist())

    def quarters(self, start_s: float, end_s: float) -> list[float]:
        return self.queue(Timeline(start_s, end_s, (end_s - start_s) / 4)) if end_s > start_s else []
