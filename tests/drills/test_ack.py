"""ACK under faults. Each drill converges, or stops with its cause and converges on the next run."""

from threading import Event

import pytest

from tests.ack.test_nodes import fails, is_clean, removed
from tests.lab.ack import entries, new_stack
from tests.lab.ack.cloud import page, slowly, truncated
from tests.lab.ack.openapi import error
from tests.lab.process import eventually

UP, DESTROY = (("pulumi", action, "--yes", "--skip-preview") for action in ("up", "destroy"))
HOST_SERVICES = {
    "metadata": "FailedGetRegion",
    "node_info": "GetNodeInfoFailed",
    "version": "FailGetKubeVersion",
    "package": "FailedDownloadPackage",
    "callback": "CallbackFail",
    "kube": "NodeNotReady",
}
REMOVAL_ACTIONS = ("DescribeClusterNodes", "RemoveNodePoolNodes", "DescribeTaskInfo")


@pytest.fixture
def cloud(lab):
    """Two hosts, not yet attached. Whatever happens, a destroy must leave nothing, and nothing may leak."""
    cloud = new_stack(lab)
    lab.configure(entries(*cloud.add_hosts(2)))
    yield cloud
    cloud.mend()
    lab.destroy()
    assert (cloud.cluster.nodes, cloud.api.pools, lab.state()) == ({}, {}, [])
    assert all(is_clean(host) for host in cloud.hosts.values() if host.on)
    removed(cloud)
    cloud.private_key = "this stack keeps its SSH key in plain"
    assert cloud.leaks() == []


def converges(lab, cloud, installs=(1, 1)):
    lab.up()
    assert cloud.attached() == set(lab.config()["hosts"])
    assert tuple(host.installs for host in cloud.hosts.values()) == installs


def stop_at(lab, cloud, argv, service, how):
    """Ends Pulumi while `service` is being asked; the request itself still takes effect."""
    reached, go_on = Event(), Event()

    def held(request, real):
        reached.set()
        go_on.wait(120)
        return real(request)

    cloud.fault(service, held)
    job = lab.start(*argv)
    eventually(reached.is_set, service)
    stop(lab, job, how, go_on.set)
    cloud.mend()


def stop(lab, job, how, then=lambda: None):
    getattr(job, how)()
    then()
    job.wait(check=False)
    if how == "kill":
        lab.pulumi("cancel", "--yes")


@pytest.mark.parametrize("how", ["interrupt", "kill"])
@pytest.mark.parametrize("service", ["DescribeClusterAttachScripts", *HOST_SERVICES])
def test_create_is_stopped(lab, cloud, service, how):
    stop_at(lab, cloud, UP, service, how)
    converges(lab, cloud)


@pytest.mark.quick
def test_up_is_killed_during_the_install_and_then_all_is_destroyed(lab, cloud):
    host = cloud.hosts["host0"]
    host.hold("after-join")
    job = lab.start(*UP)
    host.await_hold("after-join")
    eventually(lambda: "host1" in cloud.attached(), "the other host")
    stop(lab, job, "kill")
    assert f"remove {host.instance}" in lab.destroy().output  # ACK never heard of it
    cloud.cluster.forget(host)
    assert "kubernetes.sh" not in host.run("cat /proc/[0-9]*/cmdline", check=False).stdout


@pytest.mark.parametrize("how", ["interrupt", "kill"])
@pytest.mark.parametrize("action", REMOVAL_ACTIONS)
@pytest.mark.parametrize("edit", ["scale-down", "rejoin", "destroy"])
def test_a_removal_is_stopped(lab, cloud, edit, action, how):
    lab.up()
    first, second = cloud.hosts.values()
    if edit == "scale-down":
        lab.configure(entries(second))
    elif edit == "rejoin":
        lab.configure({"defaults": {"runtimeVersion": "1.7.0"}, "allowRejoin": True})
    stop_at(lab, cloud, DESTROY if edit == "destroy" else UP, action, how)
    if edit != "destroy":
        assert second.name in cloud.attached() or first.name in cloud.attached()
        converges(lab, cloud, (2, 2) if edit == "rejoin" else (1, 1))
        assert is_clean(first) == (edit == "scale-down")


def test_a_scale_down_that_was_stopped_is_called_off(lab, cloud):
    lab.up()
    first, second = cloud.hosts.values()
    lab.configure(entries(second))
    stop_at(lab, cloud, UP, "DescribeTaskInfo", "kill")
    lab.configure(entries(first, second))
    lab.up()
    for _ in range(3):
        cloud.api.advance()
    assert cloud.attached() == {first.name, second.name}


def test_a_failed_rejoin_stops_before_the_next_host(lab, cloud):
    lab.up()
    first, second = cloud.hosts.values()
    first.write("/lab/fail")
    lab.configure({"defaults": {"runtimeVersion": "1.7.0"}, "allowRejoin": True})
    for _ in range(2):
        fails(lab, f"{first.name}: stage install: FailedInitNode")
        assert cloud.attached() == {second.name}
    first.path("/lab/fail").unlink()
    converges(lab, cloud, (4, 2))


