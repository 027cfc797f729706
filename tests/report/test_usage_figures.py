"""The figures and the table of use that moves."""

import numpy as np
import pandas as pd
from worlds import scenario, series

import sim
from sim.report.figures import usage_figures
from sim.report.figures.looks import looks_of
from sim.report.figures.topology_figure import topology
from sim.report.study import Study


def test_a_jobs_course_and_the_fit_are_drawn_where_they_were_worked_out(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.report.figures.gallery.DRAWINGS", [usage_figures.course, topology])
    use = series(tmp_path, {"a": [(0, 1, 1), (3600, 4, 1)]}) | {"service": True, "monitor": 3600}
    links = [{"between": ["box", "box"], "bandwidth": "1 Gbit/s"}]  # the topology is then a single site
    given = scenario(tmp_path, [{"cpu_request": 2, "duration_s": 7200}], workload=use, links=links)
    given["policies"]["q"] = {"scheduler": {"name": "right-size", "margin": 0.5}}
    results = sim.run(given, tmp_path / "out")
    study, looks = Study(results), looks_of(results.policies)

    (course,) = usage_figures.course(study, looks)
    allocation, forecast = (line.get_xydata()[[0, 3]] for line in course.figure.axes[2].lines)
    assert allocation.tolist() == [[0, 2], [1, 1.5]]
    np.testing.assert_equal(forecast, [[0, np.nan], [1, 1]])

    (fits,) = usage_figures.fit_and_shortfall(study, looks)
    drawn = [
        line.get_xydata().round(1).tolist() for line in fits.figure.axes[0].lines if line.get_zorder() == 3
    ]
    assert drawn == [[[40, 50]], [[50, 41.7]]]
    assert pd.read_csv(tmp_path / "out/tables/following.csv")["resizes"].tolist() == [0, 1]
