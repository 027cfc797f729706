"""Limits on input. Each is far above real use, and input past one is refused at once."""

from sim.errors import ContinuumError

DEVICES = 200_000
CARDS = 60
"""Per device."""
INSTANCES = 1_000_000
"""Per task."""
JOBS = 50_000_000
"""Generated or replayed in one run."""
SAMPLES = 50_000_000
"""In one generated or resampled set of recordings, or in one workload's series of use."""
RUNS = 100_000
SECONDS = 1e10
"""Any one duration: about 300 years."""
STEPS = 5_000_000
"""That one setting makes over a run, if they are shorter than `FINE_S`."""
FINE_S = 0.1
"""Longer steps are never refused: years of monitoring make many, and are meant."""
STEPS_AHEAD = 1_000_000
"""In one forecast."""
INTERVALS = 100_000
"""In a timeline."""
YAML_BYTES = 2**20
YAML_DEPTH = 30
YAML_VALUES = 200_000
"""After aliases have been expanded."""
UNPACKED_BYTES = 16 * 2**30
"""Per archive or compressed file."""


def check_steps(key: str, step_s: float, span_s: float, cure: str) -> None:
    """Refuse the setting `key` if it cuts `span_s` into so many steps that the run would seem to hang."""
    if is_fine(step_s) and span_s > STEPS * step_s:
        raise ContinuumError(
            f"{key}: one step every {step_s:.3g} s makes {span_s / step_s:.3g} steps, "
            f"over the limit of {STEPS:,}. {cure}"
        )


def is_fine(step_s: float) -> bool:
    return step_s < FINE_S * (1 - 1e-6)  # a measured step of exactly FINE_S may have been rounded down


def check_ahead(key: str, step_s: float, horizon_s: float) -> None:
    if horizon_s > STEPS_AHEAD * step_s:
        raise ContinuumError(
            f"{key}: a forecast for {horizon_s:.3g} s in steps of {step_s:.3g} s is over the limit of "
            f"{STEPS_AHEAD:,} steps. Shorten it to at most {STEPS_AHEAD * step_s:,.10g} s."
        )


def check_intervals(interval_s: float, window_s: float) -> None:
    if window_s / interval_s - 1e-9 > INTERVALS:
        raise ContinuumError(
            f"time.interval: {interval_s:g} s gives more than the limit of {INTERVALS:,} intervals. "
            "Give a longer one, or leave it out."
        )