def test_a_rejoin_spares_healthy_nodes_while_another_is_down(lab, cloud):
    lab.up()
    first, second = cloud.hosts.values()
    cloud.cluster.never_ready.add(second.name)
    lab.configure({"defaults": {"runtimeVersion": "1.7.0"}, "allowRejoin": True, "readyTimeout": 1})
    fails(lab, f"{second.name}: stage ready: NodeNotReady")
    assert (cloud.attached(), first.installs) == ({first.name}, 1)
    cloud.cluster.never_ready.clear()
    converges(lab, cloud, (2, 2))


@pytest.mark.parametrize(("point", "installs"), [("before-join", 2), ("after-join", 1)])
def test_power_is_cut_during_the_install(lab, cloud, point, installs):
    host = cloud.hosts["host0"]
    host.hold(point)
    job = lab.start(*UP)
    host.await_hold(point)
    job.wait_for("cluster-nodes creating")
    host.power_off()
    host.release(point)
    host.boot()
    job.wait()
    converges(lab, cloud, (installs, 1))


@pytest.mark.parametrize("fault", [pytest.param("drop_ssh", marks=pytest.mark.quick), "cut_network"])
def test_the_connection_is_lost_during_the_install(lab, cloud, fault):
    host = cloud.hosts["host0"]
    host.hold("before-join")
    job = lab.start(*UP)
    job.wait_for("host0: install")
    getattr(host, fault)()
    if fault == "cut_network":
        job.wait_for("does not answer SSH")
        host.mend_network()
    host.release("before-join")
    job.wait()
    assert (len(cloud.attached()), host.installs) == (2, 1)


def test_a_host_never_comes_back(lab, cloud):
    gone, kept = cloud.hosts.values()
    gone.hold("before-join")
    lab.configure({"connectTimeout": 3})
    job = lab.start(*UP)
    job.wait_for("host0: install")
    gone.power_off()
    assert "host0: gave up waiting for SSH" in job.wait(check=False).output
    lab.configure(entries(kept))
    converges(lab, cloud)


def test_a_host_loses_power_while_it_is_drained(lab, cloud):
    lab.configure({"connectTimeout": 2})
    lab.up()
    host = cloud.hosts["host0"]
    cloud.fault("RemoveNodePoolNodes", lambda request, real: host.power_off() or real(request))
    assert "If that machine comes back" in lab.destroy().output


@pytest.mark.parametrize("status", [403, 429, 503])
@pytest.mark.parametrize(("service", "code"), HOST_SERVICES.items())
def test_a_hosts_service_refuses(lab, cloud, service, code, status):
    lab.configure({"readyTimeout": 2})
    cloud.fault(service, page(status))
    fails(lab, "host0: stage", code)
    cloud.mend()
    converges(lab, cloud)


@pytest.mark.parametrize("answer", [slowly(3), truncated], ids=["slow", "truncated"])
def test_every_service_stumbles_once(lab, cloud, answer):
    for service in ("DescribeClusterAttachScripts", *HOST_SERVICES, *REMOVAL_ACTIONS):
        cloud.fault(service, answer, times=1)
    cloud.api.page_limit = 1
    converges(lab, cloud)
    lab.destroy()


@pytest.mark.parametrize(
    "answer",
    [error(429, "Throttling"), error(400, "ErrorClusterState"), error(503, "ServiceUnavailable"), page(502)],
    ids=["429", "400", "503", "html"],
)
def test_the_ack_api_is_busy_for_a_while(lab, cloud, answer):
    for action in ("DescribeClusterAttachScripts", *REMOVAL_ACTIONS):
        cloud.fault(action, answer, times=2)
    converges(lab, cloud)
    lab.destroy()


@pytest.mark.parametrize(
    "answer", [error(403, "StatusForbidden"), error(500, "InternalError")], ids=["403", "500"]
)
@pytest.mark.parametrize("action", ["DescribeClusterAttachScripts", *REMOVAL_ACTIONS])
def test_the_ack_api_refuses(lab, cloud, action, answer):
    lab.configure({"connectTimeout": 2})
    if action in REMOVAL_ACTIONS:
        lab.up()
    cloud.fault(action, answer)
    fails(lab, action, answer.body["code"], action="destroy" if action in REMOVAL_ACTIONS else "up")
    assert not any(is_clean(host) for host in cloud.hosts.values()) or action not in REMOVAL_ACTIONS


@pytest.mark.parametrize("service", ["node_info", "callback"])
def test_the_token_expires_on_the_way(lab, cloud, service):
    cloud.fault(service, lambda request, real: cloud.expire_tokens() or real(request), times=1)
    converges(lab, cloud)
    assert len(cloud.tokens) > 1


@pytest.mark.parametrize("credentials", ["keys", "pasted"])
def test_a_disruption_budget_holds_the_drain(lab, cloud, credentials):
    if credentials == "pasted":
        lab.set_secret("attachCommand", cloud.attach_command())
        key = lab.env.pop("ALIBABA_CLOUD_ACCESS_KEY_ID")
    lab.up()
    held, kept = cloud.hosts.values()
    cloud.cluster.pods["db"] = cloud.cluster.name_of(held)
    cloud.cluster.budgeted.add("db")
    lab.configure(entries(kept) | {"drainTimeout": 3})
    fails(lab, "gave up waiting", "disruption budget")
    assert held.name in cloud.attached()
    cloud.cluster.budgeted.clear()
    if credentials == "pasted":
        lab.env["ALIBABA_CLOUD_ACCESS_KEY_ID"] = key
    lab.configure({"drainTimeout": None})
    converges(lab, cloud)
    assert is_clean(held)
