"""The git config that may travel. None of it runs a program or holds a credential."""

from __future__ import annotations

import os
import re
from weakref import WeakKeyDictionary

from acpmux.folders import disk
from acpmux.folders.git import ignores
from acpmux.folders.git.plumbing import Git
from acpmux.folders.snapshot import Section

FORMAT = "extensions.objectformat"
_EXCLUDE, _ATTRIBUTES = "info/exclude", "info/attributes"
# These decide what `git status` says, so they travel even from the user's own config.
_CONVERSION = ("core.autocrlf", "core.eol")
_SPARSE = ("core.sparsecheckout", "core.sparsecheckoutcone")
_AT_CREATION = re.compile(
    r"core\.(autocrlf|eol|filemode)|user\.(name|email)|extensions\.(objectformat|partialclone)"
    r"|remote\..+\.(promisor|partialclonefilter)|info/(exclude|attributes)"
)
_ADDED = re.compile(r"remote\..+\.(url|pushurl|fetch)|submodule\..+\.(url|active)|submodule\.active")
_FOLLOWED = re.compile(r"branch\..+\.(remote|pushremote|merge|rebase)|core\.sparsecheckout(cone)?")
_ADDRESSES = (".url", ".pushurl", ".remote", ".pushremote")
_URL = re.compile(r"([a-zA-Z][\w+.-]*://)(?:([^/:]*)(?::[^/]*)?@)?([^?#]*).*", re.DOTALL)

Entry = tuple[str, str, str]
"""The scope, key and value of one line of git's config."""
_listed: WeakKeyDictionary[Git, list[Entry]] = WeakKeyDictionary()


def listing(git: Git) -> list[Entry]:
    """All of the config, of which only a part may travel."""
    words = git.run("config", "--list", "--show-scope", "-z").split("\0")[:-1]
    entries = []
    for scope, entry in zip(words[::2], words[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        entries.append((scope, key, value if has_value else "true"))
    _listed[git] = entries
    return entries


def last_read(git: Git) -> list[Entry]:
    """The listing that the scan of this repository took, which saves running git again."""
    return _listed.get(git) or listing(git)


def read(git: Git) -> tuple[Section, bool]:
    """The settings, with several values on lines of their own; and whether git knows who the user is."""
    found: Section = {}
    keys = set()
    for scope, key, given in listing(git):
        keys.add(key)
        value = _without_credentials(key, given)
        if (scope in ("local", "worktree") or key in _CONVERSION) and is_allowed(key, value):
            is_list = key in found and key.endswith((".fetch", "url", ".merge", "submodule.active"))
            found[key] = f"{found[key]}\n{value}" if is_list else value
    for name in (_EXCLUDE, _ATTRIBUTES):
        text = os.fsdecode(disk.read_or_none(f"{git.shared_folder}/{name}") or b"")
        if text := ignores.without_scrub_lines(text).replace("\0", ""):
            found[name] = text
    return found, has_identity(keys)


def has_identity(keys: set[str]) -> bool:
    return "user.email" in keys or "GIT_AUTHOR_EMAIL" in os.environ or "EMAIL" in os.environ


def _without_credentials(key: str, value: str) -> str:
    if not key.endswith(_ADDRESSES) or not (url := _URL.fullmatch(value)):
        return value
    scheme, user, rest = url.groups()
    return scheme + (f"{user}@" if user and "ssh" in scheme else "") + rest  # over http, a user name can be a token


def is_allowed(key: str, value: str) -> bool:
    if key.endswith(_ADDRESSES) and re.search(r"^-|^[\w+.-]*::", value, re.MULTILINE):  # an option, or a helper
        return False
    return any(pattern.fullmatch(key) for pattern in (_AT_CREATION, _ADDED, _FOLLOWED))


def merged(base: Section, ours: Section, theirs: Section) -> Section:
    """For a repository that exists. A remote can be added, but the other side never redirects one."""
    result = dict(ours)
    for key in {*ours, *theirs}:
        is_new = _ADDED.fullmatch(key) and key not in ours and not _is_of_known_remote(key, ours)
        if (is_new or _FOLLOWED.fullmatch(key)) and ours.get(key) == base.get(key):
            if key in theirs:
                result[key] = theirs[key]
            else:
                del result[key]
    return result


def _is_of_known_remote(key: str, ours: Section) -> bool:
    return key.startswith("remote.") and key.rpartition(".")[0] + ".url" in ours


def write(git: Git, key: str, value: str | None) -> None:
    if key in (_EXCLUDE, _ATTRIBUTES):
        disk.write_whole(f"{git.shared_folder}/{key}", os.fsencode(value or ""), durable=False)
        return
    scope = "--local"
    if key in _SPARSE:  # as `git sparse-checkout` does, so that the other worktrees stay whole
        git.run("config", "extensions.worktreeConfig", "true")
        scope = "--worktree"
    if value is None:
        git.run("config", scope, "--unset-all", key, allow=5)
        return
    for position, line in enumerate(value.split("\n")):
        git.run("config", scope, "--add" if position else "--replace-all", key, line)
