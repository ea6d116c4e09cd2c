"""What git's index already knows, so that a scan need not work it out again."""

from __future__ import annotations

import hashlib
import marshal
from contextlib import suppress

from acpmux.folders import ancestry, disk
from acpmux.folders.git import read_state
from acpmux.folders.git.plumbing import Git
from acpmux.folders.ledger import Ledger
from acpmux.folders.snapshot import Section


def listing(git: Git, ledger: Ledger) -> Section:
    """The index as a section, listed again only when its bytes have changed."""

    def key() -> bytes:
        return hashlib.sha256(disk.read_or_none(f"{git.own_folder}/index") or b"").digest()

    file, before = f"{ledger.folder}/index", key()
    known = _known(file, before)
    if isinstance(known, str) and (holder := ledger.snapshot(known)):
        return dict(holder["index:"])
    index = known if isinstance(known, dict) else read_state.read_index(git)
    # An ancestor is read anyway, so naming one that has this index saves reading and comparing it again.
    ancestors = ancestry.latest(ledger.record["ancestors"])
    digest = next((each for each in ancestors if (ledger.snapshot(each) or {}).get("index:") == index), None)
    if (digest or index is not known) and key() == before:
        disk.write_whole(file, marshal.dumps((before, digest or index)), durable=False)
    return index


def _known(file: str, key: bytes) -> object:
    """The section, or the digest of a snapshot that has it."""
    with suppress(ValueError, EOFError, TypeError):
        known_key, known = marshal.loads(disk.read_or_none(file) or b"")
        return known if known_key == key else None
    return None
