"""Random draws keyed by seed, purpose and job.

A draw depends on its key alone, never on how many draws came before. So two policies under one seed
meet the same world, and a change to a later job leaves every earlier one as it was.
"""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sim.model.arrays import Floats, Ints


def _salt(seed: int, purpose: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest())


def keys(seed: int, purpose: str, *columns: ArrayLike) -> Ints:
    """A non-negative pseudo-random integer for each row of `columns`, which hold integers or text."""
    mixed = np.full(1, _salt(seed, purpose), np.uint64)
    for column in columns:
        values = np.asarray(column)
        values = values.astype(object) if values.dtype.kind == "U" else values
        mixed = pd.util.hash_array(mixed ^ pd.util.hash_array(values, categorize=False))
    return (mixed >> np.uint64(1)).astype(np.int64)


def uniform(seed: int, purpose: str, *columns: ArrayLike) -> Floats:
    """A draw from the open interval (0, 1) for each row of `columns`."""
    return ((keys(seed, purpose, *columns) >> 11) + 0.5) / 2.0**52


def stream(seed: int, purpose: str) -> np.random.Generator:
    """A generator of its own for one purpose."""
    return np.random.default_rng(_salt(seed, purpose))


def zipf(uniforms: Floats, count: int, exponent: float) -> Ints:
    """Numbers from 0 to `count` - 1, the n-th of them in proportion to 1 ÷ n to the `exponent`."""
    reach = np.cumsum(np.arange(1.0, count + 1) ** -exponent)
    return np.asarray(reach.searchsorted(uniforms * reach[-1]), np.int64)
