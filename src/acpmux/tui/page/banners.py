"""What is said about a chat above and below its rows. A button's click runs the action of the same name."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.text import Text

from acpmux.tui.chats import Chats, address_of
from acpmux.tui.sidebar import standing
from acpmux.wire.text import visible

if TYPE_CHECKING:
    from acpmux.wire.methods.views import ListedChat, Page
    from acpmux.wire.results import Chat

_SILENT_SECONDS = 30
_QUEUE_LINES = 3
_AWAKE_REASONS = 3
_NAMED_CHILDREN = 8


def button(label: str, action: str) -> Text:
    return Text.assemble(" ", Text.assemble((f"[{label}]", "bold"), meta={"@click": f"app.{action}"}))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _short(count: int) -> str:
    if count >= 1e6:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.0f}k" if count >= 1000 else str(count)


def _usage(chat: Chat) -> Iterator[str]:
    if not (usage := chat.get("usage")):
        return
    if (context := usage["context"]) and context["size"]:
        yield f"{100 * context['used'] // context['size']}% of context"
    if usage["tokens"] and (total := usage["tokens"]["total"]):
        yield f"{_short(total)} tokens"
    for currency, amount in (usage["cost"] or {}).items():
        yield f"${amount:.2f}" if currency == "USD" else f"{amount:.2f} {currency}"


def usage(chat: Chat) -> Text:
    return Text(" · ".join(_usage(chat)))


def heading(chat: Chat) -> Text:
    sign, style, word = standing(chat)
    status, quiet = f"{sign} {word}", int(time.time() - chat["activeAt"])
    if chat["status"] == "running" and quiet >= _SILENT_SECONDS:
        status += f", silent for {quiet} s" if quiet < 120 else f", silent for {quiet // 60} min"
    return Text.assemble((address_of(chat), "bold"), "  ", (status, style), "  ", (chat["title"] or chat["cwd"], "dim"))


def settings(chat: Chat) -> Text:
    agent = "/".join(filter(None, [chat["agent"], chat["model"]]))
    memory = "memory: transcript" if chat["memory"] == "transcript" else None
    return Text(" · ".join(filter(None, [agent, chat["mode"], f"policy: {chat['policy']}", memory])))


def subagents(chats: Chats, chat_id: str) -> Text:
    if not (children := chats.descendants(chat_id)):
        return Text()
    counts = ", ".join(f"{count} {status}" for status, count in Counter(standing(c)[2] for c in children).items())
    line = Text.assemble(("Subagents", "bold"), f" ({counts})", meta={"@click": "app.subagents"})
    machine = chats.by_id[chat_id]["session"]["machine"]
    for child in sorted(children, key=lambda each: not each.get("needs"))[:_NAMED_CHILDREN]:
        sign, style, _ = standing(child)
        name = child["name"] if child["machine"] == machine else address_of(child)
        click = {"@click": f"app.open({child['sessionId']!r})"}
        line.append(Text.assemble("  ", (f"{sign} ", style), name, meta=click))
    return line


def _banners(chats: Chats, listed: ListedChat) -> Iterator[Text]:
    chat, offered = listed["session"], listed["actions"]
    resume = button("Resume", "act('resume')") if "resume" in offered else Text()
    held = counted(chat.get("heldMail", 0), "message")
    if chat["held"]:
        hand_back = button("Hand back", "act('hand_back')") if "hand_back" in offered else Text()
        yield Text(f"You took it over: {held} held.", "magenta") + hand_back
    elif managers := chat.get("managers"):
        names = ", ".join(map(chats.name, managers))
        take_over = button("Take over", "act('take_over')") if "take_over" in offered else Text()
        yield Text(f"{names} {'is' if len(managers) == 1 else 'are'} managing this chat.", "magenta") + take_over
    if chat.get("heldFrom"):
        yield Text(f"The guard holds mail from {', '.join(map(chats.name, chat['heldFrom']))}.", "yellow") + resume
    if "untrustedFile" in chat:
        review = button("Show it", "act('trust')") if "trust" in offered else Text()
        yield Text("The project's .acpmux.toml is not trusted, so it has no effect.", "yellow") + review
    skip_setup = button("Go on without", "act('skip_setup')") if "skip_setup" in offered else Text()
    if chat.get("settingUp"):
        yield Text("Its folder is being set up.", "dim") + skip_setup
    if "workingIn" in chat:
        yield Text(visible(f"It works in the worktree {chat['workingIn']}."), "dim")
    if awake := chat.get("awake"):
        shown = [*awake[:_AWAKE_REASONS], f"{len(awake) - _AWAKE_REASONS} more"] if awake[_AWAKE_REASONS:] else awake
        yield Text(visible(f"It stays awake for {'; '.join(shown)}."), "dim")
    if "transferredTo" in chat:
        yield Text(f"It has moved to {chat['transferredTo']}. This is its record from before.", "yellow")
    if chat["status"] == "unreachable":
        why = next((each["error"] for each in chats.machines if each["name"] == chat["machine"]), None)
        yield Text(why["message"] if why else f"{chat['machine']} cannot be reached.", "red")
    elif error := chat["error"]:
        banner = Text(error["message"], "red")
        if error["reason"] == "folder.missing" and "folder" in offered:
            banner += Text("\n") + button("Change the folder", "act('folder')")
        if "set_up" in offered:  # the buttons come first, since a long output may be cut off
            banner = Text("Its set-up failed.", "red") + button("Run it again", "act('set_up')") + skip_setup
            banner += Text(visible(f"\n{error['message']}"), "red")
        yield banner + resume
    elif chat["status"] == "closed" and chat["queued"]:
        yield Text("It is stopped, so its queue waits.", "yellow") + resume


def text_of(chats: Chats, listed: ListedChat) -> Text:
    return Text("\n").join(_banners(chats, listed))


def queue(page: Page) -> Text:
    prompts = [visible(" ".join(each["prompt"].split())) for each in page["queue"][:_QUEUE_LINES]]
    lines = [Text(f"{number}. {text}", "dim") for number, text in enumerate(prompts, 1)]
    paused = ", paused" if page["paused"] else ""
    title = Text(f"{len(page['queue'])} queued{paused}") + button("Edit", "queue")
    return Text("\n").join([title, *lines]) if lines else Text()
