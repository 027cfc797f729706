"""The user's own estimate, as a predictor to compare the others with."""

from collections.abc import Mapping, Sequence

from sim import REQUESTS, ArrayPredictor, Columns, Floats


class UserRequest(ArrayPredictor):
    """A task will use what it requests."""

    def predict_arrays(self, tasks: Columns, quantiles: Sequence[float | None]) -> Mapping[str, Floats]:
        return {target: tasks[request] for target, request in REQUESTS.items()}
