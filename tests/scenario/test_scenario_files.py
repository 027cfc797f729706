"""Scenario files as people type them: their values, their errors and their limits."""

import copy
import json

import numpy as np
import pytest

import sim
from sim import limits
from sim.cli.options import settings_from
from sim.scenario import yaml_file
from sim.scenario.document import open_scenario
from sim.scenario.ranges import parse_range
from sim.scenario.sweep import expand
from sim.scenario.units import quantity

BASE = """\
pools:
  box:
    cores: 4
    memory: 16 GB
workloads:
  w: {source: edge-tasks}
policies:
  p: {scheduler: user-request}
"""


@pytest.fixture
def points(tmp_path):
    def points(text, *settings):
        (tmp_path / "study.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return expand(open_scenario(tmp_path / "study.yaml", settings_from(list(settings))))

    return points


@pytest.fixture
def load(points):
    return lambda *given: points(*given)[0][1]


QUANTITIES = {
    "size": {"16GB": 16, "16 GiB": 16, "16\u00a0gb": 16, "512Mi": 0.5, "512 MB": 0.5, "1 TB": 1024, "2": 2},
    "duration": {"1e-3": 0.001, "0.5 ms": 0.0005, "1.5h": 5400, "2 days": 172_800, "3 μs": 3e-6}
    | {"3m 20s": 200, "1h30min": 5400, "1-02:03:04": 93_784, "PT1H30M": 5400, "-1h 30m": -5400},
    "bandwidth": {"900 Mbit/s": 9e8, "1 Gbps": 1e9, "100 MB/s": 8e8, "1 Mb/s": 1e6},
    "carbon": {"0.4 kgCO2e/kWh": 400, "1 t/MWh": 1000},
    "price": {"80 EUR/MWh": 0.08, "-5 €/MWh": -0.005},
    "rate": {"1800 / h": 0.5, "30/min": 0.5},
    "count": {"500m": 0.5, "50 %": 0.5, "2 cores": 2},
}


@pytest.mark.parametrize("kind", QUANTITIES)
def test_quantities(kind):
    assert {text: quantity(kind, text) for text in QUANTITIES[kind]} == pytest.approx(QUANTITIES[kind])


@pytest.mark.parametrize(
    "text", ["5 m", "1:30", "1h 30", "250 W", "P1M", "1,5 h", "16 GB", "h", "1 nan", "1e999", True, None]
)
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="is not a"):
        quantity("duration", text)


@pytest.mark.parametrize(("text", "cause"), [("1:30", "or minutes and seconds"), ("5m", "or thousandths")])
def test_an_ambiguous_duration_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        quantity("duration", text)


def test_numpy_numbers_are_quantities():
    assert [quantity("duration", value) for value in (np.int64(45), np.float32(0.5))] == [45, 0.5]
    with pytest.raises(ValueError, match="is not a duration"):
        quantity("duration", np.True_)


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        (("3m 20s", "1:00:00"), (200, 3600, "s")),
        (("5 ms", "1 s"), (5, 1000, "ms")),
        (("512M", "2048M"), (512, 2048, "M")),
        (("500m", 2), (0.5, 2, "")),
    ],
)
def test_the_ends_of_a_range_are_read_in_one_unit(ends, expected):
    found = parse_range({"from": ends[0], "to": ends[1]})
    assert (found.low, found.high, found.unit) == expected


def test_numbers_follow_yaml_1_2_and_may_be_quoted(load):
    found = load(
        "\ufeff" + BASE.replace("\n", "\r\n") + 'time: {warmup: 1e-3, train: "0.3"}\nseeds: [010, 1_000]'
    )
    assert (found.time.warmup, found.time.train, found.seeds, found.name) == (0.001, 0.3, (10, 1000), "study")


