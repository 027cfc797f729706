"""One clock for the jobs, the signals and the movers. docs/model.md has the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sim.errors import ContinuumError
from sim.model.signal import Signal, is_date
from sim.scenario.schema import Scenario
from sim.scenario.surroundings import DailySignal, MoverTable, SignalTable, Timed
from sim.world.replay import DAY
from sim.world.starts import Span, Start, shared_begins_s

HOUR = 3600.0
Tracks = dict[str, Signal]
"""The movers of one file, by name."""


class Clock:
    """Moves signals and tracks from their own time onto the clock of one run."""

    def __init__(
        self, scenario: Scenario, starts: Mapping[str, Start], signals: Mapping[str, Signal], window_s: float
    ) -> None:
        """`signals` are in their own time."""
        self._sources, self._signals, self._window_s = scenario.signals, signals, window_s
        first = next(iter(starts.values()), Start(0.0, 0.0))
        self._skipped_s = first.run_s - first.zero_s
        """How long after the first trace's time 0 the run starts."""
        dated = {name: start.run_s for name, start in starts.items() if is_date(start.zero_s)}
        self.apart = list(dated) if len(set(dated.values())) > 1 else []
        """The dated workloads, if they start together though their dates differ."""
        self._date_s = next(iter(dated.values()), None) or self._date_of_signals()
        """The date on which the run starts, before any window moves it on."""

    def _date_of_signals(self) -> float | None:
        """A date that a `start` names. Otherwise time 0 is the first moment that all dated signals cover."""
        tables = {name: it for name, it in self._sources.items() if isinstance(it, SignalTable)}
        named = [pd.Timestamp(it.start).timestamp() for it in tables.values() if isinstance(it.start, str)]
        firsts_s = [float(self._signals[name].time_s[0]) for name, it in tables.items() if it.start is None]
        return next(
            iter([*named, *(s + self._skipped_s for s in sorted(filter(is_date, firsts_s))[-1:])]), None
        )

    def signal(self, name: str, arrivals_s: Span | None) -> Signal:
        """`arrivals_s` are the first and the last arrival up to the end of the measured window."""
        source, signal = self._sources[name], self._signals[name]
        if isinstance(source, DailySignal):  # its rhythm follows the calendar's days
            hours_s = ((self._date_s or self._skipped_s) - self._skipped_s) % DAY
            return signal.later(hours_s + self._skipped_s + self._window_s)
        zero_s = self._zero_s(f"signals.{name}", source, signal.span_s, signal.span_s[0])
        if is_date(signal.span_s[0]) and not source.repeat and arrivals_s:
            self._check_covered(f"signals.{name}", signal.span_s, zero_s, arrivals_s)
        return self._moved(source, signal, zero_s)

    def tracks(self, name: str, source: MoverTable, files: Sequence[Tracks], last_s: float) -> Tracks:
        """Without a calendar, dated files keep their offset where they overlap, and otherwise start together."""
        spans = [_span_s(tracks) for tracks in files]
        moved, used = Tracks(), False
        for tracks, span, begin_s in zip(files, spans, shared_begins_s(spans), strict=True):
            zero_s = self._zero_s(f"movers.{name}", source, span, begin_s)
            moved |= {mover: self._moved(source, track, zero_s) for mover, track in tracks.items()}
            opens_s = zero_s + self._window_s
            used |= (
                source.repeat or not is_date(span[0]) or (span[0] <= opens_s + last_s and opens_s <= span[1])
            )
        if not used:
            self._check_covered(f"movers.{name}", span, zero_s, (0.0, last_s))
        return moved

    def generated(self, track: Signal) -> Signal:
        return track.later(self._skipped_s + self._window_s)

    def _zero_s(self, where: str, source: Timed, span_s: Span, begin_s: float) -> float:
        """A table's time when the run starts. Without a calendar, a dated table's time 0 is `begin_s`."""
        dated = is_date(span_s[0])
        if isinstance(source.start, str):
            if not span_s[0] <= (date_s := pd.Timestamp(source.start).timestamp()) <= span_s[1]:
                has = f"runs from {_dates(span_s)}" if dated else "has no dates"
                raise ContinuumError(f"{where}: {source.path} {has}, so it cannot `start` on {source.start}.")
            return date_s
        if source.start is not None:
            return span_s[0] * dated + source.start
        if dated and self.apart:
            raise ContinuumError(
                f"{where}: the workloads {' and '.join(self.apart)} start together though their dates differ, so "
                "this table's dates cannot fit them all. Set its `start` to the date on which the run begins."
            )
        return self._date_s if dated and self._date_s else begin_s * dated + self._skipped_s

    def _check_covered(self, where: str, span_s: Span, zero_s: float, arrivals_s: Span) -> None:
        first_s, last_s = (zero_s + self._window_s + each for each in arrivals_s)
        if first_s < span_s[0] or last_s > span_s[1]:
            raise ContinuumError(
                f"{where}: it runs from {_dates(span_s)}, but jobs arrive from {_dates((first_s, last_s))}. Give a "
                "table that covers them, set its `start` to the date on which the run begins, or set `repeat: true`."
            )

    def _moved(self, source: Timed, signal: Signal, zero_s: float) -> Signal:
        if signal.period_s and is_date(zero_s):  # a day of one year may stand for any other
            zero_s = signal.time_s[0] + (zero_s - signal.time_s[0]) % signal.period_s
        # The step must not give away the future, so it comes from the rows up to the start.
        gaps = np.diff(signal.time_s[: max((signal.time_s <= zero_s).sum(), 2)])
        step_s = source.step or min(float(np.median(gaps)) if len(gaps) else HOUR, HOUR)
        return replace(signal.later(zero_s + self._window_s), step_s=step_s)


def _span_s(tracks: Tracks) -> Span:
    firsts_s, ends_s = zip(*(track.span_s for track in tracks.values()), strict=True)
    return min(firsts_s), max(ends_s)


def _dates(span_s: Span) -> str:
    return " to ".join(str(pd.Timestamp(round(each), unit="s")) for each in span_s)
