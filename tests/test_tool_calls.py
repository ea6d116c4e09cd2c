"""The CLI, a transcript and an exported document tell the same story of a tool call."""

import json

from acpmux.wire.display.tool_calls import OpenToolCalls


def update(kind, call_id, /, **fields):
    return {"sessionUpdate": kind, "toolCallId": call_id, **fields}


def test_every_view_folds_a_turns_calls_alike(mux):
    before = [
        update("tool_call", "edit", title="Edit", kind="edit", locations=[{"path": "/p/cart.py"}]),
        update("tool_call_update", "unannounced", title="Search", status="completed"),
        update("tool_call_update", "unannounced", _meta={"afterthought": True}),
    ]
    after = [
        update("tool_call_update", "edit", status="failed", locations=[]),
        update("tool_call", "left", title="Never run", status="pending"),
    ]
    first, second = ("".join(f"@@update {json.dumps(each)}@@" for each in half) for half in (before, after))
    printed = mux.run("send", mux.new(), f"{first}@@say meanwhile@@{second}").stderr
    lines = [line for line in printed.splitlines() if line[:1] in ("●", "✗")]
    assert lines == ["● Edit: cart.py", "● Search", "✗ Edit: cart.py failed", "● Never run"]

    rows = mux.client.call("_acpmux/transcript", {"sessionId": "a"})["rows"]
    shown = [(row["title"], row["status"]) for row in rows if row["kind"] == "tool"]
    assert shown == [("Edit: cart.py", "failed"), ("Search", "completed"), ("Never run", "cancelled")]

    page = mux.run("export", "a", "--markdown").stdout
    assert page.endswith(
        "- Tool: Edit: cart.py (failed)\n- Tool: Search\n\nmeanwhile\n\n- Tool: Never run (cancelled)\n"
    )


def test_an_open_call_keeps_its_diff_and_takes_nothing_from_an_earlier_one_with_its_id():
    calls = OpenToolCalls()

    def see(kind, **fields):
        calls.fold(kind, {"params": {"update": update(kind, "c", **fields)}})

    diff, remark = {"type": "diff", "path": "/f"}, {"type": "content"}
    see("tool_call", title="Edit", content=[diff])
    see("tool_call_update", content=[remark])
    assert calls["c"]["content"] == [diff, remark]
    see("tool_call", title="Run")
    assert calls == {"c": {"toolCallId": "c", "title": "Run"}}
