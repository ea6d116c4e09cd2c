"""Removes the builds that `machine update` has left behind, except those that a process still runs from. It blocks."""

from __future__ import annotations

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from acpmux.folders.cleanup.garbage import Verdict, verdict


def _user_of(build: Path) -> str | None:
    for process in psutil.process_iter(["cmdline", "exe", "name"]):
        words = [*(process.info["cmdline"] or ()), process.info["exe"] or ""]
        if any(f"/builds/{build.name}/" in word for word in words):
            return f"process {process.pid} ({process.info['name']}) runs from it"
    return None


def sweep(*, dry_run: bool) -> Iterator[Verdict]:
    if not (builds := Path.home() / ".local/share/acpmux/builds").is_dir():
        return
    with open(builds.with_name("install.lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Wait for any update, since one that fails goes back to the earlier build.
        in_use = {builds.with_name("current").resolve().parent, Path(os.path.realpath(sys.prefix))}
        for build in sorted(builds.iterdir()):
            if build.resolve() not in in_use and build.is_dir() and not build.is_symlink():
                if not (why_kept := _user_of(build)) and not dry_run:
                    # The launcher goes first, since it marks the build as whole.
                    (build / "acpmux").unlink(missing_ok=True)
                    shutil.rmtree(build, ignore_errors=True)
                yield verdict("build", str(build), why_kept, "an earlier acpmux that no process runs")
