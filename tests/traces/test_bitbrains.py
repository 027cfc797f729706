"""The Bitbrains machines, on made-up rows worked by hand and on the real month."""

import numpy as np
import pandas as pd
import pytest
from series import read, series, source

import sim
from sim.traces.readers.bitbrains import COLUMNS

T, GB = 1_400_000_000, 2**20
MACHINES = {
    # seconds, cores, MHz provisioned and used, GB provisioned and used
    2: [
        (0, 2, 4000, 1000, 4, 1),
        (299, 2, 4000, 2000, 4, 2),
        (299, 2, 4000, 2000, 4, 2),
        (400, 2, 4000, 4000, 4, 3),
        (1201, 2, 4000, 4400, 8, 9),
    ],
    10: [(460, 0, 0, 1500, 0, 0), (900, 1, 3000, 300, 2, 0.5)],
    11: [(0, 0, 0, 0, 0, 0)],
}


def rows(vm):
    return pd.DataFrame(MACHINES[vm], columns=list(COLUMNS)) * [1, 1, 1, 1, GB, GB] + [T, 0, 0, 0, 0, 0]


@pytest.fixture
def month(tmp_path):
    (folder := tmp_path / "bitbrains" / "2013-7").mkdir(parents=True)
    for vm in MACHINES:
        (folder / f"{vm}.csv").write_text(
            rows(vm).rename(columns=COLUMNS).to_csv(index=False).replace(",", ";\t")
        )
    return folder


@pytest.mark.parametrize("form", ["files", "joined beside them", "one folder down"])
def test_each_machine_is_a_service_on_the_common_grid(month, form):
    if form == "joined beside them":
        pd.concat([rows(vm).assign(vm=vm) for vm in MACHINES])[::-1].to_parquet(month / "all.parquet")
    trace = read(source="bitbrains", path=month.parent if form == "one folder down" else month)
    columns = ["job", "submit_s", "duration_s", "cpu_request", "memory_request"]
    assert trace.tasks[columns].to_numpy().tolist() == [["2", T, 1500, 2, 8], ["10", T + 600, 600, 1, 2]]
    assert series(trace, "2")[:, :3].tolist() == [[0, 0.5, 1], [300, 1.5, 2.5], [1200, 2, 8]]
    assert series(trace, "10")[:, :3].tolist() == [[0, 0.5, 0], [300, 0.1, 0.5]]
    assert (trace.usage.capped, trace.usage.step_s, trace.basis) == (True, 300, "measured")
    assert trace.ledger.read == {"samples": 8}
    assert trace.ledger.dropped["samples"] == {"repeats another row": 1, "its machine never has a size": 1}


def test_count_takes_the_lowest_numbers_and_a_file_is_one_machine(month, monkeypatch):
    monkeypatch.setenv("CONTINUUM_DATA", str(month.parents[1]))
    assert list(source(source="bitbrains", count=2).files) == ["2.csv", "10.csv"]
    assert sim.read_tasks("bitbrains", count=1)["job"].tolist() == ["2"]
    assert sim.read_tasks("bitbrains", month / "10.csv")["job"].tolist() == ["10"]


def test_what_cannot_be_read_is_explained(month):
    (empty := month.with_name("2013-8")).mkdir()
    for keys, message in (
        ({"path": month.parent}, "holds 2013-7, 2013-8. One month is read at a time"),
        ({"path": empty}, "holds no Bitbrains files"),
        ({"path": month / "11.csv"}, "no usable row.*never has a size"),
        ({"path": month, "load": 0.5}, "load: these jobs run all the time"),
        ({"path": month, "load": 0.5}, "load: these jobs run all the time"),
    ):
        with pytest.raises(sim.ContinuumError, match=message):
            read(source="bitbrains", **keys)


def test_real_cores_agree_with_the_file_s_own_percentage(real):
    file = real("bitbrains-rnd/1.csv")
    percent = pd.read_csv(file, sep=";").iloc[:, 4]
    np.testing.assert_allclose(series(read(source="bitbrains", path=file), "1")[:, 1], 2 * percent / 100)


@pytest.mark.release
def test_the_real_month_reads_alike_from_both_forms(real):
    whole = read(source="bitbrains", path=real("bitbrains-rnd"))
    assert len(whole.tasks) == 500 and whole.ledger.dropped["samples"] == {"repeats another row": 15_291}
    for vm in ("1", "265"):
        alone = read(source="bitbrains", path=real(f"bitbrains-rnd/{vm}.csv"))
        np.testing.assert_allclose(series(alone, vm), series(whole, vm), rtol=1e-6)


def test_maternas_files_have_dates_and_their_use_in_percent(tmp_path):
    lines = [
        ["Timestamp", *list(COLUMNS.values())[1:], "CPU usage [%]"],
        ["05.11.2015 23:55:00", "2", "0", "460", "4194304", "1048576", "10,00"],
        ["06.11.2015 00:00:00", "2", "0", "1380", "4194304", "1048576", "30,00"],
    ]
    (file := tmp_path / "01.csv").write_text(
        "\n".join(";".join(f'"{cell}"' for cell in line) for line in lines)
    )
    columns = ["duration_s", "cpu_request", "memory_request", "cpu_use", "memory_peak"]
    assert sim.read_tasks(str(file))[columns].to_numpy().tolist() == [pytest.approx([600, 2, 4, 0.4, 1])]
