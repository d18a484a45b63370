"""Whether masters are healthy, asked live."""

from collections.abc import Sequence

from kubeup.gce.plan import API_PORT
from kubeup.gce.steps.diagnosis import VmsNotReady
from kubeup.gce.steps.site import Site, Vm
from kubeup.kube import nodes
from kubeup.kube.client import ApiRefusal, ApiUnreachable, Object

_NOT_SERVING = "API server or etcd not ready"


def serves(site: Site, master: Vm) -> bool:
    """Its own API server's /readyz, which reads through its own etcd member and so needs it in a quorum."""
    try:
        site.kube.request("GET", f"{nodes.NODES}/https:{master.name}:{API_PORT}/proxy/readyz", timeout=(3, 5))
    except ApiRefusal:
        return False
    except ApiUnreachable:
        # The proxy outwaits us on a master that is off. If the API answers, the silence was that master's.
        site.kube.request("GET", "/version")
        return False
    return True


def require_serving(site: Site, master: Vm) -> None:
    if not serves(site, master):
        raise VmsNotReady([master], _NOT_SERVING)


def revision(node: Object | None) -> str | None:
    found: str | None = (node or {}).get("metadata", {}).get("annotations", {}).get("kubeup.io/revision")
    return found


def require(site: Site, masters: Sequence[Vm], revisions: dict[str, str]) -> None:
    def trouble(master: Vm) -> str | None:
        node = site.kube.get(nodes.path(master.name))
        if not nodes.is_ready(node):
            return "not Ready"
        if master.name in revisions and revision(node) != revisions[master.name]:
            return "still applying its settings"
        return None if serves(site, master) else _NOT_SERVING

    troubles = {master: found for master in masters if (found := trouble(master))}
    if troubles:
        raise VmsNotReady(list(troubles), " or ".join(sorted(set(troubles.values()))))
