"""WfFormat 1.4 and 1.5, on a diamond: split, then a short and a long task, then join."""

import gzip
import json

import pytest

import sim
from sim.traces.readers import wfcommons

PARENTS = {
    "split_ID01": [],
    "work_ID02": ["split_ID01"],
    "work_ID03": ["split_ID01"],
    "join_ID04": ["work_ID02", "work_ID03"],
}
FIGURES = [
    {"runtimeInSeconds": 10, "avgCPU": 50.0, "memoryInBytes": 2**29},
    {"runtimeInSeconds": 20, "avgCPU": 150.0, "memoryInBytes": 2**30, "coreCount": 2},
    {"runtimeInSeconds": 50, "avgCPU": 200.0, "memoryInBytes": 2**31, "coreCount": 2},
    {"runtimeInSeconds": 5.5, "memoryInBytes": 0},
]


def version_15(parents=PARENTS, figures=FIGURES):
    nodes = [
        {"name": name, "id": name, "parents": before, "children": []} for name, before in parents.items()
    ]
    measured = [{"id": name} | each for name, each in zip(parents, figures, strict=False)]
    parts = {"specification": {"tasks": nodes}, "execution": {"tasks": measured[::-1]}}
    return {"name": "diamond", "schemaVersion": "1.5", "workflow": parts}


def version_14():
    tasks = [
        {"name": name, "id": name[-4:], "parents": before} | each
        for (name, before), each in zip(PARENTS.items(), FIGURES, strict=True)
    ]
    content = {"name": "diamond", "schemaVersion": "1.4", "workflow": {"tasks": tasks}}
    return json.loads(json.dumps(content).replace("coreCount", "cores"))


def saved(folder, content, name="diamond.json"):
    (folder / name).write_text(json.dumps(content, indent=4))
    return folder / name


def makespan(path, cores, **keys):
    scenario = {
        "enforcement": "strict",
        "pools": {"box": {"cores": cores, "memory": 64}},
        "workloads": {"jobs": {"source": "wfcommons", "path": str(path), **keys}},
        "policies": {"p": {"scheduler": "user-request"}},
    }
    summary = sim.run(scenario, path.parent / f"out-{cores}", figures=False).summary
    assert summary["memory_kills"].item() == 0
    return summary["makespan_s"].item()


@pytest.mark.parametrize("version", [version_14, version_15])
def test_each_task_is_a_job_with_what_was_measured(tmp_path, version):
    path = saved(tmp_path, version())
    columns = ["job", "group", "submit_s", "duration_s", "cpu_request", "cpu_use", "memory_peak"]
    assert sim.read_tasks("wfcommons", path)[columns].fillna(-1).to_numpy().tolist() == [
        ["split_ID01", "split", 0, 10, 1, 0.5, 0.5],
        ["work_ID02", "work", 0, 20, 2, 1.5, 1],
        ["work_ID03", "work", 0, 50, 2, 2, 2],
        ["join_ID04", "join", 0, 5.5, 1, -1, -1],
    ]
    notes = " ".join(sim.inspect("wfcommons", path).notes)
    for note in ("2 tasks have no core count", "1 tasks have no memoryInBytes", "1 tasks have no cpu_use"):
        assert note in notes


@pytest.mark.parametrize("version", [version_14, version_15])
def test_the_makespan_is_the_longest_path_or_on_two_cores_the_sum(tmp_path, version):
    path = saved(tmp_path, version())
    assert (makespan(path, 4), makespan(path, 2)) == (10 + 50 + 5.5, 10 + 20 + 50 + 5.5)


def test_a_task_of_no_time_still_passes_its_dependencies_on(tmp_path):
    figures = [{"runtimeInSeconds": seconds} for seconds in (10, 0, 7)]
    assert makespan(saved(tmp_path, version_15({"a": [], "b": ["a"], "c": ["b"]}, figures)), 4) == 17


def test_each_repeat_waits_only_for_its_own_tasks(tmp_path):
    path = saved(tmp_path, version_15())
    assert makespan(path, 64, count=3, every="0.5 min") == 60 + 65.5
    tasks = sim.read_tasks("wfcommons", path, count=2, every=30).set_index("job")
    assert tasks.loc["2/join_ID04", ["after", "submit_s"]].tolist() == [("2/work_ID02", "2/work_ID03"), 30]


