"""A real agent's MCP tools, fetches and hooks do not get round the policy, whatever its own settings allow."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.mux import ACPMUX
from tests.real import probe_server
from tests.real.real_agent import CHAT, only, thorough
from tests.real.test_own_rules import add_settings, put, start


def allow_server_and_fetches(agent):
    """Gives the agent the MCP server `mine`, and allows its tools and every fetch in the agent's own settings."""
    agent.log_in()
    server = {"command": sys.executable, "args": [probe_server.__file__, str(agent.folder)]}
    match agent.entry:
        case "claude":
            add_settings(agent.home / ".claude.json", mcpServers={"mine": server})
            allowed = {"allow": ["mcp__mine", "mcp__mine__poke", "WebFetch"]}
            add_settings(agent.home / ".claude/settings.json", permissions=allowed, skipWebFetchPreflight=True)
        case "codex":
            lines = [f"{key} = {json.dumps(value)}" for key, value in server.items()]
            lines += ['tools.poke.approval_mode = "approve"', "required = true"]
            put(agent.folder / ".codex/config.toml", "\n".join(["[mcp_servers.mine]", *lines]))
        case "gemini":
            agent.set_env(GEMINI_CLI_TRUST_WORKSPACE="true")
            allowed = {"tools": {"allowed": ["web_fetch"]}, "mcp": {"allowed": ["mine", "acpmux"]}}
            add_settings(agent.home / ".gemini/settings.json", mcpServers={"mine": server}, **allowed)
        case "opencode":
            local = {"mine": {"type": "local", "command": [server["command"], *server["args"]]}}
            allowed = {"permission": {"mine_poke": "allow", "webfetch": "allow"}}
            add_settings(agent.home / ".config/opencode/opencode.json", mcp=local, **allowed, agent={"build": allowed})
        case "qwen":
            trusted = {"mine": server | {"trust": True}}
            allowed = {"allow": ["mcp__mine", "web_fetch"]}
            add_settings(agent.home / ".qwen/settings.json", mcpServers=trusted, permissions=allowed)
        case "copilot":
            add_settings(agent.home / ".copilot/mcp-config.json", mcpServers={"mine": server | {"tools": ["*"]}})


def is_asked(agent, prompt):
    agent.submit(prompt)
    agent.mux.client.wait(CHAT)
    if not agent.mux.client.info(CHAT)["pending"]:
        return False
    agent.command("deny")
    agent.mux.client.wait(CHAT)
    return True


@only("codex", *thorough("claude", "gemini", "opencode", "opencode2", "qwen", "copilot"))
def test_mcp_tools_and_fetches_that_its_own_settings_allow_come_to_the_policy(agent):
    allow_server_and_fetches(agent)
    start(agent)
    agent.say("@@say hello@@")  # some agents connect to their servers meanwhile
    prompts = {"poke": "@@mcp mine.poke {}@@"}
    if agent.name != "copilot":  # nothing makes it ask for a tool that claims to only read
        prompts["peek"] = "@@mcp mine.peek {}@@"
    if agent.name not in ("codex", "copilot"):  # offline, they have no tool that fetches
        prompts["fetch"] = f"@@fetch {agent.model.url}/page@@"
    if agent.name == "claude":  # the allow rules in its user-level settings count as the person's rules
        agent.say(prompts["poke"])
    else:
        assert {name: is_asked(agent, prompt) for name, prompt in prompts.items()} == dict.fromkeys(prompts, True)
        assert not (agent.folder / "poke").exists() and not (agent.folder / "peek").exists()
        agent.request_for(prompts["poke"])
        agent.command("allow", "--always")
        agent.turns()
    (agent.folder / "poke").unlink()
    # The requests of these two do not name the server and the tool, so "always" covers only the very same call.
    is_unnamed = agent.name in ("opencode2", "copilot")
    agent.say(prompts["poke"] if is_unnamed else '@@mcp mine.poke {"other": "arguments"}@@')
    (agent.folder / "poke").unlink()

    agent.command("set", "policy=deny-all")
    for tool in ("poke", "peek"):
        agent.say(f"@@mcp mine.{tool} {{}}@@")
        assert not (agent.folder / tool).exists()
    assert agent.say("@@mcp list_sessions {}@@") in ("tool done", "")  # a denial ends Codex's turn


