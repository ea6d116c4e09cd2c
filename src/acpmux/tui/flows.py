"""The flows that take the person more than one key: the daemon's actions, a search, and editing the queue."""

from __future__ import annotations

import itertools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui import lines
from acpmux.tui.chats import address_of
from acpmux.tui.dialogs import MenuChoice, Read, Write
from acpmux.tui.interaction import Closed
from acpmux.tui.lines import Passage
from acpmux.tui.page import drawing
from acpmux.tui.page.window import decoded
from acpmux.tui.sidebar import standing
from acpmux.wire.framing import Json
from acpmux.wire.link import address
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.interaction import FlowContext
    from acpmux.tui.page.pane import ChatPane
    from acpmux.wire.display.actions import Action
    from acpmux.wire.methods.attention import Found
    from acpmux.wire.methods.diff import Diff
    from acpmux.wire.methods.gc import Restored
    from acpmux.wire.methods.projects import ProjectFile

_HITS = 100
_ASIDE_SECONDS = 20
_HAS_ATTACHMENT = "That prompt has an attachment, which editing would lose. Remove it and send it anew."
_MAY_HAVE_ATTACHMENT = (
    "The acpmux on that chat's machine is too old to say if editing would lose an attachment. "
    "Run `acpmux machine update` for it, or remove the prompt and send it anew."
)


def _changes(diff: Diff) -> Iterator[Passage]:
    """A chat's diff as text to read: its notes, its commits, and each file's patch."""
    yield from ((note, "yellow") for note in diff["notes"])
    yield from ((f"commit {commit['id'][:8]} {commit['subject']}", "dim") for commit in diff["commits"])
    for file in diff["files"]:
        name = f"{file['oldPath']} → {file['path']}" if file["oldPath"] else file["path"]
        counts = "" if file["added"] is None else f" +{file['added']} -{file['removed']}"
        yield f"{name} ({file['status']}{counts})", "bold underline"
        if file["omitted"]:
            yield f"Not shown: {file['omitted']}".replace("_", " "), "dim"
        else:
            yield from lines.diff((file["patch"] or "").removesuffix("\n"))
        yield "", ""
    if diff["moreFiles"]:
        yield f"… and {diff['moreFiles']} more files", "dim"
    elif not diff["files"]:
        yield "No file has changed since the chat began.", ""


def _shell(context: FlowContext, chat_id: str) -> None:
    """Give the terminal to `acpmux shell` until that ends."""
    with context.ui.stepping_aside():
        print(f"A shell in the folder of {context.chats.name(chat_id)}. `exit` goes back to acpmux.", flush=True)
        began = time.monotonic()
        status = subprocess.run([sys.executable, "-P", "-m", "acpmux", "shell", chat_id]).returncode
    if status and time.monotonic() - began < 2:
        context.ui.tell(
            f"The shell ended at once. `acpmux shell {context.chats.name(chat_id)}` shows why.", failed=True
        )


async def _parameters(context: FlowContext, title: str, action: Action) -> Json:
    """An action's parameters, with those that it asks the person for."""
    params = dict(action["params"])
    for asked in action["asks"]:
        if asked["choices"]:
            options = []
            for choice in asked["choices"]:
                tick = " ✓" if choice["current"] else ""
                options.append((MenuChoice(choice["label"]["text"] + tick, choice["detail"]), choice["params"]))
            current = next((index for index, choice in enumerate(asked["choices"]) if choice["current"]), 0)
            params |= await context.ui.pick(title, options, current, asked["label"]["text"])
        elif asked["param"]:
            text = (await context.ui.ask(Write(title, asked["initial"], asked["label"]["text"]))).strip()
            param, _, inner = asked["param"].partition(".")
            params[param] = {inner: text} if inner else text
    return params


async def _offer_trust(context: FlowContext, chat_id: str, file: ProjectFile) -> None:
    """Show a project's file, and trust that text if the person then agrees."""
    if file["problem"] or file["text"] is None:
        context.ui.tell(file["problem"] or f"There is no file at {file['path']} any more.", failed=True)
        return
    with suppress(Closed):  # closing the text leads on to the question
        await context.ui.ask(Read(file["path"], [(file["text"], "")]))
    ways = [(MenuChoice("No, leave it"), False), (MenuChoice("Trust it"), True)]
    if await context.ui.pick(
        "Trust this file?", ways, note="Its commands will run as you, and its rules answer for you."
    ):
        await context.daemon.ask("trust", chat=chat_id, text=file["text"])


