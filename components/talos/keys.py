"""`kubeup secrets export` and `import` for Talos."""

from kubeup.cli.stack import Stack
from kubeup.talosctl.keys import Keys


def export(stack: Stack) -> str:
    return str(stack.step("cluster-machines").secrets["keys"])


def checked(text: str) -> str:
    return Keys.checked(text).text