def test_the_workflows_of_a_folder_take_turns(tmp_path):
    saved(tmp_path, version_15({"only": []}), "b.json")
    saved(tmp_path, {"hosts": []}, "platform.json")
    for name in ("a.json.gz", "b.json.gz"):
        (tmp_path / name).write_bytes(gzip.compress(json.dumps(version_14()).encode("utf-8-sig")))
    tasks = sim.read_tasks("wfcommons", tmp_path, count=2, every=100)
    assert tasks.groupby("submit_s").size().to_dict() == {0: 4, 100: 1, 200: 4, 300: 1}
    assert tasks["job"].is_unique
    assert any("platform.json" in note for note in sim.inspect("wfcommons", tmp_path).notes)
    assert wfcommons.recognises(tmp_path)
    assert not wfcommons.recognises(tmp_path / "platform.json")


def test_memory_that_looks_like_kb_gets_a_note(tmp_path):
    for size, noted in ((90_000, True), (90_000_000, False)):
        path = saved(tmp_path, version_15({"a": []}, [{"runtimeInSeconds": 1, "memoryInBytes": size}]))
        assert any("KB" in note for note in sim.inspect("wfcommons", path).notes) == noted


def test_a_dependency_may_be_listed_by_the_parent_alone(tmp_path):
    content = version_15({"a": [], "b": []})
    content["workflow"]["specification"]["tasks"][1]["children"] = ["a"]
    assert sim.read_tasks("wfcommons", saved(tmp_path, content)).set_index("job")["after"].to_dict() == {
        "a": ("b",),
        "b": (),
    }


def test_version_14_may_repeat_names_and_link_tasks_by_their_files(tmp_path):
    tasks = [
        {"name": "trim", "id": number, "runtimeInSeconds": 1, "files": [{"name": "reads", "link": link}]}
        for number, link in enumerate(["input", "output"])
    ]
    found = sim.read_tasks(
        "wfcommons", saved(tmp_path, {"schemaVersion": "1.4", "workflow": {"tasks": tasks}})
    )
    assert found.set_index("job")["after"].to_dict() == {"trim_0": ("trim_1",), "trim_1": ()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([], "not in WfFormat"),
        (version_14() | {"schemaVersion": "1.3"}, "wfcommons-migrate-instance"),
        ({"workflow": {"specification": {"tasks": []}}}, "no 'execution'"),
        (version_15({}), "has no tasks"),
        (version_15(figures=FIGURES[:3]), "'join_ID04' has no run time"),
        (version_15({"a": []}, [{}]), r"workflow.execution.tasks\[0\].runtimeInSeconds is missing"),
        (version_15({"a": []}, [{"runtimeInSeconds": -1}]), "runtimeInSeconds .* 0, but is -1"),
        (version_15({"a": ["z"]}), "'z', which is no task"),
        (version_15({"a": ["b"], "b": ["a"]}), "wait for each other: [ab], [ab]"),
        (version_15({"a|b": []}), "an id of its own"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(sim.ContinuumError, match=message):
        sim.read_tasks("wfcommons", saved(tmp_path, content))


@pytest.mark.parametrize("keys", [{"count": 0}, {"count": 1.5}, {"count": 10**9}, {"every": -1}])
def test_impossible_repeats_are_refused(tmp_path, keys):
    with pytest.raises(sim.ContinuumError, match=r"count|every|limit"):
        sim.read_tasks("wfcommons", saved(tmp_path, version_15()), **keys)


@pytest.mark.parametrize(
    ("programs", "groups"),
    [("abbc", "a b b c"), ("aaaa", "split work work join"), (["a", "b 1", "b 2", None], "a work work join")],
)
def test_a_program_is_the_group_unless_it_is_a_script_or_all_run_it(tmp_path, programs, groups):
    figures = [each | {"command": {"program": name}} for each, name in zip(FIGURES, programs, strict=True)]
    assert (
        sim.read_tasks("wfcommons", saved(tmp_path, version_15(figures=figures)))["group"].tolist()
        == groups.split()
    )


def test_a_real_run_is_grouped_by_its_programs(real):
    file = next(real("wfcommons").glob("*.json"))
    ran = json.loads(file.read_text())["workflow"]["execution"]["tasks"]
    groups = sim.read_tasks("wfcommons", file).set_index("job")["group"]
    assert groups.to_dict() == {task["id"]: task["command"]["program"] for task in ran}
