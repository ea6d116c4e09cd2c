"""Whatever both sides do, no change is lost."""

import random
import shutil

import pytest

from acpmux.folders import ancestry, snapshot
from acpmux.folders.merging.outcome import Outcome
from acpmux.folders.sync.plan import plan
from acpmux.wire.errors import AcpmuxError
from tests.folders.machines import outcomes

NAMES = ["a", "b", "c", "d/e", "d/f", "d", ".g/h", "é", "i/j/k", "i/j"]


def edit(folder, dice, mark):
    """Each edit writes a line that is found nowhere else."""
    path = folder / dice.choice(NAMES)
    if any(parent.is_file() or parent.is_symlink() for parent in path.parents):
        return
    kind = dice.choice(["line", "line", "line", "remove", "link", "mode", "binary"])
    if path.is_file() and kind == "line":
        lines = path.read_bytes().splitlines(keepends=True)
        lines.insert(dice.randint(0, len(lines)), f"{mark}\n".encode())
        path.write_bytes(b"".join(lines))
    elif path.is_file() and kind == "mode":
        path.chmod(path.stat().st_mode ^ 0o100)
    else:
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            path.symlink_to(mark)
        elif kind != "remove":
            path.write_text("\0" * (kind == "binary") + "".join(f"{mark} {n}\n" for n in range(12)))


def assert_kept(base, side, result):
    for path in {*base, *side}:
        old, new, now = base.get(path), side.get(path), result.get(path)
        if not new and now not in (None, old):  # deleting an untracked file gives way to the other side's edit
            continue
        if old != new and new != now:  # then it must be a merge that has this side's part
            assert old and new and now, path
            was, mine, merged = (set(each[1].splitlines()) for each in (old, new, now))
            assert mine - was <= merged and not (was - mine) & merged, path
            assert new[0] in (old[0], now[0]), path


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_on_both_sides_are_kept_or_conflict(laptop, cloud, seed):
    dice = random.Random(seed)
    marks = (f"mark{number}" for number in range(10_000))
    one = laptop.folder("random", "git init -q" if seed % 4 else "")
    for step in ("git add -A; git commit -qm one", "git add -A", ""):
        for _ in range(8):
            edit(one, dice, next(marks))
        one.sh(step if seed % 4 else "")
    other = one.push(cloud)
    assert other.view() == one.view()
    base = one.files()
    for _ in range(4):
        source, target = dice.sample([one, other], 2)
        for folder in (source, target):
            for _ in range(dice.randint(1, 2)):
                edit(folder, dice, next(marks))
        source.sh("git add -A; git commit -q --allow-empty -m more" if seed % 2 and source is one else "")
        theirs, ours = source.view(), target.view()
        _, received = outcomes(source, target.machine, own_person=True)
        assert source.view() == theirs
        if isinstance(received, AcpmuxError):
            assert received.reason == "sync_conflict", received.message
            assert target.view() == ours
            for path in received.details["paths"]:  # the person settles it
                for folder in (source, target):
                    folder.sh(f"rm -rf './{path}' || true")
            theirs, ours = source.view(), target.view()
            source.back(target)
        for side in (ours, theirs):
            assert_kept(base, side[0], target.files())
        assert set(target.files()) <= {*ours[0], *theirs[0]}
        base = theirs[0]


class NoContents:
    """Sources for a plan of files that nobody can read, so that each change on both sides conflicts."""

    def __init__(self):
        self.texts = self

    def merge(self, wanted):
        return {}

    def settled(self):
        return None


def test_no_route_between_four_machines_loses_a_change():
    """The plan and the ancestors alone, so thousands of syncs. A version goes only where a later one has seen it."""
    applied = 0
    for seed in range(150):
        dice, stored, seen = random.Random(seed), {}, {}
        folders = {name: {} for name in "wxyz"}
        versions = {name: {} for name in folders}  # path -> the edit that made it so
        ancestors = {name: ancestry.after_sending({}, "w", "start") for name in folders}
        stored["start"] = snapshot.empty()
        for number in range(60):
            source, target = dice.sample(sorted(folders), 2)
            if dice.random() < 0.4:
                path = dice.choice("abcdefgh")
                seen[number] = {number} | seen.get(versions[source].get(path), set())
                versions[source][path] = number
                folders[source] = {**folders[source], path: f"100644 {number:040}"}
                continue
            theirs, ours = (snapshot.empty() | {"files": folders[name]} for name in (source, target))
            stored[digest := snapshot.digest(theirs)] = theirs
            ancestors[source] = ancestry.after_sending(ancestors[source], source, digest)
            base = ancestry.agreed(*map(stored.get, ancestry.common(ancestors[target], ancestors[source])))
            made = plan(base, ours, theirs, NoContents(), Outcome(), for_chat=False)
            if made.outcome.has_conflicts or dice.random() < 0.2:  # or the link was cut
                continue
            applied += 1
            folders[target] = made.result["files"]
            ancestors[target] = ancestry.after_applying(ancestors[target], ancestors[source])
            after = {path: int(entry[7:]) for path, entry in folders[target].items()}
            for side in (versions[source], versions[target]):
                assert all(version in seen[after[path]] for path, version in side.items()), seed
            versions[target] = after
    assert applied > 1000
