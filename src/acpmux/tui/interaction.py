"""How a flow deals with the person. A flow is a coroutine that may open several dialogs and call the daemon."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from textual.app import App

from acpmux.tui.chats import Chats
from acpmux.tui.connection import Connection
from acpmux.tui.dialogs import Dialog, MenuChoice, Pick
from acpmux.tui.typeahead import Typeahead
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

T = TypeVar("T")


class Closed(Exception):
    """The person closed a dialog, which ends the flow that opened it."""


class Interaction:
    """Runs flows in the background, and lets them ask the person, tell them, and show what takes long."""

    def __init__(self, app: App[None], keys: Typeahead, show_doing: Callable[[], None]) -> None:
        """`show_doing` is called whenever `doing` changes."""
        self._app = app
        self._keys = keys
        self._show_doing = show_doing
        self._latest_flow: object = None
        self.doing: list[str] = []
        """A line for each slow call that is under way, oldest first."""

    def start(self, flow: Coroutine[Any, Any, object]) -> None:
        """Run a flow in the background. A refusal by the daemon is shown, and ends only that flow."""

        async def guarded() -> None:
            # A flow may start another, as an entry of the palette does. The keys then belong to the later one.
            try:
                with suppress(Closed):
                    await flow
            except AcpmuxError as error:
                self.tell(error.message, failed=True)
                if self._latest_flow is flow:
                    self._keys.keep_only_text()
            finally:
                if self._latest_flow is flow:
                    self._keys.resume()

        self._latest_flow = flow
        self._keys.pause()
        self._app.run_worker(guarded())

    async def ask(self, dialog: Dialog[T]) -> T:
        """Open a dialog, and return its result. Raises Closed if it has none."""
        dialog.before_result = self._keys.pause  # the next keys may be for the flow's next dialog
        dialog.call_after_refresh(self._keys.resume)
        result = await self._app.push_screen_wait(dialog)
        if result is None:
            raise Closed
        return result

    async def pick(self, title: str, options: Sequence[tuple[MenuChoice, T]], cursor: int = 0, note: str = "") -> T:
        """Show a menu, and return the value that goes with the chosen entry."""
        chosen = await self.ask(Pick(title, [entry for entry, _ in options], cursor, note))
        return options[chosen][1]

    def tell(self, message: str, *, failed: bool = False, seconds: float = 3) -> None:
        """Show a message in a corner for a while."""
        if failed:
            self._app.notify(visible(message), severity="error", timeout=10, markup=False)
        else:
            self._app.notify(visible(message), timeout=seconds, markup=False)

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        """Name a slow call in the footer while it lasts. The keys work meanwhile, except inside `wait_for`."""
        self.doing.append(visible(what))
        self._show_doing()
        self._keys.resume()
        try:
            yield
        finally:
            self.doing.remove(visible(what))
            if self._app.is_running:
                self._show_doing()

    async def wait_for(self, what: str, call: Coroutine[Any, Any, T]) -> T:
        """Wait for a call that leads to a chat or a dialog, and keep what is typed meanwhile for that.

        Raises Closed if the person gives up.
        """
        task = asyncio.create_task(call)
        try:
            with self._keys.paused_for(task), self.working(f"{what} (Esc goes back)"):
                await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise Closed
        return task.result()

    def stepping_aside(self) -> AbstractContextManager[None]:
        """Give the terminal to another program."""
        return self._app.suspend()


@dataclass(frozen=True)
class FlowContext:
    """What a flow can use of the app. One that works on the open chat's page is given that page too."""

    ui: Interaction
    daemon: Connection
    chats: Chats
    open_chat: Callable[[str], None]
