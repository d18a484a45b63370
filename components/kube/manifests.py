"""Reads manifest files into objects, as kubectl reads them."""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from kubeup.errors import ConfigError
from kubeup.kube import kubeyaml

Object = dict[str, Any]
MAX_OBJECTS = 4000  # what was applied is listed in one ConfigMap, which holds 1 MiB
MAX_BYTES = 32 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
_NAMES = {
    "apiVersion": r"([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*",
    "kind": r"[A-Za-z][-A-Za-z0-9]*",
    "metadata.name": r"(?!\.\.?$)[^/%\n]{1,253}",
    "metadata.namespace": r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?",
}


def group(item: Object) -> str:
    return str(item["apiVersion"]).rpartition("/")[0]


def identity(item: Object) -> tuple[str, str, str, str]:
    metadata = item["metadata"]
    return group(item), item["kind"], metadata.get("namespace") or "default", metadata["name"]


def is_secret(item: Object) -> bool:
    return (item["apiVersion"], item["kind"]) == ("v1", "Secret")


def _check_secret(item: Object) -> None:
    for section in ("data", "stringData"):
        values = item.get(section) or {}
        if not isinstance(values, dict):
            raise ValueError(f"has a Secret whose {section} is not a map; write `key: value` lines")
        for key, value in values.items():
            where = f"{section}.{key} of Secret {item['metadata']['name']}"
            if not isinstance(value, str | None):
                raise ValueError(f"has {where}, which is not text; put quotes around it")
            try:
                if section == "data":
                    base64.b64decode((value or "").replace("\n", ""), validate=True)
            except ValueError:
                raise ValueError(f"has {where}, which is not base64; move it to stringData") from None


def _objects(document: Any, number: int) -> Iterator[Object]:
    if not isinstance(document, dict):
        raise ValueError(f"has a document (number {number}) that is not a Kubernetes object; remove it")
    if str(document.get("kind")).endswith("List") and isinstance(document.get("items"), list):
        for item in document["items"]:
            yield from _objects(item, number)
        return
    metadata = document["metadata"] if isinstance(document.get("metadata"), dict) else {}
    found = (document.get("apiVersion"), document.get("kind"), metadata.get("name"))
    for (key, pattern), value in zip(
        _NAMES.items(), (*found, metadata.get("namespace") or "default"), strict=True
    ):
        if not (isinstance(value, str) and re.fullmatch(pattern, value)):
            raise ValueError(f"has a document (number {number}) with no valid {key}; set it, as text")
    if not isinstance(metadata.get("annotations") or {}, dict):
        raise ValueError(f"has a document (number {number}) whose annotations are no map; write `key: value`")
    if is_secret(document):
        _check_secret(document)
    yield document


@lru_cache(maxsize=1024)  # a program reads each file twice: to validate it, and for its digest
def parse(content: bytes) -> tuple[Object, ...]:
    """The objects of one file, which callers must not change. Raises ValueError."""
    documents = enumerate(kubeyaml.documents(content), 1)
    return tuple(item for number, doc in documents if doc is not None for item in _objects(doc, number))


def _files(root: Path, entry: str) -> list[Path]:
    path = root / entry
    if "://" in entry:
        raise ValueError("is a URL; download it into the project, so that a review sees what is applied")
    if Path(entry).is_absolute() or entry.startswith("~"):
        raise ValueError("would not be found in another checkout; give a path relative to the project")
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise ValueError("does not exist; give a file or a folder, relative to the folder of Pulumi.yaml")
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    ]
    if not files:
        raise ValueError(f"holds no {', '.join(_SUFFIXES)} file; add one, or take the folder off the list")
    return files


def read(root: Path, entries: Sequence[str]) -> list[Object]:
    """The objects in these files and folders. Raises ConfigError, with every broken file."""
    mistakes: list[str] = []
    files: dict[Path, str] = {}
    for entry in entries:
        try:
            files |= {file.resolve(): file.relative_to(root).as_posix() for file in _files(root, entry)}
        except (ValueError, OSError) as error:
            mistakes.append(f"{entry} {_reason(error)}")
    objects: list[Object] = []
    places: dict[tuple[str, ...], str] = {}
    room = MAX_BYTES
    for file, shown in files.items():
        try:
            room -= file.stat().st_size
            if room < 0 or len(objects) > MAX_OBJECTS:
                break
            if file.stem.lower() == "kustomization":
                raise ValueError("is for kustomize; save the output of `kubectl kustomize`, and list that")
            for item in parse(file.read_bytes()):
                if first := places.get(identity(item)):
                    raise ValueError(
                        f"repeats {item['kind']} {item['metadata']['name']} of {first}; keep one"
                    )
                places[identity(item)] = shown
                objects.append(item)
        except (ValueError, OSError) as error:
            mistakes.append(f"{shown} {_reason(error)}")
    if room < 0 or len(objects) > MAX_OBJECTS:
        limits = f"{MAX_OBJECTS:,} objects or {MAX_BYTES >> 20} MiB"
        mistakes.append(f"the files hold more than {limits}; leave the rest to a GitOps controller")
    if mistakes:
        raise ConfigError(("manifests", text) for text in mistakes)
    return objects


def _reason(error: Exception) -> str:
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)
