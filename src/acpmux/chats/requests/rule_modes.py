"""Says which settings an agent may not have while its chat has a deny or ask rule.

A rule only sees what the agent asks about. So such a chat keeps its agent in a mode that asks, under every policy.
"""

from __future__ import annotations

from acpmux.agents.catalog import Spec
from acpmux.chats.chat import Chat
from acpmux.chats.requests import chat_rules
from acpmux.chats.requests.matching.patterns import Rule
from acpmux.wire.results import Policy


def _restriction(chat: Chat) -> Rule | None:
    return next((rule for rule in chat_rules.of(chat.db, chat.record) if rule.effect != "allow"), None)


def skipped_rule(chat: Chat, spec: Spec, key: str, value: object) -> Rule | None:
    """A deny or ask rule that would not hold with this setting. In a mode of `mode_policies` the agent still asks."""
    if not spec.stops_asking(key, value) or (key == "mode" and value in spec.mode_policies):
        return None
    return _restriction(chat)


def policy_for_modes(chat: Chat, policy: Policy) -> Policy:
    """The policy by which the agent's mode is chosen. Only `approve-all` would choose one that does not ask."""
    return "approve-edits" if policy == "approve-all" and _restriction(chat) else policy
