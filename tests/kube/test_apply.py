import pytest

from kubeup.errors import KubeupError
from kubeup.kube import manifests
from kubeup.kube.apply import INVENTORY, converge

MAPS = "/api/v1/namespaces/default/configmaps"
# In the worst order: each needs one below it.
SHOP = """
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: shop},
 webhooks: [{name: shop.example.com, sideEffects: None, admissionReviewVersions: [v1],
   clientConfig: {service: {name: not-running, namespace: shop}},
   rules: [{operations: [CREATE], apiGroups: [example.com], apiVersions: [v1], resources: [carts]}]}]}
---
{apiVersion: example.com/v1, kind: Cart, metadata: {name: first, namespace: shop}, spec: {items: 2}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop},
 spec: {serviceAccountName: web, priorityClassName: shop, containers: [{name: web, image: web}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: shop},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: shop}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: shop, namespace: shop}, value: 5}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: carts.example.com},
 spec: {group: example.com, scope: Namespaced, names: {kind: Cart, plural: carts},
   versions: [{name: v1, served: true, storage: true,
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
"""


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def parsed(text):
    return list(manifests.parse(text.encode()))


@pytest.fixture
def apply(api):
    api.kube.delete(INVENTORY)
    return lambda *objects, seconds=120: [str(ref) for ref in converge(api.kube, list(objects), seconds)]


def test_objects_go_in_a_working_order_and_data_outlives_its_manifest(api, apply):
    cart = "/apis/example.com/v1/namespaces/shop/carts/first"
    assert apply(*parsed(SHOP)) == []
    assert api.kube.get(cart)["spec"] == {"items": 2}
    assert api.kube.get("/api/v1/namespaces/shop/pods/web")["spec"]["priority"] == 5

    kept = ["Namespace shop", "PersistentVolumeClaim shop/data", "CustomResourceDefinition carts.example.com"]
    assert apply() == kept
    assert api.kube.get(cart) is None
    assert api.kube.get("/api/v1/namespaces/shop/pods/web") is None
    assert api.kube.get("/apis/scheduling.k8s.io/v1/priorityclasses/shop") is None
    for path in (
        "/api/v1/namespaces/shop",
        "/api/v1/namespaces/shop/persistentvolumeclaims/data",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/carts.example.com",
    ):
        assert "deletionTimestamp" not in api.kube.get(path)["metadata"]


def test_a_rerun_undoes_drift_and_removes_dropped_fields(api, apply):
    apply(config_map("drift", kept="1", dropped="1"))
    api.kube.patch(f"{MAPS}/drift?fieldManager=operator", {"data": {"kept": "2", "theirs": "1"}})
    apply(config_map("drift", kept="1"))
    assert api.kube.get(f"{MAPS}/drift")["data"] == {"kept": "1", "theirs": "1"}


def test_only_what_it_created_is_pruned(api, apply):
    api.create(MAPS, "older")
    apply(config_map("older", a="1"), config_map("remade"), config_map("ours"))
    api.kube.delete(f"{MAPS}/remade")
    api.create(MAPS, "remade", data={"a": "1"})
    apply()
    assert [name for name in ("older", "remade", "ours") if api.kube.get(f"{MAPS}/{name}")] == [
        "older",
        "remade",
    ]


def test_another_api_version_is_the_same_object(api, apply):
    scaler = "{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: %s}"
    spec = "{maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}"
    uids = set()
    for version in ("v1", "v2"):
        apply(*parsed(scaler % (version, spec)))
        live = api.kube.get("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/web")
        uids.add(live["metadata"]["uid"])
    assert len(uids) == 1


def test_what_a_failed_run_created_is_pruned_later(api, apply):
    orphan = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}"
    with pytest.raises(KubeupError, match=r'Pod default/a.*serviceaccount "default" not found'):
        apply(config_map("half"), *parsed(orphan), seconds=0.3)
    assert api.kube.get(f"{MAPS}/half")
    apply()
    assert api.kube.get(f"{MAPS}/half") is None


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ("{apiVersion: apps/v1, kind: Deploymint, metadata: {name: a}}", "no Deploymint in apps/v1"),
        ("{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: a}}", "no CronJob in batch/v1beta1"),
        (
            "{apiVersion: v1, kind: Service, metadata: {name: a, namespace: b}}",
            "Service b/a has no namespace",
        ),
        (
            "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {prots: []}}",
            r"default/a: .*\.spec\.prots",
        ),
        ("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {}}", "spec.ports: Required"),
    ],
)
def test_a_mistake_is_named_before_anything_changes(api, apply, manifest, message):
    with pytest.raises(KubeupError, match=message) as refusal:
        apply(config_map("innocent"), *parsed(manifest))
    assert "gave up" not in str(refusal.value)
    assert api.kube.get(f"{MAPS}/innocent") is None


def test_a_refusal_never_quotes_a_secret(apply):
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "a"},
        "type": {"password": "hunter2"},
    }
    with pytest.raises(KubeupError, match="refuses Secret default/a") as refusal:
        apply(secret)
    assert "hunter2" not in str(refusal.value)
