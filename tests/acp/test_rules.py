"""The sixteen rules of ACP that something in the middle most easily breaks. `-k rule_07` selects one."""

import json
import socket
from pathlib import Path

import pexpect
import pytest

from acpmux.chats.turn import State
from acpmux.store.chats import ChatProgress, ChatRows, Record, pack
from acpmux.store.database import Database
from tests.acp.editor import ALLOW, EVERYTHING, IMAGE, PERMISSION, counted, text, update
from tests.acp.rendering import code, live
from tests.acp.tap import Tap
from tests.mux import ACPMUX, PATIENCE

CANCELLED = {"outcome": {"outcome": "cancelled"}}
WITHDRAWAL = "$/cancel_request"


@pytest.fixture
def editor(editors):
    """On the socket, which saves a process. The rules that the relay decides too take `direct`."""
    return editors(direct=True)


def editors_servers(params):
    """Every agent also gets acpmux's own."""
    return [server for server in params["mcpServers"] if server["name"] != "acpmux"]


def withdrawn(editor):
    return [frame["params"]["requestId"] for frame in editor.received(WITHDRAWAL)]


def store_sleeping_chats(mux, count):
    """Before the daemon starts. Making them through it would start as many agents."""
    mux.paths.prepare()
    db = Database(mux.paths.store)
    ids = [f"chat-{number}" for number in range(count)]
    with db.transaction(synced=False):
        for number, each in enumerate(ids):
            record = Record(id=each, name=each, agent="scripted", cwd="/", policy="ask", created_at=number)
            ChatRows.create(db.connection, record, ChatProgress(pack(State()), active_at=0))
    db.connection.close()
    return ids


def test_rule_01_cancel_answers_open_permissions_and_withdraws_every_copy(mux, editor, editors):
    tap, watcher = Tap(mux), editors(direct=True)
    watcher.resume(chat := editor.new())
    prompt = editor.start_prompt(chat, "@@tools edit execute@@")
    copies = [watcher.expect(PERMISSION), watcher.expect(PERMISSION)]
    editor.notify("session/cancel", sessionId=chat)
    assert editor.stop_reason(prompt) == "cancelled"
    watcher.reply(copies[0], ALLOW)
    watcher.sync()
    assert editor.prompt(chat, "@@say next@@") == "next"
    assert [frame["result"] for frame in tap.responses()] == [CANCELLED, CANCELLED]
    assert withdrawn(watcher) == withdrawn(editor) == [each["id"] for each in copies]
    assert [each["status"] for each in editor.updates("tool_call_update", before=prompt)] == ["failed", "failed"]


def test_rule_01_cancel_ends_as_cancelled_after_late_output_even_if_the_agent_fails(mux, editor):
    prompt = editor.start_prompt(chat := editor.new(), "@@deaf@@@@say up @@@@gate gate@@@@say late@@@@error -32603@@")
    editor.expect_update("agent_message_chunk")
    editor.notify("session/cancel", sessionId=chat)
    editor.sync()
    mux.open_gate()
    assert editor.stop_reason(prompt) == "cancelled"
    assert editor.said(before=prompt) == "up late"


def test_rule_01_cancel_of_a_waiting_prompt_leaves_another_clients_turn(mux, editor, editors):
    other = editors(direct=True)
    running = other.start_prompt(chat := other.new(), "@@say up@@@@gate gate@@")
    other.expect_update("agent_message_chunk")
    waiting = editor.start_prompt(chat, "never")
    editor.notify("session/cancel", sessionId=chat)
    assert editor.stop_reason(waiting) == "cancelled"
    mux.open_gate()
    assert other.stop_reason(running) == "end_turn"
    assert "never" not in mux.prompts_received()


def test_rule_02_cancel_request_gives_one_response_and_leaves_the_turn(mux, editor):
    prompt = editor.start_prompt(chat := editor.new(), "@@gate gate@@@@say done@@")
    for request_id in ("unknown", None, [1], prompt, prompt):
        editor.notify(WITHDRAWAL, requestId=request_id)
    assert editor.response(prompt)["error"]["code"] == -32800
    mux.open_gate()
    assert mux.until(chat, "turn_ended")["data"]["status"] == "completed"
    editor.sync()
    assert (len(editor.responses(prompt)), editor.responses(None), editor.said()) == (1, [], "done")


def test_rule_02_cancel_request_from_the_agent_is_translated(mux, editor):
    prompt = editor.start_prompt(editor.new(), "@@withdraw gate@@")
    request = editor.expect(PERMISSION)
    mux.open_gate()
    editor.result(prompt)
    assert withdrawn(editor) == [request["id"]]
    assert json.loads(editor.said())["error"]["code"] == -32800


