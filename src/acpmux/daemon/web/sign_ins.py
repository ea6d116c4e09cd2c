"""One-time links, and the lasting sign-ins that they become. Only hashes of their secrets are stored."""

from __future__ import annotations

import hashlib
import hmac
import secrets
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from acpmux.store.database import Database, StoreUnavailable
from acpmux.store.record_table import RecordTable

LINK_SECONDS = 600


class OneTimeLink(Struct):
    """A link that has not been used yet. With a `chat`, it signs a browser in for only that chat's family."""

    hash: str
    chat: str | None
    expires_at: float


class SignIn(Struct):
    """A browser that is signed in, until it signs out or is revoked."""

    id: str
    cookie_hash: str
    key_hash: str
    chat: str | None
    browser: str
    created_at: float
    seen_at: float


class Secrets(NamedTuple):
    """The two secrets that a browser must show.

    Neither is enough: the cookie goes to every port of a host, and any script in the page can read the key.
    """

    cookie: str
    key: str


def _hash(secret: str) -> str:
    """Hash a secret. It needs no salt or stretching, since each secret is 256 random bits."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class SignIns:
    """The stored links and sign-ins."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._links = RecordTable(db.connection, "web_links", OneTimeLink)
        self._sign_ins = RecordTable(db.connection, "sign_ins", SignIn)

    def all(self) -> list[SignIn]:
        return self._sign_ins.all()

    def any(self) -> bool:
        """Whether some browser could get in."""
        return bool(self.all()) or any(link.expires_at > time.time() for link in self._links.all())

    def make_link(self, chat: str | None) -> tuple[str, OneTimeLink]:
        """Make a link, and return it with its secret. Links that have expired are dropped meanwhile."""
        secret = secrets.token_urlsafe(32)
        link = OneTimeLink(_hash(secret), chat, time.time() + LINK_SECONDS)
        with self._db.transaction(synced=True):
            for older in self._links.all():
                if older.expires_at <= time.time():
                    self._links.remove(older.hash)
            self._links.put(link.hash, link)
        return secret, link

    def redeem(self, secret: str, browser: str, earlier: SignIn | None) -> tuple[SignIn, Secrets] | None:
        """Use a link up. The new sign-in replaces the one that this browser had."""
        link = self._links.get(_hash(secret))
        now = time.time()
        if not link or link.expires_at <= now:
            return None
        sign_in_id = secrets.token_hex(4)
        made = Secrets(secrets.token_urlsafe(32), f"{sign_in_id}.{secrets.token_urlsafe(32)}")
        sign_in = SignIn(sign_in_id, _hash(made.cookie), _hash(made.key), link.chat, browser, now, now)
        with self._db.transaction(synced=True):
            self._links.remove(link.hash)
            if earlier:
                self._sign_ins.remove(earlier.id)
            self._sign_ins.put(sign_in.id, sign_in)
        return sign_in, made

    def find(self, shown: Secrets) -> SignIn | None:
        """The sign-in that both of these secrets belong to, if there is one."""
        if not shown.key.isascii():
            return None
        found = self._sign_ins.get(shown.key.partition(".")[0])
        if not found:
            return None
        is_right = hmac.compare_digest(found.cookie_hash + found.key_hash, _hash(shown.cookie) + _hash(shown.key))
        return found if is_right else None

    def saw(self, sign_in_id: str) -> None:
        """Note that a browser was here just now. If the store cannot be written, the note is skipped."""
        found = self._sign_ins.get(sign_in_id)
        if found:
            found.seen_at = time.time()
            with suppress(StoreUnavailable), self._db.transaction(synced=False):
                self._sign_ins.put(found.id, found)

    def revoke(self, sign_ins: list[SignIn], *, links_too: bool) -> None:
        with self._db.transaction(synced=True):
            for sign_in in sign_ins:
                self._sign_ins.remove(sign_in.id)
            if links_too:
                for link in self._links.all():
                    self._links.remove(link.hash)
