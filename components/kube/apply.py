"""Makes a cluster hold a set of objects: server-side apply in a working order, then pruning."""

import json
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from itertools import groupby
from urllib.parse import quote

from kubeup.errors import KubeupError, NotYet
from kubeup.kube import manifests
from kubeup.kube.client import ApiRefusal, Kube, Object
from kubeup.rollout import each
from kubeup.step.wait import progress, some, wait_until

# Lists the objects that we created. It lives in the cluster, so it outlasts a failed run, and a
# restored snapshot brings the list that fits it.
INVENTORY = "/api/v1/namespaces/kube-system/configmaps/kubeup-applied"
_MARK = "kubeup.io/applied"
_CRD = "CustomResourceDefinition"
_HOLD_DATA = ("Namespace", _CRD, "PersistentVolumeClaim", "PersistentVolume")
_OTHER_KINDS = "*"
_STAGES = (
    ("Namespace", _CRD),
    ("PriorityClass", "RuntimeClass", "StorageClass", "IngressClass", "CSIDriver", "PersistentVolume"),
    ("LimitRange", "ResourceQuota", "NetworkPolicy", "ServiceAccount", "ClusterRole", "Role"),
    ("Secret", "ConfigMap", "PersistentVolumeClaim", "ClusterRoleBinding", "RoleBinding", "Service"),
    ("DaemonSet", "Deployment", "StatefulSet", "ReplicaSet", "Pod", "Job", "CronJob"),
    (_OTHER_KINDS,),
    # These make the API call pods, which have yet to pull their images.
    ("APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"),
)
_STAGE_OF = {kind: number for number, kinds in enumerate(_STAGES) for kind in kinds}


@dataclass(frozen=True, order=True)
class Ref:
    """An object, whatever its API version."""

    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"

    @property
    def stage(self) -> int:
        return _STAGE_OF.get(self.kind, _STAGE_OF[_OTHER_KINDS])


@dataclass(frozen=True)
class _Resource:
    root: str
    plural: str
    namespaced: bool
    ours: bool = False  # defined by a CRD among the objects

    def path(self, ref: Ref) -> str:
        scope = f"/namespaces/{ref.namespace}" if self.namespaced else ""
        return f"{self.root}{scope}/{self.plural}/{quote(ref.name, safe='')}"


def _each[T](work: Callable[[Ref], T], refs: Sequence[Ref]) -> list[T]:
    return each(work, refs, threads=8)


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _defined_by(crd: Object) -> dict[tuple[str, str], _Resource]:
    try:
        spec = crd["spec"]
        kind, plural = spec["names"]["kind"], spec["names"]["plural"]
        versions = [f"{spec['group']}/{version['name']}" for version in spec["versions"] if version["served"]]
        return {(v, kind): _Resource(_root(v), plural, spec["scope"] == "Namespaced", True) for v in versions}
    except KeyError, TypeError:
        return {}  # the API says what it lacks


