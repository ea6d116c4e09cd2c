"""Keeps each chat's summary true to whether its project's file is trusted."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.projects import chat_setup, trust
from acpmux.chats.roster import Roster


class ProjectWatch:
    """Reads a chat's project file when the chat's status or folder changes, and when the person's trust does.

    This only informs the person. What takes effect is decided anew at each use, by `chats/projects/trust.py`.
    """

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self._seen: WeakKeyDictionary[Chat, tuple[str, str]] = WeakKeyDictionary()

    def _untrusted_file(self, chat: Chat) -> str | None:
        file = trust.standing(self._host, chat.record.cwd, chat.record)
        return file.path if file.awaits_trust else None

    def on_change(self, chat: Chat) -> None:
        now = (chat.status, chat.record.cwd)
        if self._seen.get(chat) != now:
            self._seen[chat] = now
            chat.untrusted_file = self._untrusted_file(chat) if chat.whereabouts.is_owned else None

    def look_again(self) -> None:
        """Read every chat's file, and start the set-ups that only waited for trust, unless that would end some work."""
        found: dict[tuple[object, ...], str | None] = {}
        for chat in list(self._roster.chats.values()):
            record = chat.record
            alike = (record.cwd, record.project, *self._host.rules.dialers_of(record))
            if alike not in found:
                found[alike] = self._untrusted_file(chat)
            became_trusted = chat.untrusted_file and not found[alike]
            if chat.untrusted_file != found[alike]:
                chat.untrusted_file = found[alike]
                chat.watchers.notify()
            is_at_rest = chat.status == "idle" and not chat.state.background
            if is_at_rest or (became_trusted and chat.status == "asleep"):
                chat_setup.flag_if_due(self._host, chat)
