"""Scheduling on a real API server, as the service account of the shipped manifest. There is no kubelet."""

import socket
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import worlds
from live import servers
from live.kube_objects import container, node, pod, required

import sim

pytest.importorskip("kubernetes", reason="needs the extra 'live'")
from live.kube_admin import KINDS, NODES, PODS, RBAC, Admin


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    folder, (port, etcd, peer) = tmp_path_factory.mktemp("kube"), servers.free_ports(3)
    with servers.etcd(folder, etcd, peer), servers.api_server(folder, port, etcd, "admin-token") as process:
        admin = Admin(folder, port, process)
        admin.ready()
        admin.call("POST", "/api/v1/namespaces/default/serviceaccounts", {"metadata": {"name": "default"}})
        admin.install(sim.kube_rbac())
        admin.token = admin.call("POST", f"{KINDS['ServiceAccount']}/continuum-scheduler/token", {})[
            "status"
        ]["token"]
        admin.account = admin.kubeconfig(admin.token)
        servers.eventually(lambda: admin.allows("create", "binding"))
        yield admin


@pytest.fixture
def cluster(admin):
    for path in (PODS, NODES):
        admin.call("DELETE", path, gracePeriodSeconds=0)
    return admin


class Emptiest(sim.Greedy):
    """Large jobs first, each where the most memory is free."""

    def order(self, job, cluster):
        return -job.tasks[0].request.cpu - 10 * job.tasks[0].request.gpu

    def score(self, job, size, devices, cluster):
        return cluster.free[devices, 1]


