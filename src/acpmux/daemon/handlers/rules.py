"""The methods that add, list, remove and try rules, that allow a request, and that take another machine's rules."""

from __future__ import annotations

import os
from collections.abc import Awaitable
from typing import Any

from acpmux.chats.chat import Chat
from acpmux.chats.creation import check_absolute
from acpmux.chats.projects import renaming
from acpmux.chats.requests import open_requests, policy_limit, trials
from acpmux.daemon import rule_changes
from acpmux.daemon.callers import refused
from acpmux.daemon.context import Context, Handlers
from acpmux.daemon.remote import routing
from acpmux.daemon.views import file_rules, rule_views
from acpmux.daemon.views.rule_views import Scope
from acpmux.machines.directory import AnyChat
from acpmux.machines.rule_sharing import synced_folders
from acpmux.store.chats import Record
from acpmux.store.project_roots import ProjectRoots, is_vacant
from acpmux.wire import methods, params, results
from acpmux.wire.errors import AcpmuxError, invalid
from acpmux.wire.methods import rules

handlers = Handlers()


def _root(ctx: Context, folder: str) -> str:
    check_absolute(folder)
    if not os.path.isdir(folder):
        raise invalid(f"No such folder: {folder}")
    return renaming.root_of(ctx.host, folder)


def _scope(ctx: Context, p: rules.AddRule) -> Scope:
    if sum(scope is not None for scope in (p.project, p.project_of, p.chat)) > 1:
        raise invalid("A rule has one scope. Give only one of project, projectOf and chat.")
    if p.project is not None:
        return Scope(_root(ctx, p.project))
    if p.project_of is not None:
        return rule_views.project_of(ctx.any_chat(p.project_of))
    return Scope(chat=ctx.any_chat(p.chat).id) if p.chat is not None else Scope()


@handlers.add(rules.ADD)
async def add_rule(ctx: Context, p: rules.AddRule) -> rules.Rules:
    return await rule_changes.add(ctx, p.effect, [p.pattern], _scope(ctx, p))


@handlers.add(rules.LIST)
async def list_rules(ctx: Context, p: rules.ListRules) -> rules.Rules:
    if p.chat is not None:
        chat = ctx.any_chat(p.chat)
        return {"rules": rule_views.for_chat(ctx, chat) + await file_rules.for_chat(chat)}
    if p.project is not None:
        added = [rule_views.shown(ctx, rule) for rule in ctx.host.rules.for_project(_root(ctx, p.project))]
        return {"rules": added + await file_rules.for_folder(ctx, p.project)}
    return {"rules": rule_views.everything(ctx) + await file_rules.everything(ctx)}


@handlers.add(rules.REMOVE)
async def remove_rule(ctx: Context, p: rules.RemoveRule) -> rules.Rules:
    return await rule_changes.remove(ctx, p.rule)


@handlers.add(rules.TEST)
async def test_rule(ctx: Context, p: rules.TestRule) -> rules.Tested:
    if p.session_id is not None:
        chat = ctx.chat(p.session_id)
        return await trials.try_out(ctx.host, chat.record, chat.offer.data, p.request)
    if p.project is not None:
        config = ctx.host.config.read()
        agent = config.default_agent or ""
        policy = policy_limit.default_policy(config, agent)
        record = Record("", "", agent, p.project, policy, 0, project=_root(ctx, p.project))
        return await trials.try_out(ctx.host, record, {}, p.request)
    raise invalid("Give sessionId or project.")


def _takes_rules(chat: AnyChat) -> bool:
    return isinstance(chat, Chat) or chat.machine.can(rules.SHARE.capability)


