"""The steps of a move at the machine that the chats leave."""

from __future__ import annotations

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from acpmux.agents import catalog, launch, memory, probe
from acpmux.chats import freezing, secrets
from acpmux.chats import turn_events as on
from acpmux.chats.chat import Chat, folder_gone, not_found
from acpmux.chats.host import Host
from acpmux.chats.lineage.masking import SecretFinder
from acpmux.chats.process import real_session, sleep, spare_memory
from acpmux.chats.process.sandbox_git import SandboxGit
from acpmux.chats.roster import Roster
from acpmux.folders import places
from acpmux.folders.diff import baseline
from acpmux.moves import chat_stream
from acpmux.moves.chat_stream import Parts, Sealed
from acpmux.moves.endings import MoveEnding, endings, stale
from acpmux.moves.step_context import StepContext
from acpmux.store.chats import Fingerprint, pack, portable
from acpmux.wire import framing
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.methods import moves as methods
from acpmux.wire.results import Empty

_HEARTBEAT_SECONDS = 5


def _is_busy(chat: Chat) -> bool:
    """Whether a move would have to wait for the chat, or interrupt it."""
    return chat.state.busy or bool(chat.state.requests)


def _is_frozen_by(chat: Chat, move_id: str) -> bool:
    move = chat.whereabouts.move
    return move is not None and move.move_id == move_id


def _below(root: str, path: str) -> str | None:
    """The path relative to `root`, or None if it lies outside."""
    inner = Path(os.path.realpath(path))
    return str(inner.relative_to(root)) if inner.is_relative_to(root) else None


def _works_in(root: str, chat: Chat) -> bool:
    """Whether the chat's agent works in what a move of `root` copies.

    A worktree that an agent went into may lie inside that folder, and still does not travel with it.
    """
    folder = real_session.folder(chat.record)
    if folder == chat.record.cwd:
        return bool(_below(root, folder))
    return folder == root


def busy(name: str) -> AcpmuxError:
    """The error for moving a chat that is in a turn, without saying what to do about the turn."""
    way_out = "--after-turn waits for it, and --interrupt cancels it and has the agent go on with it there."
    return AcpmuxError("transfer.busy", f"{name} is in a turn. {way_out}", retryable=True)


class _Searched(NamedTuple):
    """How far a move has searched a chat's log for its secrets, and those that it found."""

    move_id: str
    seq: int
    found: set[Fingerprint]


