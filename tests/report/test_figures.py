import io
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.markers import CARETDOWN, CARETUP
from matplotlib.text import Text
from worlds import scenario, table

import sim
from sim.report.figures import result_figures, sweep_figures
from sim.report.figures.looks import looks_of
from sim.report.results import Results

JOB = {"cpu_request": 4, "cpu_use": 1}


def points(axes, colour):
    """What is marked in a colour."""
    lines = [
        line for line in axes.lines if line.get_color() == colour and line.get_marker() not in ("None", ".")
    ]
    return lines[0].get_xydata().tolist()


def test_names_and_bases_are_text_in_every_figure(worked, names):
    page = (worked.folder / "report.html").read_text(encoding="utf-8")
    pictures = [ElementTree.fromstring(b64decode(svg)) for svg in re.findall(r'base64,([^"]+)', page)]
    *outcomes, topology = [{text.text for text in svg.iterfind(".//{*}text")} for svg in pictures]
    assert {*names, "$x^$ (oracle)"} - {"$x^$"} <= outcomes[0]
    for texts in outcomes:
        assert any(re.search("(<i>w</i>|all workloads): measured data", text) for text in texts)
        assert "$x^$" not in texts  # never without its mark
    assert "$p^$ (1)" in topology


def test_efficiency_is_drawn_where_it_was_worked_out(worked, drawn):
    (sheet,), looks = drawn(result_figures.efficiency, worked), looks_of(worked.policies)
    over, under, shortfall, fit = sheet.figure.axes
    # One job uses a quarter of the box, which is below 30%. Two use half.
    assert points(under, looks["plain"].colour) == [[100, 25]]
    assert points(under, looks["$x^$"].colour) == [[0, 100]]
    assert points(over, looks["plain"].colour) == points(shortfall, looks["plain"].colour) == [[0, 25]]
    assert points(fit, looks["plain"].colour)[0][1] == 25
    assert under.lines[-1].get_xydata().tolist() == [[100, 25]] * 4  # the front leaves out the oracle


def test_the_pareto_front():
    cost, gain = np.array([3, 1, 2, 2, 1, np.nan, 4]), np.array([9, 5, 4, 7, 4, 99, 9])
    assert result_figures.pareto_front(cost, gain) == [1, 3, 0]


def test_sixteen_policies_differ_in_colour_and_many_more_in_look():
    looks = list(looks_of(map(str, range(200))).values())
    assert len({look.colour for look in looks[:16]}) == 16
    assert len(set(looks)) == 200


def test_curves_and_heat_maps_hold_the_other_keys_still(tmp_path, drawn):
    """A job of 100 s takes 100 ÷ speed. Two that ask for 4 cores take turns unless there are 8."""
    sweep = {
        "pools.box.speed": [2, 1, 4],
        "pools.box.cores": [4, 8],
        "thresholds": [{"under": 0.1}, {"under": 0.2}],
    }
    results = sim.run(scenario(tmp_path, [JOB, JOB], sweep=sweep), tmp_path / "out", figures=False)
    speed, cores, thresholds = drawn(sweep_figures.curves, results)

    def completion(sheet):
        return next(axes for axes in sheet.figure.axes if "completion" in axes.get_ylabel())

    assert "At pools.box.cores = 4, thresholds = (under 0.2)." in speed.note
    assert completion(speed).lines[0].get_xydata().tolist() == [[1, 150], [2, 75], [4, 37.5]]
    assert completion(cores).lines[0].get_xydata().tolist() == [[4, 150], [8, 100]]
    assert [label.get_text() for label in completion(thresholds).get_xticklabels()] == ["#1", "#2"]
    assert "#1 = (under 0.1); #2 = (under 0.2)." in thresholds.note
    (heat,) = drawn(sweep_figures.heat_maps, results)
    assert heat.figure.axes[2].collections[0].get_array().tolist() == [[150, 75, 37.5], [100, 50, 25]]
    assert heat.render("svg")


def test_intervals_leave_a_curves_scale_to_its_means(tmp_path, drawn):
    """Jobs of 10 and 90 s give 50 ± 508 s."""
    jobs = [{"duration_s": 10}, {"submit_s": 100, "duration_s": 90}]
    given = scenario(
        tmp_path, jobs, windows=[0, 100], time={"measure": 100}, sweep={"pools.box.speed": [1, 2]}
    )
    (sheet,) = drawn(sweep_figures.curves, sim.run(given, tmp_path / "out", figures=False))
    axes = next(axes for axes in sheet.figure.axes if "completion" in axes.get_ylabel())
    assert axes.get_ylim() == pytest.approx((23, 52)) and axes.patches[0].get_xy()[:, 1].max() > 500
    marks = {line.get_marker(): line.get_xydata() for line in axes.lines[1:]}
    assert np.allclose(marks[CARETUP], [[2, 52], [1, 52]]) and np.allclose(
        marks[CARETDOWN], [[1, 23], [2, 23]]
    )


