"""Permission requests, policies and questions."""

import json
import subprocess

import pytest

from acpmux.testing import agent_command

KINDS = ["read", "search", "edit", "delete", "execute", "fetch", "other"]


def blocked_on(mux, prompt, count=1):
    since = mux.client.submit("a", prompt)["seq"]
    for _ in range(count):
        since = mux.until("a", "request_opened", since=since)["seq"]
    return mux.client.pending("a")


def last_reply(mux):
    mux.settle("a")
    return mux.client.history("a")[-1]["reply"]


def test_a_request_is_shown_with_its_diff_and_answered_once(mux):
    mux.new()
    blocked_on(mux, "@@edit f hello@@")
    (request,) = mux.json("pending")["requests"]
    assert (request["title"], len(request["options"])) == ("Write f", 3)
    assert "+hello" in mux.run("pending", "a").stdout
    assert mux.client.info("a")["status"] == "waiting"
    mux.run("allow", "a")
    assert mux.error("deny", "a", request["requestId"])["reason"] == "resource.not_found"
    mux.settle("a")
    assert (mux.folder / "f").read_text() == "hello"


@pytest.mark.parametrize(("words", "option"), [(["allow"], "o3"), (["allow", "--always"], "o1"), (["deny"], "o2")])
def test_options_are_chosen_by_kind(mux, words, option):
    mux.new()
    blocked_on(mux, "@@tools edit@@")
    mux.run(*words, "a")
    assert mux.until("a", "request_closed")["data"]["result"]["outcome"]["optionId"] == option


@pytest.mark.parametrize(
    ("policy", "allowed", "asked"),
    [
        ("deny-all", [], []),
        ("ask", [], KINDS),
        ("approve-reads", KINDS[:2], KINDS[2:]),
        ("approve-edits", KINDS[:2], KINDS[2:]),  # since this edit names no path
        ("approve-all", KINDS, []),
    ],
)
def test_each_policy_answers_its_own_kinds(mux, policy, allowed, asked):
    mux.new(policy=policy)
    requests = blocked_on(mux, f"@@tools {' '.join(KINDS)}@@", len(KINDS))
    assert [request["toolCall"]["kind"] for request in requests] == asked
    for request in requests:
        mux.client.deny("a", request["requestId"])
    assert last_reply(mux).split() == allowed


@pytest.mark.parametrize("path", ["../outside", "link/outside", ".git/config", "sub/.Claude/settings.json"])
def test_approve_edits_still_asks_outside_the_folder_and_for_settings(mux, path):
    (mux.folder / "link").symlink_to(mux.root)
    mux.new(policy="approve-edits")
    assert len(blocked_on(mux, f"@@edit inside x@@ @@edit {path} x@@", 2)) == 1
    assert (mux.folder / "inside").exists()


def test_approve_edits_asks_for_each_file_that_runs_code(mux):
    for command in ("init -q", "config core.hooksPath tools/hooks", "config include.path ../shared.cfg"):
        subprocess.run(["git", *command.split()], cwd=mux.folder, env=mux.env, check=True)
    (mux.folder / "tools/hooks").mkdir(parents=True)
    (mux.folder / "tools/hooks/pre-push").symlink_to("../check.sh")
    (mux.folder / "dev.sh").touch()
    (mux.folder / ".envrc").symlink_to("dev.sh")
    asked = [".husky/pre-commit", "tools/hooks/pre-commit", "tools/check.sh", "shared.cfg", ".envrc", "dev.sh"]
    asked += ["sub/.envrc", ".github/hooks/a.json", ".qwen/settings.json", ".claude/worktrees/w/.envrc"]
    allowed = ["tools/hooks.md", ".github/README.md", ".claude/worktrees/w/main.py"]
    mux.new(policy="approve-edits")
    for path in asked + allowed:
        call = {"kind": "edit", "locations": [{"path": path}]}
        since = mux.client.submit("a", f"@@ask {json.dumps({'toolCall': call})}@@")["seq"]
        mux.until("a", "request_opened", since=since)
        assert bool(mux.client.pending("a")) == (path in asked), path
        mux.client.cancel("a")
        mux.settle("a")


def test_a_new_policy_applies_to_open_requests(mux):
    mux.new()
    blocked_on(mux, "@@tools read execute@@", 2)
    mux.run("set", "a", "policy=approve-reads")
    assert [request["title"] for request in mux.client.pending()] == ["Use execute"]
    mux.run("set", "a", "policy=deny-all")
    assert last_reply(mux) == "read "


