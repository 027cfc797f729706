import numpy as np
import pandas as pd
import pytest

from sim import TARGETS

DEFAULTS = {
    "job": "",
    "submit_s": 0.0,
    "instances": 1,
    "cpu_request": 4.0,
    "memory_request": 8.0,
    "gpu_request": 0.0,
    "duration_request": np.nan,
    "user": "",
    "group": "",
    "role": "",
    "cpu_capacity": 64.0,
    "memory_capacity": 512.0,
    **dict.fromkeys(TARGETS, np.nan),
    "ended_s": 0.0,
    "killed": False,
}


@pytest.fixture(scope="session")
def table():
    """Finished tasks with the given columns, and defaults for the rest."""

    def make(rows=None, **columns):
        if rows is None:
            rows = max((len(values) for values in columns.values() if np.ndim(values)), default=1)
        return pd.DataFrame({"id": np.arange(rows)} | DEFAULTS | columns)

    return make


@pytest.fixture(scope="session")
def ask():
    """A predictor's answer when it is shown only what is known at submission."""
    return lambda predictor, tasks, quantile=None: predictor.predict(
        tasks.drop(columns=[*TARGETS, "ended_s", "killed"]), quantile
    )


@pytest.fixture(scope="session")
def recurring(table):
    """Tasks in 20 groups. CPU use follows from request and role, memory only from the group."""

    def make(rows):
        random = np.random.default_rng(1)
        group = random.integers(20, size=rows)
        role = random.choice(["ps", "worker"], rows)
        request = random.choice([2.0, 4.0, 8.0], rows)
        submit_s = 100.0 * np.arange(rows)
        return table(
            submit_s=submit_s,
            ended_s=submit_s + random.uniform(10, 500, rows),
            group=[f"g{each}" for each in group],
            user=[f"u{each % 4}" for each in group],
            role=role,
            cpu_request=request,
            cpu_use=request * np.where(role == "ps", 0.1, 0.8) * random.lognormal(0, 0.05, rows),
            memory_peak=(1 + group) * random.lognormal(0, 0.05, rows),
        )

    return make
