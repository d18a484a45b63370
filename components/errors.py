"""Failures that are explained to the user, without a traceback."""

from collections.abc import Iterable


class KubeupError(Exception):
    """Says what went wrong, on which machine, and what to try next."""


class NotYet(KubeupError):
    """A condition that waiting may cure; see `kubeup.step.wait.wait_until`."""


class ConfigError(KubeupError, ValueError):
    """Every mistake in some settings, as (key, what is wrong and the fix).

    A key is a dotted path as the stack file spells it, such as `pools.web.size`.
    """

    def __init__(self, mistakes: Iterable[tuple[str, str]]) -> None:
        self.mistakes = list(mistakes)
        super().__init__(
            "\n".join(
                f"{key if ':' in key.split('.')[0] else f'kubeup:{key}'}: {text}" if key else text
                for key, text in self.mistakes
            )
        )
