"""An agent's memory of one session, packed at one machine and unpacked at another.

An archive is a zip file. Its names are only labels: the carrier of the machine that unpacks it says where each goes.
"""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import pkgutil
import re
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from acpmux.agents import catalog
from acpmux.agents.carriers.carrier import Carrier, foreign, refused, substitute, to_the_end
from acpmux.agents.carriers.globs import Globs
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.framing import Json

_MOST_FILES = 100_000
_PIECE = 1 << 20
# What zipfile raises for a damaged, encrypted or foreign archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


def has_carrier(spec: Spec) -> bool:
    return bool(spec.memory or spec.carrier)


def project_folder(spec: Spec, launch: Launch, cwd: str) -> Path | None:
    """The folder of all the agent's memory of `cwd`, beside those of other projects. None if it has no such layout."""
    return _kind(spec)(spec, launch, "", cwd).project_folder() if has_carrier(spec) else None


async def pack(spec: Spec, launch: Launch, session: str, cwd: str, archive: Path) -> bool:
    """Write the memory to `archive`. False if this agent's memory cannot travel."""
    if not has_carrier(spec):
        return False
    carrier = carrier_of(spec, launch, session, cwd)
    with _failing_as("memory.unreadable", f"{spec.name}'s memory could not be packed"):
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            files = await carrier.collect(Path(scratch))
            if not files:
                message = f"{spec.name} has no memory of its session {session} in {carrier.where()}."
                raise AcpmuxError("memory.missing", message)
            whole = Path(scratch, "archive")
            await asyncio.to_thread(_write, carrier.KIND, files, whole)
            whole.replace(archive)
    return True


def digest(archive: Path) -> str:
    """A digest that is the same for two archives of a memory that has not changed in between."""
    with zipfile.ZipFile(archive) as packed:
        members = sorted((member.filename, member.file_size, member.CRC) for member in packed.infolist())
    return hashlib.sha256(ascii(members).encode()).hexdigest()


def pieces(archive: Path) -> Iterator[bytes]:
    """The bytes of all the files in an archive that `pack` wrote. Blocks."""
    with zipfile.ZipFile(archive) as packed:
        for member in packed.infolist():
            with packed.open(member) as file:
                yield from iter(partial(file.read, _PIECE), b"")


def mask(spec: Spec, archive: Path, masks: dict[bytes, bytes]) -> None:
    """Replace each of `masks` in an archive that `pack` wrote. Blocks."""
    # As a whole JSON string, a word may be part of the format. With filler there, an agent silently remembers nothing.
    words = [b'"%s"' % secret for secret in masks if re.fullmatch(rb"[A-Za-z_]+", secret)]
    with (
        _failing_as("memory.unreadable", f"{spec.name}'s memory could not be packed"),
        tempfile.TemporaryDirectory(dir=archive.parent) as scratch,
    ):
        files = _read(_kind(spec).KIND, archive, Path(scratch))
        for file in files.values():
            with file.open("rb") as lines:
                if words and any(word in line for line in lines for word in words):
                    why = "A key or an MCP server's variable has a plain word as its value"
                    raise AcpmuxError("memory.unreadable", f"{why}, and hiding that would spoil it.")
            substitute(file, masks)
        _write(_kind(spec).KIND, files, archive)


async def has_other_turns(spec: Spec, launch: Launch, session: str, cwd: str, archive: Path, other: Path) -> bool:
    """Whether anything was said in one archive of the session that the other lacks."""
    carrier = carrier_of(spec, launch, session, cwd)

    def messages(packed: Path) -> Counter[str]:
        with tempfile.TemporaryDirectory(dir=packed.parent) as scratch:
            return Counter(carrier.messages(_read(carrier.KIND, packed, Path(scratch))))

    with _failing_as("memory.unreadable", f"{spec.name}'s memory could not be compared"):
        return await asyncio.to_thread(lambda: not messages(archive) <= messages(other))


async def unpack(spec: Spec, launch: Launch, session: str, cwd: str, archive: Path, backup: Path) -> None:
    """Make the archive this machine's only copy of the session, for `cwd`. On failure nothing is changed.

    What it replaces is kept in the folder `backup`. Unpacking again with the same folder keeps the first originals.
    """
    if not has_carrier(spec):
        raise refused(f"{spec.name} has no `memory` in this machine's config.toml. Give it the same as at the source")
    carrier = carrier_of(spec, launch, session, cwd)
    await _land(carrier, carrier, archive, backup)