class _Applier:
    def __init__(self, kube: Kube, seconds: float) -> None:
        self._kube, self._seconds = kube, seconds
        self._served: dict[str, dict[str, _Resource]] = {}

    def _patiently[T](self, action: Callable[[], T], what: object) -> T:
        return wait_until(action, str(what), self._seconds)

    def _get(self, path: str) -> Object | None:
        return self._patiently(lambda: self._kube.get(path), "the API")

    def _resource(self, api_version: str, kind: str) -> _Resource | None:
        if api_version not in self._served:
            root = _root(api_version)
            self._served[api_version] = {
                entry["kind"]: _Resource(root, entry["name"], entry["namespaced"])
                for entry in (self._get(root) or {}).get("resources", [])
                if "/" not in entry["name"]
            }
        return self._served[api_version].get(kind)

    def locate(self, objects: list[Object]) -> dict[Ref, tuple[_Resource, Object]]:
        """A later object replaces an earlier one of the same name."""
        defined = {k: v for item in objects if item["kind"] == _CRD for k, v in _defined_by(item).items()}
        located = {}
        for item in objects:
            group, kind, namespace, name = manifests.identity(item)
            resource = defined.get((item["apiVersion"], kind)) or self._resource(item["apiVersion"], kind)
            if not resource:
                raise KubeupError(
                    f"nothing was applied: the cluster has no {kind} in {item['apiVersion']} (for {name});"
                    " check the spelling and the version, or add its CRD to `manifests`"
                )
            located[Ref(group, kind, namespace if resource.namespaced else "", name)] = resource, item
        return located

    def _send(self, ref: Ref, resource: _Resource, item: Object, *, trial: bool = False) -> None:
        annotations = {**(item["metadata"].get("annotations") or {}), _MARK: "true"}
        marked = {**item, "metadata": {**item["metadata"], "annotations": annotations}}

        def send() -> None:
            try:
                self._kube.apply(resource.path(ref) + ("?dryRun=All" if trial else ""), marked)
            except ApiRefusal as refusal:
                status, reason = refusal.status, str(refusal).partition(f": {refusal.status}: ")[2]
                if manifests.is_secret(item) and status != 422:
                    reason = (
                        f"status {status} (`kubectl apply --server-side` shows why; it may quote the data)"
                    )
                # A misspelt field is answered with 500.
                invalid = status == 422 or "failed to create typed patch" in str(refusal)
                if trial and not invalid:
                    return  # it may only lack what comes before it
                if not invalid and (status in (404, 409, 429) or status >= 500 or "looking up" in reason):
                    raise NotYet(reason) from None
                fix = "delete the object first" if "immutable" in reason else "correct the manifest"
                raise KubeupError(f"Kubernetes refuses {ref}: {reason[:600]}; {fix}") from None

        self._patiently(send, ref)

    def rehearse(self, wanted: dict[Ref, tuple[_Resource, Object]]) -> None:
        """Finds what the API would refuse, while nothing has changed."""
        for namespace in sorted({ref.namespace for ref in wanted} - {""}):
            declared = Ref("", "Namespace", "", namespace) in wanted
            if not declared and not self._get(f"/api/v1/namespaces/{namespace}"):
                user = next(ref for ref in wanted if ref.namespace == namespace)
                raise KubeupError(f"nothing was applied: {user} has no namespace; add it to `manifests`")
        known = [ref for ref, (resource, _) in wanted.items() if not resource.ours]
        _each(lambda ref: self._send(ref, *wanted[ref], trial=True), known)

    def absent(self, wanted: dict[Ref, tuple[_Resource, Object]], refs: list[Ref]) -> set[Ref]:
        found = _each(lambda ref: self._get(wanted[ref][0].path(ref)), refs)
        return {ref for ref, live in zip(refs, found, strict=True) if not live}

    def apply(self, wanted: dict[Ref, tuple[_Resource, Object]]) -> None:
        for _, refs in groupby(sorted(wanted, key=lambda ref: ref.stage), lambda ref: ref.stage):
            _each(lambda ref: self._send(ref, *wanted[ref]), list(refs))

    def _path(self, ref: Ref) -> str | None:
        """In any version that is served today."""
        versions = (self._get(f"/apis/{ref.group}") or {}).get("versions", []) if ref.group else None
        for version in ["v1"] if versions is None else [entry["groupVersion"] for entry in versions]:
            if resource := self._resource(version, ref.kind):
                return resource.path(ref)
        return None

    def prune(self, unwanted: set[Ref]) -> set[Ref]:
        """Returns those that stay because they hold data."""
        self._served.clear()

        def remove(ref: Ref) -> bool:
            path = self._path(ref)
            live = self._get(path) if path else None
            if not live or _MARK not in live["metadata"].get("annotations", {}):
                return False  # gone, or made again by somebody else
            if ref.kind in _HOLD_DATA:
                return True
            progress(f"deleting {ref}")
            # Without a policy, a Job's pods would outlive it.
            self._patiently(lambda: self._kube.delete(f"{path}?propagationPolicy=Background"), ref)
            return False

        kept = set()
        for _, stage in groupby(sorted(unwanted, key=lambda ref: -ref.stage), lambda ref: ref.stage):
            refs = list(stage)
            kept |= {ref for ref, stays in zip(refs, _each(remove, refs), strict=True) if stays}
        return kept

    def inventory(self) -> set[Ref]:
        lines = (self._get(INVENTORY) or {}).get("data", {}).get("created", "").splitlines()
        return {Ref(*json.loads(line)) for line in lines}

    def record(self, created: set[Ref]) -> None:
        lines = "\n".join(json.dumps(astuple(ref)) for ref in sorted(created))
        metadata = {"name": INVENTORY.rpartition("/")[2]}
        body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"created": lines}}
        self._patiently(lambda: self._kube.apply(INVENTORY, body), "the API")


def converge(kube: Kube, objects: list[Object], seconds: float) -> list[Ref]:
    """Applies `objects`, and deletes those that an earlier call created and this one lacks.

    An object that was there before it was first applied, such as CoreDNS's ConfigMap, is never deleted.
    Returns the unwanted objects that stay because they hold data.
    """
    applier = _Applier(kube, seconds)
    wanted = applier.locate(objects)
    applier.rehearse(wanted)
    listed = applier.inventory()
    created = listed | applier.absent(wanted, [ref for ref in wanted if ref not in listed])
    applier.record(created)  # first, so that an interrupted run forgets nothing
    applier.apply(wanted)
    progress(f"applied {len(wanted)} objects")
    kept = applier.prune(created - wanted.keys())
    if gone := created - wanted.keys() - kept:  # else no write, which a new webhook might hold up
        applier.record(created - gone)
    if kept:
        progress(f"kept, as they hold data: {some([str(ref) for ref in sorted(kept)])}")
    return sorted(kept)
