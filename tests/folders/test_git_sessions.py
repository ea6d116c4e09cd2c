"""Random git sessions on both sides, with git itself as the judge of what a Bring Back must do.

`ACPMUX_SESSIONS=500` plays more of them.
"""

import itertools
import os
import random

import pytest

from acpmux.wire.errors import AcpmuxError
from tests.folders import kept
from tests.folders.machines import outcomes

_FOUND_A_FAULT = (40, 65, 164, 262)
SEEDS = sorted({*range(int(os.environ.get("ACPMUX_SESSIONS", "24"))), *_FOUND_A_FAULT})


class Player:
    """Each line that it writes is found nowhere else, so a line tells whose work it is."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self._numbers = itertools.count()

    def name(self):
        return f"n{next(self._numbers)}"

    def file(self, folder):
        return self.dice.choice(sorted(folder.files()))

    def write(self, folder):
        name = self.name()
        (folder / name).write_text("".join(f"line {number} of the file {name}\n" for number in range(14)))

    def edit(self, folder):
        path = folder / self.file(folder)
        lines = path.read_text().splitlines(keepends=True)
        lines.insert(self.dice.randint(0, len(lines)), f"the edit {self.name()}\n")
        path.write_text("".join(lines))

    def play(self, folder, moves):
        for _ in range(moves):
            for _ in range(self.dice.randint(0, 2)):
                self.dice.choice([self.edit, self.edit, self.write])(folder)
            file, name = self.file(folder), self.name()
            commands = [
                *[f"git add -A; git commit -qm {name}"] * 3,
                f"git commit -qam {name}",
                f"git add {file}",
                "git stash -qu",
                "git stash -q",
                "git stash -q && git pull -q --no-rebase --no-edit origin main && git stash pop -q",
                "git pull -q --no-rebase --no-edit origin main",
                f"git switch -qc {name}",
                "git switch -q side",
                f"git mv {file} {name}",
                f"mv {file} {name}",
                f"git rm -q {file}",
                "git reset -q --hard",
                "git reset -q --hard HEAD~",
                "git reset -q HEAD~",
                "git clean -qfd",
            ]
            # A command that stops on a conflict of its own is given up, as a person would.
            folder.sh(f'({self.dice.choice(commands)}) || true; [ -z "$(git ls-files -u)" ] || git reset -q --hard')


def tips(folder):
    return dict(
        map(
            str.split,
            folder.sh("git for-each-ref --format='%(refname:lstrip=2) %(objectname)' refs/heads").splitlines(),
        )
    )


def branch(folder):
    return folder.sh("git branch --show-current").strip()


def succeeds(folder, script):
    return folder.sh(f"if ({script}) >/dev/null 2>&1; then echo yes; fi") == "yes\n"


def judge(home, box, before):
    """What git alone makes of both sides, in a third folder. None if it has a question. `before` are the old tips."""
    court = home.machine.folder("court", "git init -q; git config merge.directoryRenames false")
    for name, side in (("home", home), ("box", box)):
        court.sh(f"""cp -a {side.path} ../{name}-copy; cd ../{name}-copy; git add -A
            git tag uncommitted $(git commit-tree -p HEAD -m uncommitted $(git write-tree))
            git push -q ../court 'refs/heads/*:refs/remotes/{name}/*' uncommitted:refs/tags/{name}""")
    ours, theirs = tips(home), tips(box)
    for name in {*ours, *theirs}:
        here, there = ours.get(name) or theirs[name], theirs.get(name) or ours[name]
        is_apart = not any(
            succeeds(court, f"git merge-base --is-ancestor {a} {b}") for a, b in ((here, there), (there, here))
        )
        if is_apart and before.get(name) in (here, there):  # one side rewrote it, which git has as a forced push
            here = there = there if here == before[name] else here
        if not succeeds(court, f"git checkout -q -B {name} {here} && git merge --no-edit {there}"):
            return None
    stays = branch(home) != "main"
    court.sh(f"git checkout -q {branch(home if stays else box)}")
    has_moved = (branch(box), theirs[branch(box)]) != ("main", before["main"])
    if stays and has_moved and not succeeds(court, "git merge-base --is-ancestor box~ HEAD"):
        return None  # which of the two branches is wanted?
    # Each side's uncommitted work goes onto the merged commit, and the two are then merged there.
    pick = "git cherry-pick --allow-empty --keep-redundant-commits"
    script = f"git checkout -q --detach && {pick} box && git tag carried && git checkout -q HEAD~ && {pick} home"
    if not succeeds(court, f"{script} && git merge --no-edit carried"):
        return None
    court.branch = branch(home if stays else box)
    return court


def lines_of(folder):
    return {line for _, data in folder.files().values() for line in data.splitlines()}


def committed_lines(folder, commit="HEAD"):
    return set(os.fsencode(folder.sh(f"git grep -h . {commit} || true")).splitlines())


def without(folder, lines):
    kept = {
        path: [each for each in data.splitlines() if each not in lines] for path, (_, data) in folder.files().items()
    }
    return {path: rest for path, rest in kept.items() if rest}


def versions(folder, more=()):
    """The id of each file, staged file, and file in a commit or stash. Nothing counts that `git gc` may take."""
    folder.sh("git stash list --format=%H >../stashes")
    files = " ".join(f"'{path}'" for path in [*folder.files(), *more])
    committed = "git rev-list --objects --filter=object:type=blob --filter-provided-objects --no-object-names"
    script = (
        f"{committed} --branches --tags HEAD $(cat ../stashes); git ls-files -s | cut -c8-47; git hash-object {files}"
    )
    return set(folder.sh(script).split())


def recoverable(home):
    """After git has dropped all that it may, and each `acpmux restore` that `acpmux gc` lists has been run."""
    home.sh("git reflog expire --expire=now $(git for-each-ref --format='%(refname)' refs/heads) HEAD")
    home.sh("git gc -q --prune=now")
    restored = [each for item in kept.gc(home.machine, undo_days=0) for each in kept.restore(home.machine, item["id"])]
    return versions(home, [each.path for each in restored if not each.ref])


@pytest.mark.parametrize("seed", SEEDS)
def test_what_git_merges_lands_in_place(laptop, cloud, seed):
    player = Player(seed)
    origin = laptop.folder("origin", "git init -q")
    for _ in range(2):
        for _ in range(3):
            player.write(origin)
        origin.sh("git add -A; git commit -qm start")
    home = laptop.folder("project", "git clone -q ../origin .; git branch side")
    player.edit(origin)
    origin.sh("git commit -qam colleague")
    for _ in range(seed % 3):
        player.dice.choice([player.edit, player.write])(home)
    box, before, uncommitted = home.push(cloud), tips(home), lines_of(home) - committed_lines(home)
    for side in (home, box):
        player.play(side, player.dice.randint(1, 4))

    court, ours, theirs = judge(home, box, before), home.view(), box.view()
    # git has no idea of the last sync, so it would bring back what one side discarded and the other only still has.
    discarded = uncommitted - (lines_of(home) & lines_of(box))
    had = versions(home)
    _, received = outcomes(box, laptop, own_person=True, token="back")
    assert box.view() == theirs
    if isinstance(received, AcpmuxError):
        assert (received.reason, court, home.view()) == ("sync_conflict", None, ours), received.message
        assert box.back(home, worktree="chat").files() == box.files()
        assert home.files() == ours[0]
        return
    if court:
        discarded -= committed_lines(court, court.branch)
        assert without(home, discarded) == without(court, discarded)
        assert branch(home) == court.branch
        for name in tips(court):
            assert home.sh(f"git ls-tree -r {name}") == court.sh(f"git ls-tree -r {name}")
    home.sh("git fsck --no-dangling; git write-tree")
    if seed % 2:
        assert home.push(cloud, chat_folders=[]).files() == home.files()
    else:
        had |= versions(home)
        kept.undo(laptop, "back")
        assert home.view() == ours
    assert had <= recoverable(home)