@pytest.mark.parametrize("name", ["no", "on", "007", "0.50", "1e3", "12", "1:30", "2024-01-01"])
def test_a_name_stays_as_it_was_typed(load, name):
    text = BASE.replace("  p:", f"  {name}:").replace("box", name) + f"name: {name}\n"
    found = load(text, f"baseline={name}", f"workloads.w.pools=[{name}]", f"pools.{name}.cores=2")
    assert {found.name, found.baseline, *found.policies, *found.workloads["w"].pools} == {name}
    assert found.pools[name].cores == 2


def test_a_number_that_kept_its_spelling_is_plain_once_copied():
    values, _ = yaml_file.parse("[0.50, 007]", "test")
    assert [type(value) for value in copy.deepcopy(values)] == [float, int]
    assert json.dumps(values) == "[0.5, 7]"


def test_anchors_and_merges(load):
    found = load(
        BASE.replace("box:", "box: &box").replace("workloads:", "  big: {<<: *box, cores: 8}\nworkloads:")
    )
    assert (found.pools["big"].cores, found.pools["big"].memory) == (8, 16)


def laughs(levels):
    return "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(levels))


ERRORS = [
    (BASE.replace("cores", "corse"), "study.yaml, line 3: pools.box.corse: .*Did you mean 'cores'"),
    (BASE + "seed: 1", "line 9: seed: .*Did you mean 'seeds'"),
    (BASE.replace("16 GB", "16 GHz"), "line 4: pools.box.memory: '16 GHz' is not a size"),
    (BASE.replace("edge-tasks", "edge-task"), "line 6: workloads.w.source: .*Did you mean 'edge-tasks'"),
    (BASE.replace("tasks", "tasks, rat: 1"), "line 6: workloads.w.rat: .*Did you mean 'rate'"),
    (BASE.replace("tasks", "tasks, load: true"), "line 6: workloads.w.load: True is not a number"),
    (BASE.replace("user-request", "user-requests"), "line 8: policies.p.scheduler: .*'user-request'"),
    (BASE + "links:\n- {between: [box, bux], bandwidth: 1}", "line 10: links.0.between: .*mean 'box'"),
    (BASE + "pools: {}", "line 9: the key 'pools' is already on line 1"),
    (BASE.replace("    cores", "\tcores"), "line 3: YAML allows no tab"),
    (BASE.replace("cores: ", "cores:\u00a0"), "no-break spaces"),
    (BASE + 'name: "\\UFFFFFFFF"', "not valid YAML"),
    (BASE.encode("utf-16"), "not UTF-8"),
    ("", "a scenario is a set of keys"),
    ("extends: quickstar", "line 1: extends: .*Did you mean 'quickstart'"),
    ("extends: mine.yaml", "line 1: extends: .*A file cannot be extended"),
    (BASE + "sweep:\n  pools.box.corse: [1]", "line 10: pools.box.corse: .*Did you mean 'cores'"),
    (BASE + "sweep: {retries: 3}", "give a list of values"),
    (BASE + "sweep: {retries: [1, 1]}", "a value is repeated"),
    (BASE + "sweep: {seeds: [1, 2]}", "'seeds' cannot be swept"),
    (BASE + "sweep: {retries: [1, 2], points: [{retries: 3}]}", "would overwrite 'retries'"),
    (BASE + "sweep: {time.warmup: [1, 2], time: [{}]}", "would overwrite 'time.warmup'"),
    (BASE + "sweep: {retries: {from: 1, to: 5, step: 0}}", "'step' must lead"),
    # The limits.
    (BASE + "#" * limits.YAML_BYTES, "limit of 1,048,576 bytes"),
    ("a: " + "[" * 5000, "limit of 30 levels"),
    ("a: &a [*a]", "30 levels"),
    (laughs(12), "limit of 200,000 values"),
    (BASE + "sweep: {retries: {from: 0, to: 1e12, step: 1}}", "limit of 100,000 runs"),
    (BASE + "sweep: {a: &r {from: 1, to: 400, step: 1}, b: *r, c: *r}", "limit of 100,000"),
]


