"""Any other agent: the files that its `memory` globs in config.toml match."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from acpmux.agents.carriers.carrier import FileCarrier, Files, below, files_at, line_digests, refused

_FOLDER = "{folder}"
_COPYABLE_ID = 12
_TOKENS = re.compile(r"(\{session\}|\{folder\}|\*\*/|\*+)")
# As in a shell, a wildcard does not match a name's leading dot.
_STAR, _FOLDERS = r"(?!(?<=/)\.)[^/]*", r"(?:[^/.][^/]*/)*"
# A wide glob, or a session that calls itself `settings`, must not reach these.
_PRIVATE = re.compile(
    r"(?:.*[._-])?(?:o?auth|creds|credentials?|logins?|tokens?|secrets?|(?:api)?keys?|env|settings|config)(?:\..*)?"
    r"|(?:mcp|hooks|plugins)(?:\..*)?|.*\.pem|id_(?:rsa|ecdsa|ed25519)|\.(?:netrc|ssh|git)",
    re.IGNORECASE,
)


class _Glob:
    """One `memory` glob, filled in for one session and folder."""

    def __init__(self, text: str, start: str, session: str, slug: str) -> None:
        self.text = text
        pieces = _TOKENS.split(text)
        plain = {"{session}": session, _FOLDER: slug}
        special = {"{session}": re.escape(session), _FOLDER: f"({slug})", "**/": _FOLDERS}
        self._glob = glob.escape(start) + "".join(
            piece if piece.startswith("*") else glob.escape(plain.get(piece, piece)) for piece in pieces
        )
        body = "".join(special.get(piece) or (_STAR if piece.startswith("*") else re.escape(piece)) for piece in pieces)
        self.pattern = re.compile(f"{re.escape(start)}{body}(?:/.+)?", re.DOTALL)
        self.base = Path(os.path.dirname(start + pieces[0]))
        """The folder that the person wrote out in full."""

    def matches(self) -> Iterator[Path]:
        return map(Path, sorted(glob.glob(self._glob, recursive=True)))

    @property
    def is_one_sessions(self) -> bool:
        """Whether the glob matches only this session's files, and none that all sessions share."""
        return any("{session}" in part and "*" not in part for part in self.text.split("/"))


class Globs(FileCarrier):
    """Carries the files that an agent's `memory` globs match, apart from those that look like logins or settings."""

    KIND = "globs"
    SESSION = r"\w[\w.:@+=-]{0,199}"

    def where(self) -> str:
        return ", ".join(self.spec.memory)

    def another_id(self, token: str) -> str | None:
        # A short id would also be found by chance, and a file that all sessions share would be replaced.
        is_apart = len(self.session) >= _COPYABLE_ID and all(wanted.is_one_sessions for _, wanted in self._globs())
        return super().another_id(token) if is_apart else None

    @cached_property
    def _slug(self) -> str:
        return re.sub(r"[^A-Za-z0-9]", "-", self.cwd)[-200:]

    @cached_property
    def _starts(self) -> dict[str, str]:
        """What a path is relative to, by the word that stands for that in an archive."""
        home = self.launch.env.get("HOME") or Path.home()
        return {"cwd": os.path.join(Path(self.cwd), ""), "home": os.path.join(Path(home), ""), "root": "/"}

    def _globs(self) -> Iterator[tuple[str, _Glob]]:
        for text in map(os.path.normpath, self.spec.memory):
            for lead, start in ((self._starts["home"], "home"), ("~/", "home"), ("/", "root"), ("", "cwd")):
                if text.startswith(lead):
                    yield start, _Glob(text.removeprefix(lead), self._starts[start], self.session, self._slug)
                    break

    def _is_private(self, path: Path, base: Path) -> bool:
        if any(path.is_relative_to(setting) for setting in self.spec.settings_paths(self.launch.env)):
            return True
        for part in path.relative_to(base).parts:
            if _PRIVATE.fullmatch(part) and part != self._slug:
                return True
            if part == self.session:  # all in the session's own folder is the session's
                # An id with no digit could be the name of any folder, such as `bin`.
                return path.name != part and not re.search(r"\d", part)
        return False

    def _files(self, wanted: _Glob) -> Iterator[Path]:
        return (file for path in wanted.matches() for file in files_at(path) if not self._is_private(file, wanted.base))

    def copies(self) -> list[Path]:
        return [file for _, wanted in self._globs() if wanted.is_one_sessions for file in self._files(wanted)]

    def find(self) -> Files:
        found = {}
        for start, wanted in self._globs():
            for file in self._files(wanted):
                name = str(file)
                match = wanted.pattern.fullmatch(name)
                if match:
                    for group in range(wanted.pattern.groups, 0, -1):
                        name = name[: match.start(group)] + _FOLDER + name[match.end(group) :]
                    found[f"{start}/{name.removeprefix(self._starts[start])}"] = file
        return found

    def messages(self, files: Files) -> Iterator[str]:
        """The format is unknown, so every line counts. Files that all sessions share do not."""
        return line_digests(file for name, file in files.items() if self.session in name)

    def places(self, files: Files) -> dict[Path, Path]:
        globs = list(self._globs())
        return {self._place(name, globs): file for name, file in files.items()}

    def _place(self, name: str, globs: list[tuple[str, _Glob]]) -> Path:
        packed_from, _, rest = name.partition("/")
        for start, wanted in globs:
            path = Path(self._starts[start], rest.replace(_FOLDER, self._slug))
            if start == packed_from and wanted.pattern.fullmatch(str(path)):
                if self._is_private(path, wanted.base):
                    raise refused(f"{str(path)[:200]!r} looks like a login or a setting")
                return below(wanted.base, str(path.relative_to(wanted.base)))
        way_out = "Give it the same on both machines"
        raise refused(f"{rest[:200]!r} is outside agents.{self.spec.name}.memory in config.toml here. {way_out}")
