"""Judges permission requests without blocking the event loop.

A request is judged inside the change that stores it, so that one which is answered at once never shows as waiting. A
change cannot await, and judging follows links and runs git. So a change that meets a request with no verdict yet is
given up, the request is judged in a thread, and the change is made again.
"""

from __future__ import annotations

import asyncio
import logging
from dataclasses import dataclass
from pathlib import Path

from acpmux.chats.requests.matching import claude_settings, verdicts
from acpmux.chats.requests.matching.actions import Action
from acpmux.chats.requests.matching.patterns import Rule
from acpmux.chats.requests.matching.places import UNKNOWN
from acpmux.chats.requests.matching.verdicts import Verdict
from acpmux.wire.results import Policy

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inquiry:
    """A request, with all that its verdict depends on apart from files."""

    action: Action
    policy: Policy
    folders: tuple[str, ...]
    rules: tuple[Rule, ...] = ()
    own_settings: str = ""
    """The path of the person's own Claude Code settings, for a Claude chat."""
    cd_lasts: bool = False

    def all_rules(self) -> list[Rule]:
        """The chat's rules, and those that are read from files. This blocks."""
        own = claude_settings.rules_in(Path(self.own_settings), self.folders) if self.own_settings else []
        return [*self.rules, *own]


@dataclass(frozen=True)
class Judgement:
    """The verdict on a request, and the other folders that the agent's shell may be in after it."""

    verdict: Verdict
    shell_folders: tuple[str, ...] = ()


def judge(inquiry: Inquiry) -> Judgement:
    """Judges a request. This blocks."""
    verdict = verdicts.judge(inquiry.all_rules(), inquiry.action, inquiry.policy, inquiry.folders)
    if not inquiry.cd_lasts or inquiry.action.kind != "command":
        return Judgement(verdict, inquiry.action.earlier_folders)
    return Judgement(verdict, tuple(verdicts.folders_after(inquiry.action, inquiry.folders)))


def _at_once(inquiry: Inquiry) -> Judgement | None:
    """The judgement, if the policy alone gives it. A person with no rules then pays for no thread and no parser."""
    if inquiry.rules or inquiry.own_settings or inquiry.cd_lasts:
        return None
    if inquiry.policy == "ask":
        return Judgement(Verdict("ask", "It is asked because there are no rules."))
    return judge(inquiry) if inquiry.policy in ("deny-all", "approve-all") else None


class Unjudged(Exception):
    """Ends a change that needs this request judged. Await `Judgements.make`, and make the change again."""

    def __init__(self, inquiry: Inquiry) -> None:
        super().__init__()
        self.inquiry = inquiry


class Judgements:
    """The judgements made for one change. The next change judges anew, since links and settings can change."""

    def __init__(self) -> None:
        self._made: dict[Inquiry, Judgement] = {}

    def of(self, inquiry: Inquiry) -> Judgement:
        """Raises Unjudged unless the request has been judged."""
        judgement = self._made.get(inquiry) or _at_once(inquiry)
        if not judgement:
            raise Unjudged(inquiry)
        return judgement

    async def make(self, unjudged: Unjudged) -> None:
        inquiry = unjudged.inquiry
        try:
            self._made[inquiry] = await asyncio.to_thread(judge, inquiry)
        except Exception:  # otherwise the chat's output would never be read again
            log.exception("A request could not be judged")
            reason = "It could not be judged. See the daemon's log."
            verdict = Verdict("deny" if inquiry.policy == "deny-all" else "ask", reason, is_restricted=True)
            self._made[inquiry] = Judgement(verdict, (UNKNOWN,) if inquiry.cd_lasts else ())
