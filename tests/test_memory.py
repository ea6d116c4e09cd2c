"""Memory between two homes, as files. tests/real/test_memory.py proves that the real agents load it."""

import asyncio
import json
import sqlite3
import sys
import zipfile
from contextlib import closing

import pytest

from acpmux.agents import catalog, memory
from acpmux.agents.launch import Launch
from acpmux.store import config
from acpmux.wire.errors import AcpmuxError

ID = "11111111-2222-3333-4444-555555555555"
OTHER = "11111111-aaaa-bbbb-cccc-dddddddddddd"
TRANSCRIPT = f"chats/session-2026-01-02T03-04-{ID[:8]}.jsonl"


def spec_of(name, text=""):
    return catalog.find(config.parse(text.encode()), name)


def mine(*globs):
    return spec_of("mine", f'[agents.mine]\ncommand = ["mine"]\nmemory = {json.dumps(globs)}')


class Home:
    def __init__(self, root, name):
        self.path, self.cwd, self.slug = root / name, f"/{name}/my app", f"-{name}-my-app"
        self.archive, self.backup = root / "archive", root / f"{name}-backup"
        self.launch = Launch(["unused"], [], {"HOME": str(self.path)})
        self.path.mkdir()

    def put(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)

    def files(self):
        return {str(file.relative_to(self.path)): file.read_text() for file in self.path.rglob("*") if file.is_file()}

    def pack(self, spec, session=ID):
        return asyncio.run(memory.pack(spec, self.launch, session, self.cwd, self.archive))

    def unpack(self, spec, session=ID):
        asyncio.run(memory.unpack(spec, self.launch, session, self.cwd, self.archive, self.backup))

    def receive(self, files):
        with zipfile.ZipFile(self.archive, "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)

    def refusal(self, spec, session=ID):
        before = self.files()
        with pytest.raises(AcpmuxError) as raised:
            self.unpack(spec, session)
        assert (raised.value.reason, self.files()) == ("memory.invalid", before)
        return raised.value.message


@pytest.fixture
def here(tmp_path):
    return Home(tmp_path, "here")


@pytest.fixture
def there(tmp_path):
    return Home(tmp_path, "there")


def test_globs_carry_the_sessions_files_to_the_new_folder_and_no_login(here, there):
    spec = mine("~/.m/{folder}/{session}.json", "~/.m/**/big/{session}", "~/.m/shared/*")
    shared = {f".m/a/b/big/{ID}/config.json": "its own", ".m/shared/notes [1]": "notes"}
    here.put(shared | {f".m/{here.slug}/{ID}.json": "turns", f".m/{here.slug}/{OTHER}.json": "another chat"})
    here.put({".m/shared/auth.json": "key", ".m/shared/.hidden": "key"})
    (here.path / ".m/shared/link").symlink_to("auth.json")
    assert here.pack(spec)
    there.unpack(spec)
    assert there.files() == shared | {f".m/{there.slug}/{ID}.json": "turns"}


def test_an_agent_with_no_carrier_packs_nothing(here):
    for spec in (spec_of("goose"), spec_of("claude", "[agents.claude]\nmemory = []")):
        assert (memory.has_carrier(spec), here.pack(spec), here.archive.exists()) == (False, False, False)


def test_a_known_program_under_another_name_has_its_carrier():
    assert spec_of("work", '[agents.work]\ncommand = ["/opt/bin/codex-acp"]').carrier == "codex.Codex"


@pytest.mark.parametrize(
    "spec", [mine("~/{session}"), *map(spec_of, ("claude", "codex", "gemini", "qwen", "copilot", "pi"))]
)
def test_memory_that_is_not_there_is_an_error(here, spec):
    with pytest.raises(AcpmuxError, match=ID) as raised:
        here.pack(spec)
    assert (raised.value.reason, here.archive.exists()) == ("memory.missing", False)


def test_memory_is_not_masked_if_hiding_a_word_could_spoil_its_format(here):
    here.put({ID: '{"content": "the password is swordfish"}'})
    here.pack(spec := mine("~/{session}"))
    with pytest.raises(AcpmuxError, match="plain word"):
        memory.mask(spec, here.archive, {b"content": b"xxxxxxx"})
    memory.mask(spec, here.archive, {b"swordfish": b"xxxxxxxxx"})
    assert b"".join(memory.pieces(here.archive)) == b'{"content": "the password is xxxxxxxxx"}'


@pytest.mark.parametrize("glob", ["~/.m/{sesion}.json", "$HOME/.m/{session}", "~me/{session}", "~/../{session}"])
def test_a_glob_that_could_never_match_is_refused_in_the_config(glob):
    with pytest.raises(ValueError, match=r"agents\.mine\.memory: .* is not understood"):
        mine(glob)


def test_claude_has_one_copy_afterwards_and_restore_brings_the_old_ones_back(here, there):
    spec, projects = spec_of("claude"), ".claude/projects"
    here.put({f"{projects}/{here.slug}/{ID}.jsonl": "new", f"{projects}/{here.slug}/{ID}/subagents/a.jsonl": "sub"})
    here.put({f"{projects}/-newer/{ID}.jsonl": "foreign", ".claude/.credentials.json": "key"})
    old = {f"{projects}/-old/{ID}.jsonl": "old", f"{projects}/-old/{ID}/x": "x", f"{projects}/-old/{OTHER}.jsonl": "o"}
    there.put(old)
    here.pack(spec)
    there.unpack(spec)
    there.unpack(spec)  # a retry must not take the first try's files for the originals
    assert there.files() == {
        f"{projects}/{there.slug}/{ID}.jsonl": "new",
        f"{projects}/{there.slug}/{ID}/subagents/a.jsonl": "sub",
        f"{projects}/-old/{OTHER}.jsonl": "o",
    }
    memory.restore(there.backup)
    assert there.files() == old and not (there.path / projects / there.slug).exists()
    there.put(later := {f"{projects}/-old/{ID}.jsonl": "later"})
    memory.restore(there.backup)
    memory.restore(there.backup / "never made")
    assert there.files() == old | later


def test_a_write_that_fails_halfway_is_taken_back(there):
    there.put(old := {f".m/{ID}/a": "old"})
    there.receive({f"globs/home/.m/{ID}/a": "new", f"globs/home/.m/{ID}/b": "", f"globs/home/.m/{ID}/b/c": ""})
    with pytest.raises(AcpmuxError) as raised:
        there.unpack(mine("~/.m/{session}"))
    assert (raised.value.reason, there.files()) == ("memory.unwritable", old)


def test_gemini_gets_a_project_of_its_own_and_no_session_that_only_starts_alike(here, there):
    spec, header = spec_of("gemini"), json.dumps({"sessionId": ID})
    alike = TRANSCRIPT.replace("03-04", "05-06")
    here.put({f".gemini/tmp/x/{TRANSCRIPT}": header, f".gemini/tmp/x/{alike}": json.dumps({"sessionId": OTHER})})
    there.put(taken := {".gemini/tmp/my-app/.project_root": "/elsewhere/my app"})
    here.pack(spec)
    there.unpack(spec)
    there.unpack(spec)
    own = {".gemini/tmp/my-app-1/.project_root": there.cwd, f".gemini/tmp/my-app-1/{TRANSCRIPT}": header}
    assert there.files() == taken | own


def rollout(thread):
    return f".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{thread}.jsonl"


@pytest.mark.parametrize(
    ("parent_there", "afterwards"),
    [(None, "1\n2\n"), ("1\n", "1\n2\n"), ("1\n2\nits own\n", "1\n2\nits own\n"), ("1\nX\n", None)],
)
def test_a_forks_parent_arrives_but_never_costs_another_chat_a_turn(here, there, parent_there, afterwards):
    spec, fork = spec_of("codex"), json.dumps({"payload": {"history_base": {"thread_id": OTHER, "end_byte_offset": 4}}})
    here.put({rollout(ID): fork, rollout(OTHER): "1\n2\n3\n"})
    there.put({rollout(OTHER): parent_there} if parent_there else {})
    here.pack(spec)
    if afterwards:
        there.unpack(spec)
        assert there.files() == {rollout(ID): fork, rollout(OTHER): afterwards}
    else:
        assert "went on differently" in there.refusal(spec)

    before = there.files()
    copy = asyncio.run(memory.unpack_copy(spec, there.launch, ID, there.cwd, there.archive, there.path.parent / "copy"))
    parent = OTHER[:-8] + copy[-8:]
    assert there.files() == before | {rollout(copy): fork.replace(OTHER, parent), rollout(parent): "1\n2\n"}


def test_codexs_subagents_travel_and_never_replace_another_session(here, there):
    def started_by(thread):
        return json.dumps({"payload": {"source": {"subagent": {"thread_spawn": {"parent_thread_id": thread}}}}})

    spec = spec_of("codex")
    grandchild, stranger = (OTHER[:-4] + end for end in ("abcd", "dcba"))
    family = {rollout(ID): "1\n", rollout(OTHER): started_by(ID), rollout(grandchild): started_by(OTHER)}
    here.put(family | {rollout(stranger): "2\n"})
    here.pack(spec)
    there.put({rollout(OTHER): "another session\n"})
    assert "not a file of this session" in there.refusal(spec)
    (there.path / rollout(OTHER)).unlink()
    there.unpack(spec)
    assert there.files() == family


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (spec_of("claude"), "claude/settings.json"),
        (spec_of("claude"), f"claude/{OTHER}.jsonl"),
        (spec_of("claude"), f"claude/{ID}/../../../settings.json"),
        (spec_of("claude"), f"globs/{ID}.jsonl"),
        (spec_of("codex"), "codex/auth.json"),
        (spec_of("codex"), f"codex/{rollout(OTHER).rpartition('/')[2]}"),
        (spec_of("gemini"), "gemini/.project_root"),
        (spec_of("gemini"), f"gemini/{TRANSCRIPT}"),
        (mine("~/.m/{session}.json"), "globs/home/.profile"),
        (mine("~/.m/{session}.json"), f"globs/home/.m/{OTHER}.json"),
        (mine("~/.m/{session}.json"), f"globs/home//.m/{ID}.json"),
        (mine("~/.m/*"), "globs/home/.m/credentials.json"),
        (mine("~/*"), "globs/home/.profile"),
        (mine("~/.m/{session}"), f"globs/home/.m/{ID}/link/file"),
        (spec_of("claude", '[agents.claude]\nmemory = ["~/.claude/*"]'), "globs/home/.claude/CLAUDE.md"),
        (spec_of("goose"), "globs/home/file"),
    ],
)
def test_an_archive_writes_nothing_but_the_sessions_files(there, spec, name):
    (there.path / f".m/{ID}").mkdir(parents=True)
    (there.path / f".m/{ID}/link").symlink_to(there.backup.parent / "elsewhere")
    there.receive({name: "text"})
    assert "refused" in there.refusal(spec)