def test_rule_03_load_replays_everything_before_its_response_and_holds_live_output(mux, editor, editors):
    script = "@@flood 6000@@@@gate gate@@@@say live@@"
    prompt = editor.start_prompt(chat := editor.new(), script)
    editor.expect_update("agent_message_chunk", "5999 ")
    load = (late := editors(direct=True)).start_load(chat)
    late.until_readable()  # and it reads no further until the turn is over
    mux.open_gate()
    editor.result(prompt)
    late.expect_update("agent_message_chunk", "live")
    assert late.said("user_message_chunk", before=load) == script
    assert (late.said(before=load), late.said()) == (counted(6000), counted(6000) + "live")


def test_rule_03_load_shows_no_replay_of_the_agents_and_resume_shows_nothing(mux, editor, editors):
    mux.configure("", "--no-resume")
    editor.prompt(chat := editor.new(), "@@say one@@")
    mux.client.call("_acpmux/stop", {"sessionId": chat})
    assert editor.prompt(chat, "@@say two@@") == "two"
    (late := editors(direct=True)).resume(chat)
    late.sync()
    assert late.updates() == []
    load = late.start_load(chat)
    late.resume(chat)
    late.result(load)
    assert late.said(before=load) == "onetwo"


def test_rule_04_paths_are_absolute_and_folders_are_sent_again_on_waking(mux, editor):
    tap, folder = Tap(mux), str(mux.folder)
    for wrong in ({"cwd": "project"}, {"additionalDirectories": ["x"]}, {"mcpServers": None}):
        assert editor.error("session/new", **{"cwd": folder, "mcpServers": []} | wrong)["code"] == -32602
    chat = editor.new(additionalDirectories=["/usr"])
    editor.prompt(chat, "hi")
    editor.load(chat, cwd="/", additionalDirectories=["/usr", "/bin"])
    mux.client.call("_acpmux/stop", {"sessionId": chat})
    editor.prompt(chat, "hi")
    opened = tap.params("session/new") + tap.params("session/resume")
    assert [(each["cwd"], editors_servers(each), each["additionalDirectories"]) for each in opened] == [
        (folder, [], ["/usr"]),
        (folder, [], ["/usr", "/bin"]),
    ]


def test_rule_05_meta_and_unknown_fields_survive_both_ways_and_null_stays_null(editor):
    sent = {"toolCallId": "t", "title": None, "future": [1], "_meta": {"traceparent": "00-ab"}}
    editor.prompt(chat := editor.new(future=True), update("tool_call_update", **sent))
    editor.load(chat)
    assert editor.updates("tool_call_update") == [{"sessionUpdate": "tool_call_update", **sent}] * 2
    assert {key for frame in editor.received("session/update") for key in frame["params"]} == {
        "sessionId",
        "update",
        "_meta",
    }
    block = text("@@report@@") | {"future": None, "_meta": {"x": 1}}
    editor.call("session/prompt", sessionId=chat, prompt=[block])
    assert json.loads(editor.said())["prompt"] == [block]


def test_rule_06_extensions_are_advertised_and_unknown_ones_get_the_right_silence_or_error(editor):
    assert "chats-v1" in editor.hello["agentCapabilities"]["_meta"]["acpmux"]["capabilities"]
    editor.notify("_other/thing")
    editor.notify("session/cancel", sessionId="no-such-chat")
    assert editor.error("_other/thing")["code"] == -32601
    assert len(editor.frames) == 2
    assert editor.call("_acpmux/list")["sessions"] == []
    assert editor.error("_acpmux/list", future=True)["code"] == -32602
    assert json.loads(editor.prompt(editor.new(), "@@call _other/thing {}@@"))["error"]["code"] == -32601


def test_rule_07_ids_are_echoed_with_their_type_and_options_are_chosen_by_kind(mux, editors, direct):
    tap, editor, ids = Tap(mux), editors(direct=direct), [0, "0", "", -1, 2**53, "é:1"]
    for request_id in ids:
        editor.send(id=request_id, method="session/list", params={})
    editor.sync()
    assert [frame["id"] for frame in editor.frames[1:-1]] == ids
    prompt = editor.start_prompt(chat := editor.new(), "@@tools edit@@")
    editor.send(id=editor.expect(PERMISSION)["id"], method="session/list")  # each direction has its own ids
    editor.sync()
    mux.client.allow(chat)
    editor.result(prompt)
    assert tap.responses() == [{"jsonrpc": "2.0", "id": 0, "result": ALLOW}]


