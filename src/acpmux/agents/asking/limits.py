"""Which policies do not hold for an agent, because it would act without asking. No chat runs under one of those."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from msgspec import Struct

from acpmux.agents.asking.overrides import overrides_for, project_folders
from acpmux.agents.catalog import Spec, expanded
from acpmux.store.config import POLICIES
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy

REASON = "policy.unsupported"
_COMMENT = re.compile(r"^[ \t]*#.*\n?", re.MULTILINE)


class Limit(Struct, frozen=True):
    """The narrowest policy that holds for an agent, and why no narrower one does."""

    narrowest: Policy = "deny-all"
    cause: str = ""
    """A clause that says what the agent would do unasked."""
    remedy: str = ""
    """A sentence on how the person can lift the limit, if they can."""

    def excludes(self, policy: Policy) -> bool:
        return POLICIES.index(policy) < POLICIES.index(self.narrowest)

    def explained(self, agent: str, policy: Policy) -> str:
        """Says in two sentences why `policy` does not hold, and which policy does."""
        narrowest = f"The narrowest policy that holds is {self.narrowest}."
        return f"The policy {policy} does not hold for {agent}, since {self.cause}. {narrowest}"

    def refusal(self, agent: str, policy: Policy, way_out: str) -> AcpmuxError:
        message = " ".join(filter(None, [self.explained(agent, policy), way_out, self.remedy]))
        return AcpmuxError(REASON, message)


def _files_that_match(patterns: dict[str, str], env: dict[str, str], cwd: str) -> list[str]:
    """The files that a glob in `patterns` names, and whose text matches that glob's regular expression."""
    literal_env = {name: glob.escape(value) for name, value in env.items()}
    found = []
    for pattern, expression in patterns.items():
        for folder in project_folders(cwd):
            whole = os.path.join(glob.escape(str(folder)), expanded(pattern, literal_env))
            files = sorted(glob.glob(whole, include_hidden=True))
            found += [file for file in files if _has_match(file, expression)]
    return list(dict.fromkeys(found))


def _has_match(file: str, expression: str) -> bool:
    if not os.path.isfile(file):
        return False
    try:
        text = Path(file).read_text("utf-8-sig", "replace")
    except OSError:  # the agent cannot read it either
        return False
    return re.search(expression, _COMMENT.sub("", text), re.DOTALL) is not None


def fixed(spec: Spec) -> Limit:
    """The limit that the agent has whatever its settings are."""
    return Limit(spec.narrowest_policy, spec.unasked)


def of(spec: Spec, base_env: dict[str, str], cwd: str) -> Limit:
    """The limit that the agent has with its settings as they are now.

    Hooks, and allow rules that nothing overrides, rule out only `deny-all`. Under the wider policies they count as
    the person's standing answers, since refusing the default policy would shut out all who ever answered "always".
    """
    env = base_env | spec.env
    if spec.narrowest_policy != "deny-all":
        return fixed(spec)
    allowing = _files_that_match(spec.allow_rules, env, cwd)
    if allowing:
        cause = f"it runs without asking what its own rules allow, in {' and '.join(allowing)}"
        return Limit("ask", cause, "For deny-all, take out those rules.")
    hooks = _files_that_match(spec.hooks, env, cwd)
    if hooks:
        cause = f"it runs hooks or plugins that acpmux cannot switch off, from {' and '.join(hooks)}"
        return Limit("ask", cause, "For deny-all, take those out.")
    overrides = overrides_for(spec, env, cwd)
    obstacle = overrides.obstacle() if overrides else None
    if obstacle:
        return Limit("ask", f"an administrator's rules in {obstacle} keep acpmux from overriding its allow rules")
    return Limit()


def standing_answers(spec: Spec, base_env: dict[str, str], cwd: str) -> list[str]:
    """Says which of the person's settings can approve a call before the policy hears of it, and how to remove them."""
    env = base_env | spec.env
    overrides = overrides_for(spec, env, cwd)
    tables = [spec.allow_rules, spec.standing_answers]
    if overrides and overrides.HOOKS_APPROVE:
        tables.append(spec.hooks)
    files = dict.fromkeys(file for patterns in tables for file in _files_that_match(patterns, env, cwd))
    found = []
    if files:
        what = f"What a rule, hook or plugin in {' and '.join(files)} allows, {spec.name} does without asking."
        found.append(f"{what} To be asked, take it out.")
    if overrides:
        found += overrides.standing_answers()
    return found
