"""Packs the objects that the other side lacks. No delta is searched for in a first landing, where that costs most."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from acpmux.folders import disk
from acpmux.folders.git.plumbing import Git
from acpmux.folders.sync.contents import CHUNK
from acpmux.folders.sync.progress import progress
from acpmux.folders.sync.protocol.worker_stream import WorkerStream
from acpmux.git_runner import lines_of

_PACK = ("pack-objects", "--revs", "--quiet", "--delta-base-offset")


def is_partial(git: Git) -> bool:
    return any(name.endswith(".promisor") for name in disk.names_in(f"{git.shared_folder}/objects/pack"))


def missing_option(git: Git) -> list[str]:
    return ["--missing=allow-any"] if is_partial(git) else []


def _read(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(CHUNK):
        progress.done += len(chunk)
        yield chunk


class Packer(ExitStack):
    """Packs and sends objects. Closing it ends any git that `start_whole` began early, and removes that git's files."""

    _early: tuple[Git, list[str]] | None = None

    def measure(self, git: Git, wants: list[str], haves: list[str]) -> int:
        if not haves and self._early == (git, wants):
            counts = dict(line.split(": ", 1) for line in git.run("count-objects", "-v").splitlines())
            if "alternate" not in counts:  # this overestimates a little, but is much quicker than walking all history
                return (int(counts["size"]) + int(counts["size-pack"])) << 10
        given = lines_of([*wants, *(f"^{have}" for have in haves)])
        return int(git.run("rev-list", "--objects", "--disk-usage", *missing_option(git), "--stdin", given=given))

    def start_whole(self, git: Git, wants: list[str], folder: str) -> None:
        """Begin packing all history into files. Only then does git write an index, which saves the receiver from
        hashing."""
        self.close()
        for name in disk.names_in(folder):
            if name.startswith("outgoing-") and not _is_alive(int(name[9:])):
                disk.remove_tree(f"{folder}/{name}")
        self._folder = f"{folder}/outgoing-{os.getpid()}"
        os.makedirs(self._folder, exist_ok=True)
        self.callback(disk.remove_tree, self._folder)
        # git writes its temporary file among the objects. This keeps that out of the repository.
        there = Git(git.path, GIT_OBJECT_DIRECTORY=self._folder)
        disk.write_whole(f"{self._folder}/info/alternates", lines_of([f"{git.shared_folder}/objects"]), durable=False)
        settings = ("-c", "core.fsync=none", "-c", "pack.packSizeLimit=0", "-c", "pack.indexVersion=2")
        command = (*settings, *_PACK, "--window=0", *missing_option(git), f"{self._folder}/whole")
        self._running = self.enter_context(ExitStack())
        self._output = self._running.enter_context(there.started(*command, given=lines_of(wants)))[1]
        self._early = git, wants

    def send_whole(self, stream: WorkerStream, git: Git, wants: list[str], folder: str) -> None:
        if self._early != (git, wants):
            self.start_whole(git, wants, folder)
        name = self._output.read().decode().strip()
        self._running.close()
        progress.total = os.path.getsize(f"{self._folder}/whole-{name}.pack")
        for suffix in ("pack", "idx"):
            with open(f"{self._folder}/whole-{name}.{suffix}", "rb") as file:
                stream.send_run(_read(file))
        stream.flush()
        self.close()

    def send_thin(self, stream: WorkerStream, git: Git, wants: list[str], haves: list[str], shallow: list[str]) -> None:
        if self._early and self._early[0] is git:
            self.close()
        bounds = [f"--shallow {commit}" for commit in git.existing(shallow)]
        given = lines_of([*bounds, *wants, *(f"^{have}" for have in haves)])

        def chunks() -> Iterator[bytes]:  # a failure of git's must come before the run's end
            with git.started(*_PACK, "--thin", "--stdout", *missing_option(git), given=given) as (_, output):
                yield from _read(output)

        stream.send_run(chunks())

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __exit__(self, *_: object) -> None:
        self._early = None
        # Unwind as if after a failure, since that ends a git that still runs instead of waiting for it.
        super().__exit__(GeneratorExit, GeneratorExit(), None)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
