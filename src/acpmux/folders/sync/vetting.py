"""Refuses what a hostile or broken sender could use to write outside the folder, or to run code through git."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from acpmux.folders.ancestry import Ancestors
from acpmux.folders.failures import refused
from acpmux.folders.git import travelling_config
from acpmux.folders.git.read_state import OPERATION_FILES, OPERATION_FOLDERS, ROOT_REFS
from acpmux.folders.snapshot import OF_FOLDER, OF_REPOSITORY, Delta, Section, Snapshot, prefixes, repository_of
from acpmux.folders.sync import names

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


def is_token(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{32,64}", value))


def object_ids(values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) and re.fullmatch(_ID, value) for value in values):
        raise refused("The other side named an object that cannot exist")
    return values


def greeting(said: dict[str, Any]) -> tuple[str, str]:
    folder_id, name = said["id"], said["name"]
    if not is_token(folder_id) or not re.fullmatch(r"[^/\0]{1,200}", name):
        raise refused("The folder's name or id is not valid", name)
    return folder_id, name


def ancestors(said: Any) -> Ancestors:
    for origin, stamp in said.items():
        if not is_token(stamp["digest"]) or origin not in stamp["seen"]:
            raise refused("The folder's ancestors are not valid")
    return {origin: {"digest": stamp["digest"], "seen": stamp["seen"]} for origin, stamp in said.items()}


def snapshot(whole: Snapshot, start: Snapshot, changes: Delta) -> None:
    """`changes` is how it differs from `start`, which is empty or has passed, so each entry is matched once."""
    repositories = prefixes(whole)
    if set(whole) - {"dropped", "modes"} != {
        *OF_FOLDER,
        *(f"{kind}:{prefix}" for kind in OF_REPOSITORY for prefix in repositories),
    }:
        raise refused("The snapshot is not complete")
    for name, section in changes.items():
        kind, added = name.partition(":")[0], {key: value for key, value in section.items() if value is not None}
        _match(_VALUES.get(kind, "(?s).*"), added.values())
        if kind in (*OF_FOLDER, "index"):
            _paths(list(added))
        elif kind == "modes":
            _modes(added)
        elif kind in ("refs", "held"):
            _match(rf"(?!refs/stash(?:/|$)){_REF}", added)
        elif kind == "config" and (
            wrong := [k for k, value in added.items() if not travelling_config.is_allowed(k, value)]
        ):
            raise refused("This git setting never travels", *wrong)
    _match(r"(?s)|.+/", repositories)
    _paths([prefix[:-1] for prefix in repositories if prefix])
    inside = [*(f"{folder}/." for folder in whole["folders"]), *(f"{prefix}." for prefix in repositories)]
    files, before = whole["files"], start.get("files", {})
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


def included(said: dict[str, Any], theirs: Snapshot) -> dict[str, Any]:
    """What an offer says about included files. Each is in the snapshot, or was deleted."""
    _paths(list(said))
    for path, each in said.items():
        _match(rf"[0-9]{{1,18}} (?:{_VALUES['files']})?", each["versions"])
        if path in theirs["files"] and path not in theirs["included"]:
            raise refused("The snapshot does not include this file", path)
    return said


def _paths(paths: list[str]) -> None:
    if wrong := names.unsafe(paths):
        raise refused("A path leaves the folder or enters .git", *wrong)


def _match(pattern: str, values: Iterable[str]) -> None:
    for value in values:
        matches = re.compile(pattern).fullmatch  # only now, since most sections have no changes
        if wrong := [each for each in (value, *values) if not matches(each)]:
            raise refused("The snapshot holds an entry that is not valid", wrong[0][:200])
        return


def _head(repository: Snapshot) -> None:
    head = repository["head"]
    _match(_VALUES["refs"], [head.get("HEAD", "")])
    _match(f"|{_ID}", [head.get("commit", "missing")])
    _match(rf"{_ID}\s*|", [head[name] for name in ROOT_REFS if name in head])
    for name in head.keys() - {"HEAD", "commit", "ORIG_HEAD", *OPERATION_FILES}:
        folder, _, rest = name.partition("/")
        if folder not in OPERATION_FOLDERS or not re.fullmatch(r"\w[\w.-]*", rest):
            raise refused("A path enters .git", f".git/{name}")