async def run_action(context: FlowContext, chat_id: str, action: Action) -> None:
    """Run an action that the daemon offered: ask what it needs, confirm it, call its method and show the result."""
    title = f"{action['label']['text']}: {context.chats.name(chat_id)}"
    params = await _parameters(context, title, action)
    if action["confirm"]:
        ways = [(MenuChoice("No, leave it"), False), (MenuChoice(action["label"]["text"]), True)]
        if not await context.ui.pick(title, ways, note=action["confirm"]["text"]):
            return
    if action["id"] == "shell":
        _shell(context, chat_id)
        return
    call = context.daemon.request(action["method"], params)
    if action["id"] == "diff":
        diff = await context.ui.wait_for(title, call)
        await context.ui.ask(Read(f"Changes in {diff['root']}", _changes(diff)))
    elif action["id"] == "restore":
        restored: Restored = await context.ui.wait_for(title, call)
        places = [(f"{each['name']} → {each['ref'] or each['path']}", "") for each in restored["restored"]]
        await context.ui.ask(Read(f"Restored to {restored['path']}", places))
    elif action["id"] == "trust":
        await _offer_trust(context, chat_id, await context.ui.wait_for(title, call))
    elif action["id"] in ("fork", "fork_worktree"):
        context.open_chat((await context.ui.wait_for(title, call))["sessionId"])
    else:
        with context.ui.working(title):
            result = await call
        for key in (*action.get("shows", ()), "advice"):
            if result.get(key):
                context.ui.tell(str(result[key]), seconds=_ASIDE_SECONDS)


async def _whole(context: FlowContext, chat_id: str, row_id: int) -> list[Passage]:
    answer = await context.daemon.ask("row", sessionId=chat_id, id=row_id)
    return [passage for row in decoded([answer["row"]]) for passage in drawing.whole(row)]


async def view(context: FlowContext, chat_id: str, row_id: int) -> None:
    """Show all of a row in a window of its own."""
    await context.ui.ask(Read(context.chats.name(chat_id), await _whole(context, chat_id, row_id)))


async def copy(context: FlowContext, chat_id: str, row_id: int, to_clipboard: Callable[[str], None]) -> None:
    """Copy all of a row."""
    to_clipboard("\n".join(text for text, _ in await _whole(context, chat_id, row_id)))


async def search(context: FlowContext, pane: ChatPane) -> None:
    """Ask for words until some chat has them, and then open the hit that the person picks."""
    words = ""
    note = "In the prompts, replies and mail of every chat"
    while True:
        words = await context.ui.ask(Write("Search", words, note))
        found: Found = await context.ui.wait_for("Searching", context.daemon.ask("search", words=words, limit=_HITS))
        note = "\n".join(outage["error"]["message"] for outage in found["unreachable"])
        if found["hits"]:
            break
        note = f"Nothing has all of those words.\n{note}".strip()
    options = []
    for hit in found["hits"]:
        # Every second piece of a snippet is a word that was searched for.
        pieces = zip(map(visible, hit["snippet"]), itertools.cycle(["", "bold yellow"]))
        name = visible(address(hit["machine"], hit["name"]))
        options.append((MenuChoice(Text.assemble((f"{name}  ", "cyan"), *pieces)), hit))
    hit = await context.ui.pick(f"Search: {words}", options, note=note)
    context.open_chat(hit["sessionId"])
    await pane.go_to(hit["seq"])


async def edit_queue(context: FlowContext, pane: ChatPane) -> None:
    """Let the person move a queued prompt to the front, take it back into the composer, or remove it."""
    chat_id = pane.chat_id
    waiting = pane.page["queue"] if pane.page else []
    listed = [(MenuChoice(visible(" ".join(queued["prompt"].split()))), queued["promptId"]) for queued in waiting]
    which = {"sessionId": chat_id, "promptId": await context.ui.pick("Queued prompts", listed)}
    ways = [
        (MenuChoice("Run it next"), "first"),
        (MenuChoice("Take it back to edit"), "edit"),
        (MenuChoice("Remove it"), "remove"),
    ]
    way = await context.ui.pick("Queued prompt", ways)
    if way == "first":
        await context.daemon.ask("queue_move", **which, position=1)
        return
    # The page has only the start of a long prompt.
    queue = (await context.daemon.ask("queue", sessionId=chat_id))["queue"]
    uncut = next((queued for queued in queue if queued["promptId"] == which["promptId"]), None)
    if way == "edit" and uncut and uncut.get("hasAttachment", True):
        context.ui.tell(_HAS_ATTACHMENT if "hasAttachment" in uncut else _MAY_HAVE_ATTACHMENT, failed=True)
        return
    await context.daemon.call("_acpmux/queue_remove", which)
    if way == "edit" and uncut:
        pane.writing.give_back(chat_id, uncut["prompt"])


async def subagents(context: FlowContext, chat_id: str) -> None:
    """Offer the chats below this one, and open the one that is picked."""
    options = []
    for child in context.chats.descendants(chat_id):
        label = MenuChoice(address_of(child), f"{standing(child)[2]}  {child['title'] or ''}")
        options.append((label, child["sessionId"]))
    context.open_chat(await context.ui.pick("Subagents", options))