def test_rule_08_errors_carry_the_standard_codes(editors, direct):
    editor = editors(direct=direct, greet=False)
    assert editor.error("session/list")["code"] == -32600
    editor.call("initialize", protocolVersion=1)
    editor.write(b"{nope\n")
    assert editor.response(None)["error"]["code"] == -32700
    editor.send(id=None, method="session/list")
    assert editor.response(None)["error"]["code"] == -32600
    assert editor.error("session/close", sessionId="x")["code"] == -32601
    assert editor.error("session/prompt", sessionId="x")["code"] == -32602
    missing = editor.error("session/prompt", sessionId="gone", prompt=[text("hi")])
    assert (missing["code"], missing["data"]["sessionId"]) == (-32002, "gone")
    own = editor.response(editor.start_prompt(editor.new(), "@@error 500@@"))["error"]
    assert "scripted error 500" in own["message"]
    assert not -32899 <= own["code"] <= -32000


def test_rule_09_batches_get_one_error_with_a_null_id(editors, direct):
    editor = editors(direct=direct)
    editor.write(json.dumps([{"jsonrpc": "2.0", "id": n, "method": "session/list"} for n in (7, 8)]).encode() + b"\n")
    editor.sync()
    assert [(frame["id"], frame["error"]["code"]) for frame in editor.frames[1:-1]] == [(None, -32600)]


def test_rule_10_list_filters_by_folder_and_takes_only_its_own_cursors(mux, editor):
    assert editor.call("session/list") == {"sessions": []}
    chats = [editor.new(), editor.new()]
    listed = editor.call("session/list", cwd=f"{mux.folder}/")
    assert ([each["sessionId"] for each in listed["sessions"]], list(listed)) == (chats[::-1], ["sessions"])
    assert editor.call("session/list", cwd="/nowhere") == {"sessions": []}
    for cursor in ("nonsense", "", "-1", 1):
        assert editor.error("session/list", cursor=cursor)["code"] == -32602
    assert editor.call("session/delete", sessionId="unknown") == {}


def test_rule_10_list_pages_hold_each_chat_once_though_one_is_deleted_between_them(mux, editors):
    ids = store_sleeping_chats(mux, 105)
    editor = editors(direct=True)
    first = editor.call("session/list")
    editor.call("session/delete", sessionId=first["sessions"][-1]["sessionId"])
    second = editor.call("session/list", cursor=first["nextCursor"])
    assert [each["sessionId"] for each in first["sessions"] + second["sessions"]] == ids[::-1]
    assert "nextCursor" not in second


def test_rule_11_auth_required_passes_through_and_login_has_its_own_route(mux, editor, editors):
    tap = Tap(mux, "--needs-login", "--terminal-login")
    assert editor.hello["authMethods"] == []
    refusal = editor.error("session/new", cwd=str(mux.folder), mcpServers=[])
    assert refusal["code"] == -32000
    assert "acpmux login scripted" in refusal["message"]
    (method,) = editors(EVERYTHING, direct=True).hello["authMethods"]
    assert method["type"] == "terminal"
    login = pexpect.spawn(ACPMUX, ["acp", *method["args"]], env=mux.env, timeout=PATIENCE)
    with login:
        login.expect(pexpect.EOF)
    assert login.exitstatus == 0, login.before
    assert editor.response(editor.start_prompt(editor.new(), "@@error -32000@@"))["error"]["code"] == -32000
    assert tap.params("authenticate") == []


def test_rule_12_capabilities_filter_updates_and_options_for_each_client_in_replay_too(editor, editors):
    able = editors(EVERYTHING, direct=True)
    chat = editor.new()
    script = update("notice", severity="info", title="Hi") + update("plan_removed", planId="p") + "@@say done@@"
    options = [[each["id"] for each in client.resume(chat)["configOptions"]] for client in (editor, able)]
    assert options == [["model", "mode", "acpmux.policy"], ["model", "fast", "mode", "acpmux.policy"]]
    editor.prompt(chat, script)
    editor.load(chat)
    able.load(chat)
    said = ["user_message_chunk", "agent_message_chunk"]
    assert [each["sessionUpdate"] for each in editor.updates()] == [said[1], *said]
    live, replayed = [said[0], "notice", "plan_removed", said[1]], [said[0], "plan_removed", said[1]]
    assert [each["sessionUpdate"] for each in able.updates()] == live + replayed


