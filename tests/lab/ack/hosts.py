"""Test hosts: a real sshd and sudo in namespaces of their own, cheap enough for hundreds."""

import hashlib
import itertools
import shutil
import subprocess
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from tests.lab import tools
from tests.lab.process import eventually

HERE = Path(__file__).parent
GATEWAY = "198.51.100.20"  # also where ACK's services listen
PASSWORD = "correct horse 'battery' $taple"
ALIBABA_LINUX = (
    'NAME="Alibaba Cloud Linux"\nPRETTY_NAME="Alibaba Cloud Linux 3.2104 U10 (OpenAnolis Edition)"\n'
)
NO_SWAP = "Filename Type Size Used Priority\n"
_PROGRAMS = "sleep uname swapoff rpm yum docker crictl systemctl ack-tool python python3"
_FOLDERS = (
    "dev proc run tmp usr opt root/.ssh home/ops var/log var/lib etc/systemd/system lab/running lab/local/bin"
)
_SSHD = """\
HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/authorized_keys
PermitRootLogin yes
UsePAM no
PidFile none
"""
_links = itertools.count()


def key_pair(passphrase=None):
    """(private, public) in OpenSSH's forms."""
    key = ed25519.Ed25519PrivateKey.generate()
    lock = (
        serialization.BestAvailableEncryption(passphrase.encode())
        if passphrase
        else serialization.NoEncryption()
    )
    private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, lock)
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return private.decode(), public.decode()


