"""What real agents make of their model's errors, and what they say of their login."""

import os
import time

import pytest

from acpmux.chats.prompts.prefaces import INTRODUCTION
from acpmux.client import AcpmuxError
from tests.real.real_agent import CHAT, only
from tests.real.setups import KEY


def thorough(*names):
    return [pytest.param(name, marks=pytest.mark.thorough) for name in names]


def failure_of(agent, prompt):
    with pytest.raises(AcpmuxError) as failed:
        agent.mux.client.send(CHAT, prompt)
    return failed.value


@only("claude", "codex")
def test_a_used_up_plan_says_when_it_resets(agent):
    agent.log_in()
    if agent.name == "claude":  # only a subscription has such limits
        del os.environ["ANTHROPIC_API_KEY"]
        agent.set_env(CLAUDE_CODE_OAUTH_TOKEN=KEY)
    agent.mux.new(CHAT, agent=agent.entry)
    resets_at = int(time.time()) + 3 * 3600
    error = failure_of(agent, f"@@limit {resets_at}@@")
    assert (error.reason, error.details["resetsAt"]) == ("agent.rate_limited", resets_at)
    assert "{" not in error.message and "Internal error" not in error.message
    assert agent.mux.client.info(CHAT)["error"]["resetsAt"] == resets_at
    # The same chat shows that the model is told of our tools by its system prompt, and not in the person's words.
    request = agent.model.requests[-1]
    asked = [each for each in request.history if each.get("role") == "user"]
    assert INTRODUCTION in str(request.body) and INTRODUCTION not in str(asked)


@only(*thorough("opencode", "opencode2"))
def test_a_long_retry_after_fails_the_turn_and_says_when_it_is_over(agent):
    agent.start()
    agent.mux.run("daemon", "restart")  # the next daemon must find the password of OpenCode 1's server
    error = failure_of(agent, "@@wait 10800@@")
    assert error.reason == "agent.rate_limited" and "mock slow down" in error.message
    assert error.details["resetsAt"] == pytest.approx(time.time() + 10800, abs=60)
    assert agent.say("@@say next@@") == "mock says NEXT"
    assert [turn["status"] for turn in agent.turns()] == ["failed", "completed"]


@only(*thorough("claude", "codex", "copilot", "kimi", "pi"))
def test_a_model_error_fails_only_its_own_turn_in_plain_words(agent):
    agent.start("--policy", "approve-all")
    for status, reason in ((400, "agent.error"), (429, "agent.rate_limited")):
        error = failure_of(agent, f"@@status {status}@@")
        assert error.reason == reason and "{" not in error.message
        assert status == 429 or error.message.endswith("mock 400.")
        assert agent.mux.client.send(CHAT, "@@say next@@")["reply"] == "mock says NEXT"


@only(*thorough("codex"))
def test_codexs_raw_error_is_in_the_log_and_not_in_the_reply(agent):
    agent.start()
    sent = agent.mux.run("send", CHAT, "@@status 400@@", code=1)
    assert (sent.stdout, sent.stderr) == ("", "acpmux: codex reported an error: mock 400.\n")
    assert "api_error" not in agent.mux.run("history", CHAT).stdout
    assert "api_error" in agent.mux.run("log", CHAT, "--json").stdout


@only(*thorough("copilot", "kimi", "pi"))
def test_a_failure_that_the_agent_hides_is_found_by_the_next_daemon_too(agent):
    agent.start("--policy", "approve-all")
    agent.mux.kill_daemon()
    assert failure_of(agent, "@@status 400@@").reason == "agent.error"


@only(*thorough("copilot"))
def test_running_totals_of_tokens_are_not_summed(agent):
    agent.start()
    for prompt in ("one", "two", "three"):
        agent.say(f"@@say {prompt}@@")
    agent.command("stop")  # after which its count begins again
    agent.say("@@say four@@")
    tokens = agent.command("info")["usage"]["tokens"]
    assert [tokens[kind] for kind in ("total", "input", "output")] == [60, 40, 20]


@only("claude", "codex")
def test_an_installed_agent_is_asked_for_its_login(agent):
    def is_ready():
        return next(each["ready"] for each in agent.mux.client.agents() if each["name"] == agent.entry)

    # Signs of a login that are none.
    (agent.home / ".claude").mkdir()
    (agent.home / ".claude/.credentials.json").write_text("{}")
    (agent.home / ".codex").mkdir()
    (agent.home / ".codex/config.toml").write_text("# model_provider = 'other'\n")
    assert not is_ready()
    agent.log_in()
    assert is_ready()
