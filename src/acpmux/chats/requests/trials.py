"""Judges a request without answering it: for `acpmux rule test`, and to propose the rules that would allow it."""

from __future__ import annotations

import asyncio

from acpmux.agents import catalog
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.chats.requests import inquiries, open_requests, policies
from acpmux.chats.requests.judgements import Inquiry
from acpmux.chats.requests.matching.actions import Action, read_action, typed_action
from acpmux.chats.requests.matching.proposals import propose
from acpmux.chats.requests.matching.verdicts import Verdict, judge
from acpmux.store.chats import Record
from acpmux.wire.errors import invalid
from acpmux.wire.framing import Json
from acpmux.wire.methods.rules import Draft, Tested


def _inquiry(host: Host, record: Record, known: Json, action: Action) -> Inquiry:
    spec = catalog.specs(host.config.last_good()).get(record.agent)
    return inquiries.about_action(host.db, record, known, spec, action)


def _verdict(inquiry: Inquiry) -> Verdict:
    return judge(inquiry.all_rules(), inquiry.action, inquiry.policy, inquiry.folders)


def _proposed(inquiry: Inquiry) -> list[str]:
    """The patterns that would allow a request. This blocks."""
    verdict = _verdict(inquiry)
    if verdict.rules and verdict.is_restricted:
        way_out = "Allow it this once, or first take that rule away, as with `acpmux rule rm`."
        raise invalid(f"{verdict.reason} That beats any rule which allows it. {way_out}")
    return propose(inquiry.action, inquiry.all_rules(), inquiry.policy, inquiry.folders)


async def try_out(host: Host, record: Record, known: Json, typed: str) -> Tested:
    """Judge a request that the person has typed. `known` is the data of the chat's offer, if there is a chat."""
    inquiry = _inquiry(host, record, known, typed_action(typed))
    verdict = await asyncio.to_thread(_verdict, inquiry)
    return {"effect": verdict.effect, "reason": verdict.reason, "policy": inquiry.policy}


async def draft(host: Host, chat: Chat, request_id: str | None, dialer: str | None) -> Draft:
    """Propose patterns for an open request. `dialer` is the daemon that asks, if it is not this one."""
    request = open_requests.find(chat, request_id)
    open_requests.check_is_permission(chat, request)
    asked = open_requests.shown(chat, request)
    patterns = []
    if policies.pick(asked["options"], "allow_once"):  # a rule chooses no other option
        action = read_action(asked["toolCall"], chat.record.agent)
        patterns = await asyncio.to_thread(_proposed, _inquiry(host, chat.record, chat.offer.data, action))
    is_callers = dialer is None or dialer in host.rules.dialers_of(chat.record)
    return {"requestId": request.id, "title": asked["title"], "patterns": patterns, "isCallers": is_callers}
