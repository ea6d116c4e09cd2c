"""Makes OpenCode ask before it fetches a page or calls an MCP tool, which by default it does unasked.

It names an MCP tool `SERVER_TOOL`, and the last rule that matches a tool decides. Our rules come last, so they would
also beat the person's deny rules, and `approve-all` would then run what they forbade. So those are repeated after ours.
"""

from __future__ import annotations

import os
import shlex
import sqlite3
from contextlib import closing
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from acpmux.agents.asking.overrides import Overrides, project_folders, settings_in, table
from acpmux.agents.carriers.opencode import database_of
from acpmux.agents.launch import Launch, with_json
from acpmux.wire.framing import Json

_ASKED = ("*_*", "webfetch", "websearch")
_OUR_TOOLS = "acpmux_*"
# Its own permissions that look like MCP tools. They keep the person's rule, or this default.
_NOT_MCP = {"external_directory": "ask", "doom_loop": "ask"}
# A subagent's request never leaves OpenCode, so the turn would hang.
_DECISIONS = {"build": "ask", "plan": "ask", "general": "deny", "explore": "deny"}
# OpenCode 2 saves each "always" in its database. A saved answer beats an ask rule, but not a deny rule.
_DENIED_UNDER_DENY_ALL: Json = {"edit": "deny", "bash": "deny", "task": {"*": "deny"}}
# A folder that OpenCode has not seen yet may be a worktree or clone of any project, so then all approvals count.
_SAVED_APPROVALS = """
    WITH here AS (SELECT project_id FROM worktree WHERE directory = ?)
    SELECT permission.id, action, resource, project.worktree FROM permission JOIN project ON project.id = project_id
    WHERE project_id IN here OR NOT EXISTS (SELECT 1 FROM here)
    ORDER BY permission.time_created
"""
_MOST_NAMED = 10


def _own_rules(settings: Json) -> Json:
    """The rules of a config file or of one agent in it. `tools` is the older way to write them."""
    rules = {tool: "allow" if is_on else "deny" for tool, is_on in table(settings, "tools").items()}
    if isinstance(settings.get("permission"), str):
        return rules | {"*": settings["permission"]}
    return rules | table(settings, "permission")


def _may_name_mcp_tool(pattern: str) -> bool:
    return "_" in pattern or (pattern.endswith("*") and pattern != "*")


def _asking(rule: object) -> object:
    """The person's rule for one tool, with all that it does not deny turned into a question."""
    if isinstance(rule, dict):
        return {"*": "ask"} | {pattern: _asking(decision) for pattern, decision in rule.items()}
    return "deny" if rule == "deny" else "ask"


class OpenCode(Overrides):
    """Rules for its built-in agents, in OPENCODE_CONFIG_CONTENT."""

    HOOKS_APPROVE = True

    def _configs(self) -> list[Json]:
        """The person's config files, with the one that wins last."""
        folders = [self.spec.own_folder(self.env)]
        for folder in reversed(project_folders(self.cwd)):
            folders += [folder, folder / ".opencode"]
        files = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
        if self.env.get("OPENCODE_CONFIG"):
            files.insert(2, Path(self.cwd, self.env["OPENCODE_CONFIG"]))
        return [settings_in(file) for file in files]

    def _rules_for(self, agent: str, configs: list[Json]) -> Json:
        own: Json = {}
        for settings in [*configs, *(table(config, "agent", agent) for config in configs)]:
            own |= _own_rules(settings)
        decision = "deny" if self.denies_all else _DECISIONS[agent]
        rules: Json = dict.fromkeys(_ASKED, decision)
        if agent != "explore":
            rules[_OUR_TOOLS] = "allow"
        for pattern, own_decision in own.items():
            covered = [tool for tool in rules if fnmatchcase(tool, pattern)]
            if _may_name_mcp_tool(pattern):
                covered.append(pattern)
            for tool in covered:
                if own_decision == "deny":
                    rules[tool] = "deny"
                elif tool != _OUR_TOOLS:
                    rules[tool] = decision
        if decision == "ask":
            rules |= {name: own.get(name, default) for name, default in _NOT_MCP.items()}
            rules |= {tool: _asking(own[tool]) for tool in ("edit", "bash") if tool in own}
        elif self.denies_all and _DECISIONS[agent] == "ask":
            rules |= _DENIED_UNDER_DENY_ALL
        return rules

    def standing_answers(self) -> list[str]:
        database = database_of(self.env, self.cwd)
        top = os.path.realpath(project_folders(self.cwd)[-1])
        try:
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=0.2)) as connection:
                saved = connection.execute(_SAVED_APPROVALS, [top]).fetchall()
        except (sqlite3.Error, UnicodeError):  # there is no database yet, or it is that of an OpenCode 1
            return []
        if not saved:
            return []
        named = [
            f"{action} {shlex.quote(resource)} in {folder} ({approval_id})"
            for approval_id, action, resource, folder in saved[:_MOST_NAMED]
        ]
        if len(saved) > _MOST_NAMED:
            named.append(f"{len(saved) - _MOST_NAMED} more")
        what = f'OpenCode 2 does without asking what you allowed "always" in it: {"; ".join(named)}.'
        return [f"{what} To be asked, run `opencode api --standalone DELETE /api/permission/saved/ID` for each."]

    def given_to(self, launch: Launch) -> Launch:
        configs = self._configs()
        agents = {agent: {"permission": self._rules_for(agent, configs)} for agent in _DECISIONS}
        return replace(launch, env=with_json(self.spec, launch.env, "OPENCODE_CONFIG_CONTENT", {"agent": agents}))
