"""OpenCode: one database holds every chat and some logins, so a session goes through `export` and `import`.

`import` only adds: it keeps messages that the session no longer has, and cannot be undone. `session delete` would take
the subagents' sessions too. So the older copy's rows, in the three tables that `import` writes, are put aside here.
"""

from __future__ import annotations

import asyncio
import json
import re
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from acpmux.agents import direct
from acpmux.agents.carriers import replacing
from acpmux.agents.carriers.carrier import Carrier, Files, foreign, refused, rewrite, to_the_end
from acpmux.agents.catalog import expanded
from acpmux.wire.errors import AcpmuxError

_EXPORT, _JOURNAL = "export.json", "opencode.json"
_TABLES = {"part": "session_id", "message": "session_id", "session": "id"}
_ROW_ID = re.compile(rb'("(?:msg|prt)_\w{18})\w{8}(?=")')
_SECONDS = 900  # npx may have to download it


@contextmanager
def _changing(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN IMMEDIATE")
        yield connection


def _delete(connection: sqlite3.Connection, session: str) -> None:
    for table, column in _TABLES.items():
        connection.execute(f"DELETE FROM {table} WHERE {column} = ?", [session])


def _put_aside(database: Path, session: str, messages: list[str], backup: Path) -> None:
    journal: dict[str, Any] = {"database": str(database), "session": session, "rows": {}}
    if not database.exists():
        replacing.write_journal(backup / _JOURNAL, journal)
        return
    with _changing(database) as connection:
        others = "SELECT id FROM message WHERE session_id != ? AND id IN (SELECT value FROM json_each(?))"
        if connection.execute(others, [session, json.dumps(messages)]).fetchone():
            raise refused("it would add to the messages of another session")
        for table, column in _TABLES.items():
            rows = connection.execute(f"SELECT * FROM {table} WHERE {column} = ?", [session])
            journal["rows"][table] = [dict(row) for row in rows]
        replacing.write_journal(backup / _JOURNAL, journal)
        _delete(connection, session)


class OpenCode(Carrier):
    KIND = "opencode"
    SESSION = r"ses_\w{1,100}"

    @staticmethod
    def restore(backup: Path) -> None:
        if not (journal := replacing.read_journal(backup / _JOURNAL)):
            return
        if (database := Path(journal["database"])).exists():
            with _changing(database) as connection:
                # A first start that was cut short leaves a database with no tables.
                if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'part'").fetchone():
                    _delete(connection, journal["session"])
                for table, rows in journal["rows"].items():
                    for row in rows:
                        columns, marks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
                        connection.execute(f"INSERT INTO {table} ({columns}) VALUES ({marks})", list(row.values()))
        (backup / _JOURNAL).unlink()

    def _database(self) -> Path:
        data = expanded("${XDG_DATA_HOME:-~/.local/share}/opencode", self.launch.env)
        return Path(self.cwd, data, self.launch.env.get("OPENCODE_DB") or "opencode.db")

    def where(self) -> str:
        return str(self._database())

    def relabel(self, files: Files, other: str) -> Files:
        """Messages and parts are keyed across sessions, so they get the same new ending. Their start is their order."""
        for file in files.values():
            rewrite(file, lambda data: _ROW_ID.sub(lambda found: found[1] + other[-8:].encode(), data), 32)
        return super().relabel(files, other)

    def messages(self, files: Files) -> list[str]:
        return self._clean(files[_EXPORT]) if _EXPORT in files else []

    async def _run(self, arguments: list[str], cwd: str, output: Path, reason: str) -> None:
        command = self.launch.command
        command = command[: command.index("acp")] if "acp" in command else self.launch.program
        with output.open("wb") as file:  # through a pipe, its output is cut short
            async with direct.running(self.spec.name, [*command, *arguments], self.launch.env, cwd, output=file) as run:
                try:
                    status = await asyncio.wait_for(run.process.wait(), _SECONDS)
                except TimeoutError:
                    raise run.fault(reason, f"did not {arguments[0]} the session within {_SECONDS} s.") from None
                if status:
                    raise run.fault(reason, f"could not {arguments[0]} the session.")

    async def collect(self, scratch: Path) -> Files:
        if not self._database().exists():
            return {}
        try:
            # Not in the chat's folder, where it could write after the folder's last snapshot.
            with tempfile.TemporaryDirectory(prefix="acpmux-export-") as folder:
                await self._run(["export", self.session], folder, scratch / _EXPORT, "memory.unreadable")
        except AcpmuxError as error:
            if "Session not found" in error.message:
                return {}
            raise
        return {_EXPORT: scratch / _EXPORT}

    def _clean(self, export: Path) -> list[str]:
        """Rewrite it as only this session's conversation, and return the ids of its messages."""
        try:
            session = json.loads(export.read_bytes())
            messages = [message["info"]["id"] for message in session["messages"]]
            owners = {part["messageID"] for message in session["messages"] for part in message["parts"]}
            if session["info"]["id"] != self.session or not owners.issubset(messages):
                raise refused("it is the export of another session")
            # A session's own rules would beat those that make OpenCode ask.
            session["info"].pop("permission", None)
            export.write_text(json.dumps(session))
        except (ValueError, LookupError, TypeError, RecursionError):
            raise refused("it is not an export of OpenCode") from None
        return messages

    async def land(self, files: Files, backup: Path) -> None:
        for name in files.keys() - {_EXPORT}:
            raise foreign(name)
        export = files[_EXPORT].absolute()
        await to_the_end(lambda: _put_aside(self._database(), self.session, self._clean(export), backup))
        await self._run(["import", str(export)], self.cwd, export.with_name("output"), "memory.unloadable")
