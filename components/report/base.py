"""The commit that a change is compared with: what differs from it, and a copy of its files."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from kubeup.errors import KubeupError
from kubeup.once import once


def _git(folder: Path, *arguments: str, stdin: str = "", index: Path | None = None) -> str:
    environment = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, input=os.fsencode(stdin), capture_output=True, env=environment
        )
    except FileNotFoundError:
        raise KubeupError("git is not on PATH") from None
    if done.returncode:
        raise KubeupError(os.fsdecode(done.stderr).strip().removeprefix("fatal: ") or "no commit in common")
    return os.fsdecode(done.stdout)


def _with_parents(paths: Iterable[Path]) -> set[Path]:
    return {found for path in paths for found in (path, *path.parents)}


class Base:
    """Where HEAD branched from `ref`. Paths given to it are absolute, and in the work tree."""

    def __init__(self, root: Path, ref: str, scratch: Path) -> None:
        self._scratch, self._copied = scratch, set[Path]()
        try:
            self._top = Path(_git(root, "rev-parse", "--show-toplevel").removesuffix("\n"))
            self.commit = _git(root, "merge-base", "--end-of-options", ref, "HEAD").strip()
        except KubeupError as error:
            raise KubeupError(
                f"cannot compare with {ref}: {error}. Name a branch or commit that is fetched,"
                " with its history (a shallow clone needs `git fetch --unshallow`)"
            ) from None

    def _paths(self, *arguments: str) -> list[Path]:
        return [self._top / name for name in _git(self._top, *arguments).split("\0") if name]

    @once
    def files(self) -> list[Path]:
        return self._paths("ls-tree", "-r", "-z", "--name-only", self.commit)

    @once
    def changed_files(self) -> list[Path]:
        """Committed or not, and new files too."""
        edited = self._paths("diff", "-z", "--name-only", "--no-renames", self.commit, "--")
        return edited + self._paths("ls-files", "-z", "--others", "--exclude-standard")

    @once
    def _changed(self) -> set[Path]:
        return _with_parents(self.changed_files)

    @once
    def _held(self) -> set[Path]:
        return _with_parents(self.files)

    def differs(self, path: Path) -> bool:
        """For a folder: whether anything in it does."""
        return bool(self._changed & {path, Path(os.path.realpath(path))})

    def place(self, path: Path) -> Path:
        """Where the copy of `path` goes. Relative paths between copies work as between the originals."""
        return self._scratch / "tree" / path.relative_to(path.anchor)

    @once
    def _index(self) -> Path:
        _git(self._top, "read-tree", self.commit, index=self._scratch / "index")
        return self._scratch / "index"

    def copy(self, paths: Iterable[Path]) -> None:
        """Copies the base's version of these files and folders. Only these: the repository may be huge."""
        wanted = {found for path in paths for found in (path, Path(os.path.realpath(path)))} - self._copied
        self._copied |= wanted
        if held := wanted & self._held:
            files = [file for file in self.files if file in held or held.intersection(file.parents)]
            names = "".join(f"{file.relative_to(self._top)}\0" for file in files)
            prefix = f"--prefix={self.place(self._top)}/"
            _git(self._top, "checkout-index", "-fz", "--stdin", prefix, stdin=names, index=self._index)
            self.copy(_target(file, self.place(file)) for file in files if self.place(file).is_symlink())
        for path in sorted(wanted - self._held - self._changed):
            # Below a linked folder; or else ignored by git or outside the repository, and so taken as it is.
            if os.path.lexists(path) and not os.path.lexists(self.place(path)):
                real = Path(os.path.realpath(path))
                self.place(path).parent.mkdir(parents=True, exist_ok=True)
                self.place(path).symlink_to(path if real == path else self.place(real))


def _target(original: Path, link: Path) -> Path:
    return Path(os.path.normpath(original.parent / link.readlink()))
