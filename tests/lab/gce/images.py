"""Builds what dl.k8s.io and registry.k8s.io serve, from the real binaries."""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

from tests.lab import tools
from tests.lab.gce import debian

BUSYBOX = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1"
WRAPPERS = Path(__file__).with_name("wrappers")
DOWNLOADS = ("kubeadm", "kubelet", "kubectl")
SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
OCI = "application/vnd.oci.image"

Files = dict[str, Path | str]  # a file to copy, or a symbolic link's target


def site() -> Path:
    """A folder with release/vX.Y.Z/NAME, blobs/DIGEST and tags/REPOSITORY/TAG."""
    recipe = [
        tools.KUBERNETES_VERSIONS,
        debian.SUITE,
        *(file.read_text() for file in sorted(WRAPPERS.iterdir())),
    ]
    return tools.built("downloads", [*recipe, BUSYBOX], lambda folder: _Builder(folder).build())


class _Builder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._root = folder, debian.root()
        (folder / "blobs").mkdir()

    def build(self) -> None:
        # As upstream's, these images have no shell on PATH; the wrappers use the one in /lab.
        # Even the binaries that ldd calls static name the dynamic loader.
        libc = self._from_debian(
            "/lib/x86_64-linux-gnu/libresolv.so.2", "/lib/x86_64-linux-gnu/libpthread.so.0"
        )
        applets = _run("chroot", self._root, "busybox", "--list").split()
        shell = {f"/lab/{applet}": "busybox" for applet in applets} | {
            "/lab/busybox": self._root / "bin/busybox"
        }
        base = self._layer(libc | shell)
        etcd, coredns = (
            self._root.parent / "etcd/usr/bin",
            tools.conda("coredns", "coredns=1.8.4") / "bin/coredns",
        )
        etcd_tools: Files = {f"/usr/local/bin/{name}": etcd / name for name in ("etcdctl", "etcdutl")}
        shared = {
            "pause": [self._layer({"/pause": WRAPPERS / "pause.sh"})],
            "etcd": [self._layer(etcd_tools | _wrapped("/usr/local/bin/etcd", etcd / "etcd"))],
            "coredns": [self._layer(_wrapped("/coredns", coredns))],
        }
        netfilter = self._layer(self._netfilter())
        self._image(BUSYBOX, [base, self._layer({"/bin": "lab"})], {"Cmd": ["sh"]})
        for version in tools.KUBERNETES_VERSIONS:
            release = tools.kubernetes(version)
            self._publish(release, self._folder / f"release/v{version}")
            layers = {name: [self._layer({f"/usr/local/bin/{name}": release / name})] for name in SERVERS}
            proxy = self._layer(_wrapped("/usr/local/bin/kube-proxy", release / "kube-proxy"))
            layers |= shared | {"kube-proxy": [netfilter, proxy]}
            for image in _run(
                release / "kubeadm", "config", "images", "list", "--kubernetes-version", version
            ).split():
                name = image.rpartition("/")[2].partition(":")[0]
                entrypoint = {"Entrypoint": [f"/{name}"]} if name in ("pause", "coredns") else {}
                self._image(image, [base, *layers[name]], entrypoint)

    def _publish(self, release: Path, folder: Path) -> None:
        folder.mkdir(parents=True)
        for name in DOWNLOADS:
            (folder / name).hardlink_to(release / name)
            (folder / f"{name}.sha256").write_text(hashlib.sha256((release / name).read_bytes()).hexdigest())

    def _netfilter(self) -> Files:
        extensions = [
            f"/{path.relative_to(self._root)}" for path in self._root.glob("usr/lib/*/xtables/*.so")
        ]
        commands = [f"{family}tables{verb}" for family in ("ip", "ip6") for verb in ("", "-save", "-restore")]
        links: Files = {f"/usr/sbin/{command}": "xtables-nft-multi" for command in commands}
        return self._from_debian("/usr/sbin/xtables-nft-multi", "/usr/sbin/nft", *extensions) | links

    def _from_debian(self, *paths: str) -> Files:
        """These files with the shared libraries that they need."""
        wanted = sorted({*paths, *re.findall(r"(/\S+) \(0x", _run("chroot", self._root, "ldd", *paths))})
        real = _run("chroot", self._root, "realpath", *wanted).split()
        return {path: self._root / target.lstrip("/") for path, target in zip(wanted, real, strict=True)}

    def _layer(self, files: Files) -> dict[str, object]:
        """Uncompressed, so that a pull costs little processor time."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for name, source in files.items():
                entry = tarfile.TarInfo(name.lstrip("/"))
                entry.mode = 0o755
                if isinstance(source, str):
                    entry.type, entry.linkname = tarfile.SYMTYPE, source
                    tar.addfile(entry)
                else:
                    entry.size = source.stat().st_size
                    tar.addfile(entry, io.BytesIO(source.read_bytes()))
        return self._blob(f"{OCI}.layer.v1.tar", archive.getvalue())

    def _image(self, reference: str, layers: list[dict[str, object]], settings: dict[str, list[str]]) -> None:
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {"Env": ["PATH=/usr/local/bin:/usr/sbin:/bin"]} | settings,
            "rootfs": {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]},
        }
        manifest = {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "layers": layers}
        manifest["config"] = self._blob(f"{OCI}.config.v1+json", json.dumps(config).encode())
        tag = self._folder / "tags" / reference.partition("/")[2].replace(":", "/")
        tag.parent.mkdir(parents=True, exist_ok=True)
        tag.write_text(str(self._blob("", json.dumps(manifest).encode())["digest"]))

    def _blob(self, media_type: str, data: bytes) -> dict[str, object]:
        digest = f"sha256:{hashlib.sha256(data).hexdigest()}"
        (self._folder / "blobs" / digest).write_bytes(data)
        return {"mediaType": media_type, "digest": digest, "size": len(data)}


def _wrapped(path: str, program: Path) -> Files:
    return {path: WRAPPERS / f"{program.name}.sh", f"/opt/{program.name}": program}


def _run(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout
