"""An agent's text stays text on a terminal."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acpmux.cli.output import display
from acpmux.wire.text import visible
from tests.test_framing import ANY_TEXT, pieces

MARKUP = "[/tmp/x] [a=b, [b <b>x</b> [a](javascript:x) ![](http://example.invalid/i) {0} %s"
CONTROLS = "\x1b[2J \x1b]0;title\x07 \x1b]52;c;eA==\x07 \x9b2J \u202e \u2066 \r \x08"
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@given(ANY_TEXT | st.text(CONTROLS + "\n\ud83d\ude00"), st.lists(st.integers(0, 50)))
def test_no_text_is_active_however_it_is_cut(text, cuts):
    stream = display.PlainStream()
    shown = "".join(map(stream.feed, pieces(text, cuts))) + stream.flush()
    assert shown == visible(text)
    assert not ACTIVE.search(shown)


@pytest.mark.parametrize("text", [MARKUP, CONTROLS], ids=["markup", "controls"])
def test_a_title_output_error_and_permission_are_shown_as_typed_or_defused(mux, text):
    def update(kind, **fields):
        return f"@@update {json.dumps({'sessionUpdate': kind, **fields})}@@"

    (folder := mux.root / text.replace("/", "")).mkdir()
    mux.client.new(name="a", cwd=folder, tags={"k": text})
    mux.client.set_draft("a", text)
    halves = "".join(f"@@chunk {json.dumps(half)}@@" for half in (text[:1], text[1:]))
    told = update("session_info_update", title=text) + update("notice", severity="info", title=text)
    shown = {"send": mux.run("send", "a", f"{told}{halves}@@soft_error {text}@@", code=1)}
    shown["wait"] = mux.run("wait", "a", code=5)
    shown |= {name: mux.run(name, "a") for name in ("info", "last", "history", "attach", "tag")}
    mux.client.submit("a", f"@@shell {text}@@")
    mux.client.submit("a", text)
    mux.until_status("a", "waiting")
    shown |= {name: mux.run(name, "a") for name in ("pending", "queue", "log", "deny")}
    shown["ls"] = mux.run("ls")
    shown["error"] = mux.run("info", text, code=4)
    for name, done in shown.items():
        output = done.stdout + done.stderr
        assert not ACTIVE.search(output), name
        assert (MARKUP[9:17] if text == MARKUP else "2J") in output, name
    assert text != MARKUP or all(MARKUP in shown[name].stdout for name in ("send", "wait", "info", "pending"))
