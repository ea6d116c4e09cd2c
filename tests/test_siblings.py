"""Which folders a chat follows its agent into. tests/real/test_real_session.py has the journeys."""

import shutil
import subprocess

from msgspec.structs import replace

from acpmux.chats.process import real_session
from acpmux.store.chats import Record


def test_only_a_worktree_of_the_chats_own_repository_is_followed(tmp_path):
    commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first"
    for name in ("own", "other"):
        worktrees = f"git worktree add -q inner && git worktree add -q ../{name}-2"
        script = f"git init -q {name} && cd {name} && {commit} && {worktrees}"
        subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    (own := tmp_path / "own").joinpath("link").symlink_to(tmp_path / "own-2")
    shutil.copytree(own / "inner", own / "copied")
    plain = Record("id", "a", "claude", str(own), "ask", 0)

    def followed(record):
        names = ("own/inner", "own-2", "other", "other/inner", "own/link", "own/copied", "own/gone")
        found = {name: real_session.folder(replace(record, entered=str(tmp_path / name))) for name in names}
        return [name for name, folder in found.items() if folder != record.cwd]

    assert followed(plain) == ["own/inner", "own-2"]
    assert followed(replace(plain, sandboxed=True)) == ["own/inner"]
