"""Rules are kept, hold where they should, answer requests, and say so."""

import asyncio
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from acpmux.chats.change import Change
from acpmux.chats.requests import denials
from acpmux.chats.turn import State, Turn
from acpmux.chats.turn_events import Denial, TurnAnswered
from acpmux.client import AcpmuxError
from acpmux.daemon import rule_changes
from acpmux.folders import projects
from acpmux.store.chats import ChatProgress, Record
from tests.mux import ACPMUX


def git(folder, *words):
    identity = ["-c", "user.name=T", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *map(str, words)], cwd=folder, check=True, capture_output=True)


def make_repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "Begin")
    return folder


def ask(mux, chat, prompt):
    """Send a prompt, and return the request that it stops at."""
    mux.client.submit(chat, prompt)
    mux.until_status(chat, "waiting")
    return mux.client.pending(chat)[0]


def test_a_worktree_is_of_its_repositorys_project_and_no_file_can_claim_another(tmp_path):
    main = make_repository(tmp_path / "main")
    git(main, "worktree", "add", tmp_path / "tree")
    (tmp_path / "tree/sub").mkdir()
    assert projects.root_of(str(tmp_path / "tree/sub")) == projects.root_of(str(main)) == str(main)

    claimant = tmp_path / "claimant"
    claimant.mkdir()
    pointer = claimant / ".git"
    for text in (f"gitdir: {main}/.git\n", (tmp_path / "tree/.git").read_text()):
        pointer.write_text(text)
        assert projects.root_of(str(claimant)) == str(claimant)
    for target in (main / ".git", tmp_path / "tree/.git"):
        pointer.unlink()
        pointer.symlink_to(target)
        assert projects.root_of(str(claimant)) == str(claimant)
    pointer.unlink()
    make_repository(claimant)
    (pointer / "commondir").write_text(f"{main}/.git\n")
    assert projects.root_of(str(claimant)) == str(claimant)


def test_rules_hold_in_their_scope_and_outlast_the_daemon(mux):
    make_repository(mux.folder)
    other = make_repository(mux.root / "other")
    mux.new("tree", worktree=True)
    mux.client.new(name="other", cwd=other)
    mux.run("rule", "add", "allow", "make *", "--project", ".")
    mux.client.add_rule("allow", "make *", project=mux.folder)
    mux.client.add_rule("deny", "make clean")
    mux.client.add_rule("ask", "make all", chat="tree")
    mux.kill_daemon()

    def effects(**where):
        return [mux.client.test_rule(line, **where)["effect"] for line in ("make", "make all", "make clean")]

    assert effects(project=mux.folder) == ["allow", "allow", "deny"]
    assert effects(chat="tree") == ["allow", "ask", "deny"]
    assert effects(chat="other") == ["ask", "ask", "deny"]
    assert [rule["scope"] for rule in mux.client.rules()] == [f"in {mux.folder}", "everywhere", "in the chat tree"]
    assert [rule["pattern"] for rule in mux.client.rules(chat="other")] == ["make clean"]
    assert "Removed" in mux.run("rule", "rm", "make  clean").stdout
    assert effects(chat="other") == ["ask", "ask", "ask"]


def test_always_adds_a_rule_that_settles_other_requests_and_is_named_in_the_log(mux):
    for chat in ("a", "b"):
        ask(mux, mux.new(chat), f"@@shell touch {chat}@@")
    assert mux.client.propose_rules("a")["patterns"] == ["touch *"]
    assert "`touch *`" in mux.run("allow", "a", "--always").stderr
    mux.settle("a", "b")
    assert (mux.folder / "a").exists() and (mux.folder / "b").exists()
    closed = mux.events("b", "request_closed")[0]["data"]
    assert closed["by"] == "rule" and "touch *" in closed["reason"]
    # The agent's own lasting option would outlive the rule.
    assert closed["result"]["outcome"]["optionId"] == "o3"


def test_a_deny_rule_that_misses_further_arguments_says_so(mux):
    assert "The pattern 'git push *' does" in mux.client.add_rule("deny", "git push")["advice"]
    assert "further arguments" not in mux.client.add_rule("deny", "git push *")["advice"]


def test_an_edited_pattern_that_misses_the_request_allows_it_once_and_says_so(mux):
    ask(mux, mux.new(), "@@shell touch made@@")
    assert mux.error("allow", "a", "--rule", "")["reason"] == "validation.invalid"
    assert "only this once" in mux.client.allow("a", rules=["tuoch *"])["advice"]
    mux.settle("a")
    assert (mux.folder / "made").exists()


def test_always_is_refused_while_a_rule_asks(mux):
    mux.client.add_rule("ask", "touch *")
    ask(mux, mux.new(), "@@shell touch made@@")
    with pytest.raises(AcpmuxError, match="acpmux rule rm"):
        mux.client.allow("a", always=True)
    assert len(mux.client.rules()) == len(mux.client.pending("a")) == 1


def test_an_agent_adds_no_rule(mux):
    said = mux.say(mux.new(), f"@@run {ACPMUX} rule add allow 'rm *'@@")
    assert "Only the person" in said and mux.client.rules() == []


def test_a_denials_reason_reaches_the_agent_in_the_same_turn(mux):
    ask(mux, mux.new(), "@@shell touch made@@")
    mux.run("deny", "a", "-m", "Use make instead")
    mux.settle("a")
    [turn] = mux.client.history("a")
    assert "Use make instead" in turn["reply"] and not (mux.folder / "made").exists()


def test_a_turn_that_stops_at_a_rules_denial_goes_on_but_not_for_ever(mux):
    mux.new()
    mux.client.add_rule("deny", "touch *")
    assert mux.say("a", "@@shell touch made@@@@say went on@@") == "went on"
    assert "deny `touch *`" in mux.say("a", "@@shell touch made@@")

    turn = Turn("p", continued=denials.MOST_IN_A_TURN, denials=(Denial(1, "No.", by_person=False),))
    change = Change(None, Record("id", "a", "codex", "/", "ask", 0), State(turn=turn), ChatProgress(b""), synced=False)
    assert not denials.follow_up(change, None, TurnAnswered("cancelled"))
    assert [event.data["reason"] for event in change.events] == ["rule.kept_denying"] and not change.frames


@pytest.mark.parametrize(("proposed", "believed"), [(["pytest *"], ["pytest *"]), (["pytest *", "*"], [])])
def test_another_machines_proposal_counts_only_if_the_request_that_it_showed_calls_for_it(proposed, believed):
    request = {"requestId": "r1", "toolCall": {"kind": "execute", "rawInput": {"command": "pytest -q"}}}
    chat = SimpleNamespace(pending=lambda: [request], last_seen={"agent": "claude", "cwd": "/nowhere/app"})
    assert asyncio.run(rule_changes._believed(chat, {"requestId": "r1", "patterns": proposed})) == believed


def test_a_chat_that_was_stored_with_no_project_gets_its_own(mux):
    make_repository(mux.folder)
    mux.new(worktree=True)
    mux.run("daemon", "stop")
    with closing(sqlite3.connect(mux.paths.store)) as db, db:
        db.execute("UPDATE chats SET record = CAST(json_remove(CAST(record AS TEXT), '$.project') AS BLOB)")
    assert mux.json("info", "a")["project"] == str(mux.folder)
