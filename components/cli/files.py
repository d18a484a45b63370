"""Writing files that hold keys."""

import tempfile
from pathlib import Path

from kubeup.errors import KubeupError


def write_private(path: Path, text: str) -> None:
    """With mode 0600 from the start, and whole or not at all."""
    path = path.resolve()  # keeps a symbolic link a link
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False, encoding="utf-8") as file:
            file.write(text)
        Path(file.name).replace(path)
    except OSError as error:
        raise KubeupError(f"{path} cannot be written: {error.strerror}") from None
