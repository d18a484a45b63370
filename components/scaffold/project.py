"""The files of a new project."""

import json
import re
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from string import Template
from urllib.parse import unquote, urlsplit

from kubeup.errors import KubeupError
from kubeup.scaffold import schema

_TEMPLATES = {
    "Pulumi.yaml": "project.yaml",
    "__main__.py": "main.py.in",
    ".gitignore": "gitignore.in",
    ".github/workflows/preview.yml": "workflows/preview.yml",
}
_MERGED = ".gitignore"  # a new repository often has one


def template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def requirement(direct_url: str | None, version: str) -> tuple[str, Path | None]:
    """The line that installs this very kubeup again, from pip's record, and a wheel to keep beside it."""
    if direct_url is None:
        return f"kubeup=={version}", None
    origin = json.loads(direct_url)
    url, inner = origin["url"], f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    if vcs := origin.get("vcs_info"):
        # Without `kubeup @`, which older versions of pip refuse before git+file:.
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}{inner}", None
    local = Path(unquote(urlsplit(url).path))
    if url.startswith("file:") and local.suffix == ".whl" and local.is_file():
        return f"./vendor/{local.name}", local
    return f"kubeup @ {url}{inner}", None


def contents(topology: str, stack: str, source: str | None) -> dict[str, bytes]:
    """By path within the project."""
    installed = distribution("kubeup")
    line, wheel = (
        (source, None) if source else requirement(installed.read_text("direct_url.json"), installed.version)
    )
    texts = {path: template(name) for path, name in _TEMPLATES.items()} | {
        f"stacks/Pulumi.{stack}.yaml": Template(template(f"{topology}.yaml")).safe_substitute(stack=stack),
        "requirements.txt": f"{line}\n",
        "kubeup.schema.json": schema.as_text(),
    }
    vendored = {f"vendor/{wheel.name}": wheel.read_bytes()} if wheel else {}
    return {path: text.encode() for path, text in texts.items()} | vendored


def is_portable(line: str) -> bool:
    """Whether a requirement names something that teammates and CI can install as well."""
    return not re.search(r"file:|^kubeup==|^/", line)


def write(folder: Path, project: dict[str, bytes]) -> None:
    """Overwrites nothing."""
    clashing = [
        path
        for path, content in project.items()
        if path != _MERGED and (folder / path).exists() and not _holds(folder / path, content)
    ]
    if clashing:
        raise KubeupError(
            f"{folder} already has {', '.join(clashing)}, so nothing was written; name a new folder"
        )
    try:
        for path, content in project.items():
            file = folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if path == _MERGED and file.exists():
                lines = file.read_bytes().splitlines()
                content = b"\n".join(
                    [*lines, *(new for new in content.splitlines() if new not in lines), b""]
                )
            file.write_bytes(content)
    except OSError as error:
        raise KubeupError(f"{error.filename} cannot be written: {error.strerror}") from None


def _holds(file: Path, content: bytes) -> bool:
    return file.is_file() and file.read_bytes() == content
