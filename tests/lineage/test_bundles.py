import io
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from acpmux.chats.lineage import bundle
from acpmux.client import AcpmuxError
from acpmux.wire.markdown import blocks
from acpmux.wire.text import visible
from tests.lineage.conftest import talk

VERSION_1 = Path(__file__).with_name("version-1.acpmux")
ODD = r'@@chunk "a\u0000b\u2028\ud83d"@@ @@chunk "\ude00 \udc00"@@'


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            if content is not None:
                packed.writestr(name, content)
    return data.getvalue()


def edited(name, old, new):
    files = members(VERSION_1.read_bytes())
    assert old in files[name]
    return zipped(files | {name: files[name].replace(old, new, 1)})


def memory_files(mux):
    return {file: file.read_bytes() for file in (mux.root / "home").rglob("*.jsonl")}


def test_a_chat_comes_back_whole_and_apart_from_its_original(mux):
    mux.new(policy="approve-all", model="large")
    mux.say("a", ODD)
    mux.say("a", [{"type": "text", "text": "half \ud83d, nul \0"}])
    mux.say("a", "@@edit note text@@ @@say <img src=x> `<b>`@@")
    mux.client.set("a", {"mode": "auto"})
    exported = mux.json("export", "a")
    assert (exported["turns"], exported["memory"], exported["notes"]) == (3, "native", [])
    assert Path(exported["path"]).stat().st_mode & 0o777 == 0o600
    assert mux.error("export", "a")["reason"] == "file.exists"
    before, events = mux.client.history("a"), mux.events("a")
    mux.say("a", "only the original")

    chat = mux.json("import", "-", input=Path(exported["path"]).read_bytes())
    shown = [chat[key] for key in ("name", "policy", "mode", "model", "memory", "cwd")]
    assert shown == ["a-1", "ask", "ask", "large", "native", str(mux.folder)]
    assert mux.client.history("a-1") == before and before[0]["reply"] == "a\0b\u2028😀 \ufffd"
    assert mux.events("a-1")[: len(events)] == events
    recalled = mux.say("a-1", "@@recall@@")
    assert "half \ufffd, nul \0" in recalled and "only the original" not in recalled
    assert "only the original" in mux.say("a", "@@recall@@")

    page = mux.run("export", "a", "--markdown").stdout
    assert "a␀b\u2028😀 \ufffd" in page and "- Tool: Write note\n\n&lt;img src=x> `<b>`\n" in page
    mux.run("export", "a", "a.acpmux", "--no-memory", "--force")
    assert mux.json("import", "a.acpmux", "-n", "b")["memory"] == "transcript"
    assert "You said: only the original" in mux.report("b")["prompt"][0]["text"]


def test_no_key_that_the_agent_was_given_is_exported(mux, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "key-of-the-model")
    env = [{"name": "A", "value": 'key-of-"a"-server'}, {"name": "B", "value": "completed"}]
    server = {"name": "s", "command": "/bin/true", "args": [], "env": env}
    chat = mux.client.call("session/new", {"cwd": str(mux.folder), "mcpServers": [server]})["sessionId"]
    report = mux.say(chat, "@@report@@ key-of-the-model")
    keys = [b"key-of-the-model", b"key-of-", json.loads(report)["env"]["ACPMUX_CHAT_KEY"].encode()]
    assert all(key.decode() in report for key in keys)
    mux.say(chat, '@@update {"sessionUpdate": "session_info_update", "title": "key-of-the-model"}@@')
    assert mux.client.info(chat)["title"] == "key-of-the-model"
    mux.client.export(chat, packed := io.BytesIO())
    mux.client.export(chat, page := io.BytesIO(), format="markdown")
    files = members(packed.getvalue())
    everything = b"".join([page.getvalue(), *files.values(), *members(files["memory.zip"]).values()])
    assert [key for key in keys if key in everything] == []
    assert talk(mux, mux.client.import_bundle(packed)["name"])[0][2] == "completed"


