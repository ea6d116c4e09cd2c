"""Makes Copilot ask. With COPILOT_ALLOW_ALL it runs every tool unasked, while its `allow_all` option shows "off"."""

from __future__ import annotations

from dataclasses import replace

from acpmux.agents.asking.rules import Rules
from acpmux.agents.launch import Launch

# Nothing makes it ask for an MCP tool that claims to only read, so under `deny-all` it gets no server but acpmux's.
_TOOLS_UNDER_DENY_ALL = "--available-tools=builtin:*,acpmux"


class Copilot(Rules):
    """Turns COPILOT_ALLOW_ALL off, and under `deny-all` hides the person's MCP tools."""

    def given_to(self, launch: Launch) -> Launch:
        arguments = [*launch.arguments, _TOOLS_UNDER_DENY_ALL] if self.denies_all else launch.arguments
        return replace(launch, arguments=arguments, env=launch.env | {"COPILOT_ALLOW_ALL": "false"})
