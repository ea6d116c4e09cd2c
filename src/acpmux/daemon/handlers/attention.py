"""The methods that mark a chat as read, and add up the tokens and cost of a chat and its descendants."""

from __future__ import annotations

from typing import cast

from acpmux.chats.attention import needs, usage
from acpmux.chats.summary import summary
from acpmux.daemon.context import Context, Handlers
from acpmux.machines import directory
from acpmux.wire import results
from acpmux.wire.methods import attention as methods

handlers = Handlers()


@handlers.add(methods.MARK_READ)
def mark_read(ctx: Context, p: methods.MarkRead) -> results.Chat:
    chat = ctx.chat(p.session_id)
    needs.mark_read(chat, p.seq)
    return summary(chat)


@handlers.add(methods.USAGE)
def family_usage(ctx: Context, p: methods.OnFamily) -> methods.FamilyUsage:
    head = ctx.any_chat(p.chat)
    family = [directory.shown(chat).get("usage") for chat in (head, *ctx.directory.descendants(head.id))]
    tokens = [cast("dict[str, int | None]", used["tokens"]) for used in family if used and used["tokens"]]
    costs = [used["cost"] for used in family if used and used["cost"]]
    counts = usage.added({kind: count for kind, count in counted.items() if count is not None} for counted in tokens)
    return {
        "chats": len(family),
        "tokens": usage.tokens_of(counts),
        "cost": usage.added(costs) or None,
        "withoutTokens": len(family) - len(tokens),
        "withoutCost": len(family) - len(costs),
    }
