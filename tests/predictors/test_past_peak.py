import json

import numpy as np
import pytest

from predictors.past_peak import PastPeak


@pytest.fixture
def seen(table):
    return table(group=["a", "a", "a", "b", ""], memory_peak=[4.0, 2.0, np.nan, 1.0, 9.0])


def test_it_gives_the_largest_peak_with_headroom_and_at_most_the_request(seen, table, ask):
    model = PastPeak()
    model.fit(seen)
    asked = table(group=["a", "a", "a", "b", "new", ""], memory_request=[99.0, 5, 0, 99, 99, 99])
    answer = ask(model, asked)
    assert answer.columns.tolist() == ["memory_peak"]
    np.testing.assert_allclose(answer.memory_peak, [8.2, 5, 8.2, 3.05, np.nan, np.nan])


def test_a_restored_one_learns_on_but_not_from_kills(seen, table, ask):
    original, model = PastPeak(), PastPeak(factor=1.5, caution=3)
    original.fit(seen)
    model.restore(json.loads(json.dumps(original.state())))
    model.observe(table(group="a", memory_peak=[50.0, 3.0], killed=[True, False]))
    assert ask(model, table(group="a", memory_request=0.0)).memory_peak[0] == 4 * (1.5 + 3 / 3)
    model.fit(seen[:0])
    assert ask(model, seen).memory_peak.isna().all()


@pytest.mark.parametrize(("name", "value"), [("factor", 0), ("factor", np.nan), ("caution", -1)])
def test_a_bad_parameter_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        PastPeak(**{name: value})
