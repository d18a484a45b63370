"""A real kube-apiserver with etcd, alone in a lab: no controller and no kubelet acts on its objects."""

from datetime import timedelta

from kubeup import pki
from kubeup.errors import KubeupError
from kubeup.kube.client import Kube
from tests.lab import tools
from tests.lab.gce import debian
from tests.lab.process import eventually


class LabKube(Kube):
    """The product's client, with its connections made inside the lab."""

    lab = None

    def request(self, *args, **options):
        return self.lab.call(lambda: Kube.request(self, *args, **options))


class ApiServer:
    def __init__(self, lab, version=tools.KUBERNETES_VERSIONS[0], flags=()):
        self.lab, self.version, self.ca = lab, version, pki.new_ca("kubernetes")
        address, programs, keys = "192.0.2.200", tools.kubernetes(version), lab.dir / "pki"
        self.url = f"https://{address}:6443"
        lab.add_address(address)
        lab.start(
            debian.root().parent / "etcd/usr/bin/etcd", f"--data-dir={lab.dir}/etcd", "--unsafe-no-fsync"
        )
        keys.mkdir()
        for part, text in self.ca.items():
            (keys / f"ca.{part}").write_text(text)
        lab.run(
            *(programs / "kubeadm", "init", "phase", "certs", "apiserver", f"--cert-dir={keys}"),
            *(f"--apiserver-advertise-address={address}", f"--kubernetes-version={version}"),
        )
        job = lab.start(
            programs / "kube-apiserver",
            "--etcd-servers=http://localhost:2379",
            f"--advertise-address={address}",
            "--service-cluster-ip-range=10.96.0.0/16",
            *flags,
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--client-ca-file={keys}/ca.crt",
            f"--tls-cert-file={keys}/apiserver.crt",
            f"--tls-private-key-file={keys}/apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={keys}/apiserver.key",
            f"--service-account-signing-key-file={keys}/apiserver.key",
        )
        self.kube = self.client()

        def ready():
            assert job.running, job.output[-3000:]
            try:
                return self.kube.request("GET", "/readyz") and self.kube.get("/api/v1/namespaces/default")
            except KubeupError:
                return False

        eventually(ready, "the API server", timeout=300, interval=0.3)

    def client(self, user="kubeup", groups=("system:masters",), *, trusting=None, url=None):
        identity = pki.client(self.ca, user, groups, timedelta(days=1))
        kube = LabKube(url or self.url, trusting or self.ca["crt"], identity)
        kube.lab = self.lab
        return kube

    def create(self, collection, name, **fields):
        """As somebody other than kubeup would."""
        body = {**fields, "metadata": {"name": name, **fields.get("metadata", {})}}
        return self.kube.request("POST", collection, json=body, params={"fieldManager": "operator"}).json()