class Half(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {"cpu_use": tasks["cpu_request"] / 2, "memory_peak": tasks["memory_request"] / 2}


class Double(sim.Predictor):
    def predict(self, tasks, quantile=None):
        return {"cpu_use": tasks["cpu_request"] * 2}


def sized_by(predictor):
    return {
        "workloads": {"w": {"source": "edge-tasks"}},
        "policies": {"p": {"scheduler": "c3-match", "predictor": predictor}},
    }


def test_the_role_allows_no_more_than_is_needed(admin):
    assert not any(admin.allows(verb, "") for verb in ("get", "create", "patch", "update", "delete"))
    assert not admin.allows("patch", "resize") and not admin.allows("create", "exec")


def test_room_cordons_taints_and_selectors_are_respected(cluster):
    taint = {"key": "lab", "value": "vision", "effect": "NoSchedule"}
    cluster.add(
        node("a-cordoned", spec={"unschedulable": True}),
        node("b-tainted", spec={"taints": [taint]}),
        node("c-busy"),
        node("d-one-pod", pods="1"),
        node("e-ssd", labels={"disk": "ssd"}),
        pod("theirs", 3.5, schedulerName="default-scheduler", nodeName="c-busy"),
        pod("theirs-done", 4, schedulerName="default-scheduler", nodeName="e-ssd"),
        pod("theirs-waiting", schedulerName="default-scheduler"),
        pod("p1-selects", nodeSelector={"disk": "ssd"}),
        pod("p2-tolerates", tolerations=[taint]),
        pod("p3-plain"),
        pod("p4-plain"),
        pod("p5-small", 0.5),
        pod("p6-no-room", 3),
        pod("p7-too-large", 5),
        pod("p8-selects-none", nodeSelector={"disk": "tape"}),
        pod("p9-apart", affinity=required("podAntiAffinity", [{"topologyKey": "zone", "labelSelector": {}}])),
    )
    cluster.call("PATCH", f"{PODS}/theirs-done/status", {"status": {"phase": "Succeeded"}})
    cluster.schedule()
    assert {name: at for name, at in cluster.bound().items() if at and not name.startswith("theirs")} == {
        "p1-selects": "e-ssd",
        "p2-tolerates": "b-tainted",
        "p3-plain": "d-one-pod",
        "p4-plain": "e-ssd",
        "p5-small": "c-busy",
    }
    assert cluster.bound()["theirs-waiting"] is None
    assert dict(cluster.events("FailedScheduling")) == {
        "p6-no-room": "pending: no device has room for 3 cores",
        "p7-too-large": "pending: no device has room for 5 cores, even when empty, "
        "apart from 1 cordoned, 1 tainted lab",
        "p8-selects-none": "pending: no node can take it: "
        "3 outside its node selector, 1 cordoned, 1 tainted lab",
        "p9-apart": "pending: it has required pod anti-affinity, which this scheduler does not support",
    }


def bare(name):
    return pod(name, containers=[{"name": "main", "image": "none"}])


@pytest.mark.parametrize("policy", ["spread", {"scheduler": {"name": "greedy", "place": "spread"}}])
def test_pods_without_requests_are_spread_and_take_no_room(cluster, policy):
    # At 100m and 200Mi each, ten would fill a node.
    cluster.add(*(node(name, 1, "1Gi") for name in "abc"), *(bare(f"p{i:02}") for i in range(40)))
    assert cluster.schedule(policy)["reason"][1] == "the best of 3 devices that fit it"
    cluster.add(bare("q0"), bare("q1"))
    cluster.schedule(policy)
    assert Counter(cluster.bound().values()) == {"a": 14, "b": 14, "c": 14}
    cluster.add(pod("whole-node"))
    cluster.schedule(policy)
    assert cluster.bound()["whole-node"] == "b", "the first of three equals in the drawn order"


def test_a_pod_without_requests_scores_as_100m_and_200mi(cluster):
    theirs = pod("theirs", "450m", "900Mi", schedulerName="default-scheduler", nodeName="a")
    cluster.add(node("a"), node("b"), theirs, *(bare(f"p{i}") for i in range(7)))
    assert "".join(cluster.schedule("spread")["node"]) == "bbbbbab"


def test_an_infeasible_resize_does_not_block_its_node(cluster):
    cluster.add(node("a"), pod("theirs", 64, schedulerName="default-scheduler", nodeName="a"), pod("p", 3))
    granted = {"name": "main", "allocatedResources": {"cpu": "1", "memory": "1Gi"}}
    for reason, where in (("Deferred", None), ("Infeasible", "a")):
        resize = {"type": "PodResizePending", "status": "True", "reason": reason}
        status = {"containerStatuses": [granted], "conditions": [resize]}
        cluster.call("PATCH", f"{PODS}/theirs/status", {"status": status})
        cluster.schedule()
        assert cluster.bound()["p"] == where


class Reluctant(sim.Scheduler):
    """Places nothing, and never gives the same reason twice."""

    def schedule(self, queue, cluster):
        for job in queue:
            cluster.explain(job, f"not at {cluster.now}")


def test_a_pending_pods_condition_says_whether_a_new_node_would_help(cluster):
    cluster.add(
        node("a"),
        pod("large", 5),
        pod("elsewhere", nodeSelector={"disk": "tape"}),
        pod("small"),
        pod("gated", schedulingGates=[{"name": "wait"}]),
        pod("grouped", 5, labels={"scheduling.x-k8s.io/pod-group": "g"}),
    )
    cluster.call(
        "PATCH", f"{PODS}/large/status", {"status": {"conditions": [{"type": "Own", "status": "True"}]}}
    )
    cluster.schedule(Reluctant, apply=False)
    assert list(cluster.conditions()) == ["gated"]
    cluster.schedule(Reluctant)
    found, before = cluster.conditions(), cluster.pods()
    assert {name: (each["status"], each["reason"]) for name, each in found.items()} == {
        "large": ("False", "Unschedulable"),
        "elsewhere": ("False", "Unschedulable"),
        "small": ("False", "HeldByPolicy"),
        "gated": ("False", "SchedulingGated"),
        "grouped": ("False", "Unsupported"),
    }
    assert found["large"]["message"] == "no device has room for 5 cores, even when empty"
    assert found["large"]["lastTransitionTime"] and list(cluster.conditions("Own")) == ["large"]
    cluster.schedule(Reluctant)
    assert [name for name, each in cluster.pods().items() if each != before[name]] == ["small"]
    cluster.add(node("b", 8))
    cluster.schedule()
    assert cluster.bound()["large"] == "b" and cluster.conditions()["large"]["status"] == "True"


def test_its_own_conditions_do_not_wake_it(cluster, monkeypatch):
    from sim.live.api_server import ApiServer

    changes, seen = ApiServer.changes, []

    def watched(*arguments):
        assert not seen, "a second round"
        for change, changed in changes(*arguments):
            seen.append(changed.name)
            yield change, changed
            break
        raise KeyboardInterrupt

    monkeypatch.setattr(ApiServer, "changes", watched)
    cluster.add(node("a"), pod("p"))
    assert len(cluster.schedule(Reluctant, once=False)) == 1 and seen == ["p"]


def test_a_role_that_may_not_set_conditions_still_binds_and_is_told_once(cluster):
    role, lines = f"{RBAC}/clusterroles/continuum-scheduler", []
    rules = cluster.call("GET", role)["rules"]
    cluster.call("PATCH", role, {"rules": [rule for rule in rules if rule["resources"] != ["pods/status"]]})
    try:
        servers.eventually(lambda: not cluster.allows("patch", "status"))
        cluster.add(node("a"), *(pod(f"p{i}", 3) for i in range(3)))
        cluster.schedule(log=lines.append)
    finally:
        cluster.call("PATCH", role, {"rules": rules})
        servers.eventually(lambda: cluster.allows("patch", "status"))
    assert cluster.bound() == {"p0": "a", "p1": None, "p2": None}
    assert sum("continuum kube --rbac" in line for line in lines) == 1


class Careless(sim.Scheduler):
    """Legal in the simulator: a tenth of each request, whatever the task's minimum."""

    def schedule(self, queue, cluster):
        return filter(None, (cluster.pack(job, [job.tasks[0].request.scaled(0.1)]) for job in queue))


def test_small_predictions_are_recorded_but_never_overfill_a_node(cluster):
    cluster.add(node("a"), node("b", 2), *(pod(f"p{i}", 2, "2Gi") for i in range(4)))
    assert cluster.schedule(Careless, apply=False)["action"].tolist() == ["would bind"] * 3 + ["pending"]
    cluster.schedule(scenario=sized_by(Half))
    assert Counter(cluster.bound().values()) == {"a": 2, "b": 1, None: 1}
    first = cluster.pods()["p0"]
    assert first["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "2", "memory": "2Gi"}
    assert first["metadata"]["annotations"] == {
        "continuum-sim/predicted-cpu": "1000m",
        "continuum-sim/predicted-memory": "1024Mi",
        "continuum-sim/allocated-cpu": "2000m",
        "continuum-sim/allocated-memory": "2048Mi",
    }


def test_room_set_aside_for_a_large_prediction_outlasts_the_scheduler(cluster):
    cluster.add(node("a", 3), pod("p0"))
    cluster.schedule(scenario=sized_by(Double))
    cluster.add(pod("p1"))
    cluster.schedule(scenario=sized_by(Double))
    assert cluster.bound() == {"p0": "a", "p1": None}


def test_a_predictor_trains_on_the_history_database(cluster, history_v1):
    cluster.add(node("a"), pod("train-x2k9p", 2, "4Gi"))
    scenario = sized_by("mean") | {
        "workloads": {"w": {"source": "history", "path": str(history_v1), "match": "*/train-*"}}
    }
    cluster.schedule(scenario=scenario)
    assert cluster.pods()["train-x2k9p"]["metadata"]["annotations"]["continuum-sim/predicted-cpu"] == "750m"


def test_resizing_applies_predictions_where_the_api_allows(cluster):
    two = [container(1.5, "1Gi", limits={"cpu": "3"}), container(0.5, "1Gi", "helper")]
    cluster.add(node("a", 3), pod("p0", 2), pod("p1", 2))
    cluster.schedule(scenario=sized_by(Half), resize=True)  # the role may not resize yet
    assert cluster.bound() == {"p0": "a", "p1": None}
    assert all("HTTP 403" in message for _, message in cluster.events("FailedResize"))
    assert len(cluster.events("FailedResize")) == 2

    cluster.install(sim.kube_rbac(resize=True))
    servers.eventually(lambda: cluster.allows("patch", "resize"))
    cluster.add(
        node("b", 3),
        pod("p2-two", containers=two),
        pod("p3-guaranteed", 2, "1Gi", {"cpu": "2", "memory": "1Gi"}),
    )
    cluster.schedule(scenario=sized_by(Half), resize=True)
    assert cluster.bound() == {"p0": "a", "p1": "a", "p2-two": "b", "p3-guaranteed": "b"}
    sizes = {
        name: [each["resources"] for each in found["spec"]["containers"]]
        for name, found in cluster.pods().items()
    }
    assert sizes["p2-two"] == [
        {"requests": {"cpu": "750m", "memory": "512Mi"}, "limits": {"cpu": "3"}},
        {"requests": {"cpu": "250m", "memory": "512Mi"}},
    ]
    assert [sizes[name][0]["requests"]["cpu"] for name in ("p0", "p1", "p3-guaranteed")] == ["2", "1", "2"]

    cluster.add(node("c"), pod("p4-at-limits", 1, "1Gi", {"cpu": "2", "memory": "1Gi"}))
    cluster.schedule(scenario=sized_by(Double), resize=True)
    grown = cluster.pods()["p4-at-limits"]
    assert grown["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1999m", "memory": "1Gi"}
    assert grown["status"]["qosClass"] == "Burstable" and len(cluster.events("FailedResize")) == 2
    cluster.call("DELETE", f"{RBAC}/clusterrolebindings/continuum-resizer")
    servers.eventually(lambda: not cluster.allows("patch", "resize"))


def test_it_survives_what_happens_between_planning_and_binding(cluster):
    cluster.add(node("a", 5), node("b"), *(pod(f"p{i}") for i in range(5)))

    def meddle(line):
        if line.startswith("default/p0 bound"):
            cluster.call("DELETE", f"{PODS}/p1")
            cluster.call("POST", f"{PODS}/p2/binding", {"metadata": {"name": "p2"}, "target": {"name": "b"}})
            cluster.add(pod("theirs", 3, schedulerName="default-scheduler", nodeName="a"))

    decisions = cluster.schedule(log=meddle)
    assert cluster.bound() == {"p0": "a", "p2": "b", "p3": "a", "p4": "b", "theirs": "a"}
    assert decisions["pod"].tolist() == ["default/p0", "default/p3", "default/p4"]


@pytest.mark.release
def test_it_runs_on_through_freed_room_a_restart_and_an_expired_watch(cluster, tmp_path):
    from sim.live.api_server import ApiServer, Refused
    from sim.live.binding import Binder

    (tmp_path / "s.yaml").write_text("policies: {p: {scheduler: user-request}}")
    cluster.add(node("a", 2), pod("p0", 2), pod("p1", 1))
    # With so long an interval, only the watch can have woken it.
    options = ["--apply", "--kubeconfig", cluster.account, "--interval", "1h"]
    with servers.Process(tmp_path / "log", *servers.CONTINUUM, "kube", "s.yaml", *options) as scheduler:
        scheduler.said("default/p1 pending")
        cluster.call("PATCH", f"{PODS}/p0/status", {"status": {"phase": "Succeeded"}})
        scheduler.said("default/p1 bound on a")
        cluster.process.__exit__()
        scheduler.said("Trying again")
        cluster.process.__enter__()
        cluster.ready()
        scheduler.said("answers again")
        cluster.add(pod("p2"))
        scheduler.said("default/p2 bound on a")
        scheduler.running.terminate()
        assert scheduler.running.wait(60) == 0
    log = scheduler.log.read_text()
    assert cluster.token not in log and "Traceback" not in log
    # The restarted server no longer knows the versions from before.
    with closing(ApiServer(cluster.account, None, "continuum")) as api:
        with pytest.raises(Refused) as expired:
            list(api.changes("1", 5))
        assert expired.value.status == 410
        binder = Binder(api, None, True, False, 5, print)
        binder._version = "1"
        binder.wait()


def test_a_server_that_is_down_or_refuses_the_token_gives_one_line(admin, tmp_path):
    with pytest.raises(sim.ContinuumError) as error:
        admin.schedule(kubeconfig=admin.kubeconfig("s3cret"), once=False)
    server = f"The Kubernetes API server at {admin.url.removeprefix('https://')}"
    assert str(error.value) == f"{server} refused the credentials (HTTP 401)."
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(sim.ContinuumError) as error:
            admin.schedule(kubeconfig=admin.kubeconfig("s3cret", f"https://{down}"), once=False)
    assert str(error.value) == f"The Kubernetes API server at {down} cannot be reached: Connection refused."
    (tmp_path / "broken").write_text("users: [{user: {token: s3cret: }")
    with pytest.raises(sim.ContinuumError, match="cannot be used to reach a cluster") as error:
        admin.schedule(kubeconfig=tmp_path / "broken")
    assert "s3cret" not in str(error.value)


class Astray(sim.Scheduler):
    def schedule(self, queue, cluster):
        return (sim.Placement(job, [0]) for job in queue)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": Astray}, "placed default/p illegally"),
        ({"policy": type("Ranking", (sim.Greedy,), {"preemptive": True})}, "cannot carry out"),
        ({"scenario": sized_by("oracle")}, "is an oracle"),
        ({"scenario": "quickstart"}, "Say which policy.*forecast, matching, requests"),
        ({"scenario": sized_by(Half), "workload": "v"}, "no workload 'v'"),
        ({"name": "a,b"}, "lower-case letters"),
        ({"kubeconfig": "absent"}, "no kubeconfig file"),
        ({"context": "other"}, "The context 'other'"),
    ],
)
def test_mistakes_bind_nothing(cluster, options, message):
    cluster.add(node("a", spec={"unschedulable": True}), node("b"), pod("p"))
    with pytest.raises(sim.ContinuumError, match=message):
        cluster.schedule(**options)
    assert cluster.bound() == {"p": None}