def test_rule_12_capabilities_of_the_real_agent_decide_what_it_is_sent(mux, editors):
    tap, editor = Tap(mux, "--text-only"), editors(EVERYTHING | {"terminal": True}, direct=True)
    chat = editor.new(mcpServers=[{"type": "http", "name": "web", "url": "https://example.invalid/", "headers": []}])
    assert "MCP server web" in editor.expect_update("notice")["title"]
    assert editor.error("session/prompt", sessionId=chat, prompt=[IMAGE])["code"] == -32602
    assert (editors_servers(tap.params("session/new")[0]), tap.params("session/prompt")) == ([], [])
    assert not {"fs", "terminal"} & set(tap.params("initialize")[0]["clientCapabilities"])


def test_rule_13_plans_and_option_lists_are_replaced_not_merged(editor):
    steps = [{"content": name, "priority": "low", "status": "pending"} for name in "ab"]
    option = {"id": "e", "name": "E", "type": "select", "currentValue": "x", "options": [{"value": "x", "name": "X"}]}
    script = update("plan", entries=steps) + update("plan", entries=steps[1:])
    editor.prompt(chat := editor.new(), script + update("config_option_update", configOptions=[option]))
    assert [each["entries"] for each in editor.updates("plan")] == [steps, steps[1:]]
    for shown in (editor.updates("config_option_update")[-1], editor.resume(chat)):
        assert [each["id"] for each in shown["configOptions"]] == ["e", "mode", "acpmux.policy"]


def test_rule_14_elicitation_completes_only_where_it_was_asked_and_its_url_is_not_fetched(editor, editors):
    able = editors(EVERYTHING, direct=True)
    with socket.create_server(("127.0.0.1", 0)) as site:
        url = f"http://127.0.0.1:{site.getsockname()[1]}/"
        chats = [editor.new(), editor.new()]
        prompts = [editor.start_prompt(chat, f"@@link {url}@@") for chat in chats]
        for chat in chats:
            able.resume(chat)
        requests = [able.expect("elicitation/create") for _ in chats]
        for request in requests:
            able.reply(request, {"action": "accept"})
        assert [editor.stop_reason(prompt) for prompt in prompts] == ["end_turn"] * 2
        site.setblocking(False)
        with pytest.raises(BlockingIOError):
            site.accept()
    asked = {each["params"]["elicitationId"]: each["params"]["url"] for each in requests}
    assert list(asked.values()) == [url, url]  # two ids, though both agents chose the same one
    assert {able.expect("elicitation/complete")["params"]["elicitationId"] for _ in chats} == set(asked)
    assert {frame.get("method") for frame in editor.frames} == {None, "session/update"}


def test_rule_15_framing_is_one_utf8_message_a_line_and_nothing_else(mux, editors):
    mux.configure("", "--banner")
    editor = editors()
    prompt = [text("@@stdout noise@@@@say é\u2028😀@@" + r'@@chunk "\n\ud83d"@@@@chunk "\ude00\ud83d"@@')]
    frame = {"jsonrpc": "2.0", "id": "p", "method": "session/prompt", "params": {"sessionId": editor.new()}}
    frame["params"]["prompt"] = prompt
    for byte in b"\n" + json.dumps(frame, ensure_ascii=False).encode() + b"\r\n":
        editor.write(bytes([byte]))
    assert editor.stop_reason("p") == "end_turn"
    assert editor.leave() == 0
    assert editor.said() == "é\u2028😀\n😀\ufffd"
    assert {frame["jsonrpc"] for frame in editor.frames} == {"2.0"}


def test_rule_16_security_permissions_are_answered_only_under_a_policy_that_the_person_set(mux, editor):
    prompt = editor.start_prompt(chat := editor.new(), "@@tools read@@")
    request = editor.expect(PERMISSION)
    for outcome in ({"outcome": "future", "optionId": "o3"}, {"outcome": "selected", "optionId": "made-up"}):
        editor.reply(request, {"outcome": outcome})
    assert len(editor.call("_acpmux/pending")["requests"]) == 1
    editor.call("session/set_config_option", sessionId=chat, configId="acpmux.policy", value="approve-reads")
    editor.result(prompt)
    assert (editor.said(), mux.until(chat, "request_closed")["data"]["by"]) == ("read ", "policy")


