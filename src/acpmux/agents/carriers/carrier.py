"""What every carrier does, and the part that is the same for all that carry plain files."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from acpmux.agents.carriers import replacing
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.wire import framing, limits
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
Files = dict[str, Path]
"""Each name in an archive, with the file that holds its bytes."""
_PIECE = 1 << 20


def refused(why: str) -> AcpmuxError:
    return AcpmuxError("memory.invalid", f"The agent's memory is refused: {why}.")


def foreign(name: str) -> AcpmuxError:
    return refused(f"{name[:200]!r} is not a file of this session")


def files_at(path: Path) -> Iterator[Path]:
    """The regular files at or below a path. A link could lead to a login, so none is followed."""
    if path.is_symlink():
        return
    if path.is_dir():
        for child in sorted(path.iterdir()):
            yield from files_at(child)
    elif path.is_file():
        yield path


def below(base: Path, name: str) -> Path:
    """Where to write `name`, unless a link would lead it out of `base`."""
    if any((base / folder).is_symlink() for folder in Path(name).parents[:-1]):
        raise refused(f"{name[:200]!r} would be written through a link in {base}")
    return base / name


def newest(files: Iterable[Path]) -> Path | None:
    return max(files, key=os.path.getmtime, default=None)


def first_record(file: Path) -> Any:
    """The first line of a JSON Lines file, or None."""
    with file.open("rb") as lines:
        try:
            return json.loads(lines.readline(limits.FRAME_BYTES))
        except (ValueError, RecursionError):
            return None


def records(files: Iterable[Path]) -> Iterator[Any]:
    """The lines of JSON Lines files, less any that a crash has cut short."""
    for file in files:
        with file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError, RecursionError):
                    yield json.loads(line)


def line_digests(files: Iterable[Path]) -> Iterator[str]:
    for file in files:
        with file.open("rb") as lines:
            yield from (hashlib.sha256(line.strip()).hexdigest() for line in lines)


def rewrite(file: Path, change: Callable[[bytes], bytes], reach: int) -> None:
    """Change a file in place, a piece at a time.

    `change` must keep the length, be safe to repeat, and look for nothing longer than `reach` bytes.
    """
    with file.open("r+b") as opened:
        for offset in range(0, file.stat().st_size, _PIECE):
            before = os.pread(opened.fileno(), _PIECE + reach, offset)
            after = change(before)
            if after != before:
                os.pwrite(opened.fileno(), after, offset)


def append_record(file: Path, record: Any) -> None:
    """Add a line to a JSON Lines file, whose last line a crash may have cut short."""
    with open(os.open(file, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW), "r+b", buffering=0) as opened:
        ending = os.pread(opened.fileno(), 1, max(0, opened.seek(0, os.SEEK_END) - 1))
        start = b"" if ending in (b"", b"\n") else b"\n"
        opened.write(start + framing.dump(record) + b"\n")


def replaced(data: bytes, changes: dict[bytes, bytes]) -> bytes:
    for old, new in changes.items():
        data = data.replace(old, new)
    return data


def substitute(file: Path, changes: dict[bytes, bytes]) -> None:
    rewrite(file, lambda data: replaced(data, changes), max(map(len, changes)))


async def to_the_end(write: Callable[[], None]) -> None:
    """Run `write` in a thread, and wait for it even when cancelled, so that it never writes after a restore."""
    work = asyncio.ensure_future(asyncio.to_thread(write))
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.gather(work, return_exceptions=True)
        raise


class Carrier(ABC):
    """Copies an agent's memory of one session out of its store, and into it. Each agent has a subclass."""

    KIND: ClassVar[str]
    SESSION: ClassVar[str] = UUID
    """The ids that it takes. They go into paths and patterns as they are."""

    def __init__(self, spec: Spec, launch: Launch, session: str, cwd: str) -> None:
        self.spec = spec
        self.launch = launch
        self.session = session
        self.cwd = cwd
        self.folder = Path(cwd, spec.own_folder(launch.env))

    @staticmethod
    def sessions(spec: Spec, folder: Path) -> list[Json] | None:
        """What `session/list` would give, read from the files in `folder`.

        It is for an agent that lacks that method, and is None for any other.
        """
        return None

    @staticmethod
    def restore(backup: Path) -> None:
        """Take back what `land` did with this backup folder. It does nothing if another kind of carrier landed."""
        replacing.restore(backup)

    def project_folder(self) -> Path | None:
        """Where the agent files all sessions of this chat's folder, if its parent has only such folders."""
        return None

    def where(self) -> str:
        """The place that an error names when no memory is found."""
        return str(self.folder)

    def another_id(self, token: str) -> str | None:
        """An id for a copy of the session, made from 8 random hex digits.

        None if no copy can stand beside the original.
        """
        return self.session[: -len(token)] + token

    def renamings(self, files: Files, other: str) -> dict[str, str]:
        """The ids that change in a copy, each for one as long."""
        return {self.session: other}

    def relabel(self, files: Files, other: str) -> Files:
        """Make these files those of the session `other`."""
        changes = {old.encode(): new.encode() for old, new in self.renamings(files, other).items()}
        for file in files.values():
            substitute(file, changes)
        return {replaced(name.encode(), changes).decode(): file for name, file in files.items()}

    def before_load(self) -> None:  # noqa: B027
        """Make the agent refuse to load the session if its memory is gone. Most agents need nothing for that."""

    def mark_used(self, files: Files) -> None:
        """Keep the agent from deleting the session as an old one, which it may do while it starts to load it."""
        for file in files.values():
            os.utime(file, follow_symlinks=False)

    @abstractmethod
    def messages(self, files: Files) -> Iterable[str]:
        """A key for each thing that was said in the session. What an agent writes on merely opening it has none."""

    @abstractmethod
    async def collect(self, scratch: Path) -> Files:
        """The session's memory, or nothing if there is none."""

    @abstractmethod
    async def land(self, files: Files, backup: Path) -> None:
        """Put the memory into the agent's store. Neither the names nor the bytes are trusted."""


class FileCarrier(Carrier):
    """A carrier for an agent that keeps each session in plain files."""

    @abstractmethod
    def find(self) -> Files: ...

    @abstractmethod
    def places(self, files: Files) -> dict[Path, Path]:
        """Each path to write, with the file that holds its bytes. Raises for a file that is not the session's."""

    @abstractmethod
    def copies(self) -> Iterable[Path]:
        """The files and folders of this session that are here already."""

    async def collect(self, scratch: Path) -> Files:
        return await asyncio.to_thread(self.find)

    async def land(self, files: Files, backup: Path) -> None:
        await to_the_end(lambda: self._land(files, backup))

    def _land(self, files: Files, backup: Path) -> None:
        places = self.places(files)
        replacing.replace(places, [file for copy in self.copies() for file in files_at(copy)], backup)
