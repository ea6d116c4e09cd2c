"""OpenCode: one database holds every chat and some logins, so a session goes through `export` and `import`.

`import` never replaces a session that is there, and cannot be undone. `session delete` would take the subagents'
sessions too. So the older copy's rows, in the tables that `import` writes, are put aside here.

OpenCode 1 and 2 are both called `opencode`, and differ in these commands, their tables and the form of an export.
"""

from __future__ import annotations

import asyncio
import json
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acpmux.agents import direct
from acpmux.agents.carriers import replacing
from acpmux.agents.carriers.carrier import Carrier, Files, foreign, refused, rewrite, to_the_end
from acpmux.agents.catalog import expanded
from acpmux.wire.errors import AcpmuxError, ProgramError

_EXPORT, _JOURNAL = "export.json", "opencode.json"
# For each major version, the tables that hold a session, each with the column that names it.
_TABLES = {
    1: {"part": "session_id", "message": "session_id", "session": "id"},
    2: {
        "session_part": "session_id",
        "blob_ref": "session_id",
        "session_message": "session_id",
        "session_inbox": "session_id",
        "instruction_entry": "session_id",
        "instruction_state": "session_id",
        "event": "aggregate_id",
        "event_sequence": "aggregate_id",
        "session_v2": "id",
    },
}
_MESSAGE_TABLE = {1: "message", 2: "session_message"}
_EXPORT_COMMAND = {1: ["export"], 2: ["session", "export", "--standalone"]}
_IMPORT_COMMAND = {1: ["import"], 2: ["session", "import", "--standalone"]}
_ROW_ID = re.compile(rb'("(?:msg|prt)_\w{18})\w{8}(?=")')
_SECONDS = 900  # npx may have to download it


def database_of(env: dict[str, str], cwd: str) -> Path:
    """The database of an OpenCode that is started with these variables in this folder."""
    data = expanded("${XDG_DATA_HOME:-~/.local/share}/opencode", env)
    return Path(cwd, data, env.get("OPENCODE_DB") or "opencode.db")


