"""Restarts one machine's API server or kube-proxy."""

from kubeup.cli.stack import Stack
from kubeup.errors import KubeupError, NotYet
from kubeup.gce.ssh import find, site_of, ssh
from kubeup.kube.client import Object
from kubeup.kube.nodes import is_ready
from kubeup.step.wait import wait_until

_PODS = "/api/v1/namespaces/kube-system/pods"


def apiserver(stack: Stack, node: str) -> None:
    vm = find(stack, node)
    if vm not in site_of(stack).masters:
        raise KubeupError(f"{vm.name} is not a master; name one, such as master-0")
    if ssh(stack, vm.name, ["sudo", "/usr/local/sbin/kubeup-boot", "restart"]):
        raise KubeupError(f"the API server on {vm.name} was not restarted; see above")


def kube_proxy(stack: Stack, node: str) -> None:
    vm, kube = find(stack, node), site_of(stack).kube

    def pods() -> dict[str, Object]:
        found = kube.list(_PODS, labelSelector="k8s-app=kube-proxy", fieldSelector=f"spec.nodeName={vm.name}")
        return {pod["metadata"]["name"]: pod for pod in found}

    def replaced() -> None:
        if not any(is_ready(pod) for name, pod in pods().items() if name not in old):
            raise NotYet("its new pod is not Ready")

    old = pods()
    for name in old:
        kube.delete(f"{_PODS}/{name}")
    wait_until(replaced, f"kube-proxy on {vm.name}", 180)
