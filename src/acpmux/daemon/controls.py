"""What ACP's methods and acpmux's own both do to a chat."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from acpmux.chats import creation, queue, settings
from acpmux.chats.chat import Chat
from acpmux.chats.requests import policies, policy_limit
from acpmux.daemon.callers import refused
from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.mail import holds
from acpmux.store.prompts import Prompt
from acpmux.wire import link, params, results
from acpmux.wire.framing import Json


async def create(ctx: Context, new: params.New, servers: Sequence[Json] = (), folders: Sequence[str] = ()) -> Chat:
    # A name that another machine has would need its machine in every command.
    new = replace(new, avoid_names=[*new.avoid_names, *(chat.name for chat in ctx.directory)])
    shell = await ctx.shell()
    return await creation.create(ctx.host, ctx.roster, new, ctx.agent, ctx.connection.origin, servers, folders, shell)


def accept(ctx: Context, chat: Chat, content: list[Json], prompt_id: str | None) -> Prompt:
    """The person's prompt goes before the mail that it releases. A scoped browser's releases none."""
    prompt = queue.accept(chat, content, prompt_id)
    if ctx.by_person:
        holds.release_now(chat)
    return prompt


def _check_caller(ctx: Context, chat: Chat, policy: results.Policy) -> None:
    if not ctx.by_person and policies.is_wider(policy, chat.record.policy):
        raise refused(f"Only the person may widen a policy. It stays {chat.record.policy}.")


async def set_policy(ctx: Context, chat: Chat, policy: results.Policy, *, or_stop: bool = False) -> str | None:
    """Gives a warning if some descendant cannot take it yet."""
    _check_caller(ctx, chat, policy)
    if not ctx.by_person and policy == chat.record.policy:
        return None  # or an agent could use this to leave the mode that the person chose
    if not or_stop:
        await policy_limit.check_change(ctx.host, chat, policy)
        _check_caller(ctx, chat, policy)  # the person may have narrowed it meanwhile
    narrows = policies.is_wider(chat.record.policy, policy)
    services = ctx.services
    below = services.families.descendants(chat.id) if narrows else []
    behind, _ = await asyncio.gather(
        services.narrower.narrow(below, policy, by_person=ctx.by_person),  # first, or a crash could lose it
        settings.set_policy(chat, services.host.config.last_good(), policy),
    )
    if not behind:
        return None
    names = ", ".join(link.address(directory.machine_of(each), each.name) for each in behind)
    return f"Not narrowed yet, since they are moving or out of reach: {names}. It is stored, and follows by itself."