@pytest.mark.parametrize(("text", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_an_error_says_where_and_why(load, text, message):
    with pytest.raises(sim.ContinuumError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("time.mesure=1h", "--set: time.mesure: .*Did you mean 'measure'"),
        ("pools.box.cores=many", "--set: pools.box.cores: 'many' is not a count"),
        ("workloads.ww.load=1", "workloads.ww.source: .*'ww' is new. Did you mean 'w'"),
        ("policies.pp.predictor=history", "policies.pp.scheduler: .*'pp' is new. Did you mean 'p'"),
        ("pools.boxx.count=2", "'boxx' is new. Did you mean 'box'"),
        ("policies.other.predictor=history", "this key is needed.$"),
        ("retries", "write it as key=value"),
        ("seeds=[1", "--set seeds, line 1: this is not valid YAML"),
        ("extends=demo", "only in the scenario itself"),
        ("a." * 5000 + "a=1", "limit of 30 levels"),
        (f"pools.box.count={limits.DEVICES + 1}", "count: should be less than or equal to 200000"),
        ("pools={a: &a {preset: raspberry-pi-4, count: 150000}, b: *a}", "limit of 200,000 devices"),
        (f"pools.box.gpus={limits.CARDS + 1}", "gpus: should be less than or equal to 60"),
        ("time.measure=1e9 h", "measure: should be less than or equal to 10000000000"),
        (f"workloads.w.count={limits.JOBS + 1}", "count: should be less than or equal to 50000000"),
        ("workloads.w={source: synthetic-alibaba, rate: 1000/s}", "limit of 50,000,000 jobs"),
        ("recordings.r={source: synthetic-pi, duration: 9000 d}", "50,000,000 at most"),
    ],
    ids=range(17),
)
def test_a_wrong_setting_is_named(load, setting, message):
    with pytest.raises(sim.ContinuumError, match=message):
        load(BASE, setting)


def test_settings_reach_lists_plugins_and_sweeps(points):
    settings = ["seeds.1=7", "policies.p.predictor=history", "policies.p.predictor.quantile=0.90"]
    found = points(BASE + "seeds: [1, 2]", *settings, "sweep.pools.box.cores=[1, 500m]")
    assert [scenario.pools["box"].cores for _, scenario in found] == [1, 0.5]
    assert (found[0][1].seeds, found[0][1].policies["p"].predictor.quantile) == ((1, 7), 0.9)


def test_a_sweep_is_the_product_of_its_axes(points):
    axes = (
        "time.warmup: {from: 0.1, to: 0.3, step: 0.1}, points: [{retries: 1, decisions: true}, {retries: 2}]"
    )
    found = [(s.time.warmup, s.retries, s.decisions) for _, s in points(BASE + f"sweep: {{{axes}}}")]
    assert found == [(warmup, retries, retries == 1) for warmup in (0.1, 0.2, 0.3) for retries in (1, 2)]


def test_extends_replaces_whole_keys_and_an_empty_key_removes_one(load):
    base = open_scenario("quickstart").validate()
    found = load("extends: quickstart\nlinks:\npolicies: {p: {scheduler: user-request}}")
    assert (found.pools, found.seeds) == (base.pools, base.seeds)
    assert (found.name, found.links, list(found.policies), found.baseline) == ("study", (), ["p"], None)
    assert base.links


def test_paths_start_at_the_scenario_file(load, tmp_path):
    found = load(BASE, "workloads.w={source: table, path: data/t.csv}")
    assert found.workloads["w"].path == tmp_path.resolve() / "data/t.csv"


def test_a_missing_scenario_gets_the_nearest_name():
    with pytest.raises(sim.ContinuumError, match="Did you mean 'demo'"):
        open_scenario("dmeo")
    with pytest.raises(sim.ContinuumError, match="There is no scenario file"):
        open_scenario("~nobody-here/study.yaml")


def test_a_trace_in_place_of_a_scenario_is_sent_to_init(tmp_path):
    (path := tmp_path / "jobs.csv").write_text("submit_s,duration_s\n0,1\n")
    with pytest.raises(sim.ContinuumError, match="`continuum init` writes one"):
        open_scenario(path)
