"""Edits a stack file, keeping its comments, order and line endings."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from kubeup.errors import KubeupError


def compact(value: Any, depth: int = 0) -> Any:
    """Everything below `depth` levels goes on one line."""
    styled: Any = value
    if isinstance(value, dict):
        styled = CommentedMap((key, compact(item, depth - 1)) for key, item in value.items())
    elif isinstance(value, list):
        styled = CommentedSeq(compact(item, depth - 1) for item in value)
    if styled is not value and depth <= 0:
        styled.fa.set_flow_style()
    return styled


@contextmanager
def editing(file: Path) -> Iterator[CommentedMap]:
    """The file's `config` map. It is saved unless the block fails."""
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 2**20
    editor.indent(mapping=2, sequence=4, offset=2)
    try:
        text = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        document = editor.load(text.replace("\r\n", "\n")) or CommentedMap()
        config = document["config"] = document.get("config") or CommentedMap()
    except YAMLError, UnicodeError, AttributeError:
        raise KubeupError(f"{file} is not a valid stack file; `kubeup check` says why") from None
    yield config
    written = io.StringIO()
    editor.dump(document, written)
    file.parent.mkdir(exist_ok=True)
    file.write_text(written.getvalue(), encoding="utf-8", newline="\r\n" if "\r\n" in text else "\n")