@contextmanager
def _changing(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def _tables(connection: sqlite3.Connection, version: int) -> dict[str, str]:
    """The tables of sessions that exist in this database.

    A first start that was cut short leaves none, and OpenCode 2 adds its own when it first starts.
    """
    present = {row["name"] for row in connection.execute("SELECT name FROM sqlite_master")}
    return {table: column for table, column in _TABLES[version].items() if table in present}


def _delete(connection: sqlite3.Connection, version: int, session: str) -> None:
    for table, column in _tables(connection, version).items():
        connection.execute(f"DELETE FROM {table} WHERE {column} = ?", [session])


def _put_aside(database: Path, version: int, session: str, messages: list[str], backup: Path) -> None:
    journal: dict[str, Any] = {"database": str(database), "version": version, "session": session, "rows": {}}
    if not database.exists():
        replacing.write_journal(backup / _JOURNAL, journal)
        return
    with _changing(database) as connection:
        tables, message_table = _tables(connection, version), _MESSAGE_TABLE[version]
        others = f"SELECT id FROM {message_table} WHERE session_id != ? AND id IN (SELECT value FROM json_each(?))"
        if message_table in tables and connection.execute(others, [session, json.dumps(messages)]).fetchone():
            raise refused("it would add to the messages of another session")
        for table, column in tables.items():
            rows = connection.execute(f"SELECT * FROM {table} WHERE {column} = ?", [session])
            journal["rows"][table] = [dict(row) for row in rows]
        replacing.write_journal(backup / _JOURNAL, journal)
        _delete(connection, version, session)


@dataclass(frozen=True)
class _Export:
    version: int
    messages: list[str]
    """The ids of all its messages."""
    said: list[str]
    """The ids of those from the person or the model."""


class OpenCode(Carrier):
    KIND = "opencode"
    SESSION = r"ses_\w{1,100}"

    @staticmethod
    def restore(backup: Path) -> None:
        if not (journal := replacing.read_journal(backup / _JOURNAL)):
            return
        if (database := Path(journal["database"])).exists():
            with _changing(database) as connection:
                _delete(connection, journal.get("version", 1), journal["session"])
                for table, rows in journal["rows"].items():
                    for row in rows:
                        columns, marks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
                        connection.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", list(row.values()))
        (backup / _JOURNAL).unlink()

    def _database(self) -> Path:
        return database_of(self.launch.env, self.cwd)

    def where(self) -> str:
        return str(self._database())

    def relabel(self, files: Files, other: str) -> Files:
        """Messages and parts are keyed across sessions, so they get the same new ending. Their start is their order."""
        for file in files.values():
            rewrite(file, lambda data: _ROW_ID.sub(lambda found: found[1] + other[-8:].encode(), data), 32)
        return super().relabel(files, other)

    def messages(self, files: Files) -> list[str]:
        return self._clean(files[_EXPORT]).said if _EXPORT in files else []

    async def _version(self, cwd: str, scratch: Path, reason: str) -> int:
        """The major version of the OpenCode that this machine runs."""
        await self._run("say its version", ["--version"], cwd, scratch / "version", reason)
        shown = (scratch / "version").read_text(errors="replace")
        return 2 if re.search(r"(?<![\d.])2\.\d+\.\d+", shown) else 1

    async def _run(self, task: str, arguments: list[str], cwd: str, output: Path, reason: str) -> None:
        command = self.launch.command
        command = command[: command.index("acp")] if "acp" in command else self.launch.program
        with output.open("wb") as file:  # through a pipe, its output is cut short
            async with direct.running(self.spec.name, [*command, *arguments], self.launch.env, cwd, output=file) as run:
                try:
                    status = await asyncio.wait_for(run.process.wait(), _SECONDS)
                except TimeoutError:
                    raise run.fault(reason, f"did not {task} within {_SECONDS} s.") from None
                if status:
                    raise run.fault(reason, f"could not {task}.")

    async def collect(self, scratch: Path) -> Files:
        if not self._database().exists():
            return {}
        try:
            # Not in the chat's folder, where it could write after the folder's last snapshot.
            with tempfile.TemporaryDirectory(prefix="acpmux-export-") as folder:
                command = [*_EXPORT_COMMAND[await self._version(folder, scratch, "memory.unreadable")], self.session]
                await self._run("export the session", command, folder, scratch / _EXPORT, "memory.unreadable")
        except ProgramError as error:
            if "Session not found" in error.output:
                return {}
            raise
        return {_EXPORT: scratch / _EXPORT}

    def _clean(self, export: Path) -> _Export:
        """Rewrite it as only this session's conversation."""
        try:
            session = json.loads(export.read_bytes())
            if "location" in session["info"]:
                messages = [message["id"] for message in session["messages"]]
                said = [message["id"] for message in session["messages"] if message["type"] in ("user", "assistant")]
                found, owners = _Export(2, messages, said), set()
            else:
                messages = [message["info"]["id"] for message in session["messages"]]
                found = _Export(1, messages, messages)
                owners = {part["messageID"] for message in session["messages"] for part in message["parts"]}
            if session["info"]["id"] != self.session or not owners.issubset(messages):
                raise refused("it is the export of another session")
            # A session's own rules would beat those that make OpenCode ask.
            for key in ("permission", "permissions"):
                session["info"].pop(key, None)
            export.write_text(json.dumps(session))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise refused("it is not an export of OpenCode") from None
        return found

    async def land(self, files: Files, backup: Path) -> None:
        for name in files.keys() - {_EXPORT}:
            raise foreign(name)
        file = files[_EXPORT].absolute()
        export = await asyncio.to_thread(self._clean, file)
        version = await self._version(self.cwd, file.parent, "memory.unloadable")
        if export.version != version:
            why = f"It comes from OpenCode {export.version}, and this machine has OpenCode {version}"
            raise AcpmuxError(
                "memory.unloadable", f"The agent's memory does not load. {why}. Install the same on both."
            )
        await to_the_end(lambda: _put_aside(self._database(), version, self.session, export.messages, backup))
        command = [*_IMPORT_COMMAND[version], str(file)]
        await self._run("import the session", command, self.cwd, file.with_name("output"), "memory.unloadable")
