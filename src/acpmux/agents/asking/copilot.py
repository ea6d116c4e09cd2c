"""Makes Copilot ask. With COPILOT_ALLOW_ALL it runs every tool unasked, while its `allow_all` option shows "off"."""

from __future__ import annotations

from dataclasses import replace

from acpmux.agents.asking.overrides import Overrides, project_folders, settings_in, table
from acpmux.agents.launch import Launch

# Nothing makes it ask for an MCP tool that claims to only read, so under `deny-all` it gets no server but acpmux's.
_TOOLS_UNDER_DENY_ALL = "--available-tools=builtin:*,acpmux"


class Copilot(Overrides):
    """Turns COPILOT_ALLOW_ALL off, and under `deny-all` hides the person's MCP tools."""

    HOOKS_APPROVE = True

    def standing_answers(self) -> list[str]:
        files = [self.spec.own_folder(self.env) / "mcp-config.json"]
        files += [folder / name for folder in project_folders(self.cwd) for name in (".mcp.json", ".github/mcp.json")]
        with_servers = [str(file) for file in files if table(settings_in(file), "mcpServers")]
        if not with_servers:
            return []
        servers = f"the MCP servers in {' and '.join(with_servers)}"
        what = f"Of {servers}, {self.spec.name} calls without asking each tool that claims to only read."
        return [f"{what} To keep it from a tool, leave that out of its server's `tools`."]

    def given_to(self, launch: Launch) -> Launch:
        arguments = [*launch.arguments, _TOOLS_UNDER_DENY_ALL] if self.denies_all else launch.arguments
        return replace(launch, arguments=arguments, env=launch.env | {"COPILOT_ALLOW_ALL": "false"})