def test_rule_16_security_terminal_and_bidi_controls_are_shown_as_signs_live_and_in_replay(mux, editor):
    raw, signs = "\x1b]52;c;aGk=\x07\u202e\x9b[/tmp/x]", "␛]52;c;aGk=␇<U+202E><U+009B>[/tmp/x]"
    diff = {"type": "diff", "path": "/a", "oldText": None, "newText": raw}
    script = r'@@chunk "\u001b"@@@@chunk "[2Ja\r"@@@@chunk "\nb\rc"@@' + update("session_info_update", title=raw)
    script += update("tool_call", toolCallId="t", title=raw + "\ud83d", content=[diff], rawInput={"path": raw})
    prompt = editor.start_prompt(chat := editor.new(), f"{script}@@shell {raw}@@")
    assert editor.expect(PERMISSION)["params"]["toolCall"]["title"] == signs
    mux.client.deny(chat)
    editor.result(prompt)
    editor.load(chat)
    assert editor.said() == "␛[2Ja\nb␍c" * 2
    shown = {"toolCallId": "t", "title": signs + "\ufffd", "content": [diff], "rawInput": {"path": signs}}
    assert editor.updates("tool_call")[::2] == [{"sessionUpdate": "tool_call", **shown}] * 2
    assert editor.call("session/list")["sessions"][0]["title"] == f"scripted-1: {signs}"
    assert mux.events(chat, "tool_call")[0]["data"]["params"]["update"]["rawInput"] == {"path": raw}


def test_rule_16_security_html_links_and_images_are_inert_in_every_field_and_code_is_unchanged(mux, editors):
    editor = editors(EVERYTHING, direct=True)
    raw = "<img src=x> ![a](https://h/i) [a](javascript:x) `<b>`\n\n- a\n\n  ```\n  <i>\n  ```\n<u"
    link = {"type": "resource_link", "name": raw, "uri": "javascript:x"}
    content = [{"type": "content", "content": each} for each in (text(raw), link, IMAGE | {"uri": "https://h/i"})]
    call = {"toolCallId": "t", "title": raw, "content": content, "rawOutput": raw}
    script = "".join(f"@@{verb} {letter}@@" for verb in ("think", "say") for letter in raw)
    script += update("tool_call", **call) + update("plan", entries=[{"content": raw}])
    script += update("user_message_chunk", content=text(raw)) + f"@@ask {json.dumps({'toolCall': call})}@@"
    prompt = editor.start_prompt(chat := editor.new(), f"{script}@@link javascript:x@@")
    asked = editor.expect(PERMISSION)["params"]["toolCall"]
    shown = [editor.said(f"{kind}_chunk") for kind in ("agent_message", "agent_thought", "user_message")]
    for each in (asked, editor.updates("tool_call")[0]):
        words, link, image = (block["content"] for block in each["content"])
        shown += [each["title"], each["rawOutput"], words["text"], link["name"]]
        assert (link["uri"], image) == ("javascript%3Ax", IMAGE)
    assert {*shown, editor.updates("plan")[0]["entries"][0]["content"]} == {shown[0]}
    assert (len(live(raw)), live(shown[0]), code(shown[0])) == (6, [], ["<b>", "<i>\n"])
    assert shown[0].endswith("&lt;u")
    mux.client.deny(chat)
    editor.expect_update("notice", "acpmux answer")
    mux.client.deny(chat)
    editor.result(prompt)
    assert not editor.received("elicitation/create")
    (later := editors(direct=True)).load(chat)
    assert later.said("agent_thought_chunk") == shown[0]
    assert later.said("user_message_chunk").startswith(script)
    assert mux.client.history(chat)[0]["reply"].startswith(raw)


def test_rule_16_security_mcp_secrets_reach_the_agent_and_nothing_else(mux, editor):
    tap, secret = Tap(mux), "not-a-real-token"
    server = {"name": "db", "command": "/usr/bin/true", "args": [], "env": [{"name": "TOKEN", "value": secret}]}
    chat = editor.new(mcpServers=[server])
    (mux.folder / "leak").write_text(f"TOKEN={secret}\x1b[2J\n")
    script = "@@bytes leak@@@@complain leak@@@@crash@@"
    assert "TOKEN=[hidden]␛[2J" in editor.response(editor.start_prompt(chat, script))["error"]["message"]
    editor.call("session/list")
    editor.call("_acpmux/info", sessionId=chat)
    assert editors_servers(tap.params("session/new")[0]) == [server]
    assert secret not in json.dumps([editor.frames, mux.events(chat)]) + Path(mux.paths.log).read_text()


def test_rule_16_security_an_mcp_secret_in_an_agents_error_is_hidden(editor):
    server = {
        "name": "db",
        "command": "/usr/bin/true",
        "args": [],
        "env": [{"name": "AUTH", "value": "Bearer 31415926"}],
    }
    prompt = editor.start_prompt(editor.new(mcpServers=[server]), "@@error 31415926@@")
    assert "scripted error [hidden]" in editor.response(prompt)["error"]["message"]
