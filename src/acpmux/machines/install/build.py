"""This very build, packed for another machine."""

from __future__ import annotations

import hashlib
import io
import re
import zipfile
from collections.abc import Iterator
from importlib import metadata
from itertools import islice
from pathlib import Path

import acpmux

DISTRIBUTION = "acpmux-py"
_PACKAGE = Path(acpmux.__file__).parent
_ALSO_PURE_PYTHON = ("aiohttp", "frozenlist", "multidict", "propcache", "yarl")
"""These packages also run without their compiled parts. A few browsers do not need that speed, so 9 MB are left out."""


def _own_files() -> dict[str, bytes]:
    files = (file for file in sorted(_PACKAGE.rglob("*")) if "__pycache__" not in file.parts and file.is_file())
    return {str(file.relative_to(_PACKAGE.parent)): file.read_bytes() for file in files}


def identify() -> str:
    """The version and a digest of the files, which tells two commits of one version apart."""
    digest = hashlib.sha256()
    for name, data in _own_files().items():
        digest.update(b"%s %d %s" % (name.encode(), len(data), data))
    return f"{acpmux.__version__}+{digest.hexdigest()[:12]}"


def _needs(distribution: metadata.Distribution) -> Iterator[metadata.Distribution]:
    """The distributions that one requires, without its extras.

    A conditional requirement counts if it is installed here. If that misses one, the import check on the other machine
    fails, and pip fetches the dependencies there.
    """
    for each in distribution.requires or []:
        name, condition = re.split(r"[^\w.-]", each)[0], each.partition(";")[2]
        if "extra" not in condition:
            yield from islice(metadata.distributions(name=name), 1) if condition else [metadata.distribution(name)]


def _dependencies(distribution: metadata.Distribution) -> dict[str, metadata.Distribution]:
    found: dict[str, metadata.Distribution] = {}
    for each in _needs(distribution):
        found |= {each.name: each} | _dependencies(each)
    return found


def pack() -> bytes:
    """A zip of this build: acpmux in `own/`, its dependencies as installed here, and their versions in `pins`.

    The pins are for pip on a machine where these copies of the dependencies do not run.
    """
    own = metadata.distribution(DISTRIBUTION)
    dependencies = _dependencies(own).values()
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for name, data in _own_files().items():
            archive.writestr(f"own/{name}", data)
        archive.writestr(f"own/acpmux_py-{own.version}.dist-info/METADATA", own.read_text("METADATA") or "")
        for file in (file for each in dependencies for file in each.files or []):
            is_speed_up = file.suffix == ".so" and file.parts[0] in _ALSO_PURE_PYTHON
            if {"..", "__pycache__"}.isdisjoint(file.parts) and not is_speed_up:
                archive.write(file.locate(), f"dependencies/{file}")
        archive.writestr("pins", " ".join(f"{each.name}=={each.version}" for each in dependencies))
    return packed.getvalue()
