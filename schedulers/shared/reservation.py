"""The room that is promised to the head of the queue."""

import math
from collections.abc import Iterable

import numpy as np

from sim import EPS, Cluster, Floats, Hold, Placement, Space


class Reservation:
    """The room that the head of the queue will need, and when."""

    def __init__(self, start_s: float, room: Space, placement: Placement | None) -> None:
        """A `start_s` that is unknown is minus infinity, so that no job counts as ending before it."""
        self.start_s, self._placement = start_s, placement
        self._left, self._holds = room, room.hold(placement) if placement else []

    @classmethod
    def of_nothing(cls, cluster: Cluster) -> "Reservation":
        return cls(math.inf, cluster.plan(), None)

    def spare(self, cluster: Cluster) -> Space:
        """The room that is free both now and then."""
        return Space(self.spare_free(cluster), np.minimum(self._left.cards, cluster.cards))

    def spare_free(self, cluster: Cluster) -> Floats:
        """The same without the cards."""
        return np.minimum(self._left.free, cluster.free)

    def admit(self, holds: list[Hold]) -> bool:
        """Take the room of a job's holds that will still be there, unless it is needed for the reservation."""
        devices, left = [hold.device for hold in holds], self._left
        _take(left, holds)
        if _enough(left.free, devices) and (_enough(left.cards, devices) or self._change_cards()):
            return True
        left.release(holds)
        return False

    def _change_cards(self) -> bool:
        """Move the reservation to other GPUs of the same devices, if they will do."""
        self._left.release(self._holds)
        if self._placement and (holds := self._left.try_hold(self._placement)):
            self._holds = holds
            return True
        _take(self._left, self._holds)
        return False


def _enough(room: Floats, devices: list[int]) -> bool:
    return all(min(room[device].tolist()) >= -EPS for device in devices)


def _take(space: Space, holds: Iterable[Hold]) -> None:
    """Take exactly these GPUs, whether or not there is room."""
    space.release(Hold(task, device, -number, size, cards) for task, device, number, size, cards in holds)