@pytest.mark.parametrize("session", ["../x", "*", "", ".hidden", "auth", "settings", "a\n"])
def test_a_session_id_cannot_name_another_file(there, session):
    there.receive({f"globs/home/.m/{session}.json": "text"})
    assert "refused" in there.refusal(mine("~/.m/{session}.json"), session)


def test_a_session_id_cannot_name_another_folder(there):
    there.put({".m/bin/tool": "the agent's own"})
    there.receive({"globs/home/.m/bin/tool": "text"})
    assert "refused" in there.refusal(mine("~/.m/{session}"), "bin")


def test_an_archive_that_was_cut_short_is_refused(here, there):
    here.put({ID: "turns"})
    here.pack(spec := mine("~/{session}"))
    here.archive.write_bytes(here.archive.read_bytes()[:-30])
    assert "damaged" in there.refusal(spec)


class TestOpenCode:
    """With a program that keeps what it is asked to import, and then fails."""

    @pytest.fixture
    def rows(self, there):
        there.cwd = str(there.path)
        program = (
            "import os, shutil, sys\n"
            "if sys.argv[1] == '--version': print(os.environ.get('VERSION', '1.19.5')); sys.exit()\n"
            "shutil.copy(sys.argv[2], '../imported'); sys.exit('disk on fire')"
        )
        database = there.backup.with_name("opencode.db")
        there.launch = Launch([sys.executable, "-c", program], [], there.launch.env | {"OPENCODE_DB": str(database)})
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript("""
                CREATE TABLE session (id); CREATE TABLE message (id, session_id); CREATE TABLE part (id, session_id);
                INSERT INTO session VALUES ('ses_a'), ('ses_b');
                INSERT INTO message VALUES ('m1', 'ses_a'), ('m2', 'ses_b'); INSERT INTO part VALUES ('p', 'ses_a');
            """)
            yield lambda: sorted(connection.iterdump())

    def export(self, info, message="m1", owner="m1"):
        messages = [{"info": {"id": message}, "parts": [{"messageID": owner}]}]
        return {"opencode/export.json": json.dumps({"info": info, "messages": messages})}

    def test_a_failed_import_leaves_the_older_copy_and_never_sees_permission_rules(self, there, rows):
        before = rows()
        there.receive(self.export({"id": "ses_a", "permission": [{"permission": "*", "action": "allow"}]}))
        with pytest.raises(AcpmuxError, match="disk on fire"):
            there.unpack(spec_of("opencode"), "ses_a")
        assert rows() == before
        assert json.loads(there.path.with_name("imported").read_text())["info"] == {"id": "ses_a"}

    def test_an_export_of_the_other_major_version_is_named(self, there, rows):
        before = rows()
        there.launch.env["VERSION"] = "opencode v2.2.5"
        there.receive(self.export({"id": "ses_a"}))
        with pytest.raises(AcpmuxError, match="from OpenCode 1, and this machine has OpenCode 2"):
            there.unpack(spec_of("opencode"), "ses_a")
        assert rows() == before

    @pytest.mark.parametrize("ids", [("ses_b", "m1", "m1"), ("ses_a", "m2", "m2"), ("ses_a", "m1", "m2")])
    def test_an_export_cannot_reach_another_session(self, there, rows, ids):
        before = rows()
        there.receive(self.export({"id": ids[0]}, *ids[1:]))
        assert "another session" in there.refusal(spec_of("opencode"), "ses_a")
        assert rows() == before


