import numpy as np
import pytest
import torch

from predictors.baseline_lstm import BaselineLSTM
from predictors.shared.ledger import Ledger
from predictors.shared.request_features import RequestFeatures
from predictors.utilml import UtilML
from predictors.utilml.encoding import Encoding
from predictors.utilml.network import Network, squared_error
from predictors.utilml.sizes import SIZES
from sim import Columns

QUICK = {"epochs": 30, "width": 8, "batch_size": 128, "learning_rate": 0.02}


def fitted(model, tasks):
    model.fit(tasks)
    return model


def test_roles_are_what_sets_it_apart_from_the_baseline(recurring, table, ask):
    tasks, asked = recurring(600), table(cpu_request=8.0, role=["ps", "worker", "unseen"])
    ps, worker, unseen = ask(fitted(UtilML(), tasks), asked).cpu_use
    assert (ps, worker) == pytest.approx((0.8, 6.4), abs=0.4)
    assert unseen == pytest.approx(3.6, abs=1.5)
    baseline = ask(fitted(BaselineLSTM(**QUICK), tasks), asked).cpu_use
    assert baseline.tolist() == pytest.approx([3.6] * 3, abs=0.5)


def test_a_sequence_of_earlier_tasks_tells_what_the_request_cannot(recurring, ask):
    tasks = recurring(700)
    model = fitted(UtilML(history=2, **QUICK), tasks[:600])
    error = ask(model, tasks[600:]).memory_peak - tasks.memory_peak[600:]
    assert error.abs().mean() < 1.2  # the best constant is off by 5


def test_a_sequence_is_the_groups_past_else_the_users_and_then_the_task(table):
    ledger = Ledger()
    ledger.add(
        Columns.of(table(user="u", group=["a", "b", "a"], ended_s=[1, 2, 3], cpu_use=[2.0, 6.0, 10.0]))
    )
    encoding = Encoding.of(ledger.tasks, RequestFeatures.of(ledger.tasks, ()), [0])
    asked = ledger.encode(Columns.of(table(submit_s=9, user="u", group=["a", "b", "new"])))
    use_and_mask = encoding.sequences(ledger, asked, 2)[..., -2:]
    assert use_and_mask.tolist() == [
        [[0, 1], [1, 1], [0, 0]],
        [[0, 0], [0.5, 1], [0, 0]],
        [[0.5, 1], [1, 1], [0, 0]],
    ]


@pytest.mark.parametrize(("instances", "expected"), [(True, [1, 5]), (False, [3, 3])])
def test_the_instance_count_is_a_feature_only_when_asked_for(table, ask, instances, expected):
    tasks = table(instances=[1, 8] * 200, cpu_use=[1.0, 5.0] * 200)
    answer = ask(fitted(UtilML(instances=instances, **QUICK), tasks), tasks[:2])
    assert answer.cpu_use.tolist() == pytest.approx(expected, abs=0.3)
    assert answer.memory_peak.isna().all()


def test_a_penalty_on_falling_short_raises_the_prediction(table, ask):
    """(p − 1)² + 9 (5 − p)² is least at 4.6."""
    tasks = table(cpu_request=[1.0, 1.0, 2.0, 2.0] * 100, cpu_use=[1.0, 5.0] * 200)
    answer = ask(fitted(UtilML(under_penalty=9, **QUICK), tasks), tasks[:4])
    assert answer.cpu_use.tolist() == pytest.approx([4.6] * 4, abs=0.2)


def test_the_loss_skips_missing_labels():
    predicted, actual = torch.tensor([[3.0, 0.0, 7.0]]), torch.tensor([[1.0, 1.0, torch.nan]])
    assert squared_error(predicted, actual, 10) == (4 + 10) / 2


def test_fine_tuning_follows_a_change_and_the_plain_model_does_not(table, ask):
    before = table(cpu_request=[2.0, 8.0] * 200, cpu_use=[1.0, 6.0] * 200)
    after = before.assign(cpu_use=[1.0, 3.0] * 200)
    for every, expected in ((None, [1, 6]), (400, [1, 3])):
        model = fitted(UtilML(fine_tune_every=every, **QUICK), before)
        for _ in range(4):
            model.observe(after)
        assert ask(model, after[:2]).cpu_use.tolist() == pytest.approx(expected, abs=0.5)


def test_the_papers_size_has_the_papers_parameter_count():
    size = SIZES["paper"]
    with torch.device("meta"):
        network = Network(16, 2, size.width, size.layers, size.head)
    assert round(sum(weights.numel() for weights in network.towers.parameters()) / 1e6) == 389
    assert size.steps(4000) == 200


def test_training_time_is_bounded_unless_epochs_are_given():
    small = SIZES["small"]
    assert small.steps(10**6) == small.steps(10**8)
    assert small.with_changes(epochs=2, width=None).steps(2560 * 1000) == 20_000
    batches = list(small.with_changes(epochs=1).batches(513, np.random.default_rng(0)))
    assert [len(rows) for rows in batches] == [257, 256]
    assert sorted(np.concatenate(batches)) == list(range(513))