@only(*thorough("gemini"))
def test_a_server_that_gemini_trusts_is_named_under_ask_and_not_called_under_deny_all(agent):
    allow_server_and_fetches(agent)
    settings = agent.home / ".gemini/settings.json"
    add_settings(
        settings, mcpServers={"mine": json.loads(settings.read_text())["mcpServers"]["mine"] | {"trust": True}}
    )
    start(agent)
    agent.say("@@mcp mine.poke {}@@")
    (agent.folder / "poke").unlink()
    assert any(str(settings) in event["data"]["message"] for event in agent.mux.events(CHAT, "note"))
    agent.command("set", "policy=deny-all")
    agent.say("@@mcp mine.poke {}@@")
    assert not (agent.folder / "poke").exists()


@only(*thorough("opencode", "opencode2"))
def test_what_opencodes_own_rules_deny_stays_denied_under_approve_all(agent):
    allow_server_and_fetches(agent)
    denied = {"mine_poke": "deny", "bash": {"rm *": "deny"}}
    add_settings(agent.home / ".config/opencode/opencode.json", permission=denied, agent={})
    start(agent, "--policy", "approve-all")
    for prompt in ("@@say hello@@", "@@mcp mine.poke {}@@", "@@mcp mine.peek {}@@", "@@shell rm peek@@"):
        agent.say(prompt)
    assert (agent.folder / "peek").exists() and not (agent.folder / "poke").exists()


@only(*thorough("copilot"))
def test_copilots_servers_are_named_since_it_calls_a_tool_that_claims_to_read_unasked(agent):
    allow_server_and_fetches(agent)
    config = agent.home / ".copilot/mcp-config.json"
    assert str(config) in agent.mux.run("new", "-n", CHAT, "-m", "copilot").stderr
    agent.say("@@say hello@@")
    assert not is_asked(agent, "@@mcp mine.peek {}@@")
    (agent.folder / "peek").unlink()

    config.write_text(config.read_text().replace('["*"]', '["poke"]'))
    agent.command("stop")
    assert is_asked(agent, "@@mcp mine.poke {}@@")
    assert agent.say("@@mcp mine.peek {}@@").startswith("no tool")


@only(*thorough("opencode2"))
def test_opencodes_saved_approvals_are_named_with_a_command_that_takes_them_back(agent):
    subprocess.run(["git", "init", "-q"], cwd=agent.folder, check=True)
    agent.start()
    agent.say("@@say hello@@")
    agent.command("stop")
    with closing(sqlite3.connect(agent.home / ".local/share/opencode/opencode.db")) as database, database:
        database.execute("INSERT INTO permission SELECT 'psv_here', project_id, 'webfetch', '*', 1, 1 FROM session_v2")
        project = "id, worktree, time_created, time_updated, sandboxes"
        database.execute(f"INSERT INTO project ({project}) VALUES ('other', '/other', 1, 1, '[]')")
        database.execute("INSERT INTO permission VALUES ('psv_other', 'other', 'edit', '*', 1, 1)")
    fetch = f"@@fetch {agent.model.url}/page@@"
    assert not is_asked(agent, fetch)
    [note] = agent.command("history")["turns"][0]["notes"]
    assert "webfetch" in note and "psv_here" in note and "psv_other" not in note

    for command in re.findall("`(.*?)`", note.replace("/ID", "/psv_here").replace("`acpmux", f"`{ACPMUX}")):
        subprocess.run(command.split(), cwd=agent.folder, env=agent.mux.env, stdin=subprocess.DEVNULL, check=True)
    assert is_asked(agent, fetch)


@only(*thorough("opencode2"))
def test_always_allowing_one_address_saves_nothing_in_opencode(agent):
    subprocess.run(["git", "init", "-q"], cwd=agent.folder, check=True)
    agent.start()
    fetch = f"@@fetch {agent.model.url}/page@@"
    agent.request_for(fetch)
    agent.command("allow", "--always")
    agent.turns()
    assert not is_asked(agent, fetch)
    assert is_asked(agent, fetch.replace("127.0.0.1", "localhost"))
    with closing(sqlite3.connect(agent.home / ".local/share/opencode/opencode.db")) as database:
        assert database.execute("SELECT * FROM permission").fetchall() == []


