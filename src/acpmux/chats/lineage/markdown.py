"""A chat's log as a Markdown document, a turn at a time. Replies keep their formatting, but nothing in them acts."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Iterator

from acpmux.store.chats import Record
from acpmux.store.log import Event
from acpmux.wire.events import Kind
from acpmux.wire.framing import Json, dig
from acpmux.wire.text import Reply, prompt_text, update_of, visible

KINDS: tuple[Kind, ...] = ("turn_started", "turn_ended", "tool_call_update", "note", *Reply.KINDS)

_FENCE = re.compile(r"([ \t]*)(`{3,}(?=[^`]*$)|~{3,})(.*)")
# In a table a bar ends a code span, so one with a bar counts as none.
_INLINE = re.compile(r"(\\.|(`+)(?!`)[^|]*?(?<!`)\2(?!`)|\]\(https?://)|(`+|<|!(?=\[)|(?<=\])[(:])")


def _escaped(text: str) -> str:
    return "".join(f"\\{each}" for each in text)


def inert(text: str) -> str:
    """With no HTML, image or link to anything but the web, and no code block left open."""
    lines, fence, indent = [], "", ""
    for line in visible(text).split("\n"):
        found = _FENCE.fullmatch(line)
        # At the margin, a fence is one to every reader, whatever list it stood in.
        if found and not fence:
            indent, fence = found[1], found[2]
            lines.append(line.lstrip(" \t"))
        elif found and found[2].startswith(fence) and not found[3].strip(" \t"):
            lines.append(fence)
            fence = ""
        elif fence:
            lines.append(line.removeprefix(indent))
        else:
            lines.append(_INLINE.sub(lambda each: each[1] or _escaped(each[3]), line))
    return "\n".join([*lines, fence]).strip("\n")


def _plain(text: object) -> str:
    return re.sub(r"[\\`*_\[\]<>#|~&]", lambda each: _escaped(each[0]), visible(" ".join(str(text).split())))


def _prompt(heading: str, blocks: list[Json], at: float) -> str:
    text = visible(prompt_text(blocks))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at))
    return f"{heading}, {when}\n\n{fence}text\n{text}\n{fence}"


def _paragraphs(events: Iterable[Event]) -> Iterator[str]:
    reply = Reply()
    calls: dict[str, Json] = {}
    """Those since the last text. A call's title and fate come in later updates."""
    for event in events:
        if event.kind in ("tool_call", "tool_call_update"):
            call_id = str((update := update_of(event.data)).get("toolCallId"))
            if event.kind == "tool_call":
                yield inert(reply.text)
                reply, calls[call_id] = Reply(), {}
            calls.get(call_id, {}).update({key: update[key] for key in ("title", "status") if update.get(key)})
            continue
        yield _listed(calls)
        calls = {}
        if event.kind == "agent_message_chunk":
            reply.add(event.kind, event.data)
            continue
        yield inert(reply.text)
        reply = Reply()
        if event.kind == "turn_started" and event.data.get("own"):
            yield "## The agent went on by itself"
        elif event.kind == "turn_started":
            yield _prompt(
                "## Mail" if event.data["sender"] or event.data.get("messages") else "## Prompt",
                event.data["prompt"],
                event.at,
            )
        elif event.kind == "steered":
            yield _prompt("### Steered", event.data["prompt"], event.at)
        elif event.kind == "note":
            yield f"> {_plain(event.data['message'])}"
        elif event.kind == "turn_ended" and event.data["status"] != "completed":
            why = dig(event.data, "error", "message") or ""
            yield f"> The turn ended: {_plain(event.data['status'])}. {_plain(why)}".rstrip()
    yield _listed(calls)
    yield inert(reply.text)


def _listed(calls: dict[str, Json]) -> str:
    failed = {True: " (failed)", False: ""}
    return "\n".join(
        f"- Tool: {_plain(call.get('title', 'untitled'))}{failed[call.get('status') == 'failed']}"
        for call in calls.values()
    )


def document(record: Record, events: Iterable[Event]) -> Iterator[str]:
    about = ", ".join(filter(None, [record.agent, record.shown_model]))
    yield f"# {_plain(record.title or record.name)}\n\n{_plain(f'Chat {record.name} ({about}), in {record.cwd}')}\n"
    yield from (f"\n{paragraph}\n" for paragraph in _paragraphs(events) if paragraph)
