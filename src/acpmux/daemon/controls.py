"""The steps that ACP's standard methods share with acpmux's own: create a chat, prompt it, set its policy."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from acpmux.agents import catalog
from acpmux.chats import creation, settings
from acpmux.chats.chat import Chat
from acpmux.chats.process import sleep
from acpmux.chats.prompts import queue
from acpmux.chats.requests import policies, policy_limit
from acpmux.daemon.callers import refused
from acpmux.daemon.context import Context
from acpmux.machines import directory
from acpmux.mail import holds
from acpmux.store.prompts import Prompt
from acpmux.wire import link, params, results
from acpmux.wire.errors import invalid
from acpmux.wire.framing import Json, dig


async def create(ctx: Context, new: params.New, servers: Sequence[Json] = (), folders: Sequence[str] = ()) -> Chat:
    # Avoid the names of other machines' chats too, or every command would have to say which machine is meant.
    new = replace(new, avoid_names=[*new.avoid_names, *(chat.name for chat in ctx.directory)])
    shell = await ctx.shell()
    return await creation.create(ctx.host, ctx.roster, new, ctx.agent, ctx.connection.origin, servers, folders, shell)


def accept(ctx: Context, chat: Chat, content: list[Json], prompt_id: str | None) -> Prompt:
    """Queue a prompt. If it is the person's, the mail that the guard holds is released, and goes after it."""
    refuse_folder_command(ctx, chat, content)
    prompt = queue.accept(chat, content, prompt_id)
    if ctx.by_person:
        holds.release_now(chat)
    return prompt


def refuse_folder_command(ctx: Context, chat: Chat, content: list[Json]) -> None:
    """Refuse a slash command after which the agent would work where no diff or move looks."""
    text = dig(content[0], "text") if content else None
    if not isinstance(text, str) or not text.lstrip().startswith("/"):
        return
    command, *folder = text.lower().split(maxsplit=1)
    spec = catalog.specs(ctx.host.config.last_good()).get(chat.record.agent)
    if folder and spec and command in spec.folder_commands:
        why = f"After {command}, {spec.name} would work in a folder that no diff or move covers."
        raise invalid(f"{why} To change the chat's folder, run `acpmux set {chat.name} cwd=DIR`.")


def _check_caller(ctx: Context, chat: Chat, policy: results.Policy) -> None:
    if not ctx.by_person and policies.is_wider(policy, chat.record.policy):
        raise refused(f"Only the person may widen a policy. It stays {chat.record.policy}.")


async def set_policy(ctx: Context, chat: Chat, policy: results.Policy, *, or_stop: bool = False) -> str | None:
    """Set a chat's policy, and pass a narrower one on to its descendants.

    Returns a warning if that ended background work, or some descendant cannot take it yet. With `or_stop`, a chat
    whose agent cannot keep to the policy takes it anyway, and is stopped.
    """
    _check_caller(ctx, chat, policy)
    if not ctx.by_person and policy == chat.record.policy:
        return None  # setting it again resets the mode, which would let an agent undo the person's choice
    if not or_stop:
        await policy_limit.check_change(ctx.host, chat, policy)
        _check_caller(ctx, chat, policy)  # the person may have narrowed it meanwhile
    narrows = policies.is_wider(chat.record.policy, policy)
    descendants = ctx.services.families.descendants(chat.id) if narrows else []
    agent = chat.agent
    background = sleep.would_end(chat)
    # The descendants come first, so that what they are owed is stored before a crash could lose it.
    behind, _ = await asyncio.gather(
        ctx.services.narrower.narrow(descendants, policy, by_person=ctx.by_person),
        settings.set_policy(chat, ctx.host.config.last_good(), policy),
    )
    warnings = []
    if background and (chat.agent is not agent or chat.state.phase != "ready"):
        warnings.append(f"The agent had to end for this policy, and these ended with it: {'; '.join(background)}.")
    if behind:
        names = ", ".join(link.address(directory.machine_of(late), late.name) for late in behind)
        what = f"Not narrowed yet, since they are moving or out of reach: {names}."
        warnings.append(f"{what} It is stored, and follows by itself.")
    return " ".join(warnings) or None
