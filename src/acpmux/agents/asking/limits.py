"""Which policies do not hold for an agent, because it would act without asking. No chat runs under one of those."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from acpmux.agents.asking.rules import rules_for
from acpmux.agents.catalog import Spec, expanded
from acpmux.store.config import POLICIES
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.results import Policy

REASON = "policy.unsupported"
_COMMENT = re.compile(r"^[ \t]*#.*\n?", re.MULTILINE)


class Limit(Struct, frozen=True):
    narrowest: Policy = "deny-all"
    cause: str = ""
    """A clause that says what the agent would do unasked."""
    remedy: str = ""
    """A sentence on how the person can lift the limit, if they can."""

    def excludes(self, policy: Policy) -> bool:
        return POLICIES.index(policy) < POLICIES.index(self.narrowest)

    def explained(self, agent: str, policy: Policy) -> str:
        narrowest = f"The narrowest policy that holds is {self.narrowest}."
        return f"The policy {policy} does not hold for {agent}, since {self.cause}. {narrowest}"

    def refusal(self, agent: str, policy: Policy, way_out: str) -> AcpmuxError:
        message = " ".join(filter(None, [self.explained(agent, policy), way_out, self.remedy]))
        return AcpmuxError(REASON, message)


def _project_folders(cwd: str) -> list[Path]:
    """From `cwd` up to the top of its repository."""
    line = [Path(cwd), *Path(cwd).parents]
    tops = [index for index, folder in enumerate(line) if os.path.lexists(folder / ".git")]
    return line[: tops[0] + 1] if tops else line[:1]


def _files_that_allow(spec: Spec, env: dict[str, str], cwd: str) -> Iterator[str]:
    for pattern, rule in spec.allow_rules.items():
        parent, name = os.path.split(expanded(pattern, env))
        for folder in dict.fromkeys(base / parent for base in _project_folders(cwd)):
            for file in sorted(glob.glob(os.path.join(glob.escape(str(folder)), name), include_hidden=True)):
                with suppress(OSError):  # then the agent cannot read it either
                    text = Path(file).read_text("utf-8-sig", "replace") if os.path.isfile(file) else ""
                    if re.search(rule, _COMMENT.sub("", text), re.DOTALL):
                        yield file


def fixed(spec: Spec) -> Limit:
    """What holds whatever the agent's settings are."""
    return Limit(spec.narrowest_policy, spec.unasked)


def of(spec: Spec, base_env: dict[str, str], cwd: str) -> Limit:
    """By the agent's settings as they are now.

    Under `ask` and wider policies, an allow rule that nothing overrides counts as the person's standing answer.
    """
    env = base_env | spec.env
    if spec.narrowest_policy != "deny-all":
        return fixed(spec)
    if files := list(dict.fromkeys(_files_that_allow(spec, env, cwd))):
        cause = f"it runs without asking what its own rules allow, in {' and '.join(files)}"
        return Limit("ask", cause, "For deny-all, take out those rules.")
    rules = rules_for(spec, env, cwd)
    obstacle = rules.obstacle() if rules else None
    if obstacle:
        return Limit("ask", f"an administrator's rules in {obstacle} keep acpmux from overriding its allow rules")
    return Limit()