class Source:
    """This machine as the source of moves. Each public method is a step, and may be asked for again."""

    def __init__(self, host: Host, roster: Roster) -> None:
        self._host = host
        self._roster = roster
        self._endings = endings(host.db)
        self._offered_folders: dict[str, str] = {}
        """The folder that each chat's agent worked in when the chat was last offered."""
        self._searched: dict[str, _Searched] = {}

    def _owned(self, chat_id: str) -> Chat:
        chat = self._roster.chats.get(chat_id)
        if not chat:
            raise not_found(chat_id)
        return chat

    def _frozen_by(self, p: methods.OnChats) -> list[Chat]:
        """The chats of a step that its move has frozen, including any that have left. A late step finds none."""
        chats = filter(None, map(self._roster.replica_of, p.epochs))
        return [chat for chat in chats if _is_frozen_by(chat, p.move_id) and chat.record.epoch == p.epochs[chat.id]]

    async def offer(self, p: methods.Offer, context: StepContext) -> methods.Offered:
        """Describe a chat that is to leave, and check that its folder and its agent's memory exist."""
        chat = self._owned(p.chat_id)
        record = chat.record
        freeze = chat.whereabouts.move
        if not p.path and not os.path.isdir(record.cwd):
            gone = folder_gone(record)
            if record.epoch and not context.own_person:
                gone.message += " If that copy was deleted, `acpmux sync push` in the original folder makes it again."
            raise gone
        folder = self._offered_folders[chat.id] = real_session.folder(record)
        root = os.path.realpath(places.root_of(p.path or folder))
        spec = catalog.find(self._host.config.read(), record.agent)
        carried = not record.agent_has_memory or (record.agent_session and memory.has_carrier(spec))
        if not freeze and any(turn.status == "completed" for turn in chat.rows.prompts.turns()):
            # Packing the memory now finds out whether it is missing, before the move has interrupted anything.
            async with self._packed_memory(chat):
                pass
        others = (other for other in self._roster.chats.values() if other is not chat)
        offered: methods.Offered = {
            "name": record.name,
            "agent": record.agent,
            "epoch": record.epoch,
            "origin": record.origin,
            "policy": record.policy,
            "sandboxed": record.sandboxed,
            "root": root,
            "subfolder": _below(root, folder) or _below(root, p.path or root) or ".",
            "busy": _is_busy(chat),
            "paused": chat.state.paused,
            "memory": "native" if carried else "transcript",
            "background": sleep.would_end(chat),
            "sharing": {other.id: other.name for other in others if _works_in(root, other)},
            "settingsLeft": [
                *probe.settings_left_behind(spec, (await self._host.chat_environment(record)).env),
                *(f"the MCP server {server.get('name')}" for server in record.mcp_servers),
                *(f"the additional folder {folder}" for folder in record.additional_directories),
            ],
            "frozen": None,
        }
        if freeze:
            idle_seconds = time.time() - freeze.at
            offered["frozen"] = {
                "moveId": freeze.move_id,
                "destination": freeze.destination,
                "idleSeconds": idle_seconds,
            }
        if folder == root and folder != record.cwd:
            offered["ownFolder"] = places.root_of(record.cwd)
        return offered

    async def freeze(self, p: methods.Freeze, context: StepContext) -> methods.Stopped:
        """Let no further turn begin, wait for or interrupt those that run, end the agents, and seal the logs."""
        chats = list(map(self._owned, p.epochs))
        if self._endings.get(p.move_id) or any(chat.record.epoch != p.epochs[chat.id] for chat in chats):
            raise stale()
        for chat in chats:
            chat.check_accepts("work")
            self._check_folder(chat)
            if p.when == "refuse" and _is_busy(chat):
                raise busy(chat.name)
        for chat in chats:
            freezing.freeze(chat, p.move_id, p.destination, p.root)
            if p.when == "interrupt":
                freezing.interrupt(chat)
        await self._until_turns_end(p, chats, context)
        stopped = {chat.id: sleep.would_end(chat) for chat in chats}
        context.say("Ending the agent", 0, 0)
        for chat in chats:
            chat.apply(on.Vacated())
        await self._roster.watchers.until(
            lambda: all(chat.state.phase == "off" or not chat.whereabouts.is_frozen for chat in chats)
        )
        for chat in self._frozen_by(p):
            await SandboxGit(chat, self._host).check_in_step()
        if self._frozen_by(p) != chats:
            raise stale()
        for chat in chats:
            self._check_folder(chat)  # again, since its agent may have gone into a worktree in its last turn
        for chat in chats:
            freezing.seal(chat)
        return {"stopped": stopped}

    def _check_folder(self, chat: Chat) -> None:
        """Refuse a chat that no longer works in the folder that is being copied."""
        folder = real_session.folder(chat.record)
        if chat.record.next_cwd or self._offered_folders.get(chat.id, folder) != folder:
            message = f"{chat.name} went to another folder while the old one was copied. Move it again."
            raise AcpmuxError("folder.changed", message, retryable=True)

    async def _until_turns_end(self, p: methods.Freeze, chats: list[Chat], context: StepContext) -> None:
        """Wait for the chats' turns. Progress is reported meanwhile, so that the driver does not time out."""
        while self._frozen_by(p) == chats and (working := next((chat for chat in chats if chat.state.turn), None)):
            doing = f"Waiting for the turn of {working.name}"
            if working.state.requests:
                doing += ", which waits for you"
            context.say(doing, 0, 0)
            with suppress(TimeoutError):
                async with asyncio.timeout(_HEARTBEAT_SECONDS):
                    await self._roster.watchers.until(
                        lambda: not any(chat.state.turn and chat.whereabouts.is_frozen for chat in chats)
                    )
        if self._frozen_by(p) != chats:
            raise stale()

    async def send_chats(self, p: methods.SendChats, context: StepContext) -> Empty:
        """Stream the part of each log that the destination lacks, and for sealed chats all the rest too."""
        chats = list(map(self._owned, p.since))
        are_sealed = all(chat.whereabouts.state == "sealed" and _is_frozen_by(chat, p.move_id) for chat in chats)
        if p.sealed and not are_sealed:
            raise stale()
        async with chat_stream.parts(context.stream) as parts:
            for chat in chats:
                since = p.since[chat.id]
                last = chat.progress.last_seq
                while since < last and (page := chat.rows.log.page(since)):
                    await parts.write(chat.id, "events", chat_stream.pack_events(page))
                    since = page[-1].seq
                    context.say(f"Copying the log of {chat.name}", since, max(since, last))
                if p.sealed:
                    async with self._packed_memory(chat) as archive:
                        await self._send_rest(chat, await self._printed_secrets(p, chat, archive), parts)
                        await self._send_memory(chat, archive, parts, context)
                else:
                    # Searching now leaves little to search while the chat is frozen.
                    await self._printed_secrets(p, chat, None)
            await parts.write("", "end")
        return {}

    async def _printed_secrets(self, p: methods.SendChats, chat: Chat, archive: Path | None) -> set[Fingerprint]:
        """The fingerprints of the secrets that are in what this move carries.

        The others stay here, since a fingerprint would let the other machine try out guesses at a weak password.
        """
        earlier = self._searched.pop(chat.id, None)
        if not earlier or earlier.move_id != p.move_id:
            # In a pre-copy, the destination has the log up to `since` from an earlier stay, and so those secrets
            # too. A sealed send with no earlier search cannot tell how much of that is new, and searches it all.
            earlier = _Searched(p.move_id, 0 if p.sealed else p.since[chat.id], set())
        last = chat.progress.last_seq
        search = SecretFinder(chat.record.secrets, await secrets.given_now(self._host, chat.record))
        searched_to = chat.turn_start() or last  # a turn that runs may be in the middle of a secret
        await asyncio.to_thread(search.in_log, chat.events(earlier.seq, last))
        if archive:
            await asyncio.to_thread(search.in_pieces, memory.pieces(archive))
        found = earlier.found | search.found.keys()
        if not p.sealed:
            self._searched[chat.id] = _Searched(p.move_id, searched_to, found)
        return found

    async def _send_rest(self, chat: Chat, printed: set[Fingerprint], parts: Parts) -> None:
        """Send all of a sealed chat but its log and memory. `printed` are the secrets that appear in those two."""
        record = chat.record
        for row in chat.rows.prompts.export():
            if row.id not in chat.whereabouts.waiting_prompts:
                await parts.write(chat.id, "prompts", framing.dump(row) + b"\n")
        for line in chat.rows.mail.export():
            await parts.write(chat.id, "mail", line)
        state = self._host.home.state
        folder = real_session.folder(record)
        sent = replace(portable(record), secrets=list(printed), cwd=folder)
        name = await asyncio.to_thread(real_session.baseline_name, state, record, folder)
        start = await asyncio.to_thread(baseline.for_travel, state, name, folder)
        sealed = Sealed(sent, chat.state, chat.offer.data, chat.progress.last_seq, chat.progress.active_at, start)
        await parts.write(chat.id, "chat", pack(sealed))

    async def _send_memory(self, chat: Chat, archive: Path | None, parts: Parts, context: StepContext) -> None:
        """Send the packed memory, and note its digest, which later shows whether the copy here has changed."""
        if not archive:
            return
        context.say(f"Copying the memory of {chat.name}", 0, 0)
        with chat.change(of_move=True) as change:
            change.update(memory_left=memory.digest(archive))
        with await asyncio.to_thread(archive.open, "rb") as file:
            while piece := file.read(chat_stream.PIECE):
                await parts.write(chat.id, "memory", piece)

    @asynccontextmanager
    async def _packed_memory(self, chat: Chat) -> AsyncIterator[Path | None]:
        """The agent's memory as a temporary archive, or None when there is no memory to carry."""
        record = chat.record
        spec = catalog.find(self._host.config.read(), record.agent)
        if not (record.agent_has_memory and record.real_session and memory.has_carrier(spec)):
            yield None
            return
        how = await launch.resolve(spec, (await self._host.chat_environment(record)).env, record.cwd)
        await spare_memory.revive(self._host, record, spec, how)
        with tempfile.TemporaryDirectory(dir=self._host.home.state, prefix="memory-") as folder:
            archive = Path(folder, "archive")
            await memory.pack(spec, how, record.real_session, real_session.folder(record), archive)
            yield archive

    async def interrupt(self, p: methods.OnChats, context: StepContext) -> Empty:
        """Cancel the turns that the move's freeze is waiting for."""
        for chat in self._frozen_by(p):
            freezing.interrupt(chat)
        return {}

    async def thaw(self, p: methods.OnChats, context: StepContext) -> Empty:
        """Let the chats go on here. The ending is stored first, so that a freeze which comes late does nothing."""
        with self._host.db.transaction(synced=True):
            self._endings.put(p.move_id, MoveEnding("thawed"))
        for chat in self._frozen_by(p):
            if chat.whereabouts.is_owned:
                with chat.change(of_move=True) as change:
                    freezing.thaw(chat, change)
        return {}

    async def release(self, p: methods.Release, context: StepContext) -> methods.WaitingPrompts:
        """Give up the chats, which the destination has adopted, and list the prompts that are to follow them."""
        prompts: list[methods.WaitingPrompt] = []
        for chat in self._frozen_by(p):
            if chat.whereabouts.is_owned:
                self._roster.depart(chat, p.host)
            for prompt_id, sender, content in freezing.waiting_prompts(chat):
                prompts.append({"chatId": chat.id, "promptId": prompt_id, "sender": sender, "prompt": content})
        return {"prompts": prompts}

    async def delivered(self, p: methods.OnChats, context: StepContext) -> Empty:
        """Forget the prompts that `release` listed, since they have reached their chats."""
        for chat in self._frozen_by(p):
            freezing.forget_waiting(chat)
        return {}
