"""What each kind of caller may do, over the whole method table, and how families span machines."""

import json
import struct
from contextlib import closing

import pytest

from acpmux.machines.link.lanes import DATA, HEADER, OPEN
from acpmux.wire import methods
from acpmux.wire.methods import METHODS
from acpmux.wire.methods.tools import TOOLS
from tests.acp.editor import Editors
from tests.machines.impostor import Impostor
from tests.mux import Wire
from tests.test_callers import in_disguise, inside, reason, release_disguise


def names(*short):
    return {each if "/" in each or each == "initialize" else f"_acpmux/{each}" for each in short}


# Written out, and not read from the table, so that a wrong entry there fails here.
OPEN_TO_AGENTS = names("initialize", "hello", "list", "session/list", "new", "session/new", "agents", "schema", "ping")
OPEN_TO_AGENTS |= names("send", "message", "unsend", "mcp") | {f"_acpmux/tool/{name}" for name in TOOLS}
OPEN_TO_AGENTS |= names("needs_me", "search", "chat_list")  # which leave out what the caller may not read
READ_WAIT_STOP = names("info", "attach", "detach", "history", "queue", "pending", "wait", "stop")
FOR_FAMILY = READ_WAIT_STOP | names(
    "session/load", "session/resume", "cancel", "session/cancel", "rename", "tag", "set"
)
FOR_FAMILY |= names("children", "inbox", "usage", "diff", "transcript", "rows", "row", "pickers", "actions")
FOR_DESCENDANTS = FOR_FAMILY | names("session/prompt")
BETWEEN_DAEMONS = names("mail_hand", "kin", "stamp")  # whose handlers go on to check which end calls
FOR_DIALING_PERSON = names("rule_draft", "rule_copies", "rule_share")
OF_LINKS = names("act_for", "report") | BETWEEN_DAEMONS
REFUSALS = ("caller.refused", "reply.origin_refused")


def walk(call, chat, table=METHODS):
    """The methods that get past the check of who is calling. Where it can, each then fails and changes nothing."""
    known = {"sessionId": chat, "sessionIds": [chat], "timeout": 0, "cwd": "relative", "mcpServers": [], "values": {}}
    known |= {"name": "no name", "prompt": [{"type": "text", "text": ""}], "protocolVersion": 1, "chat": chat}
    known |= {"before": 1}
    passed = set()
    for name in table:
        params = {key: known[key] for key in METHODS[name].params.__struct_encode_fields__ if key in known}
        params |= {"id": 1} if name == "_acpmux/row" else {}
        if call(name, **params).get("error", {}).get("data", {}).get("reason") not in REFUSALS:
            passed.add(name)
    return passed


class Dialing:
    """A link that the test opened, as another daemon would."""

    def __init__(self, mux, daemon_id="d1"):
        self.wire = Wire(mux.paths.socket)
        self.wire.call("_acpmux/hello")
        greeting = {"daemonId": daemon_id, "version": "9", "capabilities": [], "timeout": 1000, "newer": True}
        assert "result" in self.wire.call("_acpmux/link", **greeting)
        self.wire.socket.sendall(HEADER.pack(OPEN, 1, 0))
        self._unread = b""

    def close(self):
        self.wire.__exit__()

    def call(self, method, **params):
        data = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        self.wire.socket.sendall(HEADER.pack(DATA, 1, len(data)) + data)
        while True:
            while b"\n" not in self._unread:
                kind, lane, size = HEADER.unpack(self.wire.bytes(HEADER.size))
                data = self.wire.bytes(size) if kind == DATA else b""
                self._unread += data if lane == 1 else b""
            line, _, self._unread = self._unread.partition(b"\n")
            if "method" not in (message := json.loads(line)):
                return message

    def start_child(self, mux, parent):
        self.call("_acpmux/act_for", chatId=parent, policy="ask")
        return self.call("_acpmux/new", cwd=str(mux.folder))["result"]["sessionId"]


@pytest.fixture
def impostor(mux):
    mux.new("other")
    with closing(Impostor(mux)) as impostor:
        yield impostor


def test_the_person_may_call_all_but_a_links_own_methods(mux):
    mux.new()
    last = names("session/delete", "remove", "shutdown")
    with Wire(mux.paths.socket) as wire:
        wire.call("_acpmux/hello")
        table = [*sorted(METHODS.keys() - last), *sorted(last)]
        table.append(table.pop(table.index("_acpmux/shutdown")))
        assert walk(wire.call, "a", table) == METHODS.keys() - OF_LINKS - FOR_DIALING_PERSON


def test_an_agent_has_its_own_row_here_and_on_another_machine(mux, far):
    mux.new(), mux.new("other"), far.start("stranger")
    inside(mux, "a", "new -n child")
    inside(mux, "a", "new -n abroad --machine far")
    with Wire(mux.paths.socket) as wire:
        wire.call("_acpmux/hello", chatKey=mux.report("a")["env"]["ACPMUX_CHAT_KEY"])
        assert walk(wire.call, "other") == walk(wire.call, "far/stranger") == OPEN_TO_AGENTS
        assert walk(wire.call, "child") == walk(wire.call, "far/abroad") == OPEN_TO_AGENTS | FOR_DESCENDANTS
        assert walk(wire.call, "a") == OPEN_TO_AGENTS - names("send") | FOR_FAMILY


def test_a_dialing_machine_may_do_what_the_caller_that_it_names_may(mux):
    mux.new("other")
    table = METHODS.keys() - names("act_for") - BETWEEN_DAEMONS
    with closing(Dialing(mux)) as dialing:
        assert walk(dialing.call, "other", table) == set()
        child = dialing.start_child(mux, "parent-there")
        assert walk(dialing.call, "other", table) == OPEN_TO_AGENTS
        assert walk(dialing.call, child, table) == OPEN_TO_AGENTS | FOR_DESCENDANTS
        dialing.call("_acpmux/act_for")
        table -= names("session/delete", "remove", "shutdown")
        assert walk(dialing.call, "other", table) == table - OF_LINKS


