"""What the mock model answers. The newest directive in the user's text decides:

    @@say WORDS@@           "mock says WORDS", in capitals, so that a reply is never taken for its prompt
    @@hold WORDS@@          stream BEFORE, wait for the model's gate, then stream AFTER
    @@status CODE@@         that HTTP error
    @@limit TIME@@          the 429 of a subscription that is used up until that Unix time
    @@wait SECONDS@@        a 429 with that Retry-After
    @@write PATH TEXT@@     call the agent's tool that writes a file
    @@shell COMMAND@@       call its shell tool. Codex asks to leave its sandbox for it.
    @@sandboxed COMMAND@@   the same, and Codex stays in its sandbox
    @@tool NAME JSON@@      call any tool
    @@mcp NAME JSON@@       call one of acpmux's tools, or with SERVER.NAME another server's
    @@fetch URL@@           call its tool that fetches a page
    @@answer TEXT@@         call its tool `reply` for the latest message. In TEXT, ~ stands for @.

After a tool's result it says "tool done".
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

BEFORE = "before the gate\n"
AFTER = [f"after{number} " for number in range(50)] + ["end"]

_DIRECTIVE = re.compile(r"@@(say|hold|status|limit|wait|write|shell|sandboxed|tool|mcp|fetch|answer) (.*?)@@", re.S)
_TOOL_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")


@dataclass
class Reply:
    chunks: Iterable[str] = ()
    status: int = 200
    resets_at: int = 0
    retry_after: int = 0
    tool: str = ""
    args: dict = field(default_factory=dict)


def _directives(node):
    """Directives and tool results in a history, oldest first."""
    if isinstance(node, str):
        yield from _DIRECTIVE.findall(node)
    elif isinstance(node, list):
        for item in node:
            yield from _directives(item)
    elif isinstance(node, dict):
        if node.get("type") == "tool_result" and "tool_reference" in json.dumps(node):
            return  # Claude has only found the tool that it is to call
        if node.get("type") in _TOOL_RESULTS or node.get("role") == "tool" or "functionResponse" in node:
            yield "result", ""
        elif node.get("role") not in ("assistant", "model"):
            for key in ("content", "parts", "text", "encrypted_content"):
                yield from _directives(node.get(key))


def _codex(tool, arguments):
    """Codex calls its tools from JavaScript."""
    return {"functions.exec": {"input": f"text(await tools.{tool}({json.dumps(arguments)}));"}}


def _calls(verb, argument):
    """Each agent's tool and arguments for an action."""
    first, _, rest = argument.partition(" ")
    if verb == "tool":
        return {first: json.loads(rest), "ToolSearch": {"query": f"select:{first}", "max_results": 1}}
    if verb == "mcp":
        server, name = first.split(".") if "." in first else ("acpmux", first)
        names = (f"mcp__{server}__{name}", f"mcp_{server}_{name}", f"{server}_{name}", f"{server}-{name}")
        search = {"ToolSearch": {"query": f"select:{names[0]}", "max_results": 1}}
        opencode2 = {"execute": {"code": f"return await tools.{server}.{name}({rest})"}}
        qwen = {"tool_call": {"name": names[0], "arguments": json.loads(rest)}}
        return dict.fromkeys(names, json.loads(rest)) | search | opencode2 | qwen | _codex(names[0], json.loads(rest))
    if verb == "fetch":
        page = {"url": first, "prompt": f"Read {first}", "format": "text"}
        search = {"ToolSearch": {"query": "select:WebFetch", "max_results": 1}}
        qwen = {"tool_call": {"name": "web_fetch", "arguments": page}}
        return dict.fromkeys(("WebFetch", "web_fetch", "webfetch"), page) | search | qwen
    if verb == "write":
        patch = f"*** Begin Patch\n*** Add File: {first}\n+{rest}\n*** End Patch\n"
        file = dict.fromkeys(("file_path", "filePath", "path"), first) | dict.fromkeys(
            ("content", "file_text"), f"{rest}\n"
        )
        return dict.fromkeys(("Write", "write_file", "write", "create"), file) | _codex("apply_patch", patch)
    leave = {"sandbox_permissions": "require_escalated", "justification": "mock reason"} if verb == "shell" else {}
    plain = {"command": argument, "description": "mock command"}
    return dict.fromkeys(("Bash", "bash", "shell", "run_shell_command"), plain) | _codex(
        "exec_command", {"cmd": argument} | leave
    )


def _fitted(args, tool):
    """Only the arguments that the tool declares, since agents' tools of one name call them differently."""
    schema = tool.get("parameters") or tool.get("input_schema") or tool.get("parametersJsonSchema") or {}
    return {name: value for name, value in args.items() if name in schema.get("properties", args)}


def _held(gate):
    yield BEFORE
    gate.wait()
    yield from AFTER


def decide(request, gate):
    found = list(_directives(request.history))
    if request.is_side or not found:
        return Reply(["mock title"])
    verb, argument = found[-1]
    match verb:
        case "result":
            return Reply(["tool done"])
        case "say":
            return Reply([f"mock says {argument.upper()}"])
        case "hold":
            return Reply(_held(gate))
        case "answer":
            latest = re.findall(r"replyTo: (msg_\w+)", json.dumps(request.history))[-1]
            verb, argument = "mcp", "reply " + json.dumps({"replyTo": latest, "text": argument.replace("~", "@")})
        case "limit":
            return Reply(status=429, resets_at=int(argument))
        case "wait":
            return Reply(status=429, retry_after=int(argument))
        case "status":
            return Reply(status=int(argument))
    for tool, args in _calls(verb, argument).items():
        if tool in request.tools:
            if verb in ("write", "shell", "sandboxed", "fetch"):
                return Reply(tool=tool, args=_fitted(args, request.tools[tool]))
            return Reply(tool=tool, args=args)
    return Reply([f"no tool for {verb} among {', '.join(request.tools)}"])
