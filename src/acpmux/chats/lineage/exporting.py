"""Writes a chat out as a bundle or as Markdown, up to its latest event. The chat goes on meanwhile."""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from acpmux import __version__
from acpmux.agents import catalog, launch, memory
from acpmux.agents.carriers.carrier import replaced
from acpmux.chats import secrets, whereabouts
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.lineage import bundle, forking, markdown, masking
from acpmux.chats.lineage.masking import SecretFinder
from acpmux.chats.process import real_session, spare_memory
from acpmux.store.chats import Record
from acpmux.store.log import Event
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.link import LOCAL
from acpmux.wire.methods.lineage import Export, Exported

_NOT_RECORDED = (
    "Part of this chat ran under acpmux 0.1.0, outside acpmux, or before an import. acpmux cannot know which secrets"
    " the agent had then, and hides them only if the agent was given them since or would be now."
)


async def _pack_memory(host: Host, record: Record, archive: Path, search: SecretFinder) -> str | None:
    """Pack the agent's memory into `archive`, with secrets masked. Returns why that could not be done, or None."""
    if not whereabouts.of(record).is_owned or not forking.has_whole_memory(record):
        return f"{record.agent} has none of this history here."
    try:
        spec = catalog.find(host.config.last_good(), record.agent)
        how = await launch.resolve(spec, (await host.chat_environment(record)).env, record.cwd)
        await spare_memory.revive(host, record, spec, how)
        if not await memory.pack(spec, how, str(record.real_session), real_session.folder(record), archive):
            return f"{record.agent} has no `memory` in config.toml."
        await asyncio.to_thread(search.in_pieces, memory.pieces(archive))
        await asyncio.to_thread(memory.mask, spec, archive, search.masks())
    except AcpmuxError as error:
        archive.unlink(missing_ok=True)
        return error.message
    return None


def _write_markdown(file: IO[bytes], record: Record, events: Iterator[Event], masks: dict[bytes, bytes]) -> None:
    for text in markdown.document(record, (event for event in events if event.kind in markdown.KINDS)):
        file.write(replaced(text.encode(), masks))


async def export(host: Host, chat: Chat, asked: Export, file: IO[bytes]) -> Exported:
    """Write the chat to `file`, with its secrets masked."""
    record = chat.record
    last = chat.progress.last_seq
    turns = sum(1 for _ in chat.rows.prompts.turns())
    search = SecretFinder(record.secrets, await secrets.given_now(host, record))
    await asyncio.to_thread(search.in_log, chat.events(0, last))
    search.in_pieces([(record.title or "").encode(errors="replace")])
    masks = search.masks()
    record = replace(record, title=record.title and masking.masked_text(record.title, masks))
    events = masking.masked_log(chat.events(0, last), masks)
    notes = []
    has_memory = False
    if asked.format == "markdown":
        await asyncio.to_thread(_write_markdown, file, record, events, masks)
    else:
        with tempfile.TemporaryDirectory(dir=host.home.state, prefix="memory-") as folder:
            archive = Path(folder, "archive")
            if asked.memory and turns:
                why = await _pack_memory(host, record, archive, search)
                if why:
                    notes.append(f"The agent's memory is not in it, so an import goes on from a transcript. {why}")
            has_memory = archive.exists()
            manifest = bundle.Manifest(
                writer=f"acpmux {__version__}",
                exported_at=time.time(),
                session_id=record.id,
                name=record.name,
                agent=record.agent,
                cwd=record.cwd,
                title=record.title,
                model=record.shown_model,
                sandboxed=record.sandboxed,
                memory=record.memory,
                agent_session_id=record.real_session if has_memory else None,
                events=last,
            )
            await asyncio.to_thread(bundle.write, file, manifest, events, archive if has_memory else None)
    file.flush()
    if turns and not record.knows_all_secrets:
        notes.append(_NOT_RECORDED)
    return {
        "sessionId": chat.id,
        "name": record.name,
        "machine": LOCAL,
        "size": file.tell(),
        "turns": turns,
        "memory": record.memory if has_memory or not turns else "transcript",
        "notes": notes,
    }
