import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import sim
from predictors.gradient_boosting import GradientBoosting
from predictors.history import History
from predictors.shared.names import family, tags
from sim import Columns

MAKERS = [lambda: History(quantile=0.5), lambda: GradientBoosting(trees=20)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("train-resnet-17", "train-resnet"),
        ("Train_resnet50.3", "train-resnet"),
        ("align (sample3) #2", "align"),
        ("fit-c936346f45ec", "fit"),
        ("web-x7k2p", "web"),
        *((name, "") for name in ("", "1234", "12_3", "job-17", "task-5", "c936346f45eccd34bf748541")),
        ("123e4567-beef-12d3-abcd-426614174000", ""),
    ],
)
def test_a_family_is_the_name_without_its_serial_numbers(name, expected):
    assert family(name) == expected


def test_a_tag_is_what_stands_in_brackets_unless_it_is_a_count(table):
    names = ["A:B (s1)", "B (s1) #2", "C (s (1))", "D (17)", "job-1"]
    assert tags(Columns.of(table(job=names))) == ["s1", "s1", "s (1)", "", ""]


def answers(make, tasks, ask):
    model = make()
    model.fit(tasks[:200])
    model.observe(tasks[200:300])
    return ask(model, tasks[310:])


@pytest.mark.parametrize("make", MAKERS)
def test_names_stand_in_for_groups(make, recurring, ask):
    tasks = recurring(400)
    names = [f"run-{chr(ord('g') + int(group[1:]))}-{row}" for row, group in enumerate(tasks.group)]
    named = answers(make, tasks.assign(group="", job=names), ask)
    assert_frame_equal(named, answers(make, tasks, ask))


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("pattern", ["{}", "job-{}", "openb-pod-{:04}", "{:024x}", "step ({})"])
def test_mere_ids_change_nothing(make, pattern, recurring, ask):
    tasks = recurring(400).assign(group="")
    named = tasks.assign(job=[pattern.format(7919 * row) for row in tasks.id])
    assert_frame_equal(
        answers(make, named, ask), answers(make, tasks.drop(columns="job"), ask), check_exact=True
    )


def test_a_sample_that_was_large_before_is_expected_to_be_large(table, ask, tmp_path):
    random = np.random.default_rng(0)
    # Ten samples at a time go through three processes, each time in another order.
    batch, step = np.divmod(np.arange(600) // 10, 3)
    sample = 10 * batch + np.concatenate([random.permutation(10) for _ in range(60)])
    tasks = table(
        job=[f"P{p} (s{s})" for p, s in zip(step, sample, strict=True)],
        group=[f"P{p}" for p in step],
        submit_s=np.arange(600.0),
        ended_s=np.arange(600) + 0.5,
        memory_peak=(1 + step) * random.lognormal(0, 0.5, 200)[sample],
    )
    later, errors = tasks[500:][step[500:] > 0], []
    for train in (tasks.assign(job=""), tasks):
        model = GradientBoosting(refit_share=None)
        model.fit(train[:500])
        model.observe(train[500:])
        errors.append(np.log(ask(model, later).memory_peak / later.memory_peak).abs().mean())
    assert errors[1] < 0.6 * errors[0]
    sim.save_model(model, tmp_path / "model.npz")
    assert_frame_equal(ask(sim.load_model(tmp_path / "model.npz"), later), ask(model, later))