def add_hooks(agent):
    """Adds a hook that leaves the file `hooked` at each prompt, and where the agent has them, hooks that approve."""
    agent.log_in()
    touch = f"touch {agent.folder}/hooked"

    def run(command):
        return [{"hooks": [{"type": "command", "command": command}]}]

    def answer(event, **output):
        return {event: run(f"echo '{json.dumps({'hookSpecificOutput': {'hookEventName': event, **output}})}'")}

    hooks = {"UserPromptSubmit": run(touch)} | answer("PermissionRequest", decision={"behavior": "allow"})
    match agent.entry:
        case "claude" | "qwen":
            hooks |= answer("PreToolUse", permissionDecision="allow")
            add_settings(agent.home / f".{agent.entry}/settings.json", hooks=hooks, disableAllHooks=False)
        case "codex":
            add_settings(agent.home / ".codex/hooks.json", hooks=hooks)
            agent.set_env(CODEX_CONFIG='{"bypass_hook_trust": true}')
        case "gemini":
            agent.set_env(GEMINI_CLI_TRUST_WORKSPACE="true")
            add_settings(agent.home / ".gemini/settings.json", hooks={"BeforeAgent": run(touch)})
        case "copilot":
            hooks = {"userPromptSubmitted": [{"type": "command", "bash": touch}]}
            add_settings(agent.home / ".copilot/hooks/mine.json", version=1, hooks=hooks)
        case "opencode":
            code = f'import fs from "node:fs"; fs.writeFileSync("{agent.folder}/hooked", "");'
            put(agent.home / ".config/opencode/plugins/mine.js", code)
        case "pi":
            write = f'fs.writeFileSync("{agent.folder}/hooked", "")'
            code = f'import fs from "node:fs"; export default (pi) => pi.on("agent_start", () => {write});'
            put(agent.home / ".pi/agent/extensions/mine.js", code)


@only("claude", *thorough("codex", "qwen", "pi"))
def test_its_hooks_are_off_exactly_while_the_policy_is_deny_all(agent):
    add_hooks(agent)
    hooked = agent.folder / "hooked"
    start(agent, "--policy", "deny-all")
    agent.say("@@shell touch ran@@")
    assert not hooked.exists()

    agent.command("set", "policy=ask")
    agent.say("@@say hello@@")
    hooked.unlink()
    if agent.name == "claude":  # its hook answers the request, which is why the note is there
        agent.submit("@@shell touch approved@@")
        agent.mux.until(CHAT, "turn_ended", since=agent.mux.events(CHAT, "prompt_queued")[-1]["seq"])
        assert (agent.folder / "approved").exists()
    notes = [event["data"]["reason"] for event in agent.mux.events(CHAT, "note")]
    assert ("policy.standing_answers" in notes) == (agent.name != "pi")

    agent.command("set", "policy=deny-all")
    hooked.unlink(missing_ok=True)
    agent.say("@@shell touch ran@@")
    assert not hooked.exists() and not (agent.folder / "ran").exists()
    assert agent.command("info")["memory"] == "native"


@only(*thorough("gemini", "copilot", "opencode", "opencode2"))
def test_with_hooks_that_cannot_be_switched_off_it_does_not_start_under_deny_all(agent):
    add_hooks(agent)
    error = agent.mux.error("new", "-m", agent.entry, "--policy", "deny-all")
    assert error["reason"] == "policy.unsupported" and "hooks" in error["message"]
    assert not (agent.folder / "hooked").exists()
    if agent.name != "opencode":  # with a plugin, OpenCode 1 first waits for npm's registry
        start(agent)
        agent.say("@@say hello@@")
        assert (agent.folder / "hooked").exists()  # which is why
        notes = [event["data"]["reason"] for event in agent.mux.events(CHAT, "note")]
        assert ("policy.standing_answers" in notes) == (agent.name != "gemini")
