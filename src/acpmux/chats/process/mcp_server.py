"""The MCP server by which an agent gets acpmux's own tools, and the words that introduce it to the model."""

from __future__ import annotations

import json
import os
from dataclasses import replace

from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.agents.offer import AgentCapabilities
from acpmux.wire.framing import Json
from acpmux.wire.home import Home

NAME = "acpmux"


def takes_system_prompt(offer: AgentCapabilities) -> bool:
    """Whether the introduction can go into the agent's system prompt, where it outlasts `/clear` and compaction.

    Any other agent gets the introduction before its first prompt.
    """
    return offer.can("sessionCapabilities", "systemPrompt")


def server(home: Home) -> Json:
    """The last entry of `mcpServers`, whenever a chat's session is made, loaded, resumed or forked.

    Codex passes a server none of our variables but those in this `env`. The chat's key is left out, since Claude Code
    puts `env` on a command line. A key that fits no chat takes its place. With no key at all, a server whose keeper was
    killed would pass for the person.
    """
    env = [{"name": "ACPMUX_SOCKET", "value": home.socket}, {"name": "ACPMUX_CHAT_KEY", "value": "withheld"}]
    return {"name": NAME, "command": os.path.join(home.bin, "acpmux"), "args": ["mcp"], "env": env}


def on_command_line(spec: Spec, launch: Launch, home: Home) -> Launch:
    """The launch with our server added as an argument, if the agent ignores a session's own stdio servers."""
    if not spec.mcp_argument:
        return launch
    ours = server(home)
    env = {variable["name"]: variable["value"] for variable in ours["env"]}
    config = {"mcpServers": {NAME: {"command": ours["command"], "args": ours["args"], "env": env, "tools": ["*"]}}}
    return replace(launch, arguments=[*launch.arguments, spec.mcp_argument, json.dumps(config)])
