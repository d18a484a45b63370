from concurrent.futures import ThreadPoolExecutor

import pytest

from kubeup import pki
from kubeup.errors import NotYet
from kubeup.kube.client import ApiRefusal, ApiUnreachable

MAPS = "/api/v1/namespaces/kube-public/configmaps"


def test_a_list_follows_every_page_and_keeps_its_selector(api):
    def create(number):
        api.create(MAPS, f"page-{number:03}", metadata={"labels": {"wanted": str(number % 100 != 0)}})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create, range(520)))
    names = [item["metadata"]["name"] for item in api.kube.list(MAPS, labelSelector="wanted=True")]
    assert names == [f"page-{number:03}" for number in range(520) if number % 100]


def test_an_absent_object_is_no_error(api):
    assert api.kube.get(f"{MAPS}/absent") is None
    assert api.kube.patch(f"{MAPS}/absent", {"data": {}}) is None
    api.kube.delete(f"{MAPS}/absent")


def test_only_the_clusters_ca_is_trusted(api, monkeypatch):
    for variable in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.setenv(variable, str(api.lab.dir / "pki/ca.crt"))
    with pytest.raises(ApiUnreachable, match="CA does not vouch"):
        api.client(trusting=pki.new_ca("kubernetes")["crt"]).get("/version")


def test_the_certificate_must_name_the_address(api):
    with pytest.raises(ApiUnreachable, match="CA does not vouch"):
        api.client(url="https://127.0.0.1:6443").get("/version")


def test_a_closed_port_is_worth_waiting_for(api):
    with pytest.raises(NotYet, match="refuses connections"):
        api.client(url="https://127.0.0.1:1").get("/version")


def test_a_refusal_gives_the_servers_reason_and_is_final(api):
    with pytest.raises(ApiRefusal, match='403: nodes is forbidden: User "visitor"') as refusal:
        api.client("visitor", []).get("/api/v1/nodes")
    assert not isinstance(refusal.value, NotYet)
