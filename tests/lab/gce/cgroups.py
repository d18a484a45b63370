"""A subtree in each of this machine's cgroup hierarchies, for one lab's hosts."""

from contextlib import suppress
from pathlib import Path

from tests.lab.process import eventually
from tests.lab.sandbox import Sandbox

MOUNT = Path("/sys/fs/cgroup")
DEFAULT_WEIGHTS = {"cpu.shares": 1024, "cpu.weight": 100}
WEIGHT_IN_PROCESSES = 10  # or, on a busy machine, a whole cluster would get one process's share


class Cgroups:
    def __init__(self, lab: Sandbox) -> None:
        self._unified = (MOUNT / "cgroup.controllers").exists()
        # On v1 they go below ours, so that its limits apply. On v2 a cgroup with processes cannot delegate.
        entries = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        ours = [
            MOUNT / (name.removeprefix("name=") or "unified") / path.lstrip("/") for _, name, path in entries
        ]
        self._tops = [
            parent / lab.dir.name for parent in ([MOUNT] if self._unified else ours) if parent.exists()
        ]
        (lab.dir / "cgroups").write_text(
            "".join(f"{top}\n" for top in self._tops)
        )  # for the keeper to remove
        for top in self._tops:
            _make(top)
            if self._unified:
                controllers = (top / "cgroup.controllers").read_text().split()
                (top / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
            for file in filter(Path.exists, map(top.joinpath, DEFAULT_WEIGHTS)):
                file.write_text(str(DEFAULT_WEIGHTS[file.name] * WEIGHT_IN_PROCESSES))

    def add(self, name: str) -> list[Path]:
        return [_make(top / name) for top in self._tops]

    def remove(self, name: str) -> None:
        def gone() -> bool:
            for folder in (top / name for top in self._tops):
                for state in folder.glob("**/freezer.state"):  # on v1, SIGKILL waits for a thaw
                    with suppress(OSError):
                        state.write_text("THAWED")
                for inner in sorted(folder.glob("**/"), reverse=True):
                    with suppress(OSError):  # busy until its last process is reaped
                        inner.rmdir()
            return not any((top / name).exists() for top in self._tops)

        eventually(gone, f"the cgroups of {name} to empty", interval=0.02)


def _make(cgroup: Path) -> Path:
    cgroup.mkdir()
    if (cgroup / "tasks").exists():  # a new v1 cpuset takes no process until it has processors and memory
        for file in (*cgroup.glob("cpuset.cpus"), *cgroup.glob("cpuset.mems")):
            file.write_text((cgroup.parent / file.name).read_text())
    return cgroup
