"""The rules that the person added on this machine, and those that the machines which dial it have shared."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from acpmux.store.chats import Record
from acpmux.store.database import Database
from acpmux.store.project_roots import ProjectRoots, is_vacant, rebased
from acpmux.store.record_table import RecordTable
from acpmux.wire.methods.rules import Share, StoredRule


class _Received(Struct, frozen=True):
    """The last share of one dialing daemon."""

    daemon_id: str
    share: Share


def covers(rule: StoredRule, root: str) -> bool:
    """Whether a project's rule holds in the project at `root`, which is on the same machine.

    A rule that asks or denies also holds in the projects below its own. Otherwise `git init` would be a way around it.
    """
    if rule.project is None:
        return False
    if rule.effect == "allow":
        return rule.project == root
    return PurePath(root).is_relative_to(rule.project)


def _holds(rule: StoredRule, root: str, chat_id: str | None) -> bool:
    if rule.chat:
        return rule.chat == chat_id
    return rule.project is None or (rule.daemon_id is None and covers(rule, root))


def _is_inherited(rule: StoredRule, record: Record) -> bool:
    """Whether a chat has a rule from one of its elders, or from the project of one. No allow rule is inherited."""
    if rule.effect == "allow":
        return False
    return rule.chat in record.elders or any(_holds(rule, root, None) for root in record.elder_projects)


def _after_rename(share: Share, old: str, new: str) -> Share:
    """A share for a project that was renamed here. Its sender may know the project only by the old path."""
    rules = [replace(rule, project=rule.project and rebased(rule.project, old, new)) for rule in share.rules]
    trusted = [replace(file, project=rebased(file.project, old, new)) for file in share.trusted]
    return replace(share, rules=rules, trusted=trusted)


class RuleBook:
    """Reads and writes rules. It keeps nothing in memory, and each write is on disk when it returns."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._own = RecordTable(db.connection, "rules", StoredRule)
        self._received = RecordTable(db.connection, "shared_rules", _Received)

    def own(self) -> list[StoredRule]:
        """The rules that were added on this machine, oldest first."""
        return self._own.all()

    def put(self, rules: Iterable[StoredRule]) -> None:
        with self._db.transaction(synced=True):
            for rule in rules:
                self._own.put(rule.id, rule)

    def remove(self, rules: Iterable[StoredRule]) -> None:
        with self._db.transaction(synced=True):
            for rule in rules:
                self._own.remove(rule.id)

    def shares(self) -> dict[str, Share]:
        """What each dialing daemon last shared, by its id."""
        shares = {received.daemon_id: received.share for received in self._received.all()}
        for old, new in ProjectRoots(self._db).renames() if shares else ():
            if is_vacant(old):
                shares = {daemon_id: _after_rename(share, old, new) for daemon_id, share in shares.items()}
        return shares

    def take_share(self, daemon_id: str, share: Share) -> bool:
        """Replace what a dialing daemon shared before. Returns whether that changed anything."""
        before = self._received.get(daemon_id)
        if (before.share if before else Share()) == share:
            return False
        with self._db.transaction(synced=True):
            self._received.put(daemon_id, _Received(daemon_id, share))
        return True

    def dialers_of(self, record: Record) -> list[str]:
        """The dialing daemons whose person a chat works for: they started it or an ancestor, or moved one here."""
        movers = [daemon_id for daemon_id, share in self.shares().items() if record.id in share.chats]
        return sorted({*filter(None, [record.origin]), *record.dialers, *movers})

    def shares_for(self, record: Record) -> list[Share]:
        """The shares that count for a chat."""
        dialers = self.dialers_of(record)
        return [share for daemon_id, share in self.shares().items() if daemon_id in dialers]

    def for_project(self, root: str) -> list[StoredRule]:
        """The rules that a chat would have if the person started it in a project now."""
        return [rule for rule in self.own() if _holds(rule, root, None)]

    def for_chat(self, record: Record) -> list[StoredRule]:
        """The rules that hold for a chat of this machine."""
        rules = self.own()
        dialers = self.dialers_of(record)
        for daemon_id, share in self.shares().items():
            # A rule that names the chat holds whoever started that chat.
            rules += [rule for rule in share.rules if daemon_id in dialers or rule.chat]
        root = record.project or record.cwd
        return [rule for rule in rules if _holds(rule, root, record.id) or _is_inherited(rule, record)]
