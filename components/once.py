"""Attributes that are worked out on first use."""

from collections.abc import Callable
from functools import cached_property  # noqa: TID251
from threading import RLock
from typing import Any, Self, overload, override


class once[T](cached_property[T]):
    """A `cached_property` that threads cannot run twice: that would make a second key, tunnel or request."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(func)
        self._lock = RLock()

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    @override
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Any:
        with self._lock:
            return super().__get__(instance, owner)
