"""Private network, mount and PID namespaces, and ways to run commands and servers in them."""

import fcntl
import itertools
import os
import shlex
import socketserver
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Thread
from typing import Any, Self

from tests.lab import tools
from tests.lab.authority import Authority
from tests.lab.namespaces import inside
from tests.lab.process import Job, Result
from tests.lab.web import App, Server

KEEPER = Path(__file__).with_name("keeper.sh")
PARENT, PREFIX = Path("/var/tmp"), "kubeup-lab-"  # a real disk, and short enough for socket paths
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class LabUnavailableError(RuntimeError):
    pass


def unavailable() -> str | None:
    """Why no lab can run on this machine, if none can."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "The lab needs Linux and root, to make network namespaces."
    probe = subprocess.run(
        ["unshare", "--net", "--mount", "true"], capture_output=True, text=True, check=False
    )
    return f"The lab needs the right to make namespaces: {probe.stderr.strip()}" if probe.returncode else None


class Sandbox:
    """Leaving the `with` block, or dying in it, ends every process started here and removes `dir`."""

    def __enter__(self) -> Self:
        if reason := unavailable():
            raise LabUnavailableError(reason)
        tools.apt_install("iproute2")
        _remove_abandoned()
        self.cleanup = ExitStack()
        try:
            self._open()
        except BaseException:
            self.cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.cleanup.close()

    def _open(self) -> None:
        self.dir = self.cwd = Path(tempfile.mkdtemp(prefix=PREFIX, dir=PARENT))
        self.jobs: list[Job] = []
        self._numbers = itertools.count()
        owned = self._keep_open(self.dir)
        fcntl.flock(owned, fcntl.LOCK_EX)
        for folder in ("bin", "etc", "home", "logs", "tmp"):
            (self.dir / folder).mkdir()
        (self.dir / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")  # refuses at once
        (self.dir / "etc/hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename}\n")
        self.ca_file = self.dir / "etc/ca.crt"
        # Nothing is inherited, so no credential of the user's can get in.
        self.env = {
            "PATH": f"{self.dir}/bin:{tools.BIN}:{SYSTEM_PATH}",
            "HOME": f"{self.dir}/home",
            "TMPDIR": f"{self.dir}/tmp",
            "USER": "root",
            "LANG": "C.UTF-8",
            **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), str(self.ca_file)),
        }
        self.authority = Authority(self.ca_file)
        self._proc = self._keep_open("/proc")
        keeper = subprocess.Popen(
            ["bash", KEEPER, "keep", self.dir],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[owned],
            start_new_session=True,
        )
        self.cleanup.callback(self._release, keeper)
        assert keeper.stdout
        pid = int(keeper.stdout.readline())
        self._net, self._mount, self._pid = (
            self._keep_open(f"/proc/{pid}/ns/{ns}") for ns in ("net", "mnt", "pid")
        )

    def _keep_open(self, path: str | Path) -> int:
        descriptor = os.open(path, os.O_RDONLY)
        self.cleanup.callback(os.close, descriptor)
        return descriptor

    def _release(self, keeper: subprocess.Popen[bytes]) -> None:
        assert keeper.stdin
        assert keeper.stdout
        keeper.stdin.close()
        for job in self.jobs:  # the PID namespace lingers until its processes are reaped
            job.process.wait()
        keeper.stdout.close()
        keeper.wait()

    def call[T](self, function: Callable[[], T], netns: str | None = None) -> T:
        """Call `function` with the lab's network and names, or those of an `ip netns` made in the lab.

        Sockets and threads that it makes stay there. Start processes with `run` or `start` instead.
        """
        if netns is None:
            return inside([self._net, self._mount], function)
        with self.call(Path("/run/netns", netns).open) as network:
            return inside([network.fileno(), self._mount], function)

    def start(
        self,
        *argv: str | Path,
        stdin: str | bytes = b"",
        env: Mapping[str, str | None] | None = None,
        cwd: Path | None = None,
        terminal: bool = False,
    ) -> Job:
        """Start a command. In `env`, None unsets. With `terminal` it uses our own input and output."""
        words = [str(word) for word in argv]
        log = self.dir / "logs" / f"{next(self._numbers):04}-{Path(words[0]).name}"
        out, err = Path(f"{log}.out"), Path(f"{log}.err")
        environment = {
            name: value for name, value in {**self.env, **(env or {})}.items() if value is not None
        }
        with (
            out.open("ab") as stdout,
            err.open("ab") as stderr,
            tempfile.TemporaryFile(dir=self.dir) as typed,
        ):
            typed.write(stdin.encode() if isinstance(stdin, str) else stdin)
            typed.seek(0)
            detached: dict[str, Any] = {
                "stdin": typed,
                "stdout": stdout,
                "stderr": stderr,
                "start_new_session": True,
            }

            def spawn() -> Job:
                process = subprocess.Popen(
                    words, env=environment, cwd=cwd or self.cwd, **{} if terminal else detached
                )
                self.jobs.append(job := Job(words, process, out, err, self._proc))
                return job

            return inside([self._net, self._mount, self._pid], spawn)

    def run(self, *argv: str | Path, check: bool = True, timeout: float = 900, **options: Any) -> Result:
        """Run a command to its end. Takes the options of `start`."""
        return self.start(*argv, **options).wait(timeout, check)

    def add_program(self, name: str, script: str) -> Path:
        """Put a script first on the lab's PATH."""
        path = self.dir / "bin" / name
        path.write_text(script)
        path.chmod(0o755)
        return path

    def add_python_program(self, name: str, module: str) -> Path:
        """Put a module of this repository first on the lab's PATH."""
        code = f"import sys, runpy; sys.path[0] = {str(tools.REPO)!r}"
        code += f"; runpy.run_module({module!r}, run_name='__main__')"
        return self.add_program(name, f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", code])} "$@"\n')

    def add_address(self, *addresses: str) -> None:
        """Make these addresses local to the lab, so that servers can listen on them."""
        self.run("ip", "-batch", "-", stdin="".join(f"address replace {a}/32 dev lo\n" for a in addresses))

    def add_name(self, address: str, *names: str) -> None:
        with (self.dir / "etc/hosts").open("a") as hosts:
            print(address, *names, file=hosts)

    def serve[S: socketserver.BaseServer](
        self, make_server: Callable[[], S], netns: str | None = None, until: ExitStack | None = None
    ) -> S:
        """Make a `socketserver` server in the lab, and run it on a thread until the lab or `until` ends."""

        def begin() -> S:
            server = make_server()
            Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            return server

        server = self.call(begin, netns)
        for stop in (server.server_close, server.shutdown):
            (until or self.cleanup).callback(stop)
        return server

    def serve_https(self, address: str, names: list[str], app: App) -> Server:
        """Answer https://NAME/ for each name, with a certificate that the lab trusts."""
        self.add_address(address)
        self.add_name(address, *names)
        tls = self.authority.server_context(*names)
        return self.serve(lambda: Server((address, 443), app, tls))


def _remove_abandoned() -> None:
    """Remove the files of labs whose keeper was killed along with their owner."""
    for marker in PARENT.glob(f"{PREFIX}*/logs"):
        with suppress(OSError), ExitStack() as stack:
            folder = os.open(marker.parent, os.O_RDONLY | os.O_NOFOLLOW)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(folder).st_uid == 0:
                subprocess.run(["bash", KEEPER, "clean", marker.parent], check=False)