def test_a_swept_weight_is_drawn_as_a_trade_off(tmp_path, drawn):
    """An hour on one core: 0.5 on the fast device, or twice as long and free on the slow one."""
    pools = {
        "fast": {"cores": 1, "memory": 1, "price": {"cpu": 0.5, "memory": 0}},
        "slow": {"cores": 1, "memory": 1, "speed": 0.5, "price": {"cpu": 0, "memory": 0}},
    }
    policy = {"scheduler": {"name": "forecast-driven", "weights": {"cost": 0}}, "predictor": "oracle"}
    job, key = {"duration_s": 3600, "cpu_use": 1, "memory_use": 1}, "policies.p.scheduler.weights.cost"
    results = sim.run(
        scenario(tmp_path, [job], pools, policy, sweep={key: [1000, 0]}), tmp_path / "out", figures=False
    )
    (sheet,) = drawn(sweep_figures.trade_offs, results)
    (axes,) = sheet.figure.axes
    assert np.allclose(axes.lines[0].get_xydata(), [[0.5, 3600], [0, 7200]])
    assert [label.get_text() for label in axes.texts] == ["0", "1000"]
    assert (
        "takes cost from 0 to 0.500 and mean completion from 7,200 s to 3,600 s"
        in Results(results.folder).findings[0]
    )


def test_results_give_their_figures_at_a_papers_widths_and_show_themselves(worked):
    results = Results(worked.folder)
    figures = results.figures()
    assert figures.keys() == {file.stem for file in worked.folder.glob("figures/*.pdf")}
    assert {figure.get_figwidth() for figure in figures.values()} == {3.33, 7}
    assert all(figure.get_figheight() < 8.7 for figure in figures.values())
    assert (
        min(
            text.get_size() for figure in figures.values() for text in figure.findobj(Text) if text.get_text()
        )
        >= 7
    )
    figures["topology"].savefig(
        io.BytesIO(), format="pdf"
    )  # its `$p^$` stays text outside the report's style
    shown = ElementTree.fromstring(results._repr_html_())
    assert shown.findtext("h3") == "<script>alert(1)</script>"
    assert [cell.text for cell in shown.findall("table/tbody/tr")[1]][:2] == ["<b>&_%=1+1", "25.0"]


def test_a_list_of_points_is_one_dimension(tmp_path, drawn):
    sweep = {"points": [{"pools.box.speed": 2}, {"pools.box.cores": 8, "enforcement": "strict"}, {}]}
    results = sim.run(scenario(tmp_path, [JOB, JOB], sweep=sweep), tmp_path / "out", figures=False)
    (sheet,) = drawn(sweep_figures.curves, results)
    axes = next(axes for axes in sheet.figure.axes if "completion" in axes.get_ylabel())
    assert axes.lines[0].get_ydata().tolist() == [75, 100, 150]
    assert drawn(sweep_figures.heat_maps, results) == []


def test_the_value_of_prediction_sets_outcomes_against_measured_error(tmp_path, drawn):
    """Predicting k times the use gives a fit of 1 ÷ k and an sMAPE of 2 (k − 1) ÷ (k + 1)."""
    given = scenario(tmp_path, [JOB], sweep={"policies.injected.predictor.bias": [2, 0, 1]})
    given["policies"] |= {
        "injected": {"scheduler": "c3-match", "predictor": {"name": "noisy", "predictor": "oracle"}},
        "asked": {"scheduler": "c3-match", "predictor": "user-request"},
    }
    results = sim.run(given, tmp_path / "out", figures=False)
    (sheet,), looks = drawn(sweep_figures.value_of_prediction, results), looks_of(results.policies)
    cpu = sheet.figure.axes[0]
    assert np.allclose(points(cpu, looks["injected"].colour), [[0, 100], [200 / 3, 50], [100, 100 / 3]])
    assert np.allclose(points(cpu, looks["asked"].colour), [[120, 25]])
    assert [list(line.get_ydata()) for line in cpu.lines if line.get_linestyle() == "--"] == [[25, 25]]


def test_unfinished_jobs_hollow_a_curve(tmp_path, drawn):
    given = scenario(
        tmp_path, [JOB, JOB], time={"measure": 50, "drain": 100}, sweep={"pools.box.cores": [4, 8]}
    )
    (sheet,) = drawn(sweep_figures.curves, sim.run(given, tmp_path / "out", figures=False))
    hollow = {
        axes.get_ylabel(): [
            line.get_xdata().tolist() for line in axes.lines if line.get_markerfacecolor() == "white"
        ]
        for axes in sheet.figure.axes
    }
    assert (hollow["Mean completion (s)"], hollow["CPU fit (%)"]) == ([[4]], [])


def test_many_workloads_go_on_in_further_figures(tmp_path, drawn):
    given = scenario(tmp_path, [JOB]) | {"workloads": {f"w{i}": table(tmp_path, [JOB]) for i in range(5)}}
    sheets = drawn(result_figures.distributions, sim.run(given, tmp_path / "out", figures=False))
    assert [len(sheet.figure.axes) for sheet in sheets] == [8, 2]


@pytest.mark.parametrize("name", ["sweep-load", "sweep-risk", "value-of-prediction"])
def test_each_bundled_sweep_varies_its_runs(name, tmp_path):
    runs = sim.plan(name, tmp_path)
    (key,) = runs.columns.drop(["run", "policy", "seed", "window_s", "done"])
    assert runs.groupby(["policy", "seed"])["run"].nunique().max() == runs[key].nunique() >= 5
