"""The code blocks of README.md and docs/. Words after a block's language say how it is tested.

- `yaml` with `kubeup:` keys is a stack, or top-level keys to set in the page's example stack.
  `stack=NAME` chooses another example.
- `file=PATH` is a file in the project, for the page's stacks to name.
- `sh` has its `kubeup`, `pulumi` and `make` lines checked for commands and options that exist.
- `lab` blocks also run, in order, in one lab for each page: `sh` in bash, `yaml` as an edit of the stack,
  and `text` as what the last `sh` block must have printed.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import Any

from kubeup.config import goyaml
from tests.lab.tools import REPO

PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/**/*.md"))]
_FENCED = re.compile(r"^ *(`{3,})(\w*)(.*)\n((?:.*\n)*?) *\1$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    options: dict[str, str]
    text: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"

    @property
    def is_stack(self) -> bool:
        has_keys = re.search(r"^\s*(kubeup|gcp):\w+:", self.text, re.MULTILINE)
        return self.language == "yaml" and "file" not in self.options and bool(has_keys)

    @property
    def config(self) -> dict[str, Any]:
        document = goyaml.load(self.text.encode())
        return document.get("config", document)

    @property
    def example(self) -> str:
        words = set(self.page.stem.split("-"))
        by_page = "talos" if "talos" in words else "ack" if words & {"ack", "attach"} else "gce-dev"
        return self.options.get("stack", by_page)


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    return [
        Block(
            page,
            text.count("\n", 0, found.start()) + 1,
            found[2],
            dict(word.partition("=")[::2] for word in found[3].split()),
            dedent(found[4]),
        )
        for found in _FENCED.finditer(text)
    ]


def write_files(page: Path, project: Path) -> None:
    for block in blocks(page):
        if "file" in block.options:
            file = project / block.options["file"]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block.text)


BLOCKS = [block for page in PAGES for block in blocks(page)]
