"""Tells the person, once, of each event that needs them.

A chat's own machine raises an alert: it runs the configured command, and notes that in the chat's mark, which moves
with the chat. The alert is shown on that machine's desktop, and on the desktop of each machine that dials it.
"""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from acpmux.chats.attention import marking, needs
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.daemon.background import alert_programs
from acpmux.daemon.changes import ChatChanges
from acpmux.daemon.tasks import Tasks
from acpmux.machines import directory
from acpmux.machines.directory import AnyChat, Directory
from acpmux.moves.mover import Mover
from acpmux.store.config import AlertsConfig
from acpmux.store.record_table import RecordTable
from acpmux.wire import link
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Alert
from acpmux.wire.text import visible

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 0.2
_MOST_AT_ONCE = 3
_HEADLINES = {
    "waiting": "waits for you",
    "failed": "failed",
    "move": "is not where you sent it",
    "held": "has mail held",
    "finished": "finished",
}


class Told(Struct, frozen=True):
    """What this machine has already told the person about one chat."""

    chat_id: str
    shown: dict[str, int] = {}
    """For each reason for an alert, the number of the last event that was shown on the desktop."""
    move_id: str | None = None
    """The last stopped move that was alerted. Only the machine that drove a move knows that it stopped."""


def _headline(chat: AnyChat, alert: Alert) -> str:
    return f"{link.address(directory.machine_of(chat), chat.name)} {_HEADLINES[alert['why']]}"


def _body(alert: Alert) -> str:
    return visible(marking.brief(alert["message"]))


class Alerter:
    """Looks at the chats that have changed, a moment after each change, and raises and shows their alerts."""

    def __init__(self, host: Host, chats: Directory, mover: Mover, changes: ChatChanges, tasks: Tasks) -> None:
        self._host = host
        self._directory = chats
        self._mover = mover
        self._tasks = tasks
        self._table = RecordTable(self._host.db.connection, "alerts", Told)
        self._told = {told.chat_id: told for told in self._table.all()}
        self._stalled: set[str] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._changes = changes.track(chat.id for chat in chats)

    def sweep_soon(self) -> None:
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._timer = None
        news: list[tuple[AnyChat, Alert]] = []
        for chat in filter(None, map(self._directory.get, sorted(self._changes.take()))):
            try:
                for alert in self._raise(chat):
                    news.append((chat, alert))
                    self._tasks.start(self._run_command(chat, alert))
                news += [(chat, alert) for alert in self._raised_elsewhere(chat)]
            except AcpmuxError:  # the disk is full, and the next change tries again
                self._changes.add(chat.id)
        if news:
            self._tasks.start(self._show(news))

    def _config(self) -> AlertsConfig:
        return self._host.config.last_good().alerts

    def _raise(self, chat: AnyChat) -> Iterator[Alert]:
        """The new alerts that are this machine's to raise: those of its own chat, and of a move that it drove."""
        if isinstance(chat, Chat):
            yield from self._stall(chat)
            yield from self._due(chat)
        told = self._told_of(chat)
        move = self._mover.stopped(chat.id)
        if not move or move.id == told.move_id:
            return
        if stop := self._mover.unheard_stop(chat.id):
            self._keep(replace(told, move_id=move.id))
            yield {"why": "move", "seq": 0, "message": stop.message}

    def _due(self, chat: Chat) -> Iterator[Alert]:
        """The alerts of a chat's marks that have lasted for the configured delay. Each is marked as sent."""
        if not chat.whereabouts.accepts("change"):  # its alerts are sent by the machine where it goes on
            return
        for alert in needs.alerts(chat, "due"):
            mark = chat.record.marks[alert["why"]]
            if 0 <= time.time() - mark.since < self._config().delay_seconds:
                self._changes.add(chat.id)
                self.sweep_soon()
                continue
            # If the chat moves, its new machine reports this alert, which must not be shown a second time.
            self._note_shown(chat, alert)
            with chat.change() as change:
                marking.put(change, alert["why"], replace(mark, alert="sent"))
            yield alert

    def _stall(self, chat: Chat) -> Iterator[Alert]:
        """The alert for a chat whose work cannot be stored. On a full disk it can be remembered only in memory."""
        if not chat.error or chat.error is chat.state.failure:
            self._stalled.discard(chat.id)
        elif chat.id not in self._stalled:
            self._stalled.add(chat.id)
            yield {"why": "failed", "seq": chat.progress.last_seq, "message": chat.error["message"]}

    def _raised_elsewhere(self, chat: AnyChat) -> Iterator[Alert]:
        """The alerts that another machine has raised for its chat, and that this desktop has not shown."""
        if not isinstance(chat, Chat) and chat.machine.link:  # with no link, the report may be stale
            for alert in chat.report.get("alerts", ()):
                if alert["seq"] > self._told_of(chat).shown.get(alert["why"], 0):
                    self._note_shown(chat, alert)
                    yield alert

    def _told_of(self, chat: AnyChat) -> Told:
        return self._told.get(chat.id) or Told(chat.id)

    def _note_shown(self, chat: AnyChat, alert: Alert) -> None:
        told = self._told_of(chat)
        self._keep(replace(told, shown=told.shown | {alert["why"]: alert["seq"]}))

    def _keep(self, told: Told) -> None:
        with self._host.db.transaction(synced=False):
            self._table.put(told.chat_id, told)
        self._told[told.chat_id] = told

    async def _show(self, news: list[tuple[AnyChat, Alert]]) -> None:
        config = self._config()
        env = await self._host.environment.get()
        if not config.desktop:
            return
        notices = [(_headline(chat, alert), _body(alert)) for chat, alert in news]
        if len(notices) > _MOST_AT_ONCE:
            headlines = ", ".join(headline for headline, _ in notices)
            notices = [(f"{len(notices)} alerts from your chats", marking.brief(headlines))]
        for title, body in notices:
            command = alert_programs.desktop_command(title, body, env["PATH"])
            if not command:
                continue
            problem = await alert_programs.run(command, env, "", config.timeout_seconds)
            if problem:
                log.warning("A desktop notification failed: %s", visible(problem))

    async def _run_command(self, chat: AnyChat, alert: Alert) -> None:
        config = self._config()
        problem = None
        if not config.command:
            try:
                self._host.config.read()
            except AcpmuxError as error:  # the config may name a command in the part that cannot be read
                problem = f"none could be read. {error.message}"
                log.warning("No alert command ran for %s: %s", chat.name, visible(error.message))
        else:
            text = ": ".join(filter(None, [_headline(chat, alert), _body(alert)]))
            facts = {"TEXT": text, "WHY": alert["why"], "CHAT": chat.name, "SESSION_ID": chat.id}
            facts["HOST"] = socket.gethostname()
            env = await self._host.environment.get() | {f"ACPMUX_ALERT_{key}": value for key, value in facts.items()}
            if problem := await alert_programs.run(config.command, env, text, config.timeout_seconds):
                log.warning("The alert command for %s failed: %s", chat.name, visible(problem))
        if isinstance(chat, Chat) and (problem or chat.record.alert_error):
            with suppress(AcpmuxError), chat.change(synced=False) as change:
                change.update(alert_error=problem)
                if problem:
                    change.note("alert.failed", f"The alert command failed: {problem}")
