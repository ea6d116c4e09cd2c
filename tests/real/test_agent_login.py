"""A real agent with no login, and the command that logs it in."""

import json
import re
import subprocess

from tests.real.real_agent import only, thorough, two_in_ci
from tests.real.setups import KEY

LOGIN_HELP = {
    "claude": "claude auth login",
    "codex": "codex login",
    "gemini": "Defaults to interactive mode",
    "opencode": "opencode auth login",
}


@two_in_ci
def test_a_missing_login_names_the_command_that_mends_it(agent):
    if agent.name == "opencode":  # with no provider chosen it uses a free model, which needs no login
        config = {"model": "keyless/m", "provider": {"keyless": {"npm": "@ai-sdk/anthropic", "models": {"m": {}}}}}
        (agent.folder / "opencode.json").write_text(json.dumps(config))
    error = agent.mux.error("run", "-m", agent.name, "hello")
    assert error["reason"] == "agent.login_required"
    assert f"`acpmux login {agent.name}`" in error["message"]


@only(*thorough("opencode2"))
def test_opencode_with_no_login_and_no_way_to_its_free_models_names_the_login(agent):
    error = agent.mux.error("run", "-m", "opencode", "hello")
    assert error["reason"] == "agent.login_required" and "`acpmux login opencode`" in error["message"]


@only(*thorough("qwen", "copilot", "kimi", "pi"))
def test_the_list_the_doctor_and_a_chat_all_name_a_missing_login(agent):
    def listed():
        return next(each for each in agent.mux.json("agents")["agents"] if each["name"] == agent.name)

    advice = f"acpmux login {agent.name}"
    assert advice in listed()["problem"]["message"]
    assert advice in agent.mux.run("doctor", code=None).stdout
    assert advice in agent.mux.error("new", "-m", agent.name, "--policy", "approve-all")["message"]
    agent.log_in()
    assert listed()["ready"]


def test_the_login_command_is_the_agents_own(agent):
    command = agent.mux.client.call("_acpmux/login", {"agent": agent.name})["command"]
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "env": agent.mux.env, "cwd": agent.folder}
    assert LOGIN_HELP[agent.name] in subprocess.check_output([*command, "--help"], text=True, **options)


@only("codex")
def test_codex_with_only_a_key_is_not_ready_until_it_has_stored_it(agent):
    def listed():
        return next(each for each in agent.mux.json("agents")["agents"] if each["name"] == "codex")

    agent.set_env(OPENAI_API_KEY=KEY)
    assert not listed()["ready"]
    agent.mux.run(*re.search("`acpmux (.*?)`", listed()["problem"]["message"])[1].split())
    assert listed()["ready"]
    assert agent.mux.json("new", "-m", "codex")["status"] == "idle"