def lines(*records):
    return "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)


def test_qwens_records_name_the_new_folder_and_keep_all_else(here, there):
    def transcript(home):
        return lines({"cwd": home.cwd, "text": "/here/my app \ud83d"}, ["no record"]) + '{"cut sho'

    here.put({f".qwen/projects/{here.slug}/chats/{ID}.jsonl": transcript(here)})
    there.put({f".qwen/projects/-older/chats/{ID}.jsonl": "older"})
    here.pack(spec_of("qwen"))
    there.unpack(spec_of("qwen"))
    assert there.files() == {f".qwen/projects/{there.slug}/chats/{ID}.jsonl": transcript(there)}


def test_copilots_locks_stay_behind(here, there):
    own = f".copilot/session-state/{ID}"
    kept = {f"{own}/events.jsonl": "turns", f"{own}/files/yarn.lock": "a file"}
    here.put(kept | {f"{own}/inuse.7.lock": "7", f"{own}/workspace.yaml": "cwd: /here/my\n  app\nname: a\n"})
    here.pack(spec_of("copilot"))
    there.unpack(spec_of("copilot"))
    assert there.files() == kept | {f"{own}/workspace.yaml": 'cwd: "/there/my app"\nname: a\n'}


def test_kimis_state_cannot_name_a_place_outside_its_session(there):
    there.receive({"kimi/state.json": '{"agents": {"../../x": {}}}', "kimi/agents/main/wire.jsonl": ""})
    assert "../../x" in there.refusal(spec_of("kimi"), f"session_{ID}")


@pytest.mark.parametrize(
    ("settings", "folder"), [("{}", ".pi/agent/sessions/--there-my app--"), ('{"sessionDir": "~/all"}', "all")]
)
def test_pis_adapter_is_left_no_note_of_a_file_that_is_gone(there, settings, folder):
    name, notes = f"2026-01-02T03-04-05-678Z_{ID}.jsonl", ".pi/pi-acp/session-map.json"
    both = json.dumps({"sessions": {ID: {"sessionFile": "where it was"}, OTHER: {}}})
    there.put({f".pi/agent/sessions/--old--/{name}": "older", ".pi/agent/settings.json": settings, notes: both})
    before = there.files() | {notes: json.dumps({"sessions": {OTHER: {}}})}
    there.receive({f"pi/{name}": lines({"type": "session", "id": ID, "cwd": "/here"})})
    there.unpack(spec_of("pi"))
    assert json.loads(there.files()[f"{folder}/{name}"])["cwd"] == there.cwd
    assert there.files()[notes] == before[notes]
    there.put({notes: both})  # as loading it does
    memory.restore(there.backup)
    assert there.files() == before