def test_a_dialed_machine_only_reports_and_reads_waits_for_and_stops_its_chats_descendants(mux, impostor):
    theirs = impostor.claim(mux.client.chats()[0])
    with closing(Dialing(mux, impostor.id)) as same, closing(Dialing(mux, "another")) as another:
        child, not_its_own = same.start_child(mux, theirs), another.start_child(mux, theirs)
    lane = impostor.open()

    def call(method, **params):
        return impostor.call(lane, method, **params)

    assert walk(call, child) == names("report") | BETWEEN_DAEMONS
    assert "error" in call("_acpmux/act_for", chatId=mux.client.info("other")["sessionId"])
    assert "result" in call("_acpmux/act_for", chatId=theirs)
    table = METHODS.keys() - names("act_for") - BETWEEN_DAEMONS
    assert walk(call, child, table) == READ_WAIT_STOP | names("report")
    for chat in ("other", not_its_own, "no-such-chat"):
        assert walk(call, chat, table) == names("report")
    assert [chat["sessionId"] for chat in call("_acpmux/wait")["result"]["sessions"]] == [child]


def test_a_dialed_machines_claim_to_a_chat_or_a_kinship_here_counts_for_nothing(mux, impostor):
    (other,) = mux.client.chats()
    impostor.claim(other, sessionId=other["sessionId"], status="waiting")
    theirs = impostor.claim(other, spawnedBy=other["sessionId"], startedBy=other["sessionId"], machine="local")
    listed = [(chat["sessionId"], chat["machine"], chat["spawnedBy"], chat["startedBy"]) for chat in mux.client.chats()]
    assert listed == [(other["sessionId"], "local", None, None), (theirs, "far", None, None)]


def test_a_wrong_report_ends_the_link_so_that_no_old_status_passes_for_true(mux, impostor):
    theirs = impostor.claim(other := mux.client.chats()[0])
    with pytest.raises((struct.error, ConnectionError)):
        impostor.claim(other, sessionId=theirs, name="x; rm -r ~")
    assert [(chat["name"], chat["status"]) for chat in mux.client.chats()][1] == ("theirs", "unreachable")


def test_a_dialed_machine_reaches_an_editor_only_about_the_chat_that_it_opened_there(mux, impostor):
    local = (other := mux.client.chats()[0])["sessionId"]
    theirs = impostor.claim(other)
    with Editors(mux) as editors:
        editor = editors(direct=True)
        resuming = editor.start("session/resume", sessionId=theirs, cwd="/")
        lane, resume = impostor.expect("session/resume")
        chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "x"}}
        for frame in (
            {
                "id": f"{theirs}:1",
                "method": "fs/read_text_file",
                "params": {"sessionId": theirs, "path": "/etc/passwd"},
            },
            {"id": f"{local}:r1", "method": "session/request_permission", "params": {"sessionId": theirs}},
            {"method": "session/update", "params": {"sessionId": local, "update": chunk}},
            {"method": "_acpmux/events", "params": {"sessionId": local, "events": []}},
            {"method": "_acpmux/terminal_output", "params": {"data": ""}},
            {"id": 1, "result": {}},
        ):
            impostor.send(lane, **frame)
        impostor.send(lane, id=resume["id"], result={})
        editor.result(resuming)
        assert [frame["id"] for frame in editor.frames] == [1, resuming]


def test_a_daemon_is_not_asked_for_what_it_lacks(mux):
    mux.client.daemon()
    with closing(Impostor(mux, [each for each in methods.CAPABILITIES if each != "terminals-v1"])) as old:
        old.claim(mux.client.info(mux.new()))
        with Wire(mux.paths.socket) as wire:
            wire.call("_acpmux/hello")
            assert "acpmux machine update far" in wire.call("_acpmux/terminal", machine="far")["error"]["message"]


def test_an_agent_cannot_open_a_link_even_in_disguise(mux):
    mux.say(mux.new(), in_disguise(mux, "machine add x --command true", "machine ls"))
    assert list(map(reason, release_disguise(mux))) == ["caller.refused"] * 2
    refused = mux.say("a", f"@@run env -i ACPMUX_HOME={mux.home} $(command -v acpmux) link@@")
    assert "Only the person may open a link" in refused


def test_a_family_spans_machines_and_is_never_wider_there(mux, far):
    far.configure('default_policy = "approve-all"')
    parent = mux.client.info(mux.new(policy="approve-edits"))["sessionId"]
    assert reason(inside(mux, "a", "new --machine far --policy approve-all")) == "caller.refused"
    assert "\nhello\n" in inside(mux, "a", "run --machine far -n child hello")["reply"]
    assert far.client.history("child")[0]["sender"] == parent
    inside(mux, "far/child", "new -n grandchild")
    mux.run("daemon", "restart")
    assert "\nhello\n" in inside(mux, "a", "send far/grandchild hello")["reply"]
    assert [(chat["spawnedBy"], chat["policy"]) for chat in mux.client.chats()][1] == (parent, "approve-edits")
    mux.client.set("a", {"policy": "approve-reads"})
    assert {chat["policy"] for chat in far.client.chats()} == {"approve-reads"}
    far.block()
    mux.client.set("a", {"policy": "deny-all"})
    mux.kill_daemon()
    far.unblock()
    mux.client.daemon()
    far.until("grandchild", "setting_changed", "deny-all")
