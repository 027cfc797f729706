"""Places on the Earth, as latitude and longitude in degrees along the last axis."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from sim.model.arrays import Floats, Ints

EARTH_RADIUS_M = 6_371_000.0
PLACE = ("latitude", "longitude")
FIBRE_M_PER_S = 2e8
"""Light in glass."""


def distance_m(here: ArrayLike, there: ArrayLike) -> Floats:
    """Along the great circle."""
    chord = np.linalg.norm(_on_sphere(here) - _on_sphere(there), axis=-1)
    return np.asarray(2 * EARTH_RADIUS_M * np.arcsin(np.minimum(chord / 2, 1)))


def nearest(among: Floats) -> Callable[[Floats], Ints]:
    """What finds, for each of some places, the row of the nearest. Of several at one spot, that is the first."""
    from scipy.spatial import KDTree  # slow to import

    spots, first = np.unique(among, axis=0, return_index=True)
    tree = KDTree(_on_sphere(spots))
    return lambda places: np.asarray(first[tree.query(_on_sphere(places))[1]])


def _on_sphere(places: ArrayLike) -> Floats:
    latitude, longitude = np.moveaxis(np.radians(places), -1, 0)
    return np.stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)], -1
    )


def fibre_s(here: Mapping[str, float], there: Mapping[str, float]) -> float:
    """The latency of a straight fibre between two sites, or 0 unless both have a `PLACE`."""
    ends = np.array([[site.get(key, np.nan) for key in PLACE] for site in (here, there)])
    return float(np.nan_to_num(distance_m(*ends))) / FIBRE_M_PER_S
