"""What a tool can make again, and so is nobody's work.

A wrong entry here loses files: when in doubt, leave it out. People keep their own files in `build`, `dist`, `target`
and `.cache`, also where git ignores those.
"""

from __future__ import annotations

import os
import stat

FOLDERS = frozenset(
    {
        *("node_modules", "bower_components", ".pnpm-store", ".parcel-cache", ".turbo", ".vite"),
        *(".next", ".nuxt", ".svelte-kit", ".angular", ".docusaurus"),
        *(".venv", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"),
        *(".eggs", ".import_linter_cache", ".gradle", ".dart_tool", ".stack-work", ".zig-cache"),
    }
)
# A virtualenv and a cache (https://bford.info/cachedir/) say what they are, under any name.
_CACHE_TAG, _CACHE_SIGNATURE = "CACHEDIR.TAG", b"Signature: 8a477f597d28d172789f06886806bc55"
# These are output only where git ignores them.
_IGNORED_FOLDERS = frozenset({"htmlcov"})
_IGNORED_FILES = frozenset({".DS_Store", "Thumbs.db", ".coverage", ".eslintcache"})
_IGNORED_SUFFIXES = (".pyc", ".pyo", ".o", ".class", ".tsbuildinfo")


def is_rebuildable_folder(path: str, *, ignored: bool = False) -> bool:
    name = os.path.basename(path)
    if name in FOLDERS or name.endswith(".egg-info") or (ignored and name in _IGNORED_FOLDERS):
        return True
    return _is_virtualenv(path) or _is_tagged_cache(path)


def is_rebuildable_file(path: str, *, ignored: bool = False) -> bool:
    name = os.path.basename(path)
    return ignored and (name in _IGNORED_FILES or name.endswith(_IGNORED_SUFFIXES))


def _is_virtualenv(path: str) -> bool:
    if not os.path.lexists(os.path.join(path, "pyvenv.cfg")):
        return False
    # `python -m venv .` makes one out of a project's own folder, and then there is more in it.
    usual = {"pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", "man", ".gitignore", ".lock", _CACHE_TAG}
    try:
        return usual.issuperset(os.listdir(path))
    except OSError:
        return False


def _is_tagged_cache(path: str) -> bool:
    tag = os.path.join(path, _CACHE_TAG)
    try:
        # uv tags its virtualenvs, which _is_virtualenv has judged.
        if not stat.S_ISREG(os.lstat(tag).st_mode) or os.path.lexists(os.path.join(path, "pyvenv.cfg")):
            return False
        with open(tag, "rb") as file:
            return file.read(len(_CACHE_SIGNATURE)) == _CACHE_SIGNATURE
    except OSError:
        return False
