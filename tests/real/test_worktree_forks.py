"""A real agent's fork in a worktree has the original's memory, and works in its own folder."""

from pathlib import Path

from tests.moves.working_copy import make_dirty
from tests.real.real_agent import CHAT, all_nine
from tests.real.test_lineage import remembered


@all_nine
def test_a_fork_in_a_worktree_remembers_and_writes_only_there(agent):
    make_dirty(agent.folder)
    agent.allow_unasked_edits()
    agent.start("--policy", "approve-all")
    agent.say("@@say alpha@@")
    fork = agent.command("fork", "--worktree", "-n", "fork")
    agent.mux.run("set", "fork", "policy=approve-all")
    assert (fork["memory"], remembered(agent, "fork", "beta")) == ("native", [1, 0, 0])
    agent.mux.run("send", "fork", "@@shell touch forked@@")
    assert (Path(fork["cwd"], "forked").exists(), (agent.folder / "forked").exists()) == (True, False)
    assert remembered(agent, CHAT, "gamma") == [1, 0, 0]
