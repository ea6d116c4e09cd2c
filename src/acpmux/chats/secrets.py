"""Which secrets a chat's agent is given, and how they are found in its history when their values are long gone.

The values are never in the store. The chat's record has a salted fingerprint of each, which finds it again in a text.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote

from acpmux.agents.reports import faults
from acpmux.chats.chat import Chat
from acpmux.chats.host import Host
from acpmux.store.chats import Fingerprint, Record
from acpmux.wire.framing import Json

_SECRET_NAME = re.compile(
    r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK)S?\d*(_|$)"
    r"|(^|_)(PATS?|PASS|PW|AUTH|AUTHORIZATION|BEARER|CREDS|COOKIE|JWT)\d*(_|$)|_PWD\d*(_|$)"
)
# A variable with such a name, as in API_KEY_FILE, says something about a secret and does not contain it.
_SETTING_NAME = re.compile(
    r"_(TYPE|MODE|METHOD|ALGORITHM|FORMAT|PROVIDER|BACKEND|NAME|USER|USERNAME|HOST|DOMAIN|ENDPOINT|REGION"
    r"|FILE|PATH|DIR|SOCK|COMMAND|TIMEOUT|TTL|TTL_MS|LIMIT|LENGTH)$|(AUTH|TOKEN)_UR[LI]$|MAX_\w*TOKENS$"
)
_SETTING_VALUES = {"default", "enabled", "disabled", "required", "optional", "production", "development", "staging"}
_USER_IN_URL = re.compile(r"(\w+)://([^\s/:@]*)(?::([^\s/]+))?@")
# A name with its value, as in a URL's query, a connection string, a list of headers, or JSON.
_NAMED_PART = re.compile(r"""(?<![\w-])([\w-]+)["']?[=:](?= ?["']?(?:Bearer |Basic )?([^\s"'&;,]+))""")
_SHORTEST_PART = 16
_SCRAMBLED = bytes(hashlib.sha256(bytes([byte])).digest()[0] for byte in range(256))


def _names_a_secret(name: str) -> bool:
    name = name.upper().replace("-", "_")
    return bool(_SECRET_NAME.search(name)) and not _SETTING_NAME.search(name)


def _is_harmless(value: str) -> bool:
    """Whether a value is a common setting or a path. A key can start with a slash too, so a path must be real."""
    path = os.path.expanduser(value) if value.startswith("~/") else value
    if os.path.isabs(path):
        folder = os.path.dirname(path)
        return os.path.lexists(path) or (folder.strip("/") != "" and os.path.isdir(folder))
    return value.lower() in _SETTING_VALUES


def _inside(value: str) -> Iterator[str]:
    """The secrets that are part of a larger value, such as the password in a database's URL."""
    for scheme, user, password in _USER_IN_URL.findall(value):
        if not password and len(user) >= _SHORTEST_PART:  # a token in the user's place
            yield user
        elif password in ("", user, scheme):  # as in postgres://postgres:postgres@localhost
            continue
        elif len(password) < faults.SHORTEST_SECRET:
            yield f"{user}:{password}@"
        else:
            yield from (password, unquote(password))
    yield from (part for name, part in _NAMED_PART.findall(value) if _names_a_secret(name))


def _parts(name: str, value: str) -> Iterator[str]:
    """A secret, and the parts of it that may be printed alone: one key of a list, or one line of a private key."""
    yield from (value, value.strip().removeprefix("Bearer "))
    shortest = faults.SHORTEST_SECRET if name.upper().endswith("S") else _SHORTEST_PART
    if not value.startswith("{"):
        parts = (part.strip() for part in re.split(r"[,;\n]", value))
        yield from (part for part in parts if len(part) >= shortest and not part.startswith("-----"))


def given(env: Mapping[str, str], mcp_servers: Sequence[Json]) -> set[str]:
    """The secrets in an agent's environment. Any variable or header of an MCP server counts, whatever its name."""
    values = set(faults.secrets_of(mcp_servers))
    for value in (*env.values(), *values):
        values.update(_inside(value))
    for name, value in env.items():
        if _names_a_secret(name):
            values.update(_parts(name, value))
    return {value for value in values if len(value) >= faults.SHORTEST_SECRET and not _is_harmless(value)}


async def given_now(host: Host, record: Record) -> set[str]:
    """The secrets that the chat's agent would get if it were started now."""
    own = host.config.last_good().agents.get(record.agent)
    env = host.with_identity((await host.chat_environment(record)).env, record)
    return given(env | ((own and own.env) or {}), record.mcp_servers)


def spellings(values: Iterable[str]) -> set[bytes]:
    """The ways in which the values can appear in a log: as they are, escaped for JSON, and escaped twice."""
    spelt = set(values)
    for _ in range(2):
        spelt |= {json.dumps(text, ensure_ascii=as_ascii)[1:-1] for text in spelt for as_ascii in (True, False)}
    return {text.encode(errors="replace") for text in spelt}


def values_of(found: Iterable[bytes]) -> set[str]:
    """The reverse of `spellings`: every value that one of the found texts may stand for."""
    values = {spelling.decode(errors="replace") for spelling in found}
    for _ in range(2):
        for value in list(values):
            with suppress(ValueError):
                values.add(json.loads(f'"{value}"'))
    return values


def _digest(salt: str, spelling: bytes) -> str:
    return hashlib.sha256(salt.encode(errors="replace") + spelling).hexdigest()[:32]


def _hints(text: bytes, length: int) -> bytes:
    """For each stretch of this length in the text, a byte that follows from its first and last bytes.

    Hashing every stretch would take a second for each megabyte. Comparing this byte first rules out 255 in 256 of them,
    and as one XOR of two long integers it is computed for all of them at once.
    """
    count = len(text) - length + 1
    if count <= 0:
        return b""
    firsts = text[:count].translate(_SCRAMBLED)
    lasts = text[length - 1 :]
    return (int.from_bytes(firsts) ^ int.from_bytes(lasts)).to_bytes(count)


def fingerprint_of(spelling: bytes) -> Fingerprint:
    """What is stored of a secret: enough to recognise it in a text, but not to read it."""
    salt = os.urandom(8).hex()
    return Fingerprint(len(spelling), _hints(spelling, len(spelling))[0], salt, _digest(salt, spelling))


def is_of(fingerprint: Fingerprint, spelling: bytes) -> bool:
    """Whether the fingerprint was made from this spelling."""
    return len(spelling) == fingerprint.length and _digest(fingerprint.salt, spelling) == fingerprint.digest


def find(fingerprint: Fingerprint, text: bytes) -> bytes | None:
    """The secret that has this fingerprint, if it is in the text."""
    hints = _hints(text, fingerprint.length)
    start = hints.find(fingerprint.hint)
    while start >= 0:
        stretch = text[start : start + fingerprint.length]
        if is_of(fingerprint, stretch):
            return stretch
        start = hints.find(fingerprint.hint, start + 1)
    return None


def note_given(chat: Chat, env: Mapping[str, str]) -> None:
    """Store the fingerprints of the secrets that the chat's agent is about to be started with."""
    record = chat.record
    spelt = spellings(given(env, record.mcp_servers))
    new = [fingerprint_of(text) for text in spelt if not any(is_of(known, text) for known in record.secrets)]
    has_history = record.has_started or record.agent_has_memory
    knows_all = record.knows_all_secrets or not has_history
    if new or knows_all != record.knows_all_secrets:
        # This need not be synced. The agent's output is committed later, so a power cut cannot keep it and lose this.
        with chat.change(synced=False) as change:
            change.update(secrets=[*record.secrets, *new], knows_all_secrets=knows_all)
