"""An export hides every secret that its chat was given."""

import io
import itertools
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acpmux.chats import secrets
from acpmux.chats.lineage import masking
from acpmux.store.log import StoredEvent
from acpmux.wire import framing
from tests.lineage.test_bundles import members

SECRETS = {
    "SHOP_API_KEY": "sk-first-0123456789",
    "X_API_KEYS": "one-of-two-keys,other-of-two-keys",
    "X_PASSWD": 'quo"ted-pässword',
    "X_PAT": "ghp_0123456789",
    "DATABASE_URL": "postgres://shop:in-a-url@db/shop",
    "AWS_SECRET_ACCESS_KEY": "/starts/with+a/slash",
}
HIDDEN = [b"sk-first", b"of-two-keys", b"ted-p", b"ghp_0123", b"in-a-url", b"with+a"]


def exported(mux, chat):
    """All the bytes of both exports, with the bundle's replies also joined, and the notes."""
    notes = mux.client.export(chat, packed := io.BytesIO())["notes"]
    mux.client.export(chat, page := io.BytesIO(), format="markdown")
    files = members(packed.getvalue())
    updates = [json.loads(line)["data"].get("params", {}) for line in files["events.jsonl"].splitlines()]
    replies = "".join(framing.dig(each, "update", "content", "text") or "" for each in updates).encode()
    return b"".join([page.getvalue(), replies, *files.values(), *members(files["memory.zip"]).values()]), notes


def stored(mux):
    return b"".join(file.read_bytes() for file in Path(mux.paths.state).glob("store.db*"))


def record(mux, chat):
    query, chat_id = "SELECT record FROM chats WHERE id = ?", mux.client.info(chat)["sessionId"]
    with closing(sqlite3.connect(Path(mux.paths.state, "store.db"))) as store:
        return json.loads(store.execute(query, [chat_id]).fetchone()[0])


def test_secrets_stay_hidden_after_a_restart_from_another_shell_a_fork_and_a_move(mux, far):
    harmless = {"SSL_KEY": str(mux.root / "key.pem"), "TOKEN_TYPE": "bearer", "MAX_OUTPUT_TOKENS": "128000"}
    unprinted = {"OTHER_PASSWORD": "never-printed-and-this-long-exactly"}
    mux.run("daemon", "restart", env=SECRETS | harmless | unprinted | {"ONLY_KEY": "in-memory-only"})
    mux.new_without_shell()  # so that the values are gone after the next restart
    said = mux.say("a", f"@@run printenv {' '.join([*SECRETS, *harmless][1:])}@@ @@say sk-fir@@ @@say st-0123456789@@")
    assert all(each.decode() in said for each in HIDDEN)
    mux.run("stop", "a")
    [memory] = (mux.root / "home").glob(".acpmux-scripted/*/*.jsonl")
    memory.write_text(memory.read_text() + '[{"type": "text", "text": "in-memory-only"}]\n')
    mux.run("daemon", "restart")
    mux.say("a", "awake again")
    mux.run("fork", "a", "-n", "b")
    mux.run("move", "a")
    for chat in ("a", "b"):
        everything, notes = exported(mux, chat)
        assert [each for each in (*HIDDEN, b"in-memory-only") if each in everything] == []
        assert all(each.encode() in everything for each in (*harmless.values(), "postgres://shop:", "@db/shop"))
        assert notes == []
    assert b"never-printed" not in stored(mux) + stored(far)
    lengths = [[each[0] for each in record(machine, chat)["secrets"]] for machine, chat in ((mux, "b"), (far, "a"))]
    assert [len(unprinted["OTHER_PASSWORD"]) in each for each in lengths] == [True, False]


def test_a_chat_from_before_secrets_were_recorded_says_so(mux):
    mux.say(mux.new(), "one")
    mux.run("stop", "a")
    said = mux.run("export", "a", "--markdown").stderr
    assert "cannot know" in said and "0.1.0" not in said
    old = {key: value for key, value in record(mux, "a").items() if "secrets" not in key}
    mux.run("daemon", "stop")
    with closing(sqlite3.connect(Path(mux.paths.state, "store.db"))) as store, store:
        store.execute("UPDATE chats SET record = ?", [json.dumps(old).encode()])
    mux.run("send", "a", "two")
    assert "acpmux 0.1.0" in mux.run("export", "a").stderr


@pytest.mark.parametrize(
    ("name", "value", "found"),
    [
        ("PGPASSWORD", "swordfish", {"swordfish"}),
        ("MYSQL_PWD", "swordfish", {"swordfish"}),
        ("npm_config__authToken", "swordfish", {"swordfish"}),
        ("REDIS_URL", "redis://:p%40ssword@cache", {"p%40ssword", "p@ssword"}),
        ("PIP_INDEX_URL", "https://me:abc@index/simple?token=swordfish", {"me:abc@", "swordfish"}),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost", set()),
        ("CUSTOM_HEADERS", "X-Api-Key: swordfish", {"swordfish"}),
        ("CONFIG", '{"apiKey": "swordfish", "model": "largest"}', {"swordfish"}),
        ("SSH_AUTH_SOCK", "/nowhere/agent.sock", set()),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/account.json", set()),
        ("GIT_AUTHOR_NAME", "Somebody", set()),
        ("PATH", "/nowhere/bin", set()),
        ("PWD", "/nowhere/app", set()),
        ("USE_AUTH", "disabled", set()),
    ],
)
def test_what_counts_as_a_secret(name, value, found):
    assert secrets.given({name: value}, []) == found


@given(st.lists(st.integers(0, 40), max_size=12), st.integers(200, 2000))
def test_a_key_is_hidden_wherever_a_reply_and_its_batches_are_cut(cuts, batch):
    reply, edges = "the key is sk-é-0123456789, as you asked.", [0, *sorted(cuts), None]
    events = []
    for start, end in itertools.pairwise(edges):
        frame = {"params": {"update": {"content": {"text": reply[start:end]}}}}
        events.append(StoredEvent(len(events) + 1, 0, "agent_message_chunk", framing.dump(frame)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masking, "_BATCH_BYTES", batch + 700)
        events = [*[StoredEvent(0, 0, "note", b'{"message": "%s"}' % (b"." * batch))], *events]
        search = masking.SecretFinder([secrets.fingerprint_of("sk-é-0123456789".encode())], set())
        search.in_log(events)
        _, *masked = masking.masked_log(events, search.masks())
    joined = "".join(each.data["params"]["update"]["content"]["text"] for each in masked)
    assert joined == f"the key is {'x' * 16}, as you asked."
