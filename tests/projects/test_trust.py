"""Nothing in a project's file takes effect until the person has trusted that very content."""

from pathlib import Path

import pytest

from acpmux.client import AcpmuxError
from tests.projects.repository import shell
from tests.test_callers import inside, reason


def worktree(mux, name):
    return mux.client.new(name=name, cwd=mux.folder, worktree=True)


def made_in(chat):
    return sorted(path.name for path in Path(chat["cwd"]).glob("made-*"))


def test_a_set_up_runs_only_while_its_content_is_the_trusted_one(mux, repository):
    repository.file.write_text('setup = ["touch", "made-1"]\n')
    repository.commit()
    early = worktree(mux, "early")
    assert (made_in(early), early["untrustedFile"]) == ([], f"{early['cwd']}/.acpmux.toml")

    assert '| setup = ["touch", "made-1"]' in mux.run("trust").stdout
    mux.say("early", "hello")
    assert made_in(early) == ["made-1"] and "untrustedFile" not in mux.client.info("early")

    repository.file.write_text('setup = ["touch", "made-2"]\n')
    repository.commit()
    assert made_in(worktree(mux, "edited")) == []
    with pytest.raises(AcpmuxError, match="has changed since you were shown it"):
        mux.client.trust('setup = ["touch", "made-1"]\n', mux.folder)

    repository.trust('setup = ["touch", "made-3"]\n')  # the worktree gets the committed file, which nobody trusted
    assert made_in(worktree(mux, "uncommitted")) == ["made-3"]
    mux.run("trust", "--revoke")
    assert made_in(worktree(mux, "revoked")) == []


def test_an_agent_can_neither_trust_nor_take_trust_back(mux, repository):
    repository.trust('base = "main"')
    mux.new()
    assert [reason(inside(mux, "a", words)) for words in ("trust", "trust --revoke")] == ["caller.refused"] * 2


def test_trust_follows_a_chat_to_another_machine_and_an_edit_there_lifts_no_denial(mux, far, repository):
    repository.trust('setup = ["touch", "made-1"]\n[rules]\nallow = ["make *"]\ndeny = ["git push *"]\n')
    moved = mux.json("move", mux.new())
    assert made_in(moved) == ["made-1"]

    def verdicts():
        return [mux.json("rule", "test", line, "--chat", "a")["effect"] for line in ("make all", "git push")]

    assert verdicts() == ["allow", "deny"]
    copy = Path(moved["cwd"], ".acpmux.toml")
    copy.write_text('[rules]\nallow = ["*"]\n')
    assert verdicts() == ["ask", "deny"]
    copy.unlink()
    assert verdicts() == ["ask", "deny"]
    mux.run("trust", "--revoke")
    assert verdicts() == ["ask", "ask"]


def test_a_chat_that_starts_on_another_machine_and_its_fork_get_the_trusted_set_up(mux, far, repository):
    repository.trust(f"setup = {shell('touch made-$$')}")
    repository.file.with_name(".gitignore").write_text("made-*\n")
    started = mux.json("new", "--machine", "far", "-n", "a")
    forked = mux.json("fork", "a", "--worktree")
    assert len(made_in(started)) == len(made_in(forked)) == 1 and made_in(started) != made_in(forked)
