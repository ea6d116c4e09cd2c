"""A sandbox's file system, as bubblewrap's flags. It starts empty, and each path keeps the place that it has outside.

The agent may have changed anything that it could write at its last start. So no link there is ever followed: it could
lead to what the sandbox hides.
"""

from __future__ import annotations

import os
from pathlib import Path

_MOST_LINKS = 40
_READ, _WRITE, _EMPTY = "--ro-bind", "--bind", "--tmpfs"


class Mounts:
    def __init__(self) -> None:
        self._at: dict[Path, tuple[str, ...]] = {}
        self._links: dict[Path, str] = {}
        self._writable: list[Path] = []

    def is_agents(self, real: Path) -> bool:
        """Whether it lies in a folder that the agent may write, even if it is itself protected."""
        return any(map(real.is_relative_to, self._writable))

    def follow(self, path: Path) -> Path | None:
        """The real path, with the links on the way made inside too. None if one of them is the agent's."""
        real, rest, links = Path("/"), list(path.parts), 0
        while rest:
            real = Path(os.path.normpath(real / rest.pop(0)))
            if os.path.islink(real):
                if self.is_agents(real) or (links := links + 1) > _MOST_LINKS:
                    return None
                target = self._links[real] = os.readlink(real)
                real, rest = real.parent, [*Path(target).parts, *rest]
        return real

    def _over(self, real: Path) -> tuple[Path, str]:
        """The nearest mount at or above it, and its kind."""
        return next(((at, self._at[at][0]) for at in (real, *real.parents) if at in self._at), (Path("/"), _EMPTY))

    def shows(self, real: Path) -> bool:
        return self._over(real)[1] != _EMPTY

    def write(self, real: Path) -> None:
        self._at[real] = (_WRITE, str(real))
        self._writable.append(real)

    def read(self, real: Path) -> None:
        if os.path.exists(real) and self._over(real)[1] != _READ:
            self._cover(real, _READ, str(real))

    def protect(self, real: Path) -> None:
        """Make it read-only if it is writable, and show nothing that is not shown."""
        if self._over(real)[1] == _WRITE:
            self.read(real)

    def empty(self, real: Path) -> None:
        """A private folder in memory."""
        self._cover(real, _EMPTY)

    def hide(self, real: Path) -> None:
        if self.shows(real) and os.path.exists(real):
            self._cover(real, *([_EMPTY] if os.path.isdir(real) else [_READ, os.devnull]))

    def put(self, source: str | Path, at: Path) -> None:
        """Show `source`, read-only, in another's place."""
        self._cover(at, _READ, str(source))

    def substitute(self, source: Path, at: Path) -> None:
        """Show `source`, writable, in another's place. Whatever was to be mounted below that place is dropped."""
        self._at = {path: flags for path, flags in self._at.items() if not path.is_relative_to(at)}
        self._links = {path: target for path, target in self._links.items() if not path.is_relative_to(at)}
        self._cover(at, _WRITE, str(source))

    def _cover(self, real: Path, *flags: str) -> None:
        top, kind = self._over(real)
        if kind == _WRITE:
            # A mount cannot be renamed, but the folders above it could, and then be replaced.
            self._at |= {above: (_WRITE, str(above)) for above in real.parents if top in above.parents}
        self._at[real] = flags

    def flags(self) -> list[str]:
        made = {path: ("--symlink", target) for path, target in self._links.items() if not self.shows(path)} | self._at
        return [word for path in sorted(made) for word in (*made[path], str(path))]
