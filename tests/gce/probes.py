"""Ways to use and watch a lab cluster, as its users would."""

import base64
import json

from tests.lab.gce.images import BUSYBOX
from tests.lab.process import eventually

# Their images cannot be pulled in the lab, and their pods' retries only cost time.
NO_ADDONS = {"addons": {"cloudController": False, "disks": False}}
SERVE = [
    "sh",
    "-c",
    "mkdir /www; hostname > /www/index.html; trap 'sleep 3; exit' TERM; httpd -h /www; sleep 1d & wait",
]


def get(lab, *what):
    return lab.kubectl("get", *what, "--output=json").json()


def apply(lab, *objects):
    lab.kubectl(
        "apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    )


def ready_nodes(lab):
    """Kubelet versions by name."""
    return {
        node["metadata"]["name"]: node["status"]["nodeInfo"]["kubeletVersion"].removeprefix("v")
        for node in get(lab, "nodes")["items"]
        if {"type": "Ready", "status": "True"}.items() <= node["status"]["conditions"][-1].items()
    }


def run_pod(lab, name, node, command=SERVE):
    container = {"name": name, "image": BUSYBOX, "command": command}
    spec = {"nodeName": node, "containers": [container], "terminationGracePeriodSeconds": 1}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": spec,
    }
    eventually(lambda: get(lab, "serviceaccounts")["items"], "the default service account")
    apply(lab, pod)
    lab.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=180s")


def in_pod(lab, name, script):
    return lab.kubectl("exec", name, "--", "sh", "-c", script, check=False)


def assert_service_works_across_nodes(lab, one, other):
    run_pod(lab, "server", one)
    run_pod(lab, "client", other)
    lab.kubectl("expose", "pod", "server", "--port=80")
    fetch = "timeout 5 wget -qO- http://server.default.svc.cluster.local/"
    eventually(lambda: in_pod(lab, "client", fetch).stdout.strip() == "server", "the Service", timeout=180)


def deploy_web(lab, min_available=1):
    """Two replicas on different nodes, a Service and a disruption budget."""
    selector = {"matchLabels": {"app": "web"}}
    apart = {"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"}
    probe = {"httpGet": {"port": 80}, "periodSeconds": 1}
    pod = {
        "containers": [{"name": "web", "image": BUSYBOX, "command": SERVE, "readinessProbe": probe}],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    }
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod}
    specs = {
        ("apps/v1", "Deployment"): {"replicas": 2, "selector": selector, "template": template},
        ("v1", "Service"): {"selector": {"app": "web"}, "ports": [{"port": 80}]},
        ("policy/v1", "PodDisruptionBudget"): {"minAvailable": min_available, "selector": selector},
    }
    named = {"metadata": {"name": "web"}}
    apply(
        lab, *({"apiVersion": api, "kind": kind, "spec": spec} | named for (api, kind), spec in specs.items())
    )
    lab.kubectl("rollout", "status", "deployment/web", "--timeout=180s")


def write(lab, name):
    """A Secret, so that reading it back also proves the encryption key."""
    create = (
        "create",
        "secret",
        "generic",
        name,
        f"--from-literal=value=plain-{name}",
        "--request-timeout=5s",
    )

    def written():
        result = lab.kubectl(*create, check=False)
        return result.returncode == 0 or "already exists" in result.output

    eventually(written, f"the API to take {name}")


def has(lab, name):
    def listed():
        result = lab.kubectl("get", "secrets", "--output=name", "--request-timeout=5s", check=False)
        return result.returncode == 0 and [result.stdout.split()]

    return f"secret/{name}" in eventually(listed, "the API")[0]


def etcd(vm, path, body):
    pki = "/etc/kubernetes/pki/etcd"
    tls = ["--cacert", f"{pki}/ca.crt", "--cert", f"{pki}/peer.crt", "--key", f"{pki}/peer.key"]
    return vm.run(f"curl -sf {' '.join(tls)} https://127.0.0.1:2379/v3/{path} -d '{json.dumps(body)}'").json()


def assert_one_etcd(cloud, members):
    views = [etcd(vm, "cluster/member/list", {}) for vm in cloud.vms("master")]
    assert len({view["header"]["cluster_id"] for view in views}) == 1
    assert [[member.get("isLearner", False) for member in view["members"]] for view in views] == [
        [False] * members
    ] * members
    # Members that numbered their revisions differently would hold different data.
    key = {"key": base64.b64encode(b"/registry/namespaces/default").decode()}
    seen = [int(etcd(vm, "kv/range", key)["header"]["revision"]) for vm in cloud.vms("master")]
    assert max(seen) - min(seen) < 1000


def secret_values(lab):
    """Every key and token that the stack has made."""
    results = {
        resource["urn"].rpartition("::")[2]: json.loads(
            json.loads(resource["outputs"]["stdout"]["plaintext"])
        )
        for resource in lab.state(show_secrets=True)
        if resource["urn"].endswith(("Command::cluster-keys", "Command::cluster-credentials"))
    }
    keys, issued = results["cluster-keys"], results["cluster-credentials"]
    pairs = [keys["ca"], keys["etcdCa"], keys["frontProxyCa"], issued["admin"]]
    token = issued["join"]["token"].partition(".")[2]
    return [*(pair["key"] for pair in pairs), keys["serviceAccountKey"], keys["encryptionKey"], token]


def assert_nothing_leaked(lab, cloud):
    logs = {vm.name: vm.run("cat /var/log/kubeup.log").stdout for vm in cloud.vms() if vm.system}
    values = [*secret_values(lab), lab.env["GOOGLE_OAUTH_ACCESS_TOKEN"]]
    assert lab.leaks(values, also=cloud.exposed() | logs) == []


def assert_destroy_leaves_nothing(lab, cloud, **options):
    lab.destroy(**options)
    assert (cloud.inventory(), cloud.hosts()) == ([], [])


def snapshots(cloud):
    return [
        f"gs://{name}/{item}"
        for name, bucket in cloud.storage.buckets.items()
        for item in sorted(bucket.objects)
        if item.startswith("snapshots/")
    ]
