"""The one feedback loop: a price on harm, which rises and falls until the harm is as frequent as the risk allows."""

import math

AIM = 0.85
"""Harm is steered to this part of the risk, so that chance seldom takes it past the whole."""


class Price:
    """Its `log` starts at 0. It moves at most 1 ÷ risk-fold, so that a long calm or one bad burst is soon forgotten."""

    def __init__(self, risk: float, gain: float, falls: bool = True) -> None:
        """One unit of harm adds `gain` to the logarithm. That goes below 0 only if the price `falls`."""
        self.log, self._aim, self._gain = 0.0, AIM * risk, gain
        self._highest = max(-math.log(risk), 1.0)
        self._lowest = -self._highest * falls

    def steer(self, harm: float, exposure: float) -> None:
        """`harm` has come to so much of an `exposure`, such as 1 of 300 jobs."""
        self.log = min(
            max(self.log + self._gain * (harm - self._aim * exposure), self._lowest), self._highest
        )
