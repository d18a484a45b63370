"""The order in which machines are disrupted, for every topology."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from kubeup.errors import KubeupError


def waves[T](control_planes: Sequence[T], workers: Sequence[T], max_unavailable: int) -> list[list[T]]:
    """Control planes one at a time, then workers `max_unavailable` at a time."""
    starts = range(0, len(workers), max_unavailable)
    return [[node] for node in control_planes] + [list(workers[i : i + max_unavailable]) for i in starts]


def keeps_quorum(members: Collection[str], healthy: Collection[str], going_down: Collection[str]) -> bool:
    return len(set(members) & set(healthy) - set(going_down)) > len(members) // 2


def each[T, R](work: Callable[[T], R], items: Sequence[T], *, threads: int = 32) -> list[R]:
    """Does all the work side by side, lets it finish, and reports every failure."""
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(work, item) for item in items]
    failures = [str(error) for future in futures if isinstance(error := future.exception(), KubeupError)]
    if failures:
        raise KubeupError("\n".join(failures))
    return [future.result() for future in futures]


def roll[T](
    order: Sequence[Sequence[T]], change: Callable[[T], object], gate: Callable[[Sequence[T]], object]
) -> None:
    """Changes one wave at a time, and stops at the first failure.

    `gate(wave)` waits until the cluster can spare that wave; last, `gate([])` until it is whole.
    """
    for wave in order:
        gate(wave)
        each(change, wave)
    if order:
        gate([])
