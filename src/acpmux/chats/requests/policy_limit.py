"""Keeps a chat from running under a policy that does not hold for its agent.

Every start of an agent passes `check_start`, however the chat came by its policy. The other checks only refuse sooner.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from acpmux.agents import catalog
from acpmux.agents.asking import limits
from acpmux.agents.asking.limits import Limit
from acpmux.agents.catalog import Spec
from acpmux.agents.offer import AgentCapabilities
from acpmux.chats.chat import Chat
from acpmux.store.chats import Record
from acpmux.store.config import Config
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy

if TYPE_CHECKING:
    from acpmux.chats.host import Host

_KEY = "policyLimit"
_NOTED_KEY = "standingAnswersNoted"


def default_policy(config: Config, agent: str) -> Policy:
    """The policy of a new chat with this agent: the agent's own default in config.toml, or the general one."""
    own = config.agents.get(agent)
    return (own and own.default_policy) or config.default_policy


def way_to_go_on(chat_name: str, limit: Limit) -> str:
    """A sentence with the command that gives the chat the narrowest policy that holds."""
    return f"To go on under that, run `acpmux set {chat_name} policy={limit.narrowest}`."


def refusal(record: Record, limit: Limit) -> AcpmuxError:
    """The error for a chat whose agent may not start, with the way out that fits the chat."""
    if record.has_started:
        way_out = f"{way_to_go_on(record.name, limit)} Then `acpmux resume {record.name}` runs what waits."
    elif record.started_by or record.spawned_by:
        way_out = "A child's policy cannot be wider than its parent's. Ask for that policy, or for another agent."
    else:
        way_out = (
            f"Give `--policy {limit.narrowest}` to `acpmux new`, or for all its chats and forks write "
            f'default_policy = "{limit.narrowest}" under [agents.{record.agent}] in config.toml.'
        )
    return limit.refusal(record.agent, record.policy, way_out)


def check_new(record: Record, spec: Spec) -> None:
    """Refuses a chat that could never start, before a worktree is made and set up for it."""
    limit = limits.fixed(spec)
    if limit.excludes(record.policy):
        raise refusal(record, limit)


def check_start(chat: Chat, spec: Spec, env: dict[str, str]) -> None:
    """Refuses to start the agent under a policy that does not hold.

    The limit is stored, since the agent keeps the rules that it reads now for as long as it runs.
    """
    limit = limits.of(spec, env, chat.record.cwd)
    if limit.excludes(chat.record.policy):
        raise refusal(chat.record, limit)
    if limit != _at_start(chat):
        with chat.change(synced=False) as change:
            change.offer = AgentCapabilities(chat.offer.data | {_KEY: msgspec.to_builtins(limit)})


def note_standing_answers(chat: Chat, spec: Spec, env: dict[str, str]) -> None:
    """Tells the person which of their settings approve calls behind the policy, if that has changed since last time."""
    if chat.record.policy == "deny-all":  # hooks are off, and an allow rule keeps the agent from starting
        return
    answers = limits.standing_answers(spec, env, chat.record.cwd)
    if answers == chat.offer.data.get(_NOTED_KEY, []):
        return
    with chat.change(synced=False) as change:
        change.offer = AgentCapabilities(chat.offer.data | {_NOTED_KEY: answers})
        if answers:
            change.note("policy.standing_answers", _unasked(chat, answers))


def _unasked(chat: Chat, answers: list[str]) -> str:
    return " ".join([*answers, f"Then run `acpmux stop {chat.name}`."])


def warning(chat: Chat) -> str | None:
    """What to tell whoever has just made the chat, if the agent's own settings allow more than the policy does."""
    answers = chat.offer.data.get(_NOTED_KEY)
    return _unasked(chat, answers) if answers and chat.record.policy != "approve-all" else None


def _at_start(chat: Chat) -> Limit:
    return msgspec.convert(chat.offer.data.get(_KEY, {}), Limit)


def of_running_agent(chat: Chat, spec: Spec | None) -> Limit:
    """The limit of the agent's present process. A chat with none has no limit."""
    if chat.state.phase not in ("starting", "ready"):
        return Limit()
    if spec and spec.narrowest_policy != "deny-all":  # an older daemon may have started it, and stored no limit
        return limits.fixed(spec)
    return _at_start(chat)


async def check_change(host: Host, chat: Chat, policy: Policy) -> None:
    """Refuses a new policy that would not hold, by the agent's settings now or those that it started with."""
    if policy == "approve-all":
        return
    agent = chat.record.agent
    stays = f"The policy of {chat.name} stays {chat.record.policy}."
    spec = catalog.specs(host.config.last_good()).get(agent)
    if spec and (spec.allow_rules or spec.hooks or spec.asking_overrides):
        now = limits.of(spec, (await host.chat_environment(chat.record)).env, chat.record.cwd)
    else:
        now = limits.fixed(spec) if spec else Limit()
    if now.excludes(policy):
        raise now.refusal(agent, policy, f"{stays} `acpmux stop {chat.name}` ends its work.")
    before = of_running_agent(chat, spec)
    if before.excludes(policy):
        way_out = f"{stays} Its settings have changed since it started: run `acpmux stop {chat.name}`, and try again."
        raise replace(before, remedy="").refusal(agent, policy, way_out)
