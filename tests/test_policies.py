"""What a policy approves, from the request alone."""

import pytest

from acpmux.chats.requests import policies
from acpmux.chats.requests.matching import actions, verdicts
from acpmux.store.chats import Record
from acpmux.wire.display import tool_calls, tool_text


def verdict(call, policy="approve-edits", **fields):
    record = Record(id="x", name="x", agent="x", cwd="/project", policy=policy, created_at=0, **fields)
    judged = verdicts.judge([], actions.read_action(call, "x"), policy, [record.cwd])
    effect = policies.with_always(judged, record, call).effect
    return None if effect == "ask" else effect


@pytest.mark.parametrize(
    "call",
    [
        {"kind": "edit"},
        {"kind": "delete"},
        {"kind": "delete", "rawInput": {"path": "/elsewhere"}},
        {"kind": "edit", "rawInput": {"file_path": ".git/hooks/pre-commit"}},
        {"kind": "edit", "rawInput": {"filePaths": ["a", "../b"]}},
        {"kind": "move", "locations": [{"path": "/project/a"}]},
        {"kind": "move", "locations": [{"path": "/project/a"}], "rawInput": {"destination": "/elsewhere"}},
    ],
)
def test_approve_edits_asks_for_what_may_leave_the_folder(call):
    assert verdict(call) is None


@pytest.mark.parametrize(
    "call",
    [
        {"kind": "edit", "rawInput": {"file_path": "a", "content": "/etc/passwd"}},
        {"kind": "delete", "locations": [{"path": "/project/a"}]},
        {"kind": "move", "rawInput": {"from": "a", "to": "b"}},
    ],
)
def test_approve_edits_allows_what_stays_inside(call):
    assert verdict(call) == "allow"


def test_allowing_always_covers_the_same_command_and_no_other_arguments():
    def git(*args, **more):
        return {"kind": "execute", "title": str(more), "rawInput": {"command": "git", "args": args, **more}}

    allowed = [policies.fingerprint(git("status", description="Look"))]
    assert verdict(git("status", description="Look again"), "ask", always_allowed=allowed) == "allow"
    assert verdict(git("reset", "--hard"), "ask", always_allowed=allowed) is None


def test_a_request_holds_what_was_said_earlier_and_always_covers_no_other_command():
    def text(words):
        return {"type": "content", "content": {"type": "text", "text": words}}

    def like_kimi(command):
        earlier = {"kind": "execute", "title": "Bash", "content": [text(command)]}
        return tool_calls.with_earlier(earlier, {"title": "Bash", "content": [text(f"Running: {command[:50]}")]})

    command = "echo " + "a" * 60
    assert command in [part["text"] for part in tool_text.parts(like_kimi(command))]
    allowed = [policies.fingerprint(like_kimi(command))]
    assert verdict(like_kimi(command), "ask", always_allowed=allowed) == "allow"
    assert verdict(like_kimi(f"{command}; rm x"), "ask", always_allowed=allowed) is None
    both = tool_calls.with_earlier({"rawInput": {"workdir": "/else"}}, {"rawInput": {"command": "make"}})
    assert both["rawInput"] == {"workdir": "/else", "command": "make"}


def test_a_set_with_a_wrong_value_widens_nothing(mux):
    assert mux.error("set", mux.new(), "policy=approve-all", "model=nope")["reason"] == "validation.invalid"
    assert mux.client.info("a")["policy"] == "ask"
    assert mux.error("set", "a", "policy=deny-all", "model=large", "mode=nope")["applied"] == ["policy", "model"]
