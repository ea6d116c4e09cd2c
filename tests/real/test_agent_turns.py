"""Turns with each real agent."""

import base64

from tests.real.directives import AFTER, BEFORE
from tests.real.real_agent import CHAT, only, two_in_ci

WHOLE = BEFORE + "".join(AFTER)
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def outcomes(turns):
    return [(turn["status"], turn["reply"]) for turn in turns]


def test_a_cancel_ends_the_turn_and_the_same_process_takes_the_next(agent):
    pid = agent.start()["agentPid"]
    agent.hold()
    agent.command("cancel")
    agent.say("@@say next@@")
    assert outcomes(agent.turns()) == [("cancelled", BEFORE), ("completed", "mock says NEXT")]
    assert agent.command("info")["agentPid"] == pid


def test_a_second_prompt_waits_for_the_first(agent):
    agent.start()
    agent.hold()
    agent.submit("@@say second@@")
    assert agent.command("info")["queued"] == 1
    agent.model.gate.set()
    assert outcomes(agent.turns()) == [("completed", WHOLE), ("completed", "mock says SECOND")]


def test_a_turn_finishes_whole_after_the_daemon_is_killed(agent):
    pid = agent.start()["agentPid"]
    agent.hold()
    agent.mux.kill_daemon()
    agent.model.gate.set()
    assert outcomes(agent.turns()) == [("completed", WHOLE)]
    assert len(agent.model.requests) == 1
    assert agent.command("info")["agentPid"] == pid


@two_in_ci
def test_an_image_reaches_the_model(agent):
    agent.start()
    (agent.folder / "dot.png").write_bytes(base64.b64decode(PNG))
    assert agent.say("@@say seen@@", "--attach", "dot.png") == "mock says SEEN"
    assert agent.model.requests[-1].count(PNG) == 1


@only("codex")
def test_a_rate_limit_that_ends_as_a_normal_turn_fails_it_and_pauses_the_queue(agent):
    agent.start()
    agent.hold()
    agent.submit("@@status 429@@")
    agent.submit("@@say last@@")
    agent.model.gate.set()
    agent.mux.run("wait", CHAT, code=5)
    chat = agent.command("info")
    assert (chat["status"], chat["error"]["reason"], chat["queued"]) == ("failed", "agent.rate_limited", 1)
    agent.command("resume")
    assert [turn["status"] for turn in agent.turns()] == ["completed", "failed", "completed"]
