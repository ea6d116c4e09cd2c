"""What the person has typed for each chat, until the daemon has it as a draft or a prompt."""

from __future__ import annotations

import asyncio
import os
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui.connection import Connection
from acpmux.tui.page.draft import Draft, joined
from acpmux.tui.page.unsent_drafts import UnsentDrafts
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.page.pane import ChatPane

_SLOW_SECONDS = 0.5
_CLOSING_SECONDS = 2


class Writing:
    """Connects the composer to each chat's draft, and sends its prompts."""

    def __init__(self, pane: ChatPane, daemon: Connection, unsent: UnsentDrafts) -> None:
        self._pane = pane
        self._daemon = daemon
        self._unsent = unsent
        self._chat_id = ""
        """The chat whose text is in the composer."""
        self._drafts: dict[str, Draft] = {}
        self._sending: dict[asyncio.Task[None], tuple[str, str]] = {}
        self._unconfirmed: dict[str, dict[str, str]] = {}
        """The id of each prompt that was not acknowledged, by its chat and text, so that sending it again runs it only
        once."""

    def open(self, chat_id: str) -> None:
        self.note_typing()
        if chat_id not in self._drafts:
            self._drafts[chat_id] = Draft(self._daemon, chat_id, partial(self.hear, chat_id))
            self._drafts[chat_id].typed(self._unsent.take(chat_id))
        for each in filter(None, (self._chat_id, chat_id)):
            self._drafts[each].lose_sight()
        self._chat_id = chat_id
        self._show(chat_id)
        self._show_sending()

    def note_typing(self) -> None:
        if (draft := self._drafts.get(self._chat_id)) and self._pane.composer.text != visible(draft.text):
            draft.typed(self._pane.composer.text)
            self._forget_ids(self._chat_id)

    def _forget_ids(self, chat_id: str) -> None:
        """Forget a chat's unacknowledged prompt ids if its composer is empty.

        After that the same words are a new prompt, which the daemon would drop if it came under the old id.
        """
        if not self._drafts[chat_id].text:
            self._unconfirmed.pop(chat_id, None)

    def _show(self, chat_id: str) -> None:
        if chat_id == self._chat_id and self._pane.composer.text != visible(self._drafts[chat_id].text):
            self._pane.composer.put(self._drafts[chat_id].text)

    def hear(self, chat_id: str, stored: str) -> None:
        self.note_typing()
        if self._drafts[chat_id].reported(stored):
            self._forget_ids(chat_id)
            self._show(chat_id)

    def give_back(self, chat_id: str, text: str) -> None:
        """Put text into a chat's composer, before what is there."""
        self.note_typing()
        self._drafts[chat_id].typed(joined(text, self._drafts[chat_id].text))
        self._show(chat_id)

    def send(self, text: str, method: str) -> None:
        prompt_id = self._unconfirmed.get(self._chat_id, {}).pop(text, None) or os.urandom(8).hex()
        task = asyncio.create_task(self._send(self._chat_id, prompt_id, text, method))
        self._sending[task] = self._chat_id, text
        slow = asyncio.get_running_loop().call_later(_SLOW_SECONDS, self._show_sending)

        def forget(_: object) -> None:
            slow.cancel()
            if not task.cancelled():
                task.result()  # if this raises, the text stays in `_sending` for `set_aside`
                del self._sending[task]
                self._show_sending()

        task.add_done_callback(forget)

    def _show_sending(self) -> None:
        if self._chat_id:
            texts = (" ".join(text[:500].split()) for key, text in self._sending.values() if key == self._chat_id)
            self._pane.sending.put(Text("\n".join(f"Sending: {each}" for each in texts), "cyan"))

    async def _send(self, chat_id: str, prompt_id: str, text: str, method: str) -> None:
        try:
            sent = await self._daemon.ask(
                method, sessionId=chat_id, promptId=prompt_id, prompt=[{"type": "text", "text": text}]
            )
        except AcpmuxError as error:
            self.give_back(chat_id, text)
            self._unconfirmed.setdefault(chat_id, {})[text] = prompt_id
            self._pane.notify(visible(error.message), title="Not sent", severity="error", markup=False)
        else:
            if why := sent.get("why"):
                self._pane.notify(visible(why), markup=False)

    async def close(self) -> None:
        self.note_typing()
        self._chat_id = ""
        if self._sending:  # a quit that follows Enter at once does not take the prompt back
            for task in (await asyncio.wait(self._sending, timeout=_CLOSING_SECONDS))[1]:
                task.cancel()
        await asyncio.gather(*(draft.close() for draft in self._drafts.values()))

    def set_aside(self) -> dict[str, str]:
        """Save in files all text that is not known to have reached the daemon, and return it by chat.

        This needs neither the daemon nor the terminal, so it also works on a hangup.
        """
        left = {}
        for chat_id, draft in self._drafts.items():
            text = self._pane.composer.text if chat_id == self._chat_id else draft.text
            prompts = [prompt for key, prompt in self._sending.values() if key == chat_id]
            if prompts or (text and (text != draft.text or not draft.is_saved)):
                left[chat_id] = joined(*prompts, text)
                self._unsent.keep(chat_id, left[chat_id])
        return left
