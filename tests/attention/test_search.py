"""Search, through daemons, and the index on its own."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acpmux.store.database import Database
from acpmux.store.log import Log, StoredEvent
from acpmux.store.search import passages, search_index
from acpmux.store.search.search_index import SearchIndex
from tests.attention.waiting import eventually


def found(mux, words, **options):
    return [(hit["machine"], hit["name"], hit["kind"]) for hit in mux.client.search(words, **options)["hits"]]


def indexed(mux):
    """What the file holds, read with no search, since a search would catch up."""
    with closing(sqlite3.connect(mux.home / "search.db")) as db:
        has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'texts'").fetchone()
        return " ".join(text for (text,) in db.execute("SELECT text FROM texts")) if has_table else ""


def test_what_was_just_said_is_found_whole_and_shown_as_text(mux):
    odd = r'@@chunk "\u0000 lone \ud800 \u2028 \u001b[2J smile\ud83d"@@ @@chunk "\ude00 end"@@'
    mux.client.submit(mux.new(), rf'@@chunk "\u007aeb"@@ @@gate gate@@ @@say ra@@ {odd}')
    chunk = mux.until("a", "agent_message_chunk")
    assert found(mux, "zeb") == [("local", "a", "reply")]
    mux.open_gate()
    mux.settle()
    assert found(mux, "zeb") == []
    mux.kill_daemon()
    (hit,) = mux.json("search", "ZEBRAS", "😀")["hits"]
    assert hit["snippet"] == ["", "zebra", "␀ lone \ufffd ␛[2J smile", "😀", " end"] and hit["seq"] == chunk["seq"]
    assert "\x1b" not in (shown := mux.run("search", "lone", "end").stdout) and "reply" in shown and "prompt" in shown
    assert mux.run("search", "--", '-"lone', "\udcff*", "OR").stdout == "Nothing has all of those words.\n"
    assert (mux.error("search", " ")["reason"], mux.error("search", "x" * 1001)["reason"]) == (
        "validation.invalid",
        "limit.search",
    )
    limited = mux.client.search("lone", limit=1)
    assert (limited["more"], [hit["kind"] for hit in limited["hits"]]) == (True, ["reply"])
    mine = json.loads(mux.say(mux.new("b"), "@@run acpmux --json search lone@@"))
    assert [hit["name"] for hit in mine["hits"]] == ["b"]


def test_the_index_is_built_again_in_the_background_and_forgets_a_removed_chat(mux):
    mux.say(mux.new(), "@@flood 5000@@")
    mux.say(mux.new("b"), "walrus")
    mux.run("daemon", "stop")
    search_index.delete(str(mux.home / "search.db"))  # its WAL would mend it
    (mux.home / "search.db").write_text("not a database " * 500)
    mux.run("daemon", "start")
    eventually(mux, lambda: "built anew" in (mux.home / "daemon.log").read_text())
    eventually(mux, lambda: "4999" in indexed(mux))
    assert "walrus" in indexed(mux) and (mux.home / "search.db").stat().st_mode & 0o077 == 0
    mux.client.remove("b")
    assert found(mux, "walrus") == []
    eventually(mux, lambda: "walrus" not in indexed(mux))


def test_a_word_is_found_where_no_space_sets_it_apart_and_an_older_index_is_built_anew(mux):
    mux.say(mux.new(), "데이터베이스를 고친 대학 교수 API가 ฉันกินข้าว ພາສາລາວ ខ្ញុំស្រលាញ់ မြန်မာစကား 𠮷𠮟𩸽 ﾃﾞｰﾀﾍﾞｰｽ")
    mux.run("daemon", "stop")
    search_index.delete(str(mux.home / "search.db"))
    with closing(sqlite3.connect(mux.home / "search.db")) as db:
        db.execute("PRAGMA user_version = 1")
    mux.run("daemon", "start")
    words = ["데이터베이스", "api", "교수 대학", "กิน", "ລາວ", "ស្រលាញ់", "စကား", "𠮟", "ﾍﾞｰｽ"]
    assert [each for each in words if not found(mux, each)] == []
    # The end of one word with the start of the next, and the same consonants with another vowel.
    assert [each for each in ("학교", "กัน") if found(mux, each)] == []
    assert mux.client.search("데이터베이스")["hits"][-1]["snippet"][2].startswith("를 고친 대학 교수")


def test_every_machine_is_searched_a_moved_chat_is_found_once_and_a_silent_one_is_named(mux, far):
    mux.say(mux.new(), "heron")
    mux.say(far.start("b"), "@@say A@@ heron")
    assert found(mux, "heron") == [("far", "b", "prompt"), ("local", "a", "reply"), ("local", "a", "prompt")]
    mux.client.move("a")
    assert found(mux, "heron", chats=["a"]) == [("far", "a", "reply"), ("far", "a", "prompt")]
    mux.say("a", "@@say A@@ heron")
    mux.client.move("a", back=True)
    assert [hit[:2] for hit in found(mux, "heron")] == [("local", "a"), ("far", "b"), ("local", "a"), ("local", "a")]
    far.block()
    partial = mux.run("search", "heron")
    assert partial.stdout.count("heron") == 3 and "far" in partial.stderr
    assert [each["machine"] for each in mux.client.search("heron")["unreachable"]] == ["far"]


def chunks(*texts):
    frames = ({"params": {"update": {"content": {"type": "text", "text": text}}}} for text in texts)
    return [
        StoredEvent(seq, 1.0, "agent_message_chunk", json.dumps(frame).encode()) for seq, frame in enumerate(frames, 1)
    ]


@settings(max_examples=30)
@given(st.lists(st.integers(0, 30_000), max_size=8), st.integers(0, 9))
def test_no_split_into_chunks_slices_or_passages_cuts_a_word(cuts, pause):
    text = " ".join(f"word{number}" for number in range(3000))
    events = chunks(*(text[start:end] for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)))
    first, reply = passages.fold(None, events[:pause])
    second, reply = passages.fold(reply, events[pause:])
    assert len(every := [*first, *second, reply]) > 2
    assert [word for passage in every for word in passage.text.split()] == text.split()


def test_a_slice_is_bounded_in_bytes_and_the_next_goes_on_from_it(tmp_path):
    with closing(Database(str(tmp_path / "store"))) as db, closing(SearchIndex(str(tmp_path / "index"))) as index:
        (log := Log(db.connection, 1)).append(chunks(*(f"{'.' * 300_000} word{number} " for number in range(4))))
        for reached in (2, 4):
            index.extend("a", log, 4)
            assert index.reached("a") == reached
        assert [len(index.find(f"word{number}", None, 9)) for number in range(4)] == [1] * 4


TEXT = 'Café NOT near(x) a-b c:d "quoted" star* 数据库迁移 C:\\temp user_id ^top ' + "filler " * 100 + "last"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    with closing(Database(str(folder / "store"))) as db, closing(SearchIndex(str(folder / "index"))) as index:
        (log := Log(db.connection, 1)).append(chunks(TEXT))
        index.extend("a", log, 1)
        yield index


def test_nothing_that_is_typed_is_syntax(index):
    typed = ["cafe\u0301", "NOT", "NEAR(x)", "a-b", "c:d", '"quoted', "star*", "数据", "C:\\temp", "user_id ^top -- *"]
    assert [each for each in typed if not index.find(each, None, 1)] == []
    others = ["cafe OR nothing", "sta*", "b-a", "据数", "chat:1", "1", "*", '") OR ("cafe']
    assert [each for each in others if index.find(each, None, 1)] == []
    (match,) = index.find("last", None, 1)
    assert match.snippet == ["…" + "filler " * 7, "last", ""]
    assert index.find("filler last", None, 1)[0].snippet[-4:] == ["filler", " ", "last", ""]


@given(st.text(st.sampled_from("\"'*^:(){}+-, \0\x01\ud800\u2028é😀aNOTR"), min_size=1).filter(str.strip))
def test_no_query_is_an_error(index, typed):
    assert all(len(match.snippet) % 2 for match in index.find(typed, ["a"], 1))