async def unpack_copy(spec: Spec, launch: Launch, session: str, cwd: str, archive: Path, backup: Path) -> str | None:
    """Unpack under a new id, since the original may be here or come here.

    Returns that id, or None if the agent's memory cannot be copied.
    """
    if not has_carrier(spec):
        return None
    original = carrier_of(spec, launch, session, cwd)
    other = original.another_id(os.urandom(4).hex())
    if other:
        await _land(original, carrier_of(spec, launch, other, cwd), archive, backup)
    return other


async def _land(original: Carrier, carrier: Carrier, archive: Path, backup: Path) -> None:
    with _failing_as("memory.unwritable", f"{carrier.spec.name}'s memory could not be unpacked"):
        backup.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=backup) as scratch:
            files = await asyncio.to_thread(_read, carrier.KIND, archive, Path(scratch))
            if carrier is not original:
                files = await asyncio.to_thread(original.relabel, files, carrier.session)
            await to_the_end(lambda: restore(backup))
            try:
                await carrier.land(files, backup)
            except Exception:
                await to_the_end(lambda: restore(backup))
                raise


def restore(backup: Path) -> None:
    """Take back what `unpack` did with this folder, if anything. Blocks. Once it is done, a repeat changes nothing."""
    with _failing_as("memory.unwritable", f"The agent's earlier memory, kept in {backup}, could not be put back"):
        Globs.restore(backup)
        for carrier in catalog.carriers():
            _named(carrier).restore(backup)


def stored_sessions(spec: Spec, launch: Launch) -> list[Json] | None:
    """The sessions in the agent's files, or None if the agent must be asked for them. Blocks."""
    if not spec.carrier:
        return None
    return _named(spec.carrier).sessions(spec, spec.own_folder(launch.env))


def _named(carrier: str) -> type[Carrier]:
    kind: type[Carrier] = pkgutil.resolve_name(f"acpmux.agents.carriers.{carrier}")
    return kind


def _kind(spec: Spec) -> type[Carrier]:
    return Globs if spec.memory else _named(str(spec.carrier))


def carrier_of(spec: Spec, launch: Launch, session: str, cwd: str) -> Carrier:
    kind = _kind(spec)
    if not re.fullmatch(kind.SESSION, session, re.ASCII):
        raise refused(f"{session[:100]!r} is not a session id that {spec.name}'s memory can be filed under")
    return kind(spec, launch, session, cwd)


@contextmanager
def _failing_as(reason: str, what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, sqlite3.Error) as error:
        # A full disk is not reported as a fault of the memory, since the way out of that is to give the memory up.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise AcpmuxError("store.full", f"{what}: {error}. Free some disk space.", retryable=True) from None
        raise AcpmuxError(reason, f"{what}: {error}") from None


def _write(kind: str, files: dict[str, Path], archive: Path) -> None:
    archive.touch(mode=0o600)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as packed:
        for name, file in files.items():
            packed.write(file, f"{kind}/{name}")


def _read(kind: str, archive: Path, scratch: Path) -> dict[str, Path]:
    """Extract an archive to numbered files in `scratch`, and return the file for each name."""
    files: dict[str, Path] = {}
    try:
        with zipfile.ZipFile(archive) as packed:
            members = packed.infolist()
            if not 0 < len(members) <= _MOST_FILES:
                raise refused(f"it holds {len(members):,} files")
            size = sum(member.file_size for member in members)
            if 2 * size > shutil.disk_usage(scratch).free:
                raise OSError(errno.ENOSPC, f"There is no room for its {size:,} bytes")
            for member in members:
                packed_as, _, name = member.filename.partition("/")
                if packed_as != kind:
                    raise refused("the agent is set up differently on the two machines. Give it the same `memory`")
                if name in files or {"", ".", ".."} & set(name.split("/")):
                    raise foreign(name)
                files[name] = scratch / str(len(files))
                with packed.open(member) as source, files[name].open("wb") as copy:
                    shutil.copyfileobj(source, copy)
    except _DAMAGE as error:
        raise refused(f"its archive is damaged ({error})") from None
    return files
