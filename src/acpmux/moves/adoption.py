"""Turning a staged chat into one that this machine owns, and a chat whose destination is gone into a new one."""

from __future__ import annotations

import os
import time
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from acpmux.agents.offer import AgentCapabilities
from acpmux.chats import freezing, labels, turn, whereabouts
from acpmux.chats import turn_events as on
from acpmux.chats.change import Change
from acpmux.chats.chat import Chat
from acpmux.chats.process import real_session
from acpmux.chats.prompts import prefaces, queue
from acpmux.chats.roster import Roster
from acpmux.folders.diff import baseline
from acpmux.moves import chat_stream, homecoming
from acpmux.moves.chat_stream import Sealed
from acpmux.moves.terminal_turns import KeptMemory
from acpmux.store.chats import ChatProgress, ChatRows, Record, localized, pack
from acpmux.store.kept_sessions import kept_sessions
from acpmux.store.mail import MailboxLine
from acpmux.store.prompts import WholePrompt
from acpmux.store.rules import RuleBook
from acpmux.store.variables import VariableFiles
from acpmux.wire import framing
from acpmux.wire.results import Memory, Policy
from acpmux.wire.text import prompt_text

T = TypeVar("T")


@dataclass
class Adoption:
    """All that adopting one chat will store. It is prepared first, so that a move's chats are stored together."""

    rows: ChatRows
    prompts: list[WholePrompt]
    mail: list[MailboxLine]
    change: Change

    def write(self) -> None:
        """Store the chat. The caller has begun a transaction."""
        self.rows.prompts.replace_all(self.prompts)
        self.rows.mail.restore(self.mail)
        self.change.write(everything=True)


def _read(file: Path, kind: type[T]) -> T:
    """The lines of JSON in a staged file, as a list of the type `kind`. A missing file has none."""
    try:
        lines = file.read_bytes().splitlines() if file.exists() else []
        return msgspec.convert(list(map(framing.load, lines)), kind)
    except (ValueError, RecursionError) as error:
        raise chat_stream.unreadable(error) from None


def _prompts(file: Path, state: turn.State) -> list[WholePrompt]:
    """The chat's staged prompts, which must agree with the queue in its state."""
    rows = _read(file, list[WholePrompt])
    waiting = [row.id for row in rows if row.status == "queued" and row.content]
    has_repeats = len({row.id for row in rows}) < len(rows)
    if has_repeats or sorted(waiting) != sorted(queued.prompt_id for queued in state.queue):
        raise chat_stream.unreadable("its queue and its prompts differ")
    return rows


def _apply_terms(change: Change, terms: homecoming.Terms) -> None:
    """Narrow the chat's policy and mode.

    This is part of the change that adopts it, so that no queued prompt runs under what was allowed elsewhere.
    """
    if not terms.warning:
        return
    settings = dict(change.record.settings)
    if settings.get("mode") != terms.mode:
        del settings["mode"]
        change.update(shown_mode=None)
    if terms.mode and change.offer:
        settings["mode"] = terms.mode
        change.offer = change.offer.choosing("mode", terms.mode)
    change.update(policy=terms.policy, settings=settings)
    change.note("policy.narrowed", terms.warning)


