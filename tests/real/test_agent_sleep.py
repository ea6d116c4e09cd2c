"""Each real agent sleeps when idle, and wakes as it was."""

import shutil

import pytest

from tests.real.real_agent import CHAT, only, two_in_ci

pytestmark = pytest.mark.timeout(280)  # each waking is a start, and OpenCode's is slow

MEMORY = {
    "claude": ".claude/projects",
    "codex": ".codex/sessions",
    "gemini": ".gemini/tmp",
    "opencode": ".local/share/opencode",
}
OTHER_MODES = {"claude": "plan", "codex": "workspace-write", "gemini": "plan", "opencode": "plan"}
OTHER_MODELS = {"claude": "sonnet", "codex": "gpt-5.5", "gemini": "gemini-2.5-pro", "opencode": "mock/second"}


def start_sleepy(agent, **options):
    agent.configure("idle_sleep_seconds = 1")
    agent.start(**options)


def until_asleep(agent):
    agent.mux.until(CHAT, "agent_ended", since=agent.mux.events(CHAT, "turn_ended")[-1]["seq"])
    chat = agent.command("info")
    assert (chat["status"], chat["agentPid"]) == ("asleep", None)
    return chat


@two_in_ci
def test_it_wakes_with_the_chosen_model_and_mode(agent):
    model, mode = OTHER_MODELS[agent.name], OTHER_MODES[agent.name]
    start_sleepy(agent, model=model)
    agent.command("set", f"mode={mode}")
    agent.say("@@say alpha@@")
    until_asleep(agent)
    agent.say("@@say beta@@")
    assert [model.rpartition("/")[2] in request.model for request in agent.model.requests] == [True, True]
    chat = agent.command("info")
    assert (chat["model"], chat["mode"], chat["memory"]) == (model, mode, "native")


@two_in_ci
def test_it_goes_on_from_a_transcript_when_its_memory_is_gone(agent):
    agent.start()
    agent.say("@@say alpha@@")
    agent.command("stop")
    agent.mux.run("daemon", "stop")
    shutil.rmtree(agent.home / MEMORY[agent.name])
    shutil.rmtree(agent.mux.home / "spare-memory", ignore_errors=True)
    assert agent.say("@@say beta@@") == "mock says BETA"
    assert agent.model.requests[-1].count("mock says ALPHA") == 1
    assert agent.command("info")["memory"] == "transcript"


@only("claude", "gemini")
def test_it_sleeps_after_a_denial(agent):
    start_sleepy(agent)
    agent.request_for("@@shell touch ran@@")
    agent.command("deny")
    agent.turns()
    assert until_asleep(agent)["memory"] == "native"
