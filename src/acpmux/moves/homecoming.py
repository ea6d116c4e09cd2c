"""How much a chat may do unasked when it comes to the person's own machine: no more than it might there before.

What the person allows on another machine, which may be a disposable one, is allowed for that machine.
"""

from __future__ import annotations

from dataclasses import dataclass

from acpmux.agents import catalog
from acpmux.agents.catalog import Spec
from acpmux.chats import whereabouts
from acpmux.chats.host import Host
from acpmux.chats.requests import policies
from acpmux.chats.roster import Roster
from acpmux.store.chats import Record
from acpmux.wire.results import Policy

_PLANNING_MODE = "plan"


@dataclass(frozen=True)
class Terms:
    """The policy and mode that an arriving chat goes on with, and a warning if either is not what it had."""

    policy: Policy
    mode: str | bool | None
    """The agent's mode. With None, the policy and the agent choose it."""
    warning: str | None = None


def _as_it_left(roster: Roster, chat_id: str) -> Record | None:
    """The chat's record from when it left this machine, or None if it has never been here."""
    kept = roster.away.get(chat_id)
    return kept.record if kept and kept.whereabouts.state != "arriving" else None


def began_here(before: Record) -> bool:
    """Whether a chat began on this machine. `before` is the record that it left here, or its placeholder."""
    if whereabouts.of(before).state == "arriving":
        return False
    return before.began_here or (before.epoch == 0 and not before.origin)


def _limit(host: Host, roster: Roster, chat_id: str, parent_id: str | None) -> tuple[Policy, str]:
    """The widest policy that the chat may have here, and why, in words."""
    if before := _as_it_left(roster, chat_id):
        return before.policy, "as when it left"
    parent = roster.chats[parent_id].record if parent_id in roster.chats else _as_it_left(roster, parent_id or "")
    if parent:
        return parent.policy, "like its parent's"
    return host.config.last_good().default_policy, "the default"


def _narrowed(name: str, had: Policy, policy: Policy, why: str) -> str:
    """The warning that a chat's policy was narrowed, with the command that widens it again."""
    way_out = f"`acpmux set {name} policy={had}` allows that on this one too."
    return f"The policy of {name} is {policy}, {why}: {had} was for the other machine. {way_out}"


def forecast(host: Host, roster: Roster, chat_id: str, name: str, policy: Policy, parent_id: str | None) -> list[str]:
    """The warnings about its policy that bringing a chat here would give."""
    limit, why = _limit(host, roster, chat_id, parent_id)
    return [_narrowed(name, policy, limit, why)] if policies.is_wider(policy, limit) else []


def _mode(spec: Spec, policy: Policy, came: Record, before: Record | None) -> str | bool | None:
    """The mode that a chat has at home.

    Modes cannot be ranked by what they allow. So its own is kept only if that is known to ask, or if it had it here.
    """
    mode = came.settings.get("mode")
    left_in = before.settings.get("mode", before.shown_mode) if before else None
    for_policy = spec.mode_for(policy, None)
    if mode in (None, left_in, for_policy, _PLANNING_MODE, *spec.asking_modes):
        return mode
    # The mode that it left in may allow more than the one that it has now, so that must be known to ask as well.
    return left_in if not spec.asking_modes or left_in in spec.asking_modes else for_policy


def terms(host: Host, roster: Roster, came: Record, *, person_is_here: bool) -> Terms:
    """What an arriving chat goes on with. Only one that comes home is narrowed.

    A chat is at home on the machine where the person runs the move, and on the machine that started it.
    """
    before = _as_it_left(roster, came.id)
    policy = came.policy
    started_here = came.origin == host.db.meta("daemon_id") or (before and began_here(before))
    if not person_is_here and not started_here:
        return Terms(policy, came.settings.get("mode"))
    warnings = []
    limit, why = _limit(host, roster, came.id, came.started_by or came.spawned_by)
    if policies.is_wider(policy, limit):
        warnings.append(_narrowed(came.name, policy, limit, why))
        policy = limit
    had = came.settings.get("mode")
    mode = _mode(catalog.find(host.config.last_good(), came.agent), policy, came, before)
    if mode != had:
        now = f"in the mode {mode}" if mode else "in its agent's usual mode"
        warnings.append(f"{came.name} goes on {now}: {had} was for the other machine.")
    return Terms(policy, mode, " ".join(warnings) or None)
