"""Each real agent's sessions are adopted, forked, steered, exported and imported."""

import os
import pty
import select
import shlex
import signal
import subprocess
import termios
import time

import pytest

from tests.mux import PATIENCE
from tests.real.real_agent import CHAT, all_nine, only

# Each agent's own program, for one prompt. The adapters bring Claude Code and Codex with them.
OWN = {
    "claude": ["claude-agent-acp", "--cli", "-p"],
    "codex": ["codex-acp", "cli", "--no-daemon"],
    "gemini": ["gemini", "--skip-trust", "-p"],
    "opencode": ["opencode", "run"],
    "opencode2": ["opencode", "run", "--standalone"],
    "qwen": ["qwen", "-p"],
    "copilot": ["copilot", "-p"],
    "kimi": ["kimi", "-p"],
    "pi": ["pi", "-p"],
}
WITHOUT_FORK = ("gemini", "qwen", "copilot", "pi")


def in_codex_terminal(agent, prompt):
    """Codex lists only the sessions of its full-screen interface."""
    with open(agent.home / ".codex/config.toml", "a") as config:
        config.write(f'\nprojects."{agent.folder}".trust_level = "trusted"\n')
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (40, 120))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its)
    env, shown, deadline = agent.mux.env | {"TERM": "xterm"}, b"", time.monotonic() + PATIENCE
    with subprocess.Popen(
        [*OWN["codex"], prompt], env=env, cwd=agent.folder, start_new_session=True, **streams
    ) as codex:
        try:
            while not any(b"task_complete" in file.read_bytes() for file in agent.home.rglob("rollout-*.jsonl")):
                assert time.monotonic() < deadline, shown[-3000:]
                shown += os.read(ours, 1 << 16) if select.select([ours], [], [], 0.2)[0] else b""
        finally:
            os.killpg(codex.pid, signal.SIGTERM)
    os.close(ours)
    os.close(its)


def own(agent, *words):
    options = {"env": agent.mux.env, "cwd": agent.folder, "stdin": subprocess.DEVNULL, "timeout": PATIENCE}
    subprocess.run(words, check=True, **options)


def remembered(agent, chat, word):
    """Say a new word, and give how often the model then saw each of its earlier replies."""
    assert agent.mux.json("send", chat, f"@@say {word}@@")["reply"] == f"mock says {word.upper()}"
    return [agent.model.requests[-1].count(f"mock says {each}") for each in ("ALPHA", "BETA", "GAMMA")]


@all_nine
@pytest.mark.timeout(280)
def test_a_session_from_its_own_terminal_is_adopted_forked_and_imported(agent):
    agent.log_in()
    agent.allow_unasked_edits()
    if agent.name == "codex":
        in_codex_terminal(agent, "@@say alpha@@")
    elif agent.name == "pi":  # which takes an argument that begins with @ for a file
        own(agent, *OWN["pi"], '"@@say alpha@@"')
    else:
        own(agent, *OWN[agent.name], "@@say alpha@@")
    mux = agent.mux
    [session] = mux.json("adopt", "-m", agent.entry)["sessions"]
    assert session["cwd"] == str(agent.folder)
    mux.run("adopt", session["agentSessionId"], "-m", agent.entry, "-n", CHAT)
    [turn] = agent.turns()
    prompt = turn["prompt"].strip('"').replace(" @@", "@@")  # Qwen's own program puts a space before an @
    assert (prompt, turn["reply"].strip()) == ("@@say alpha@@", "mock says ALPHA")
    assert shlex.split(agent.command("info")["resumeCommand"])[1::4] == [str(agent.folder), session["agentSessionId"]]

    agent.command("export", "a.acpmux")
    fork = agent.command("fork", "-n", "fork")
    assert fork["memory"] == ("transcript" if agent.name in WITHOUT_FORK else "native")
    assert remembered(agent, "fork", "beta") == [1, 0, 0]
    mux.run("stop", "fork")

    (other := mux.root / "other").mkdir()
    assert mux.json("import", "a.acpmux", "-n", "copy", "--cwd", other)["memory"] == "native"
    assert remembered(agent, "copy", "gamma") == [1, 0, 0]
    mux.run("stop", "copy")
    assert remembered(agent, CHAT, "delta") == [1, 0, 0]
    assert [len(mux.client.history(each)) for each in (CHAT, "fork", "copy")] == [2, 2, 2]


@only("claude", "codex")
def test_a_steering_prompt_reaches_the_model_within_the_turn(agent):
    agent.start()
    agent.hold()
    steered = agent.command("send", "@@say beta@@", "--steer", "--no-wait")
    agent.model.gate.set()
    [turn] = agent.turns()
    assert (steered["joined"], turn["status"]) == (turn["promptId"], "completed")
    assert turn["reply"].endswith("mock says BETA") and turn["steered"][0]["prompt"] == "@@say beta@@"
    assert agent.model.requests[-1].count("@@say beta@@") == 1
