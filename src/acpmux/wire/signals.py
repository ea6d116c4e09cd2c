"""A way for an object to announce that something has happened, without knowing who cares."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, ParamSpec

P = ParamSpec("P")


class Signal(Generic[P]):
    """One kind of announcement. Its listeners are called at once, in the order in which they were connected.

    daemon/wiring.py lists the listeners that last as long as the daemon.
    """

    def __init__(self) -> None:
        # A dict keeps its order, and removes a listener quickly even among those of a thousand connections.
        self._listeners: dict[Callable[P, object], None] = {}

    def connect(self, listener: Callable[P, object]) -> None:
        self._listeners[listener] = None

    def disconnect(self, listener: Callable[P, object]) -> None:
        """Remove a listener. It is no error if it is not connected."""
        self._listeners.pop(listener, None)

    def emit(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in list(self._listeners):  # a copy, because a listener may connect or disconnect another
            listener(*args, **kwargs)