@handlers.add(rules.PROPOSE)
async def propose_rules(ctx: Context, p: rules.ProposeRule) -> rules.Proposal:
    chat = ctx.any_chat(p.chat)
    if not ctx.by_person or not _takes_rules(chat):
        return {"sessionId": chat.id, "patterns": [], "scope": rule_views.in_words(ctx, Scope(chat=chat.id))}
    offer = await rule_changes.offer(ctx, chat, p.request_id)
    return {"sessionId": chat.id, "patterns": offer.patterns, "scope": rule_views.in_words(ctx, offer.scope)}


def _allow_as_asked(ctx: Context, chat: AnyChat, p: params.Allow) -> Any:
    """Allow a request with no rule, on the chat's own machine."""
    if isinstance(chat, Chat):
        request = open_requests.find(chat, p.request_id)
        return open_requests.allow(chat, request, always=p.always, option_id=p.option_id)
    return routing.forward(ctx, methods.ALLOW, {"requestId": p.request_id, "always": p.always}, chat)


async def _allow_by_rules(ctx: Context, chat: AnyChat, p: params.Allow) -> results.Decision | None:
    """The rules come first and settle the request, so the agent's next request cannot arrive ahead of them."""
    offer = await rule_changes.offer(ctx, chat, p.request_id)
    patterns = p.rules or offer.patterns
    if not patterns:
        answer = _allow_as_asked(ctx, chat, params.Allow(chat.id, offer.request_id, always=True))
        decision: results.Decision | None = await answer if isinstance(answer, Awaitable) else answer
        return decision
    advice = (await rule_changes.add(ctx, "allow", patterns, offer.scope))["advice"]
    try:
        await ctx.ask(methods.ALLOW, sessionId=chat.id, requestId=offer.request_id)
    except AcpmuxError as error:
        if error.reason != "resource.not_found":
            raise AcpmuxError(error.reason, f"{advice}\nBut the request is not answered. {error.message}") from None
        outcome = "allowed always"
    else:
        outcome = "allowed"
        advice += "\nThat does not cover all of this request, which is allowed only this once."
    return {
        "sessionId": chat.id,
        "requestId": offer.request_id,
        "title": offer.title,
        "outcome": outcome,
        "advice": advice,
    }


@handlers.add(methods.ALLOW)
def allow(ctx: Context, p: params.Allow) -> Any:
    if p.rules and not ctx.by_person:
        raise refused("This browser is signed in for one chat, and may not add a rule.")
    if p.rules and p.option_id is not None:
        raise invalid("A rule chooses the option itself. Give a rule or an option, not both.")
    chat = ctx.any_chat(p.session_id)
    if p.rules or (routing.adds_rule(ctx, p) and _takes_rules(chat)):
        return _allow_by_rules(ctx, chat, p)
    return _allow_as_asked(ctx, chat, p)


def _dialer(ctx: Context) -> str:
    """The id of the daemon that dialed this one and is calling for the person. A dialed machine is refused."""
    if not ctx.by_person or not ctx.connection.origin:
        raise refused("Only a machine that dials this one may call this, and only for the person.")
    return ctx.connection.origin


@handlers.add(rules.DRAFT)
async def draft_rules(ctx: Context, p: params.OnRequest) -> rules.Draft:
    dialer = _dialer(ctx)
    return await trials.draft(ctx.host, ctx.chat(p.session_id), p.request_id, dialer)


@handlers.add(rules.COPIES)
async def list_copies(ctx: Context, _: params.Params) -> rules.Copies:
    _dialer(ctx)
    folders = await synced_folders(ctx.host, ctx.roster)
    copies = [(folder.key, folder.project) for folder in folders if folder.project]
    renames = [(old, new) for old, new in ProjectRoots(ctx.host.db).renames() if is_vacant(old)]
    return {"copies": copies, "former": [(key, old) for key, root in copies for old, new in renames if new == root]}


@handlers.add(rules.SHARE)
async def take_share(ctx: Context, p: rules.Share) -> results.Empty:
    if ctx.host.rules.take_share(_dialer(ctx), p):
        ctx.services.project_watch.look_again()
        await rule_changes.review_requests(ctx)
    return {}
