"""Rules follow a project to other machines, and only there."""

import pytest

from acpmux.client import AcpmuxError
from tests.acp.editor import Editors
from tests.machines.far import until_machine
from tests.test_rules import ask, make_repository


def effect(mux, chat, line):
    return mux.client.test_rule(line, chat=chat)["effect"]


def test_rules_go_with_a_moved_worktree_and_hold_while_the_link_is_down(mux, far):
    make_repository(mux.folder)
    mux.new(worktree=True)
    mux.client.add_rule("allow", "touch *", project=mux.folder)
    mux.client.add_rule("deny", "secret-tool *", project=make_repository(mux.root / "secret"))
    mux.client.add_rule("deny", "make clean", chat="a")
    mux.client.add_rule("deny", "make release")
    mux.run("move", "a")
    moved = mux.client.info("a")
    assert moved["project"] == str(mux.folder)
    far.block()

    assert far.say("a", "@@shell touch made@@@@say done@@") == "done"
    assert [effect(far, "a", line) for line in ("make clean", "make release")] == ["deny", "deny"]
    assert "secret" not in str(far.client.rules()) and str(mux.folder) not in str(far.client.rules())
    far.client.new(name="own", cwd=moved["cwd"])
    assert [effect(far, "own", line) for line in ("touch x", "make release")] == ["ask", "ask"]

    assert "far does not answer" in mux.client.remove_rule("touch *")["advice"]
    far.client.add_rule("allow", "rm *", chat="a")
    far.unblock()
    mux.client.agents("far")  # which dials at once
    until_machine(mux, "far", "connected")
    ask(mux, "a", "@@shell touch again@@")
    mux.client.deny("a", message="Not now")
    mux.settle("a")
    assert "Not now" in mux.client.history("a")[-1]["reply"]

    mux.run("bring-back", "a")
    assert [effect(mux, "a", line) for line in ("rm x", "make clean")] == ["ask", "deny"]


def test_always_for_a_far_project_is_kept_here_and_follows_it_home(mux, far):
    make_repository(far.folder)
    chat = far.start()
    ask(mux, chat, "@@shell touch made@@")
    assert mux.client.allow(chat, always=True)["outcome"] == "allowed always"
    assert [rule["scope"] for rule in mux.client.rules()] == [f"in {far.folder} on far"]
    with pytest.raises(AcpmuxError, match="there"):
        far.client.remove_rule("touch *")
    mux.settle(chat)
    mux.run("bring-back", chat)
    assert effect(mux, "a", "touch again") == "allow"


def test_an_editors_always_for_a_far_chat_is_kept_here(mux, far):
    chat = mux.client.info(far.start())["sessionId"]
    with Editors(mux) as editors:
        editor = editors()
        editor.load(chat)
        prompt = editor.start_prompt(chat, "@@shell touch one@@@@shell touch two@@")
        request = editor.expect("session/request_permission")
        [always] = [option["optionId"] for option in request["params"]["options"] if option["kind"] == "allow_always"]
        editor.reply(request, {"outcome": {"outcome": "selected", "optionId": always}})
        assert editor.stop_reason(prompt) == "end_turn"
    assert (far.folder / "two").exists()
    assert [(rule["pattern"], rule["sharedBy"]) for rule in mux.client.rules()] == [("touch *", None)]