def packages():
    """Debian's sshd and sudo, unpacked and not installed, so that this machine starts no service."""
    wanted = ("openssh-server", "sudo")

    def unpack(folder):
        (folder / "debs/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300", "-o", f"Dir::Cache::archives={folder}/debs"]
        download = [*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *wanted]
        if subprocess.run(download, capture_output=True).returncode:  # the package lists are absent or old
            subprocess.run([*apt, "update"], check=True)
            subprocess.run(download, check=True)
        for package in folder.glob("debs/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
        if (folder / "lib").is_dir():
            shutil.copytree(folder / "lib", folder / "usr/lib", symlinks=True, dirs_exist_ok=True)
        hashed = subprocess.check_output(["openssl", "passwd", "-6", "-stdin"], input=PASSWORD.encode())
        (folder / "password").write_bytes(hashed.strip())

    tools.apt_install("curl", "openssl", "openssh-client")
    return tools.built("ack-host", (wanted, PASSWORD), unpack)


class Host:
    """Paths are as the host sees them. Files below /lab steer its stand-in programs."""

    def __init__(self, lab, name, address, packages, files, port=22):
        self.lab, self.name, self.address, self.port, self._packages = lab, name, address, port, packages
        self.instance = f"i-bp{hashlib.sha256(name.encode()).hexdigest()[:18]}"
        self.metadata = "plain"  # or hardened, disabled, or legacy (it knows no session tokens)
        self.dir, self._job = lab.dir / "ack" / name, None
        for folder in ("usr", "work", *(f"root/{folder}" for folder in _FOLDERS.split())):
            (self.dir / folder).mkdir(parents=True)
        for link in ("bin", "sbin", "lib", "lib64"):
            self.path(f"/{link}").symlink_to(f"usr/{link}")
        self.path("/tmp").chmod(0o1777)
        shutil.copy(HERE / "programs.sh", self.path("/lab/programs.sh"))
        for program in _PROGRAMS.split():
            self.stand_in(program)
        users = {"root": (0, "/root"), "ops": (1000, "/home/ops"), "guest": (1001, "/"), "sshd": (100, "/")}
        hashed = (packages / "password").read_text()
        disk = {
            "/etc/passwd": "".join(f"{u}:x:{n}:{n}::{home}:/bin/bash\n" for u, (n, home) in users.items()),
            "/etc/shadow": "".join(f"{user}:{hashed}:19000:0:99999:7:::\n" for user in users),
            "/etc/group": "root:x:0:\n",
            "/etc/sudoers": "Defaults !fqdn\nops ALL=(ALL) NOPASSWD: ALL\nguest ALL=(ALL) ALL\n",
            "/etc/pam.d/other": "".join(
                f"{k} required pam_unix.so\n" for k in ("auth", "account", "session")
            ),
            "/etc/ssh/sshd_config": f"{_SSHD}Port {port}\n",
            "/etc/ssl/certs/ca-certificates.crt": lab.ca_file.read_text(),
            "/etc/hosts": f"{(lab.dir / 'etc/hosts').read_text()}127.0.1.1 {name}\n",
            "/etc/os-release": ALIBABA_LINUX,
            "/etc/fstab": "UUID=1234 / ext4 defaults 1 1\n",
            "/lab/machine": "x86_64\n",
            "/lab/systemd": "systemd-239-82.0.3.al8.2.x86_64\n",
            "/lab/swaps": NO_SWAP,
            "/lab/calls": "",
            "/lab/console": "",
        }
        for path, text in (disk | files).items():
            self.write(path, text)
        self.new_host_key()

    def stand_in(self, program):
        self.path(f"/lab/local/bin/{program}").symlink_to("/lab/programs.sh")

    def new_host_key(self):
        private, self.host_key = key_pair()
        self.write("/etc/ssh/host_key", private).chmod(0o600)

    def entry(self, **settings):
        """What a stack file says of it."""
        port = {} if self.port == 22 else {"port": self.port}
        return {"address": self.address, "hostKey": self.host_key, **port, **settings}

    def path(self, path):
        return self.dir / ("root" if not path.startswith("/usr/") else "") / path.lstrip("/")

    def write(self, path, text=""):
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        self.path(path).write_text(text)
        return self.path(path)

    def read(self, path):
        """Empty if there is no such file."""
        return self.path(path).read_text(errors="replace") if self.path(path).is_file() else ""

    def files(self):
        """Everything on its disk, with modes, but the logs and the lab's own files."""
        skipped = (self.path("/lab"), self.path("/var/log"))
        return {
            str(path.relative_to(self.dir)): (
                path.lstat().st_mode,
                path.is_file() and path.read_bytes(),
            )
            for top in ("root", "usr")
            for path in (self.dir / top).rglob("*")
            if not any(path.is_relative_to(folder) for folder in skipped)
        }

    def logs(self):
        files = [*self.path("/var/log").iterdir(), self.path("/lab/console"), self.path("/lab/calls")]
        return {f"{self.name}:{file.name}": file.read_text(errors="replace") for file in files}

    @property
    def installs(self):
        """How often the vendor's script has run."""
        return len(self.read("/lab/vendor-runs").splitlines())

    @property
    def vendor_args(self):
        return self.read("/lab/vendor-args").split("\0")[:-1]

    @property
    def vendor_env(self):
        return dict(pair.split("=", 1) for pair in self.read("/lab/vendor-env").split("\0")[:-1])

    @property
    def on(self):
        return self._job is not None

    def power_on(self):
        self._link = f"ack{next(_links)}"
        where = (self.dir, self._packages, self.address, self._link, GATEWAY)
        self._job = self.lab.start("unshare", "--net", "bash", HERE / "boot.sh", "network", *where)

    def await_ssh(self):
        self._job.wait_for("Server listening")

    def boot(self):
        self.power_on()
        self.await_ssh()

    def cut_network(self):
        self.lab.run("ip", "link", "set", self._link, "down")

    def mend_network(self):
        commands = f"link set {self._link} up\nroute replace {self.address} dev {self._link} src {GATEWAY}\n"
        self.lab.run("ip", "-batch", "-", stdin=commands)

    def power_off(self):
        self.cut_network()
        job, self._job = self._job, None
        job.kill()

    def drop_ssh(self):
        """Resets every open SSH connection; the host's process table shows only its own."""
        code = """for p in /proc/[0-9]*; do
            [[ $(tr '\\0' ' ' < $p/cmdline) != sshd*:\\ *@* ]] || kill -KILL ${p#/proc/}; done 2> /dev/null"""
        self.run(code, check=False)

    def run(self, code, **options):
        """Runs bash as root there, with the rights that sshd has."""
        enter = ("nsenter", "--target", (self.dir / "pid").read_text().strip(), "--all")
        limited = ("setpriv", "--bounding-set", "-sys_admin", "env", "-i", "PATH=/usr/sbin:/usr/bin")
        return self.lab.run(*enter, *limited, "bash", "-c", code, **options)

    def hold(self, point):
        """Makes the vendor's script pause at before-join or after-join."""
        self.path(f"/lab/hold-{point}.reached").unlink(missing_ok=True)
        self.write(f"/lab/hold-{point}")

    def await_hold(self, point):
        eventually(self.path(f"/lab/hold-{point}.reached").exists, f"{self.name} to reach {point}")

    def release(self, point):
        self.path(f"/lab/hold-{point}").unlink()
