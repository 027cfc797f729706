import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from predictors.shared.history_features import LogScale, history_features
from predictors.shared.ledger import KINS, Ledger
from predictors.shared.request_features import RequestFeatures
from predictors.utilml.encoding import Encoding
from sim import Columns

SAME = {
    "group and request": ("group", "cpu_request"),
    "user and request": ("user", "cpu_request"),
    "group": ("group",),
    "user": ("user",),
    "request": ("cpu_request",),
}
NAME = st.sampled_from(["", "a", "b"])
TASK = st.tuples(st.integers(0, 9), st.integers(0, 4), NAME, NAME, st.sampled_from([1.0, 2.0]))


def ledger_of(*tables):
    ledger = Ledger()
    for each in tables:
        ledger.add(Columns.of(each))
        ledger.earlier(ledger.tasks, 1)
    return ledger


@given(st.lists(TASK, min_size=8, max_size=20))
def test_earlier_tasks_are_those_that_a_plain_search_finds(table, rows):
    submit_s, took_s, group, user, request = map(np.array, zip(*rows, strict=True))
    tasks = table(submit_s=submit_s, ended_s=submit_s + took_s, group=group, user=user, cpu_request=request)
    tasks["cpu_use"] = tasks["id"]
    ledger = ledger_of(tasks[:4], tasks[4:])
    found = ledger.earlier(ledger.tasks, 3)["outcome"][..., 0]
    latest_first = sorted(tasks.to_dict("records"), key=lambda task: task["ended_s"])[::-1]
    for task in latest_first:
        for kin, ids in zip(KINS, found[task["id"]], strict=True):
            expected = [
                other["id"]
                for other in latest_first
                if other["submit_s"] < other["ended_s"] <= task["submit_s"]
                and all(task[column] == other[column] != "" for column in SAME[kin])
            ]
            assert ids[~np.isnan(ids)].tolist() == expected[:3]


def test_training_features_see_no_outcome_that_had_not_ended(recurring):
    tasks, now_s = recurring(300), 15_000
    running = tasks.ended_s > now_s
    submitted = (tasks.submit_s <= now_s).to_numpy()
    assert (running & submitted).sum() > 1
    changed = tasks.assign(memory_peak=tasks.memory_peak.mask(running, 1e3))
    known = ledger_of(tasks).tasks
    encoding = Encoding.of(known, RequestFeatures.of(known, ("cpu_request",)), [0, 1])

    def inputs(ledger):
        trees = history_features(ledger, ledger.tasks, LogScale.of(known))
        return *trees, encoding.sequences(ledger, ledger.tasks, 4)

    for before, after in zip(inputs(ledger_of(tasks)), inputs(ledger_of(changed)), strict=True):
        np.testing.assert_array_equal(before[submitted], after[submitted])
        assert not np.array_equal(before[~submitted], after[~submitted], equal_nan=True)


def test_a_table_without_times_has_no_history(table):
    ledger = ledger_of(table(group="g", user="u", cpu_use=[1.0, 2.0, 3.0]))
    assert np.isnan(ledger.earlier(ledger.tasks, 2)["outcome"]).all()


def test_the_first_guess_is_the_median_of_the_last_three_else_the_request(table):
    ledger = ledger_of(table(group="g", user="u", ended_s=[1, 2, 3, 4], cpu_use=[50.0, 2.0, 9.0, 3.0]))
    scale = LogScale.of(ledger.tasks)
    asked = table(submit_s=[9, 2, 9, 9], group=["g", "g", "new", "new"], user=["u", "u", "u", "new"])
    guess, _ = history_features(ledger, ledger.encode(Columns.of(asked)), scale)
    np.testing.assert_allclose(scale.exp(guess)[:, 0], [3, 50, 3, 4])


def test_request_features_are_z_scores_and_one_hot_roles(table):
    ledger = ledger_of(table(cpu_request=[2.0, 2.0, 6.0, 6.0], instances=[1, 2, 3, 4], role=list("abbb")))
    features = RequestFeatures.of(ledger.tasks, ("cpu_request", "cpu_capacity"))
    asked = table(cpu_request=[10.0, np.nan], instances=9, cpu_capacity=8.0, role=["a", "new"])
    assert features(ledger.encode(Columns.of(asked))).tolist() == [[3, 0, 0, 0, 0, 0, 0, 0, 1], [0] * 9]
