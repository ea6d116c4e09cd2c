"""Rules and trust reach a renamed folder, a chat's children and forks, and a project that began on another machine."""

import json
import shutil

import pytest

from acpmux.client import AcpmuxError
from tests.test_callers import inside
from tests.test_rules import make_repository

FILE = '[rules]\nallow = ["make *"]\ndeny = ["git push *"]\n'


def effects(mux, *lines, **where):
    return [mux.client.test_rule(line, **where)["effect"] for line in lines]


def guarded(mux, folder):
    """Make a repository with a trusted file and two rules of the person's."""
    make_repository(folder)
    (folder / ".acpmux.toml").write_text(FILE)
    mux.client.trust(FILE, folder)
    mux.client.add_rule("allow", "touch *", project=folder)
    mux.client.add_rule("deny", "rm *", project=folder)
    return folder


def standing(mux, **where):
    return effects(mux, "make", "touch x", "git push", "rm x", **where)


KEPT = ["allow", "allow", "deny", "deny"]


def test_a_renamed_project_keeps_its_rules_and_trust_and_no_other_folder_gets_them(mux):
    old = guarded(mux, mux.root / "old")
    mux.client.new(name="a", cwd=old)
    mux.client.new(name="tree", cwd=old, worktree=True)
    new = old.rename(mux.root / "new")
    mux.run("set", "a", f"cwd={new}")
    assert standing(mux, chat="a") == standing(mux, project=new) == KEPT
    assert effects(mux, "git push", "rm x", chat="tree") == ["deny", "deny"]
    assert {rule["project"] for rule in mux.client.rules()} == {str(new)}

    aside = new.rename(mux.root / "aside")
    shutil.copytree(aside, new)
    assert standing(mux, project=new) == standing(mux, project=aside) == KEPT
    shutil.rmtree(aside)
    assert standing(mux, project=make_repository(mux.root / "unrelated")) == ["ask"] * 4


def test_a_project_that_began_on_another_machine_keeps_its_trust_through_a_rename_and_at_home(mux, far):
    make_repository(far.folder)
    (far.folder / ".acpmux.toml").write_text(FILE)
    chat = far.start()
    assert mux.client.trust(FILE, chat=chat)["state"] == "trusted"
    far.client.new(name="own", cwd=far.folder)
    assert effects(far, "make", chat="own") == ["ask"]
    assert mux.client.trust(FILE, chat="far/own")["state"] == "trusted"
    assert mux.client.untrust(chat="far/own")["state"] == "untrusted"
    mux.client.trust(FILE, chat=chat)
    assert {rule["pattern"] for rule in mux.client.rules(chat=chat)} == {"make *", "git push *"}

    far.client.remove("own")
    far.folder = far.folder.rename(far.root / "renamed")
    far.run("set", "a", f"cwd={far.folder}")
    assert effects(mux, "make", "git push", chat=chat) == ["allow", "deny"]
    mux.run("bring-back", chat)
    assert effects(mux, "make", "git push", chat="a") == ["allow", "deny"]
    mux.run("trust", "--revoke", "--chat", "a")
    assert effects(mux, "make", "git push", chat="a") == ["ask", "ask"]


def test_children_and_forks_inherit_what_restricts_a_chat_and_nothing_that_allows(mux, far):
    mux.client.new(name="a", cwd=guarded(mux, mux.root / "parents"))
    mux.client.add_rule("allow", "cargo *", chat="a")
    inside(mux, "a", f"new -d -n child --cwd {mux.folder}")
    mux.client.add_rule("deny", "npm *", chat="a")
    inside(mux, "a", f"new -d -n distant --machine far --cwd {far.folder}")
    mux.run("fork", "child", "-n", "fork")
    inherited = ["ask", "ask", "deny", "deny", "deny", "ask"]

    def verdicts(chat):
        return standing(mux, chat=chat) + effects(mux, "npm ci", "cargo build", chat=chat)

    for chat in ("child", "fork", "far/distant"):
        assert verdicts(chat) == inherited, chat
        assert {rule["pattern"] for rule in mux.client.rules(chat=chat)} == {"rm *", "npm *", "git push *"}
    mux.run("move", "fork")
    assert verdicts("far/fork") == inherited
    mux.client.remove("a")
    assert verdicts("child") == inherited
    mux.client.remove_rule("npm *")
    assert effects(mux, "npm ci", chat="child") == effects(mux, "npm ci", chat="far/fork") == ["ask"]
    assert verdicts("far/distant")[:4] == inherited[:4]


def test_the_list_has_the_rules_of_trusted_files_and_of_claudes_settings(mux):
    guarded(mux, mux.folder)
    settings = mux.root / "claude/settings.json"
    settings.parent.mkdir()
    settings.write_text(json.dumps({"permissions": {"deny": ["Bash(curl:*)"]}}))
    mux.env["CLAUDE_CONFIG_DIR"] = str(settings.parent)
    mux.run("daemon", "restart")
    for words in ([], ["--project", "."]):
        scopes = {rule["pattern"]: rule["scope"] for rule in mux.json("rule", "ls", *words)["rules"]}
        assert scopes["make *"] == scopes["git push *"] == f"in {mux.folder}, from a trusted .acpmux.toml"
        assert scopes["curl *"] == f"in Claude Code chats, from {settings}"
    with pytest.raises(AcpmuxError, match="written in a file"):
        mux.client.remove_rule("git push *")


def test_a_removed_machine_keeps_only_what_restricts(mux, far):
    guarded(mux, mux.folder)
    mux.run("move", mux.new())
    assert standing(far, chat="a") == KEPT
    mux.run("machine", "rm", "far", "--force")
    assert standing(far, chat="a") == ["ask", "ask", "deny", "deny"]


def test_a_sync_whose_set_up_fails_says_so_in_its_exit_code(mux, far, repository):
    mux.configure('setup_command = ["false"]')
    assert json.loads(mux.run("sync", "push", "--json", code=5).stdout)["setupFailed"]
    mux.configure('setup_command = ["true"]')
    assert "setupFailed" not in mux.json("sync", "push")
