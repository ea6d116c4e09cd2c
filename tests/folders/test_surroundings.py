"""A sync under the git, the git config and the disks that other people have."""

import shutil
import sys

from acpmux.folders.worker import pool
from tests.folders.test_faults import START

UNUSUAL = """
[color]
ui = always
[core]
abbrev = 4
ignoreStat = true
logAllRefUpdates = false
preferSymlinkRefs = true
splitIndex = true
[diff]
ignoreSubmodules = all
noPrefix = true
[feature]
manyFiles = true
[format]
pretty = fuller
[i18n]
logOutputEncoding = ISO-8859-1
[init]
defaultRefFormat = reftable
[log]
date = relative
decorate = full
showSignature = true
[pack]
packSizeLimit = 1m
[safe]
bareRepository = explicit
[transfer]
fsckObjects = true
"""
# A disk that finds a name in either Unicode form, and lists it as it was written.
EITHER_FORM = """
import unicodedata
def either_form(real):
    def call(path, *rest, **options):
        try:
            return real(path, *rest, **options)
        except FileNotFoundError:
            return real(unicodedata.normalize("NFD", os.fspath(path)), *rest, **options)
    return call
os.lstat, os.stat, os.open = map(either_form, (os.lstat, os.stat, os.open))
"""


def alter(monkeypatch, machine, code):
    monkeypatch.setattr(pool, "COMMAND", (sys.executable, "-P", "-c", START))
    machine.env["FAULT"] = code


def test_the_users_git_config_changes_nothing_that_travels(repo, laptop, cloud):
    repo.sh("echo s >>text; git stash push -qm 'café'; echo a >added; git add added; : >meant; git add -N meant")
    repo.sh("ln -sf refs/heads/main .git/HEAD")
    usual = (laptop.home / ".gitconfig").read_text()

    def under_it(sync):
        for machine in (laptop, cloud):
            (machine.home / ".gitconfig").write_text(usual + UNUSUAL)
        result = sync()
        for machine in (laptop, cloud):
            (machine.home / ".gitconfig").write_text(usual)
        return result

    copy = under_it(lambda: repo.push(cloud))
    assert copy.view() == repo.view()
    copy.sh("git commit -qam two; git switch -qc other; echo s >>src/b; git stash push -qm 'thé'; git rm -q src/c")
    under_it(lambda: copy.back(repo))
    assert repo.view() == copy.view()


def test_a_git_that_is_too_old_is_named_before_anything_lands(repo, cloud):
    (old := cloud.home / "git").write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo git version 2.30.2 || exec {shutil.which("git")} "$@"\n'
    )
    old.chmod(0o755)
    cloud.env["PATH"] = f"{cloud.home}:{cloud.env['PATH']}"
    assert "needs git 2.31 or newer, and this machine has git version 2.30.2" in repo.refusal(cloud).message
    assert not list(cloud.home.glob("work/*"))


def test_a_name_whose_accents_git_has_composed_travels_as_git_has_it(repo, laptop, cloud, monkeypatch):
    composed, apart = "d\u00e9p\u00f4t/caf\u00e9", "de\u0301po\u0302t/cafe\u0301"
    repo.sh(f"mkdir $(dirname {composed}); echo x >{composed}; git add .; git commit -qm two")
    repo.sh(f"mkdir $(dirname {apart}); mv {composed} {apart}; rmdir $(dirname {composed})")
    assert apart in repo.push(cloud).files()  # on this disk, that is a rename
    alter(monkeypatch, laptop, EITHER_FORM)
    copy = repo.push(cloud)
    assert composed in copy.files() and copy.sh("git status --porcelain") == ""


def test_the_refs_that_a_sync_moves_are_flushed(laptop, cloud, monkeypatch):
    repo = laptop.folder("r", "GIT_DEFAULT_REF_FORMAT=files git init -q; echo t >text; git add .; git commit -qm one")
    copy = repo.push(cloud)
    copy.sh("git commit -q --allow-empty -m two; echo s >>text; git stash -q")
    noting = f"lambda path, **_: print(path, file=open({str(laptop.home / 'flushed')!r}, 'a'), flush=True)"
    alter(monkeypatch, laptop, f"from acpmux.store import flushing; flushing.flush = {noting}")
    copy.back(repo)
    flushed = (laptop.home / "flushed").read_text().splitlines()
    assert {str(repo / ".git" / name) for name in ("refs/heads/main", "refs/heads", "logs/refs/stash")} <= set(flushed)
