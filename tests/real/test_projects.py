"""A project's file with a real agent."""

from pathlib import Path

from tests.projects.repository import Repository, shell
from tests.real.real_agent import CHAT, only, thorough


@only(*thorough("claude"))
def test_a_trusted_file_sets_up_the_worktree_and_its_deny_rule_outlasts_its_deletion(agent):
    repository = Repository(agent.mux)
    rules = '[rules]\nallow = ["cp *"]\ndeny = ["touch *"]'
    repository.file.write_text(f"setup = {shell('echo prepared > ready')}\n{rules}\n")
    repository.commit()
    agent.log_in()
    agent.mux.run("trust")
    tree = Path(agent.start("--worktree", "--policy", "ask")["cwd"])
    agent.say("@@shell cp ready copy@@")
    assert (tree / "copy").read_text() == "prepared\n"

    for folder in (tree, agent.mux.folder):
        (folder / ".acpmux.toml").unlink()
    agent.mux.run("set", CHAT, "policy=approve-all")
    agent.say("@@shell touch forbidden@@")
    agent.say("@@shell cp ready another@@")
    assert ((tree / "forbidden").exists(), (tree / "another").exists()) == (False, True)
