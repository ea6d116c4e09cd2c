"""Makes Gemini CLI ask in spite of the person's own allow rules.

Only an administrator's rules beat those, and `--admin-policy` adds some. One that says "ask" would also beat the
person's deny rules, and `approve-all` would then run what they forbade. So their rules are repeated above ours, in
their own order, with each "allow" turned into "ask".
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from acpmux.agents.asking.overrides import Overrides, settings_in, toml_in
from acpmux.agents.catalog import Spec, expanded
from acpmux.agents.launch import Launch
from acpmux.wire.framing import Json, dig

_SYSTEM_FOLDERS = (Path("/etc/gemini-cli"), Path("/Library/Application Support/GeminiCli"))
_ASK = "ask_user"
_TOOLS = ["write_file", "replace", "run_shell_command"]
_OUR_RULES: list[Json] = [
    # In the mode `plan`, Gemini itself denies edits, commands and the MCP tools that do more than read.
    {"toolName": _TOOLS, "decision": _ASK, "priority": 0, "modes": ["default"]},
    {"toolName": "*", "mcpName": "*", "decision": _ASK, "priority": 0, "modes": ["default"]},
    {"toolName": "*", "mcpName": "*", "toolAnnotations": {"readOnlyHint": True}, "decision": _ASK, "priority": 0},
    {"toolName": ["web_fetch", "google_web_search"], "decision": _ASK, "priority": 0},
]


def _rules_in(file: Path) -> list[Json]:
    rules = toml_in(file).get("rule")
    return [rule for rule in rules if isinstance(rule, dict)] if isinstance(rules, list) else []


def _toml(value: Any) -> str:
    """Writes a value as inline TOML, which differs from JSON only in its tables."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


class Gemini(Overrides):
    """Policy files, passed as an administrator's."""

    def __init__(self, spec: Spec, env: dict[str, str], cwd: str, *, denies_all: bool = False) -> None:
        super().__init__(spec, env, cwd, denies_all=denies_all)
        system = [folder / "settings.json" for folder in _SYSTEM_FOLDERS]
        if chosen := env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH"):
            system = [Path(chosen)]
        files = [spec.own_folder(env) / "settings.json", Path(cwd, ".gemini/settings.json"), *system]
        files += [file.with_name("system-defaults.json") for file in system]
        self._settings = {file: settings_in(file) for file in files}

    def _setting(self, *keys: str) -> list[str]:
        """The strings of a list setting, from all of its settings files."""
        strings = []
        for settings in self._settings.values():
            listed = dig(settings, *keys)
            if isinstance(listed, list):
                strings += [entry for entry in listed if isinstance(entry, str)]
        return strings

    def obstacle(self) -> Path | None:
        """With a real administrator's rules, Gemini would ignore ours, or take ours in their place."""
        files = [file for folder in _SYSTEM_FOLDERS for file in folder.glob("policies/*.toml")]
        files += [file for file, settings in self._settings.items() if dig(settings, "adminPolicyPaths")]
        return files[0] if files else None

    def _policy_files(self) -> Iterator[Path]:
        named = [Path(self.cwd, expanded(path, self.env)) for path in self._setting("policyPaths")]
        for path in named or [self.spec.own_folder(self.env) / "policies"]:
            yield from sorted(path.glob("*.toml")) if path.is_dir() else [path]

    def _rules_of_settings(self) -> Iterator[Json]:
        """The rules that Gemini makes of the setting `tools`, with the priorities that it gives them.

        An entry such as `run_shell_command(git)` also denies every other command.
        """
        for key, priority in (("core", 250), ("allowed", 300)):
            for entry in self._setting("tools", key):
                tool, _, prefix = entry.removesuffix(")").partition("(")
                rule: Json = {"toolName": tool, "decision": "allow", "priority": priority}
                if prefix and tool in ("run_shell_command", "ShellTool"):
                    rule["toolName"] = "run_shell_command"
                    yield rule | {"decision": "deny", "priority": priority - 10}
                    rule["commandPrefix"] = prefix
                if key == "allowed" or prefix:
                    yield rule
        for tool in self._setting("tools", "exclude"):
            yield {"toolName": tool, "decision": "deny", "priority": 400}

    def _asking(self, rules: Iterable[Json]) -> Iterator[Json]:
        """The person's rules for the modes that ask, with each "allow" turned into a question."""
        for rule in rules:
            modes = [mode for mode in self.spec.asking_modes if mode in (rule.get("modes") or [mode])]
            decision = "deny" if rule.get("decision") == "deny" else _ASK
            if modes:
                yield rule | {"decision": decision, "modes": modes, "priority": rule.get("priority") or 1}

    def given_to(self, launch: Launch) -> Launch:
        # Gemini drops a whole file for one wrong rule, so each of the person's files is repeated in one of its own.
        own = [*map(_rules_in, self._policy_files()), list(self._rules_of_settings())]
        groups = [_OUR_RULES, *(list(self._asking(rules)) for rules in own)]
        arguments = list(launch.arguments)
        for rules in filter(None, groups):
            lines = "".join(f"    {_toml(rule)},\n" for rule in rules)
            arguments += ["--admin-policy", self.write(".toml", f"rule = [\n{lines}]\n")]
        if self.denies_all:  # no rule makes it ask for a server that has `trust`, so only acpmux's is started
            arguments += ["--allowed-mcp-server-names", "acpmux"]
        return replace(launch, arguments=arguments)
