"""With real agents, one "always" serves every later chat, and a denial's reason reaches the model."""

from contextlib import closing

import pytest

from tests.machines.far import Far
from tests.real.install import bin_of
from tests.real.real_agent import CHAT, only, thorough, two_in_ci
from tests.real.setups import SETUPS
from tests.test_rules import make_repository


def run_task(mux, chat):
    """Take the steps of a routine task, allowing each request always. Returns how many there were."""
    folder = mux.client.info(chat)["cwd"]
    commands = ["git status", "ls", "grep -rn hello .", "pytest", "pytest -q test_a.py", "git status --short"]
    steps = [f"@@write {folder}/test_a.py hello@@"]
    steps += [f"@@shell {command}@@" for command in (*commands, "git diff", "git log --oneline")]
    approvals = 0
    for step in steps:
        mux.client.submit(chat, step)
        while mux.settle(chat) and mux.client.pending(chat):
            mux.client.allow(chat, always=True)
            approvals += 1
    assert [turn["reply"] for turn in mux.client.history(chat, limit=9)] == ["tool done"] * 9
    return approvals


@only(*thorough("claude"))
@pytest.mark.timeout(280)
def test_a_routine_task_is_approved_once_for_every_chat_agent_and_machine(agent, tmp_path_factory):
    mux = agent.mux
    make_repository(agent.folder)
    agent.set_env(PATH=f"{bin_of('codex')}:{mux.env['PATH']}", **SETUPS["codex"](agent.home, agent.model.url))
    agent.start("--policy", "approve-edits")
    assert 1 <= run_task(mux, CHAT) <= 2
    for name in ("claude", "codex"):
        mux.run("new", "-n", name, "-m", name, "--policy", "approve-edits", "--worktree")
        assert run_task(mux, name) == 0

    far = Far(
        tmp_path_factory.mktemp("far"),
        mux,
        env=lambda home: SETUPS["claude"](home, agent.model.url) | {"PATH": mux.env["PATH"]},
    )
    with closing(far):
        far.add()
        mux.run("move", "claude")
        far.block()
        assert run_task(far, "claude") == 0


@two_in_ci
def test_the_model_hears_why_a_request_was_denied_and_goes_on(agent):
    agent.start()
    agent.request_for("@@shell touch ran@@")
    agent.command("deny", "-m", "Say this instead: @@say plum@@")
    [turn] = agent.turns()
    assert turn["status"] == "completed" and "mock says PLUM" in turn["reply"]

    agent.mux.client.add_rule("deny", "touch *")
    agent.submit("@@shell touch ran@@")
    _, turn = agent.turns()
    assert turn["status"] == "completed" and "tool done" in turn["reply"]
    if agent.name in ("codex", "opencode"):
        assert agent.model.requests[-1].count("deny `touch *`") == 1
    assert not (agent.folder / "ran").exists()
