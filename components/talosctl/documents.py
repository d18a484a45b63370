"""Machine configs as data. Every scalar stays text as written, because Talos's YAML is not PyYAML's."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

Document = dict[str, Any]

# Talos applies a change to any other part of `machine` only by a reboot.
_NEEDS_REBOOT = re.compile(
    r"machine\.(?!(ca|acceptedCAs|time|certSANs|install|network|sysfs|sysctls|logging|controlPlane|kubelet"
    r"|kernel|registries|pods|seccompProfiles|nodeAnnotations|nodeLabels|nodeTaints|features\.(kubePrism"
    r"|kubernetesTalosAPIAccess|hostDNS|imageCache|nodeAddressSortAlgorithm))\b)"
)


class _Unquoted(str):
    pass


class _Loader(yaml.CBaseLoader):
    def construct_scalar(self, node: Any) -> str:
        return node.value if node.style else _Unquoted(node.value)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _unquoted(dumper: Any, text: str) -> yaml.Node:
    return yaml.ScalarNode(dumper.resolve(yaml.ScalarNode, text, (True, False)), str(text))


def _text(dumper: Any, text: str) -> yaml.Node:
    # Go reads numbers that PyYAML does not, such as 1e3 and 0o7.
    style = "|" if "\n" in text else '"' if re.match(r"[-+.\d]", text) else None
    return yaml.ScalarNode("tag:yaml.org,2002:str", text, style=style)


_Dumper.add_representer(_Unquoted, _unquoted)
_Dumper.add_representer(str, _text)


def parse(text: str) -> list[Any]:
    return [document for document in yaml.load_all(text, _Loader) if document]


def dump(documents: Sequence[Document]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=2**20)


def _identity(document: Document) -> str:
    return "/".join(str(document[key]) for key in ("kind", "name") if key in document)


def _merged(old: Any, new: Any, key: str = "") -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value, name) for name, value in new.items()}
    if not isinstance(old, list) or not isinstance(new, list):
        return new
    items = list(old)
    for item in new:
        name = item.get("interface") if key == "interfaces" and isinstance(item, dict) else None
        same = [index for index, other in enumerate(items) if name and other.get("interface") == name]
        if same:
            items[same[0]] = _merged(items[same[0]], item)
        else:
            items.append(item)
    return items


def merge(documents: Sequence[Document], overlay: Sequence[Document]) -> list[Document]:
    """Talos's strategic merge, as far as kubeup's own settings need it. It saves a process for each node."""
    merged = {_identity(document): document for document in documents}
    for document in overlay:
        merged[_identity(document)] = _merged(merged.get(_identity(document)), document)
    return list(merged.values())


def find(documents: Sequence[Document], *path: str) -> Any:
    """A value of the main document, or None."""
    value: Any = next((document for document in documents if "kind" not in document), None)
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def hostname(documents: Sequence[Document]) -> str | None:
    named = [document.get("hostname") for document in documents if document.get("kind") == "HostnameConfig"]
    name = named[0] if named else find(documents, "machine", "network", "hostname")
    return str(name) if name else None


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}".removeprefix("."))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    else:
        yield path, str(value)


def settings(documents: Sequence[Any]) -> dict[str, str]:
    """Every value of a config or a patch by its path, such as `machine.install.disk`."""
    found: dict[str, str] = {}
    for document in documents:
        if isinstance(document, dict):
            rest = {k: v for k, v in document.items() if k not in ("apiVersion", "kind", "name")}
            found |= _leaves(rest or "", _identity(document))
        else:  # JSON patch operations
            for step in document:
                found |= _leaves(step.get("value", step.get("op")), step["path"][1:].replace("/", "."))
    return found


def changed(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted(path for path in old | new if old.get(path) != new.get(path))


def needs_reboot(path: str) -> bool:
    return bool(_NEEDS_REBOOT.match(path))
