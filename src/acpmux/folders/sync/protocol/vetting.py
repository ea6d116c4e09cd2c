"""Refuses what a hostile or broken sender could use to write outside the folder, or to run code through git."""

from __future__ import annotations

import re
from collections.abc import Collection

from acpmux.folders.ancestry import Ancestors
from acpmux.folders.failures import refused
from acpmux.folders.git import travelling_config
from acpmux.folders.git.read_state import OPERATION_FILES, OPERATION_FOLDERS, ROOT_REFS
from acpmux.folders.snapshot import LAGGING, OF_FOLDER, OF_REPOSITORY, Delta, Section, Snapshot, prefixes, repository_of
from acpmux.folders.sync.protocol import messages, names

_ID = "(?:[0-9a-f]{40}|[0-9a-f]{64})"
_REF = r"refs(?:/(?!\.)(?:(?!\.\.|@\{)[^\0- ~^:?*\[\\\x7f/])+(?<!\.lock))+(?<!\.)"
_STAGE = rf"(?:100644|100755|120000|160000) {_ID}(?: (?:[123]|S?A?N?))?"
_VALUES = {
    "files": "(?:100644|100755|120000) [0-9a-f]{40}",
    "index": f"{_STAGE}(?:,{_STAGE})*",
    "refs": f"{_ID}|ref: {_REF}",
    "stash": rf"{_ID} [^\n\0]*",
    "config": r"[^\0]*",
    "modes": "[4-7][0-7]{2}",
}


def is_token(value: str) -> bool:
    """Whether it looks like a folder's id or a snapshot's digest, and so is safe as a file name."""
    return bool(re.fullmatch("[0-9a-f]{32,64}", value))


def hello(sent: messages.SenderHello) -> tuple[str, str]:
    """The folder's id and name, both safe to use in a path."""
    if not is_token(sent["id"]) or not re.fullmatch(r"[^/\0]{1,200}", sent["name"]):
        raise refused("The folder's name or id is not valid", sent["name"])
    return sent["id"], sent["name"]


def ancestors(sent: dict[str, messages.Stamp]) -> Ancestors:
    """The sender's ancestors, without any extra keys, so that they can be stored."""
    for origin, stamp in sent.items():
        if not is_token(stamp["digest"]) or origin not in stamp["seen"]:
            raise refused("The folder's ancestors are not valid")
    return {origin: {"digest": stamp["digest"], "seen": stamp["seen"]} for origin, stamp in sent.items()}


def snapshot(whole: Snapshot, start: Snapshot, changes: Delta) -> None:
    """Vet the snapshot `whole`, which is `start` with `changes` applied.

    `start` is empty or has been vetted before, so only the changed entries are matched.
    """
    repositories = prefixes(whole)
    required = {*OF_FOLDER, *(f"{kind}:{prefix}" for kind in OF_REPOSITORY for prefix in repositories)}
    if set(whole) - {"dropped", "modes"} != required:
        raise refused("The snapshot is not complete")
    for name, section in changes.items():
        kind = name.partition(":")[0]
        added = {key: value for key, value in section.items() if value is not None}
        _match(_VALUES.get(kind, "(?s).*"), added.values())
        if kind in (*OF_FOLDER, "index"):
            _paths(list(added))
        elif kind == "modes":
            _modes(added)
        elif kind in ("refs", LAGGING):
            _match(rf"(?!refs/stash(?:/|$)){_REF}", added)
        elif kind == "config":
            forbidden = [key for key, value in added.items() if not travelling_config.is_allowed(key, value)]
            if forbidden:
                raise refused("This git setting never travels", *forbidden)
    _match(r"(?s)|.+/", repositories)
    _paths([prefix[:-1] for prefix in repositories if prefix])
    inside = [*(f"{folder}/." for folder in whole["folders"]), *(f"{prefix}." for prefix in repositories)]
    files = whole["files"]
    before = start.get("files", {})
    has_new_path = any(path in files and path not in before for path in changes["files"])
    if blocked := names.through_files(files, [*files, *inside] if has_new_path else inside):
        raise refused("A path passes through a link or a file", *blocked)
    for prefix in repositories:
        _head(repository_of(whole, prefix))


def _modes(modes: Section) -> None:
    folders = {key: mode for key, mode in modes.items() if key.endswith("/")}
    _match("7..", folders.values())
    inner = (key.removesuffix("/") for key in folders if key not in ("./", ".git/"))
    _paths([path.removesuffix("/.git") for path in inner])


def included(sent: dict[str, messages.Included], theirs: Snapshot) -> dict[str, messages.Included]:
    """Vet what an offer says about included files. Each must be included in the snapshot, or deleted."""
    _paths(list(sent))
    for path, grant in sent.items():
        _match(rf"[0-9]{{1,18}} (?:{_VALUES['files']})?", grant["versions"])
        if path in theirs["files"] and path not in theirs["included"]:
            raise refused("The snapshot does not include this file", path)
    return sent


def _paths(paths: list[str]) -> None:
    if wrong := names.unsafe(paths):
        raise refused("A path leaves the folder or enters .git", *wrong)


def _match(pattern: str, values: Collection[str]) -> None:
    if not values:  # Most sections have no changes, and compiling a pattern takes time.
        return
    matches = re.compile(pattern).fullmatch
    for value in values:
        if not matches(value):
            raise refused("The snapshot holds an entry that is not valid", value[:200])


def _head(repository: Snapshot) -> None:
    head = repository["head"]
    _match(_VALUES["refs"], [head.get("HEAD", "")])
    _match(f"|{_ID}", [head.get("commit", "missing")])
    _match(rf"{_ID}\s*|", [head[name] for name in ROOT_REFS if name in head])
    for name in head.keys() - {"HEAD", "commit", "ORIG_HEAD", *OPERATION_FILES}:
        folder, _, rest = name.partition("/")
        if folder not in OPERATION_FOLDERS or not re.fullmatch(r"\w[\w.-]*", rest):
            raise refused("A path enters .git", f".git/{name}")
