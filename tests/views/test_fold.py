"""Rows are a function of the log: every way of reading them gives the same ones."""

import sqlite3

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acpmux.chats.transcript import fold, passage
from acpmux.chats.transcript.reading import Reading
from acpmux.store.log import StoredEvent
from acpmux.store.log_search import LogSearch
from acpmux.wire import framing

OPTIONS = [{"optionId": "y", "name": "Yes", "kind": "allow_once"}]


def update(kind, /, **fields):
    frame = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return kind, {"jsonrpc": "2.0", "method": "session/update", "params": frame}


def said(text, kind="agent_message_chunk", **more):
    return update(kind, content={"type": "text", "text": text}, **more)


def started(text="go"):
    return "turn_started", {"promptId": "p", "sender": None, "prompt": [{"type": "text", "text": text}]}


def ended(status="completed"):
    return "turn_ended", {"promptId": "p", "status": status, "stopReason": "end_turn", "error": None}


def letter(number):
    ends = {"from": "b", "fromName": "b", "to": "a", "toName": "a", "byPerson": False, "threadId": "t"}
    return "message_received", {"message": {"id": f"m{number}", "kind": "message", "state": "queued", **ends}}


def logged(events):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, at, kind, data)")
    log = LogSearch(db, 3)
    log.append([StoredEvent(seq, 0.0, kind, framing.dump(data)) for seq, (kind, data) in enumerate(events, 1)])
    return log


def paged(reading, limit=500):
    rows, before = reading.page(reading.last + 1, limit)
    while before:
        earlier, before = reading.page(before, limit)
        rows = earlier + rows
    return rows


def rows_of(*events):
    return msgspec.to_builtins(paged(Reading(logged(events), "a", len(events))))


@st.composite
def logs(draw):
    events, asked, letters = [], [], 0
    calls, statuses = st.sampled_from("abc"), st.sampled_from(["pending", "in_progress", "completed"])
    for _ in range(draw(st.integers(1, 40))):
        match draw(st.integers(0, 11)):
            case 0:
                events.append(draw(st.sampled_from([started(), ended(), ended("cancelled"), ("agent_ended", {})])))
            case 1:
                events.append(update("tool_call", toolCallId=draw(calls), title="t", status=draw(statuses)))
            case 2:
                events.append(update("tool_call_update", toolCallId=draw(calls), status=draw(statuses)))
            case 3:
                asked.append(f"r{len(events) + 1}")
                call = {"toolCallId": draw(calls), "title": asked[-1]}
                opened = {"requestId": asked[-1], "kind": "permission", "title": "", "options": OPTIONS}
                events.append(("request_opened", opened | {"toolCall": call}))
            case 4 if asked:
                closed = {"requestId": asked.pop(0), "result": {"outcome": {"optionId": "y"}}, "by": "person"}
                events.append(("request_closed", closed))
            case 5:
                events.append(letter(letters := letters + 1))
            case 6 if letters:
                state = draw(st.sampled_from(["held", "delivered"]))
                events.append(("message_changed", {"id": f"m{draw(st.integers(1, letters))}", "state": state}))
            case 7:
                events.append(update("plan", entries=[{"content": str(len(events))}]))
            case 8:
                events += [said("\ud83d"), said("\ude00")]
            case _:
                text = draw(st.sampled_from(["word ", "\r", "\n", "```\n"]))
                events.append(said(text, draw(st.sampled_from(["agent_message_chunk"] * 3 + ["agent_thought_chunk"]))))
    return events


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(fold, "STRIDE", 4)
    monkeypatch.setattr(passage, "_SPLITS", ((6, ""),))


@settings(max_examples=300)
@given(events=logs(), data=st.data())
def test_pages_and_patches_agree_with_one_fold_of_the_whole_log(small_steps, events, data):
    log, whole = logged(events), fold.Fold(logged(events), 1)
    for event in log.scan(1):
        whole.add(event)
    expected = [entry.row("a") for entry in whole.entries()]
    assert "\ufffd" not in repr(expected)
    assert paged(Reading(log, "a", len(events)), data.draw(st.integers(1, 5))) == expected

    since = data.draw(st.integers(0, len(events)))
    shown = {row.id: row for row in paged(Reading(log, "a", since))}
    while since < len(events):
        rows, since = Reading(log, "a", data.draw(st.integers(since + 1, len(events)))).patch(since)
        shown |= {row.id: row for row in rows}
    assert [shown[key] for key in sorted(shown)] == expected


def test_a_code_block_goes_on_in_the_next_row():
    first, second = rows_of(said("~~~py\n"), *[said("x = 1\n" * 100)] * 28, said("~~~\nafter"))
    assert first["text"].startswith("~~~py\nx = 1") and second["text"].startswith("~~~py\nx = 1")
    assert (first["text"] + second["text"]).count("x = 1\n") == 2800


def test_a_cancelled_turn_leaves_no_call_running_but_a_completed_one_may():
    running = update("tool_call", toolCallId="a", title="t", status="in_progress")
    assert rows_of(started(), running, ended("cancelled"))[1]["status"] == "cancelled"
    assert rows_of(started(), running, ended())[1]["status"] == "in_progress"


def test_an_agents_wrong_shapes_break_no_row():
    rows = rows_of(
        update("tool_call", toolCallId=7, title=[], kind={}, status=[], content=[3, {"type": "diff"}], rawOutput=[1]),
        update("plan", entries=[None, {"status": []}]),
        update("agent_message_chunk", content={"type": "image", "mimeType": "image/svg+xml", "data": "x"}),
        update("agent_message_chunk"),
    )
    assert [row["kind"] for row in rows] == ["tool", "plan", "reply"]


def test_the_tail_reads_as_much_of_a_long_chat_as_of_a_short_one():
    def steps(events):
        log, counted = logged(events), []
        log._db.set_progress_handler(lambda: counted.append(1), 100)
        assert Reading(log, "a", len(events)).page(len(events) + 1, 30)[0]
        return len(counted)

    turn = [started(), said("hello"), ended()]
    assert steps(turn * 10_000) <= 2 * steps(turn * 20)


def test_a_client_that_is_behind_catches_up_in_bounded_steps_or_starts_again_from_the_tail():
    events = [started(), said("hello"), ended()] * 2000
    reading = Reading(logged(events), "a", len(events))
    rows, reached = reading.patch(4500)
    assert 0 < len(rows) <= 200 and reached == rows[-1].id < len(events)
    assert [reading.is_far_behind(since) for since in (0, 4500, len(events) + 1)] == [True, False, True]


def test_a_copy_shows_its_originals_mail_as_history_and_offers_nothing_on_it():
    warning = {"reason": "mail.held", "message": "Mail from b is held."}
    held = "message_changed", {"id": "m1", "state": "held", "reason": "cap"}
    events = [letter(1), held, ("mail_held", warning), ("note", warning)]
    (own, _), (copied, _) = (paged(Reading(logged(events), chat, len(events))) for chat in ("a", "fork"))
    assert (own.message["state"], own.reply["to"], own.can_unsend) == ("held", "b", True)
    assert (copied.message["state"], copied.reply, copied.can_unsend) == ("failed", None, False)
