"""The agents for which acpmux keeps no spare memory, since they delete no session by themselves."""

import os
import subprocess
import time

import pytest

from tests.real.real_agent import CHAT, only
from tests.real.test_real_session import age, heard

pytestmark = pytest.mark.timeout(280)


@pytest.mark.thorough
@only("qwen", "copilot", "kimi", "pi")
def test_it_deletes_no_old_session_and_the_chat_says_so_if_someone_else_does(agent):
    agent.start("--policy", "approve-all")
    agent.say("@@say one@@")
    session = agent.command("info")["agentSessionId"]
    agent.command("stop")
    own_files = [path for path in agent.home.glob(f".{agent.name}*/**/*") if session in str(path)]
    for path in own_files:
        if path.suffix in (".json", ".jsonl", ".yaml"):
            age(path)
        os.utime(path, (0, time.time() - 400 * 86400))
    agent.mux.run("run", "-m", agent.entry, "--policy", "approve-all", "@@say elsewhere@@")
    assert heard(agent, "two") == ["one", "two"] and agent.command("info")["memory"] == "native"

    agent.command("stop")
    subprocess.run(["rm", "-rf", *own_files], check=True)
    done = agent.mux.run("send", CHAT, "@@say three@@")
    assert agent.command("info")["memory"] == "transcript"
    assert "memory is lost" in done.stderr
