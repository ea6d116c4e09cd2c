"""The state machine that says whether this machine has a chat."""

import random
import re
from pathlib import Path

import msgspec
import pytest

import acpmux
from acpmux.chats import whereabouts as w
from acpmux.store.chats import Record, pack

NEXT = {
    "here": {w.Froze: "freezing", w.Yielded: "away"},
    "freezing": {w.Sealed: "sealed", w.Thawed: "here", w.Yielded: "away"},
    "sealed": {w.PromptKept: "sealed", w.Thawed: "here", w.Released: "forwarding", w.Yielded: "away"},
    "forwarding": {w.Forwarded: "away", w.Adopted: "here", w.Revived: "sealed"},
    "away": {w.Adopted: "here", w.Revived: "here"},
    "arriving": {w.Adopted: "here"},
}


def some_event(rng, number):
    usual = [w.Froze(f"move{number}", "far", "/src", 1.0), w.Sealed(2.0), w.PromptKept(f"p{number}"), w.Released("box")]
    rare = [w.Thawed(), w.Forwarded(), w.Adopted(number), w.Yielded("far", "box", None, 3), w.Revived(4)]
    return rng.choice([*usual * 4, *rare, w.StartedAnew()])


def test_any_events_keep_the_invariants():
    taken = set()
    for seed in range(200):
        rng = random.Random(seed)
        record = rng.choice([Record("id", "a", "agent", "/src", "ask", 0), w.placeholder("id", "a")])
        for number in range(40):
            event, before = some_event(rng, number), w.of(record)
            expected = (NEXT[before.state] | {w.StartedAnew: "here"}).get(type(event))
            if not expected:
                with pytest.raises(w.ImpossibleEvent):
                    w.step(record, event)
                continue
            epoch = record.epoch
            record = msgspec.json.decode(pack(w.step(record, event)), type=Record)
            now = w.of(record)
            taken.add((before.state, type(event)))
            assert now.state == expected, (seed, number)
            assert now.accepts("prompt") == now.is_owned
            assert now.accepts("work") == (now.is_owned and not now.is_frozen)
            assert now.accepts("change") == (now.state in ("here", "freezing"))
            assert now.accepts("removal") == (now.move is None)
            assert now.went_to == ("far" if now.state in ("forwarding", "away") else None)
            if isinstance(event, w.PromptKept):
                assert now.waiting_prompts == [*before.waiting_prompts, event.prompt_id]
            elif now.state in ("sealed", "forwarding"):
                assert now.waiting_prompts == before.waiting_prompts
            else:
                assert now.waiting_prompts == []
            if isinstance(event, w.Adopted):
                assert record.epoch == event.source_epoch + 1
            elif not isinstance(event, w.Yielded | w.Revived | w.StartedAnew):
                assert record.epoch == epoch
    assert taken >= {(state, event) for state, events in NEXT.items() for event in events}


def test_no_other_module_reads_or_sets_the_stored_fields():
    root = Path(acpmux.__file__).parent
    use = re.compile(r"record\.(freeze|away)\b|\b(freeze|away)=")
    users = {str(file.relative_to(root)) for file in root.rglob("*.py") if use.search(file.read_text())}
    assert users == {"chats/whereabouts.py", "store/recovery/restoring.py"}
