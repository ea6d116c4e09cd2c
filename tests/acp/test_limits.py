"""Large frames arrive whole. One past a limit fails by name, and the next one parses."""

import json

from tests.acp.editor import IMAGE, text, update


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def test_frames_of_70_kb_and_20_mb_arrive_whole_both_ways(mux, editor):
    chat = editor.new()
    for size in (70_000, 20_000_000):
        editor.call("session/prompt", sessionId=chat, prompt=[IMAGE | {"data": "A" * size}, text(f"@@big {size}@@")])
        assert editor.updates()[-1]["content"]["text"] == "x" * size
    (memory,) = (mux.root / "home").glob(".acpmux-scripted/*/*.jsonl")
    assert [len(json.loads(line)[-2]["data"]) for line in memory.read_text().splitlines()] == [70_000, 20_000_000]


def test_an_editors_frame_past_a_limit_is_refused_under_its_id(editors, direct):
    editor = editors(direct=direct)
    editor.write(b'{"jsonrpc":"2.0","id":"big","method":"session/list","params":{"x":"%s"}}\n' % (b"x" * (64 << 20)))
    error = editor.response("big")["error"]
    assert (error["code"], error["data"]["reason"]) == (-32600, "limit.frame")
    assert "64 MiB" in error["message"]
    # The frame and its parameters are two levels.
    assert editor.error("session/list", x=nested(199))["data"]["reason"] == "limit.depth"
    assert editor.call("session/list", x=nested(198)) == {"sessions": []}


def test_an_agents_frame_past_a_limit_is_named_and_the_rest_of_its_turn_arrives(editor):
    deepest, too_deep = (update("tool_call_update", toolCallId="t", rawOutput=nested(depth)) for depth in (197, 198))
    prompt = [text(f"@@big {64 << 20}@@{too_deep}{deepest}@@say next@@")]
    assert editor.error("session/prompt", sessionId=editor.new(), prompt=prompt)["data"]["reason"] == "limit.frame"
    said = "".join(each["content"]["text"] for each in editor.updates("agent_message_chunk"))
    assert said.index("64 MiB") < said.index("200 levels") < said.index("next")
    assert [each["rawOutput"] for each in editor.updates("tool_call_update")] == [nested(197)]
