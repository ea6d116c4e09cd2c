"""The person and a real agent on a real ssh host both commit, and the chat comes home."""

from pathlib import Path

import pytest

from tests.moves.working_copy import IDENTITY, git
from tests.real.real_agent import CHAT, only
from tests.real.ssh_agent import add_host
from tests.ssh_host import Hosts


def commit(folder, name, text):
    (folder / name).write_text(f"{text}\n")
    git(folder, "add", name)
    git(folder, "commit", "-qm", text)


def have_it_commit(agent, name, text):
    agent.say(f"@@shell echo {text} > {name} && git add {name} && git {' '.join(IDENTITY)} commit -qm {text}@@")


def subjects(folder):
    return set(git(folder, "log", "--no-merges", "--format=%s").split())


@only("claude", "codex")
@pytest.mark.timeout(280)
def test_commits_on_both_sides_are_merged_and_a_true_conflict_blocks_nothing_once_it_is_settled(agent):
    mux, home = agent.mux, agent.folder
    git(home, "init", "-q", "-b", "main")
    commit(home, "cart.py", "first")
    agent.log_in()
    with Hosts(mux) as hosts:
        add_host(agent, hosts)
        agent.start("--policy", "approve-all")
        there = agent.command("move")["cwd"]

        have_it_commit(agent, "tax.py", "agent-tax")
        commit(home, "README", "my-readme")
        receipt = agent.command("bring-back")
        assert (receipt["cwd"], receipt["removed"], git(home, "status", "--porcelain")) == (str(home), [], "")
        assert subjects(home) == {"first", "agent-tax", "my-readme"}
        [merged] = receipt["merged"]
        assert "merge commit" in merged and git(home, "log", "--merges")
        agent.say("@@say plum@@")
        assert agent.model.requests[-1].count(merged) == 1

        assert agent.command("move")["cwd"] == there
        have_it_commit(agent, "cart.py", "agent-cart")
        commit(home, "cart.py", "my-cart")
        conflict = mux.error("bring-back", CHAT)
        assert (conflict["reason"], conflict["paths"]) == ("sync_conflict", ["cart.py"])
        assert "main has new commits on both machines" in conflict["message"]
        worktree = Path(agent.command("bring-back", "--worktree")["cwd"])
        assert [(each / "cart.py").read_text() for each in (home, worktree)] == ["my-cart\n", "agent-cart\n"]

        git(home, "merge", "-q", "-X", "theirs", f"acpmux/{CHAT}")
        agent.command("set", f"cwd={home}")
        assert agent.command("move")["cwd"] == there
        have_it_commit(agent, "cart.py", "agent-again")
        receipt = agent.command("bring-back")
        assert (receipt["cwd"], receipt["memory"]) == (str(home), "native")
        assert subjects(home) == {"first", "agent-tax", "my-readme", "agent-cart", "my-cart", "agent-again"}
        assert ((home / "cart.py").read_text(), git(home, "status", "--porcelain")) == ("agent-again\n", "")
        assert agent.model.requests[-1].count("@@say plum@@") == 1