def test_a_policy_puts_a_known_agent_in_a_mode_that_asks(mux):
    mux.configure(tables=f'[agents.known]\ncommand = {json.dumps(agent_command())}\nasking_modes = ["ask"]')
    mux.new(agent="known", policy="approve-all")
    mux.client.set("a", {"mode": "auto"})
    mux.client.set("a", {"policy": "ask"})
    assert mux.report("a")["mode"] == "ask"
    mux.client.set("a", {"mode": "auto"})
    mux.client.stop("a")
    mux.client.set("a", {"policy": "deny-all"})
    assert mux.report("a")["mode"] == "ask"


def test_always_is_remembered_where_no_rule_fits_and_the_agent_has_no_such_option(mux):
    def asking(command):
        call = {"toolCallId": "t", "kind": "other", "rawInput": {"command": command}}
        options = [{"optionId": "y", "name": "Yes", "kind": "allow_once"}]
        return f"@@call session/request_permission {json.dumps({'toolCall': call, 'options': options})}@@"

    mux.new()
    blocked_on(mux, asking("make"))
    mux.client.allow("a", always=True)
    assert '"optionId": "y"' in mux.say("a", asking("make"))
    assert len(blocked_on(mux, asking("make; rm x"))) == 1
    mux.client.deny("a")
    assert "cancelled" in last_reply(mux)
    mux.client.set("a", {"policy": "approve-reads"})
    assert len(blocked_on(mux, asking("make"))) == 1


def test_two_open_requests_then_cancel_then_a_late_allow(mux):
    mux.new()
    first, second = blocked_on(mux, "@@tools edit execute@@", 2)
    mux.client.submit("a", "@@gate gate@@ @@say next@@")
    assert second["requestId"] in mux.error("allow", "a")["message"]
    assert mux.run("cancel", "a").stdout == "a is running. It has gone on to its next prompt.\n"
    mux.open_gate()
    assert mux.error("allow", "a", first["requestId"])["reason"] == "resource.not_found"
    assert last_reply(mux) == "next"
    assert [event["data"]["result"] for event in mux.events("a", "request_closed")] == [
        {"outcome": {"outcome": "cancelled"}}
    ] * 2
    assert [turn["status"] for turn in mux.client.history("a")] == ["cancelled", "completed"]


def test_a_send_without_a_terminal_waits_while_another_client_answers(mux):
    mux.new()
    sending = mux.spawn("send", "a", "@@shell echo ran@@")
    assert any(b"acpmux allow" in line for line in sending.stderr)
    mux.client.allow("a")
    assert (sending.stdout.read(), sending.wait()) == (b"ran\n", 0)


def test_an_answer_is_checked_against_the_form(mux):
    mux.new(policy="approve-all")
    blocked_on(mux, "@@question Which one?@@")
    assert "one of red, green" in mux.run("pending").stdout
    for words, named in [
        ([], "lacks colour"),
        (["colour=blue"], "red, green"),
        (["color=red"], "Did you mean colour?"),
        (["colour=red", "count=many"], "integer"),
        (["colour=red", "count=0"], "minimum"),
    ]:
        assert named in mux.error("answer", "a", *words)["message"]
    assert "acpmux answer" in mux.error("allow", "a")["message"]
    mux.run("answer", "a", "colour=Green")
    assert json.loads(last_reply(mux)) == {"action": "accept", "content": {"colour": "green", "count": 1}}


def test_a_question_can_be_declined_and_a_link_is_only_shown(mux):
    mux.new(policy="deny-all")
    blocked_on(mux, "@@link https://example.invalid/x@@")
    assert "https://example.invalid/x" in mux.run("pending").stdout
    mux.run("deny", "a")
    assert json.loads(last_reply(mux)) == {"action": "decline"}


def test_a_request_that_the_agent_withdraws_is_closed(mux):
    mux.new()
    blocked_on(mux, "@@withdraw gate@@")
    mux.open_gate()
    mux.until("a", "turn_ended")
    assert (json.loads(last_reply(mux))["error"]["code"], mux.client.pending()) == (-32800, [])


@pytest.mark.parametrize(
    ("request_", "code"),
    [("fs/write_text_file {}", -32601), ("session/request_permission [1]", -32602), ("elicitation/create {}", -32602)],
)
def test_a_request_that_cannot_be_served_is_answered(mux, request_, code):
    assert json.loads(mux.say(mux.new(), f"@@call {request_}@@"))["error"]["code"] == code
