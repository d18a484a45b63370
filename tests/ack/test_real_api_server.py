"""What we do with a kubelet's credentials, judged by the real Node authorizer and NodeRestriction."""

from datetime import timedelta

from kubeup import pki
from kubeup.ack.api import Refused
from kubeup.ack.detach import detach
from kubeup.ack.fleet import Fleet
from kubeup.ack.join import join
from kubeup.ack.roster import Login, Member
from kubeup.kube import nodes
from tests.ack import samples
from tests.kube.apiserver import ApiServer
from tests.lab.ack.cloud import METADATA_URL, Cloud
from tests.lab.ack.cluster import kubelet_files

NODE, PODS = "cn-hangzhou.10.200.0.10", "/api/v1/namespaces/default/pods"


def test_a_node_is_adopted_labelled_and_drained_with_its_own_rights(lab, monkeypatch):
    def no_credentials(_):
        raise Refused("no credentials")

    monkeypatch.setattr(Fleet, "api", property(no_credentials))
    cloud = Cloud(lab, samples.REGION, samples.CLUSTER)
    flags = (
        "--authorization-mode=Node",
        "--enable-admission-plugins=NodeRestriction",
        "--bind-address=192.0.2.200",
    )
    api = ApiServer(lab, flags=flags)
    identity = pki.client(api.ca, f"system:node:{NODE}", ["system:nodes"], timedelta(days=1))
    files = kubelet_files(api.url, api.ca["crt"], identity)
    host = cloud.add_host(files={f"/{name}": text for name, text in files.items()})
    cloud.node_info = {"internal_endpoint": api.url.removeprefix("https://")}
    api.create(nodes.NODES, NODE, status={"conditions": [{"type": "Ready", "status": "True"}]})
    api.create("/api/v1/namespaces/default/serviceaccounts", "default")
    pod = {"nodeName": NODE, "terminationGracePeriodSeconds": 0, "containers": [{"name": "a", "image": "a"}]}
    api.create(PODS, "web", spec=pod)
    member = Member("app", host.instance, Login(host.address, 22, "root", host.host_key), "", 1)

    def fleet(labels):
        config = samples.config(
            host.entry(labels=labels),
            attachCommand=cloud.attach_command(),
            sshPrivateKey=cloud.private_key,
            endpoints={"metadata": METADATA_URL},
        )
        return lab.call(lambda: Fleet(config, "tests"))

    allowed = {"team": "a", "node.kubernetes.io/pool": "a", "topology.kubernetes.io/zone": "a"}
    for labels in (allowed, {"example.com/team": "b"}):
        assert join(fleet(labels), [member], revive=False) == {"app": NODE}
        assert api.kube.get(nodes.path(NODE))["metadata"]["labels"] == labels
    assert host.installs == 0

    [note] = detach(fleet({}), [member])
    assert "console" in note
    assert list(api.kube.list(PODS)) == []
    assert api.kube.get(nodes.path(NODE))["spec"]["unschedulable"]
