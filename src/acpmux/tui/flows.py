"""What takes the person more than one key: the daemon's actions, a search, the queue."""

from __future__ import annotations

import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from rich.text import Text

from acpmux.tui import lines
from acpmux.tui.chats import address_of
from acpmux.tui.dialogs import MenuChoice, Pick, Read, Write
from acpmux.tui.lines import Passage
from acpmux.tui.page import drawing
from acpmux.tui.page.window import decoded
from acpmux.tui.sidebar import standing
from acpmux.wire.link import address
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.tui.app import Tui
    from acpmux.wire.actions import Action
    from acpmux.wire.methods.attention import Found
    from acpmux.wire.methods.diff import Diff
    from acpmux.wire.methods.gc import Restored

T = TypeVar("T")

_HITS = 100
_ASIDE_SECONDS = 20
_ATTACHMENT = re.compile(r"^\[(image|audio|resource|resource_link)(: .*)?\]$", re.MULTILINE)


async def pick(app: Tui, title: str, options: Sequence[tuple[MenuChoice, T]], cursor: int = 0, note: str = "") -> T:
    return options[await app.ask(Pick(title, [option for option, _ in options], cursor, note))][1]


def _changes(diff: Diff) -> Iterator[Passage]:
    yield from ((note, "yellow") for note in diff["notes"])
    yield from ((f"commit {each['id'][:8]} {each['subject']}", "dim") for each in diff["commits"])
    for file in diff["files"]:
        name = f"{file['oldPath']} → {file['path']}" if file["oldPath"] else file["path"]
        counts = "" if file["added"] is None else f" +{file['added']} -{file['removed']}"
        yield f"{name} ({file['status']}{counts})", "bold underline"
        omitted = f"Not shown: {file['omitted']}".replace("_", " ")
        yield from [(omitted, "dim")] if file["omitted"] else lines.diff((file["patch"] or "").removesuffix("\n"))
        yield "", ""
    if diff["moreFiles"]:
        yield f"… and {diff['moreFiles']} more files", "dim"
    elif not diff["files"]:
        yield "No file has changed since the chat began.", ""


def _shell(app: Tui, chat_id: str) -> None:
    """`acpmux shell` has the terminal until it ends."""
    with app.suspend():
        print(f"A shell in the folder of {app.chats.name(chat_id)}. `exit` goes back to acpmux.", flush=True)
        began = time.monotonic()
        status = subprocess.run([sys.executable, "-P", "-m", "acpmux", "shell", chat_id]).returncode
    if status and time.monotonic() - began < 2:
        app.tell(f"The shell ended at once. `acpmux shell {app.chats.name(chat_id)}` shows why.", failed=True)


async def run_action(app: Tui, chat_id: str, action: Action) -> None:
    params, title = dict(action["params"]), f"{action['label']['text']}: {app.chats.name(chat_id)}"
    for asked in action["asks"]:
        if choices := asked["choices"]:
            options = [
                (MenuChoice(c["label"]["text"] + " ✓" * c["current"], c["detail"]), c["params"]) for c in choices
            ]
            current = next((number for number, choice in enumerate(choices) if choice["current"]), 0)
            params |= await pick(app, title, options, current, asked["label"]["text"])
        elif asked["param"]:
            text = (await app.ask(Write(title, asked["initial"], asked["label"]["text"]))).strip()
            param, _, inner = asked["param"].partition(".")
            params[param] = {inner: text} if inner else text
    if warning := action["confirm"]:
        ways = [(MenuChoice("No, leave it"), False), (MenuChoice(action["label"]["text"]), True)]
        if not await pick(app, title, ways, note=warning["text"]):
            return
    if action["id"] == "shell":
        _shell(app, chat_id)
        return
    call = app.daemon.call(action["method"], params)
    if action["id"] == "diff":
        diff = await app.wait_for(title, call)
        await app.ask(Read(f"Changes in {diff['root']}", _changes(diff)))
    elif action["id"] == "restore":
        restored: Restored = await app.wait_for(title, call)
        places = [(f"{each['name']} → {each['ref'] or each['path']}", "") for each in restored["restored"]]
        await app.ask(Read(f"Restored to {restored['path']}", places))
    elif action["id"] == "fork":
        app.action_open((await app.wait_for(title, call))["sessionId"])
    else:
        with app.working(title):
            result = await call
        for aside in filter(None, [result.get("worktreeKept"), result.get("advice")]):
            app.tell(aside, seconds=_ASIDE_SECONDS)


async def whole(app: Tui, row_id: int) -> list[Passage]:
    answer = await app.daemon.ask("row", sessionId=app.pane.chat_id, id=row_id)
    return [passage for row in decoded([answer["row"]]) for passage in drawing.whole(row)]


async def view(app: Tui, row_id: int) -> None:
    await app.ask(Read(app.chats.name(app.pane.chat_id), await whole(app, row_id)))


async def copy(app: Tui, row_id: int) -> None:
    app.copy_to_clipboard("\n".join(text for text, _ in await whole(app, row_id)))


async def search(app: Tui) -> None:
    words, note = "", "In the prompts, replies and mail of every chat"
    while True:
        words = await app.ask(Write("Search", words, note))
        found: Found = await app.wait_for("Searching", app.daemon.ask("search", words=words, limit=_HITS))
        note = "\n".join(each["error"]["message"] for each in found["unreachable"])
        if found["hits"]:
            break
        note = f"Nothing has all of those words.\n{note}".strip()
    options = []
    for hit in found["hits"]:
        pieces = ((visible(piece), "bold yellow" * (number % 2)) for number, piece in enumerate(hit["snippet"]))
        name = visible(address(hit["machine"], hit["name"]))
        options.append((MenuChoice(Text.assemble((f"{name}  ", "cyan"), *pieces)), hit))
    hit = await pick(app, f"Search: {words}", options, note=note)
    app.action_open(hit["sessionId"])
    await app.pane.go_to(hit["seq"])


async def edit_queue(app: Tui) -> None:
    chat_id, waiting = app.pane.chat_id, app.pane.page["queue"] if app.pane.page else []
    listed = [(MenuChoice(visible(" ".join(each["prompt"].split()))), each["promptId"]) for each in waiting]
    which = {"sessionId": chat_id, "promptId": await pick(app, "Queued prompts", listed)}
    ways = [
        (MenuChoice("Run it next"), "first"),
        (MenuChoice("Take it back to edit"), "edit"),
        (MenuChoice("Remove it"), "remove"),
    ]
    if (way := await pick(app, "Queued prompt", ways)) == "first":
        await app.daemon.ask("queue_move", **which, position=1)
        return
    queue = (await app.daemon.ask("queue", sessionId=chat_id))["queue"]
    uncut = next((each["prompt"] for each in queue if each["promptId"] == which["promptId"]), "")
    if way == "edit" and _ATTACHMENT.search(uncut):
        app.tell("That prompt has an attachment, which editing would lose. Remove it and send it anew.", failed=True)
        return
    await app.daemon.call("_acpmux/queue_remove", which)
    if way == "edit":
        app.pane.writing.give_back(chat_id, uncut)


async def subagents(app: Tui) -> None:
    children = app.chats.descendants(app.pane.chat_id)
    options = [(MenuChoice(address_of(each), f"{standing(each)[2]}  {each['title'] or ''}"), each) for each in children]
    app.action_open((await pick(app, "Subagents", options))["sessionId"])