def test_a_bundle_of_version_1_opens_whole_and_a_spoilt_one_leaves_nothing(mux):
    whole = VERSION_1.read_bytes()
    files = members(whole)
    lines = files["events.jsonl"].splitlines(keepends=True)
    spoilt = [
        (b"", "not an acpmux bundle"),
        (b"# A chat\n", "not an acpmux bundle"),
        (zipped({"other": b""}), "not an acpmux bundle"),
        (whole[:-30], "cut short"),
        (edited("manifest.json", b'"version":1', b'"version":2'), "newer acpmux"),
        (edited("manifest.json", b'"agent":"scripted"', b'"agent":"gone"'), "not set up here: gone"),
        (edited("manifest.json", b'"agent":"scripted"', b'"agent":7'), "$.agent"),
        (edited("events.jsonl", b'"prompt":[', b'"prompt":[7,'), "is misshapen"),
        (edited("events.jsonl", b'"kind":"turn_ended"', b'"kind":"message_sent"'), "is misshapen"),
        (edited("events.jsonl", b'"kind":"turn_ended"', b'"kind":"other"'), "within another"),
        (edited("events.jsonl", b'"data":{', b'"data":{"a":' + b"[" * 300 + b"]" * 300 + b","), "nested"),
        (zipped(files | {"events.jsonl": b"".join(lines[:-1])}), f"has {len(lines) - 1} of its {len(lines)} events"),
        (zipped(files | {"events.jsonl": b"".join(lines[:3] + lines[4:])}), "event 4 is missing"),
        (zipped(files | {"memory.zip": None}), "no memory.zip"),
        (zipped(files | {"memory.zip": files["memory.zip"][:-30]}), "archive is damaged"),
        (zipped(files | {"memory.zip": zipped({"globs/home/.profile": b""})}), "outside agents.scripted.memory"),
    ]
    for data, cause in spoilt:
        with pytest.raises(AcpmuxError) as refused:
            mux.client.import_bundle(io.BytesIO(data), cwd=mux.folder)
        assert cause in refused.value.message
    with open(mux.folder / "huge", "wb") as huge:
        huge.truncate(bundle.MOST_BYTES + 1)
    assert mux.error("import", "huge")["reason"] == "limit.bundle"
    assert "Give one with --cwd: /home/me/shop" in mux.error("import", VERSION_1)["message"]
    mux.configure("", "--crash")
    assert mux.error("import", VERSION_1, "--cwd", ".")["reason"] == "agent.crashed"
    assert (mux.client.chats(), memory_files(mux), list((mux.home / "staged-chats").iterdir())) == ([], {}, [])

    mux.configure()
    chat = mux.json("import", VERSION_1, "--cwd", ".")
    assert (chat["name"], chat["memory"], chat["model"]) == ("shop", "native", "large")
    expected = [each | {"at": pytest.approx(each["at"], abs=0.001)} for each in map(json.loads, lines)]
    assert mux.events("shop")[: len(lines)] == expected
    assert [each[1] for each in talk(mux, "shop")] == ["You said: Hello", "a\0b\u2028😀 \ufffd", "begun[heard Stop]"]
    assert mux.client.history("shop")[-1]["steered"][0]["prompt"] == "Stop"
    assert "Hello" in mux.say("shop", "@@recall@@")


def read_whole(data, scratch):
    reader = bundle.Reader(io.BytesIO(data))
    reader.copy_memory(scratch)
    return reader.manifest, [event for page in reader.pages() for event in page], scratch.read_bytes()


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    whole, seeded = VERSION_1.read_bytes(), random.Random(1)
    expected, harmless = read_whole(whole, tmp_path / "memory"), 0
    for place in range(0, len(whole), 7):
        spoilt = bytearray(whole)
        spoilt[place] ^= 1 << seeded.randrange(8)
        with suppress(AcpmuxError):
            assert read_whole(bytes(spoilt), tmp_path / "memory") == expected
            harmless += 1
    assert harmless < len(whole) / 7 / 10


@pytest.mark.faults
def test_a_long_history_streams(mux):
    def peak():
        return int(Path(f"/proc/{mux.daemon().pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10

    files = members(VERSION_1.read_bytes())
    manifest, seeded = json.loads(files["manifest.json"]), random.Random(1)
    more = range(manifest["events"] + 1, manifest["events"] + 1001)
    noise = ({"seq": n, "at": 1, "kind": "agent_noise", "data": {"text": seeded.randbytes(25_000).hex()}} for n in more)
    files["events.jsonl"] += "".join(json.dumps(each) + "\n" for each in noise).encode()
    files["manifest.json"] = json.dumps(manifest | {"events": more[-1]})
    with zipfile.ZipFile(mux.folder / "long", "w") as packed:
        for name, content in files.items():
            packed.writestr(name, content)

    before = peak()
    mux.run("import", "long", "--cwd", ".")
    mux.run("export", mux.client.fork("shop")["name"], "again")
    assert peak() - before < 25 << 20
    assert members((mux.folder / "again").read_bytes())["events.jsonl"].count(b"agent_noise") == 1000


PIECES = ["<img src=x>", "![a](http://x/y)", "[a](javascript:x)", "[a]: javascript:x", "[a]", "<javascript:x>"]
PIECES += ["`", "``", "```", "~~~", "\n", "\n\n", "\r", "  ", "    ", "- ", "> ", "\\", "|", "\n-|-\n", "a", "[", "]"]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_nothing_in_a_reply_acts_in_markdown_or_swallows_the_next_turn(text):
    reader = MarkdownIt("commonmark").enable("table")
    reader.validateLink = lambda _: True
    page = reader.render("".join(blocks.document(["- Tool: x", visible(text), "## Next"])))
    assert page.endswith("<h2>Next</h2>\n")
    assert not any(each in page for each in ("<img", 'href="java', "<javascript"))


def test_an_exported_document_leaves_code_unchanged():
    for code in ("    if a<b: x[0](y)", "> ```\n> if a<b\n> ```", "- a\n\n  ```\n  <b>\n  ```"):
        assert "".join(blocks.document(["# Title", code, "end"])) == f"# Title\n\n{code}\n\nend\n"
