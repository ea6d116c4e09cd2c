"""What a sandboxed agent could reach from inside: through mail, variables, settings and hidden files."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from acpmux.testing import agent_command
from tests.machines.conftest import far  # noqa: F401
from tests.machines.impostor import Impostor
from tests.sandbox.tools import make_repository, possible, put, run

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="a sandbox needs bubblewrap")


def test_diff_names_each_new_file_that_runs_code(mux):
    folder = make_repository(mux, mux.folder)
    put(folder / ".git/info/exclude", "mise.toml\n.mcp.json\n")
    put(folder / "mise.toml")
    mux.new(sandbox=True)
    hide = "echo .envrc >>.git/info/exclude; mkdir -p sub/.husky; echo '*' >sub/.gitignore"
    run(mux, "a", f"{hide}; for name in .mcp.json .envrc sub/.husky/pre-commit sub/plain; do echo x >$name; done")
    shown = mux.run("diff", "a", "--stat")
    text = shown.stdout + shown.stderr
    assert all(name in text for name in (".mcp.json", ".envrc", "sub/.husky/pre-commit"))
    assert "mise.toml" not in text and "plain" not in text


def test_its_mail_to_a_chat_that_could_do_more_waits_for_the_person(mux, far):  # noqa: F811
    def state(sender, options):
        return json.loads(run(mux, sender, f"acpmux --json message {options} hello"))["state"]

    mux.new("plain")
    mux.client.new(name="distant", machine="far", cwd=far.folder)
    mux.new(sandbox=True)
    mux.new("twin", sandbox=True)
    run(mux, "plain", "acpmux new -n child --sandbox")
    assert (state("a", "plain"), state("a", "distant")) == ("held", "held")
    assert "held" not in (state("a", "twin"), state("child", "plain"))
    asked = json.loads(run(mux, "plain", "acpmux --json message twin question"))
    assert state("twin", f"--reply-to {asked['id']}") != "held"

    mux.say("a", "go on")
    mux.say("plain", "go on")
    assert mux.client.info("plain")["heldFrom"] == [mux.client.info("a")["sessionId"]]
    mux.run("resume", "plain")
    assert mux.client.info("plain")["heldFrom"] == []


def test_it_has_only_its_own_login_and_the_variables_that_the_config_adds(mux):
    exported = (
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "AWS_SESSION_TOKEN",
        "GITHUB_TOKEN",
        "NPM_TOKEN",
        "PIP_INDEX",
    )
    mux.env |= dict.fromkeys(exported, "made-up")
    agent = f"[agents.claude]\ncommand = {json.dumps(agent_command())}\nasking_modes = []\nenv.GIVEN = 'made-up'"
    mux.configure(tables=f"{agent}\n[sandbox]\nenv = ['PIP_*']")
    mux.run("new", "-n", "a", "-m", "claude", "--sandbox")
    env = mux.report("a")["env"]
    assert {name for name in env if env[name] == "made-up"} == {"ANTHROPIC_API_KEY", "GIVEN", "PIP_INDEX"}


def test_it_changes_neither_another_projects_memory_nor_a_script_that_a_setting_names(mux):
    store = Path(mux.env["HOME"], ".claude")
    memory = put(store / "projects/-other/memory/MEMORY.md")
    scripts = [put(store / "status line.sh"), put(mux.folder / "tools/check.py"), put(mux.folder / "server.js")]
    put(store / "settings.json", json.dumps({"statusLine": {"command": "sh ~/'.claude/status line.sh'"}}))
    hook = {"hooks": {"Stop": [{"hooks": [{"command": 'python3 "$CLAUDE_PROJECT_DIR"/tools/check.py sub/data'}]}]}}
    put(mux.folder / ".claude/settings.json", "\ufeff" + json.dumps(hook))
    put(mux.folder / ".mcp.json", json.dumps({"mcpServers": {"own": {"command": "node", "args": ["server.js"]}}}))
    mux.configure(tables=f"[agents.claude]\ncommand = {json.dumps(agent_command())}\nasking_modes = []")
    mux.new(agent="claude", sandbox=True)
    own = store / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(mux.folder))
    allowed = [f"write {own}/notes", f"write {put(mux.folder / 'sub/data')}", "write tools/other.py"]
    refused = [f"write {path}" for path in (memory, memory.with_name("new.md"), store / "projects/-new", *scripts)]
    assert possible(mux, "a", [*allowed, *refused, "rename tools"]) == allowed


def test_its_mail_is_not_given_to_a_machine_that_is_too_old_to_hold_it(mux):
    like = mux.client.info(mux.new(sandbox=True))
    with closing(Impostor(mux, ["acp-v1", "chats-v1", "machines-v1", "mail-v1"])) as old:
        old.claim(like, sandboxed=False)
        for command in ("message", "send"):
            error = json.loads(run(mux, "a", f"acpmux --json {command} theirs hello"))["error"]
            assert error["reason"] == "machine.outdated" and "acpmux machine update far" in error["message"]
