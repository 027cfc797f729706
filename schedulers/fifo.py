"""First come, first served."""

from sim import Greedy


class Fifo(Greedy):
    """Strict arrival order: nothing overtakes a job that does not fit yet."""

    parts = {"reserve": "everything"}

    def __init__(self, skipping: bool = False) -> None:
        """With `skipping`, later jobs do overtake it, as under `user-request`."""
        self.skipping = skipping
