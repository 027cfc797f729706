"""Arrays of devices, such as those that a task may use, that are quick to use as keys."""

import numpy as np

from sim.model.arrays import Ints


def device_set(devices: Ints) -> Ints:
    """A read-only copy that lies on `bytes`. Python remembers their hash, so `key_of` costs nothing."""
    return np.frombuffer(np.asarray(devices, np.int64).tobytes(), np.int64)


def key_of(devices: Ints) -> bytes:
    """Equal for arrays of the same devices in the same order."""
    content: object = devices.base
    return content if type(content) is bytes else np.asarray(devices, np.int64).tobytes()