@pytest.mark.release
def test_200_pods_go_to_20_unequal_nodes_as_in_the_simulator(cluster, tmp_path, monkeypatch):
    # Ties are drawn by a device's name, and the node n05 is the simulator's n05/0.
    monkeypatch.setattr(sim.Cluster, "lots", np.linspace(0.9, 0, 20))
    draw = np.random.default_rng(1)
    pools = {
        f"n{i:02}": {
            "cores": 6 + 2 * (i % 7),
            "memory": 16 + 8 * (i % 5),
            "gpus": 2 * (i % 4 == 0),
            "speed": 1 + i % 3,
        }
        for i in range(20)
    }
    jobs = [
        {
            "job": f"p{i:03}",
            "cpu_request": draw.integers(1, 20) / 10,
            "memory_request": draw.integers(1, 17) / 8,
            "gpu_request": int(i < 8),
        }
        for i in range(200)
    ]
    for name, size in pools.items():
        cards = {"nvidia.com/gpu": str(size["gpus"])}
        cluster.add(node(name, size["cores"], f"{size['memory']}Gi", {"continuum-sim/pool": name}, **cards))
    for job in jobs:
        cards = {"nvidia.com/gpu": str(job["gpu_request"])}
        cluster.add(pod(job["job"], job["cpu_request"], f"{job['memory_request']}Gi", cards))
    scenario = worlds.scenario(tmp_path, jobs, pools)
    scenario["policies"] = {
        "first-fit": {"scheduler": "user-request"},
        "matching": {"scheduler": "c3-match"},
        "forecast": {"scheduler": "forecast-driven"},
        **{name: {"scheduler": name} for name in ("best-fit", "spread", "drf", "fgd", "easy-backfill")},
        "own": {"scheduler": Emptiest},
    }
    results, simulated = sim.run(scenario, tmp_path / "out", figures=False), {}
    for policy, run in zip(results.summary["policy"], results.summary["run"], strict=True):
        placed = results.table(run, "jobs")
        placed = placed[placed["wait_s"] == 0]
        simulated[policy] = dict(
            zip(placed["job"], placed["device"].astype(str).str.removesuffix("/0"), strict=True)
        )
    assert len({tuple(sorted(each.items())) for each in simulated.values()}) >= 6

    def live(policy, apply):
        return sim.kube(scenario, policy, apply=apply, once=True, kubeconfig=cluster.account, log=None)

    for policy in simulated:
        decisions = live(policy, apply=False).query("action == 'would bind'")
        assert (
            dict(zip(decisions["pod"].str.removeprefix("default/"), decisions["node"], strict=True))
            == simulated[policy]
        ), policy
    assert set(cluster.bound().values()) == {None} and not cluster.events("Scheduled")
    live("own", apply=True)
    bound = cluster.bound()
    assert bound == simulated["own"] and len(bound) == 200 and set(bound.values()) == set(pools)
    for name, size in pools.items():
        for asked, has in (("cpu_request", "cores"), ("memory_request", "memory"), ("gpu_request", "gpus")):
            assert sum(job[asked] for job in jobs if bound[job["job"]] == name) <= size[has] + 1e-9
    assert len(cluster.events("Scheduled")) == 200
