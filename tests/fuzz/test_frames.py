"""Damaged frames from a client, a link and an agent."""

import json
import socket
from contextlib import closing, suppress

from acpmux.machines.link.lanes import HEADER
from acpmux.wire import framing
from acpmux.wire.framing import BadFrame, LineSplitter
from tests.formats.saved import RELEASES
from tests.fuzz.pen import Caller, Dialing, Log, read_every_way
from tests.fuzz.spoiling import damaged, spoilt
from tests.lineage.test_bundles import members

FRAMES = [
    {"jsonrpc": "2.0", "id": 10, "method": "_acpmux/list", "params": {"tags": {"é": "😀"}}},
    {"jsonrpc": "2.0", "method": "_acpmux/ping", "params": {}},
    {"jsonrpc": "2.0", "method": "$/cancel_request", "params": {"requestId": 10}},
    {"jsonrpc": "2.0", "id": "r1", "result": {"outcome": {"outcome": "selected", "optionId": "o1"}}},
    {"jsonrpc": "2.0", "id": "r1", "error": {"code": 1, "message": "No", "data": {}}},
]


def bad_line(dice):
    frame = dice.choice(FRAMES)
    if dice.chance(0.5):
        return json.dumps(spoilt(frame, dice)).encode()
    return damaged(json.dumps(frame, ensure_ascii=False, separators=(",", ":")).encode(), dice)


def test_each_line_is_a_message_that_can_be_passed_on_or_a_refusal_that_can_be_sent(dice):
    splitter, outcomes = LineSplitter(limit=80), set()
    for _ in dice.rounds(3000, 100_000):
        for line in splitter.feed(bad_line(dice) + b"\n"):
            try:
                message = framing.parse(line)
                assert framing.parse(framing.dump(message)) == json.loads(json.dumps(message))
            except BadFrame as error:
                outcomes.add(json.loads(framing.refusal(error.request_id, error))["error"]["data"]["reason"])
    assert outcomes >= {"frame.unreadable", "frame.invalid", "limit.frame"}


def test_a_connection_outlasts_bad_frames_and_the_daemon_a_bad_link(mux, dice):
    pid = mux.daemon().pid
    for kind in (Caller, Dialing):
        with closing(kind(mux)) as caller:
            for _ in dice.rounds(150, 3000):
                caller.write(bad_line(dice) + b"\n")
                assert caller.call("_acpmux/list", {})["result"]["sessions"] == []
    for _ in dice.rounds(10, 100):
        with closing(Dialing(mux)) as link, suppress(ConnectionError):
            for _ in range(20):
                kind, line = dice.randint(1, 5), bad_line(dice) + b"\n"
                packet = HEADER.pack(kind, dice.randrange(4), len(line)) + line * (kind == 2)
                link.socket.sendall(damaged(packet, dice) if dice.chance(0.1) else packet)
            link.socket.shutdown(socket.SHUT_WR)
            while link.socket.recv(1 << 16):
                pass
    assert (mux.daemon().pid, Log(mux).new_faults()) == (pid, [])


def test_a_turn_outlasts_an_agents_bad_frames_and_its_chat_can_be_read(mux, dice):
    events = map(json.loads, members((RELEASES[-1] / "shop.acpmux").read_bytes())["events.jsonl"].splitlines())
    frames = [each["data"] for each in events if "method" in each["data"]]
    for _ in dice.rounds(1, 10):
        chat = mux.client.new(cwd=mux.folder, policy="approve-all")
        own = [each | {"params": each["params"] | {"sessionId": chat["agentSessionId"]}} for each in frames]
        lines = (json.dumps(spoilt(dice.choice(own), dice)) + "\n" for _ in range(400))
        (mux.folder / "frames").write_text("".join(lines))
        mux.client.submit(chat["sessionId"], "@@bytes frames@@ @@say The end@@ @@sleep@@")
        mux.until(chat["sessionId"], "agent_message_chunk", "The end")
        assert read_every_way(mux, chat["sessionId"]) + Log(mux).new_faults() == []
        mux.client.remove(chat["sessionId"])