def prepare(
    roster: Roster,
    kept: Chat,
    sealed: Sealed,
    prompts: Path,
    cwd: str,
    memory: Memory,
    machine_name: str,
    worktree: tuple[str, str] | None,
    merged: list[str],
    terms: homecoming.Terms,
    set_aside: KeptMemory | None,
) -> Adoption:
    """Work out the chat as it will be on this machine, without changing the store.

    `kept` is what this machine has of the chat: its log, and its record from when it left. `sealed` and the file
    `prompts` came from the source, and the chat's mail is in a file beside that one. `merged` says how commits were
    joined, and `set_aside` is memory of this machine's that the move has replaced.
    """
    came = sealed.record
    before = kept.record
    roster.check_free(came.name, arriving=came.id)
    labels.check_tags(came.tags)
    if kept.rows.log.last_seq() != sealed.last_seq:
        raise chat_stream.unreadable("its log is not whole")
    record = replace(
        whereabouts.step(localized(came, before), whereabouts.Adopted(came.epoch)),
        cwd=cwd,
        project=before.project if cwd == before.cwd else None,
        worktree=worktree or before.worktree,
        sandboxed=came.sandboxed or before.sandboxed,
        began_here=homecoming.began_here(before),
        secrets=list(dict.fromkeys([*before.secrets, *came.secrets])),
    )
    # A chat that comes back to the worktree that its agent had gone into has its old folder and baseline again.
    reenters = cwd != before.cwd and cwd == real_session.folder(before)
    if reenters:
        record = replace(record, cwd=before.cwd, entered=cwd)
    left = sealed.state
    failure = None if left.setup_failed else left.failure  # that was the set-up of the folder that it leaves
    state = turn.State(queue=left.queue, failure=failure, closed=left.closed, frozen=True, background=left.returning)
    rows = _prompts(prompts, state)
    mail = _read(prompts.with_suffix(".mail"), list[MailboxLine])
    change = Change(kept.rows, record, state, ChatProgress(pack(state), sealed.last_seq, time.time()), synced=True)
    change.know(line.entry for line in mail if line.entry and line.entry.state == "queued")
    change.offer = AgentCapabilities(sealed.offer)
    if sealed.baseline and not reenters:
        baseline.put(roster.state, kept.id, sealed.baseline)
    where = f"{cwd} on {machine_name}"
    change.log("moved", {"host": machine_name, "cwd": cwd, "epoch": record.epoch, "memory": memory})
    joined = "".join(f" {sentence}" for sentence in merged)
    moved = f"The chat moved to {where}. The files in {came.cwd} are no longer the chat's.{joined}"
    change.note("chat.moved", moved)
    _apply_terms(change, terms)
    if set_aside:
        change.note("memory.kept", set_aside.warning)
    if set_aside and set_aside.session:
        change.writes.append(partial(kept_sessions(kept.db.connection).put, set_aside.session.id, set_aside.session))
    if came.agent_has_memory:
        notice = prefaces.MOVED.format(new=where, old=came.cwd, more=joined)
        change.update(notice=notice)
    if memory == "transcript":
        change.update(agent_session=None, memory="transcript")
    # Prompts that were to follow the chat when it left here may never have reached it.
    for prompt_id, sender, content in freezing.waiting_prompts(kept):
        if all(row.id != prompt_id for row in rows):
            change.accept(prompt_id, sender, content)
    change.apply(on.Thawed())
    change.log_status()
    return Adoption(kept.rows, rows, mail, change)


def start_anew(roster: Roster, chat: Chat, policy: Policy) -> tuple[Chat, list[str]]:
    """Give a chat's history and children to a new id, since the old id may live on at another machine.

    Returns the new chat, and the text of the prompts and mail that it does not run, since the old one may have.
    """
    waiting = queue.waiting_ids(chat)
    unread = {entry.letter.id: entry.letter for entry in chat.rows.mail.unread()}
    dropped = [prompt_text(chat.rows.prompts.waiting(key).content) for key in waiting if key not in unread]
    dropped += [f"[mail from {mail.sender_name}] {mail.body}" for mail in unread.values() if mail.kind == "message"]
    name = chat.name if roster.is_free(chat.name, chat) else roster.free_name(chat.name, ())
    settings = {key: value for key, value in chat.record.settings.items() if key != "mode"}
    record: Record = replace(chat.record, id=str(uuid.uuid4()), name=name, policy=policy, settings=settings)
    record = replace(whereabouts.step(record, whereabouts.StartedAnew()), creation_key=None, always_allowed=[])
    change = Change(chat.rows, record, turn.State(), chat.progress, synced=True)
    for prompt_id in waiting:
        change.mark_removed(prompt_id)
    change.update(holds={})
    change.writes.append(partial(chat.rows.mail.close, "abandoned"))  # its mail is addressed to the old id
    change.note("move.abandoned", f"The move of {chat.id} was abandoned. This is a new chat, with its history so far.")
    change.log_status()
    children = {child: child.begin(of_move=True) for child in roster.chats.values() if child.parent == chat.id}
    for child, relinked in children.items():
        if child.record.started_by:
            relinked.update(started_by=record.id)
        else:
            relinked.update(spawned_by=record.id)
    rules = RuleBook(chat.db)
    rules.put([replace(rule, id=os.urandom(4).hex(), chat=record.id) for rule in rules.own() if rule.chat == chat.id])
    files = VariableFiles(roster.state)
    files.copy(chat.id, record.id)
    with chat.db.transaction(synced=True):
        chat.rows.log.truncate(chat.progress.last_seq)
        chat.rows.set_id(record.id)
        change.write(everything=True)
        for relinked in children.values():
            relinked.write()
    roster.forget(chat)
    files.forget(chat.id)
    fresh = roster.arrive(chat.rows)
    for child, relinked in children.items():
        child.take(relinked)
    return fresh, dropped
