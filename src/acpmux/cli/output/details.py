"""What `info` shows of a chat. The result is not yet safe to print."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, cast

from acpmux.cli.output import describe, display
from acpmux.wire.display import summaries

if TYPE_CHECKING:
    from acpmux.wire.methods.attention import FamilyUsage
    from acpmux.wire.results import Chat, ChatDetail, ContextWindow, Tokens

_TOKEN_KINDS = {
    "input": "in",
    "output": "out",
    "thought": "thinking",
    "cachedRead": "read from cache",
    "cachedWrite": "written to cache",
}


def _tokens(counts: Tokens | None) -> str:
    given = cast("dict[str, int | None]", counts or {})
    parts = ", ".join(f"{given[key]:,} {words}" for key, words in _TOKEN_KINDS.items() if given.get(key))
    if (total := given.get("total")) is None:
        return parts or "unknown"
    return f"{total:,} ({parts})" if parts else f"{total:,}"


def _context(window: ContextWindow | None) -> str:
    if not window:
        return "unknown"
    used, size = window["used"], window["size"]
    return f"{used:,} of {size:,} ({used / size:.0%})" if size else f"{used:,}"


def _cost(amounts: dict[str, float] | None) -> str:
    shown = (f"{amount:,.{4 if 0 < amount < 0.01 else 2}f} {unit}" for unit, amount in (amounts or {}).items())
    return " + ".join(shown) or "unknown"


def _usage_fields(chat: Chat, family: FamilyUsage | None) -> dict[str, str]:
    used = chat.get("usage") or {"tokens": None, "context": None, "cost": None}
    fields = {
        "tokens": _tokens(used["tokens"]),
        "context": _context(used["context"]),
        "cost": _cost(used["cost"]),
    }
    if family:
        size = family["chats"]
        for key, text, lacking in (
            ("family tokens", _tokens(family["tokens"]), family["withoutTokens"]),
            ("family cost", _cost(family["cost"]), family["withoutCost"]),
        ):
            counted = f"the {size - lacking} of {size} chats that report it" if lacking else f"{size} chats"
            fields[key] = text if lacking == size else f"{text} in {counted}"
    return fields


def lines(chat: ChatDetail, family: FamilyUsage | None, names: dict[str, str]) -> str:
    parent = summaries.parent_of(chat) or ""
    fields = {
        "name": describe.address(chat),
        "id": chat["sessionId"],
        "title": chat["title"],
        "status": describe.status(chat),
        "awake for": "; ".join(chat.get("awake", ())),
        "active": f"{display.since(chat['activeAt'])} ago",
        "agent": chat["agent"],
        "folder": chat["cwd"] + (" (temporary)" if chat["scratch"] else ""),
        "works in": chat.get("workingIn"),
        "set-up": "running" if chat.get("settingUp") else None,
        "not trusted": chat.get("untrustedFile"),
        "base": chat.get("base"),
        "policy": chat["policy"],
        "memory": chat["memory"],
        "sandbox": "on" if chat.get("sandboxed") else None,
        "parent": f"{names[parent]} ({parent})" if parent in names else parent,
        "managers": ", ".join(names.get(each, each) for each in chat.get("managers", ())),
        "taken over": f"until `acpmux hand-back {describe.address(chat)}`" if chat["held"] else None,
        "held mail": str(chat.get("heldMail") or ""),
        **_usage_fields(chat, family),
        "alert error": chat.get("alertError"),
        "tags": " ".join(f"{key}={value}" for key, value in chat["tags"].items()),
        "draft": display.one_line(chat["draft"], 80),
        "terminal": chat.get("resumeCommand"),
    }
    for setting in chat["settings"]:
        others = [choice for choice in setting["choices"] if choice != setting["value"]]
        value = json.dumps(setting["value"]) if isinstance(setting["value"], bool) else setting["value"]
        fields.setdefault(
            setting["key"], f"{value} (or {display.one_line(', '.join(others), 200)})" if others else value
        )
    width = max(map(len, fields))
    shown = [f"{display.one_line(key):<{width}}  {display.one_line(value)}" for key, value in fields.items() if value]
    needs_more = chat["status"] in ("waiting", "failed", "unreachable") or "moveError" in chat
    return "\n".join([*shown, "", describe.next_step(chat)] if needs_more else shown)
