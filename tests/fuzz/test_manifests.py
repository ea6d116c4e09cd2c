"""A sync in which one side says something wrong ends in a named refusal that changes nothing, or lands whole."""

import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from acpmux.folders.sync.protocol.worker_stream import VERSION, WorkerStream
from acpmux.folders.sync.scan import Scan
from acpmux.folders.worker import __main__
from acpmux.folders.worker.job import Receive, Send
from tests.folders.machines import Folder, Machine
from tests.fuzz.spoiling import brief, damaged, spoilt
from tests.mux import PATIENCE

PROJECT = """
git init -q --template=; mkdir src empty; seq 1 30 >text; echo b >src/b; ln -s text link; echo '*.log' >.gitignore
git add .; git commit -qm one; git tag v1; echo stashed >>text; git stash -q; echo new >new; echo x >a.log
"""
CHANGE = "echo {0} >>src/b; git commit -qam more; echo {0} >>text; echo {0} >new{0}"


class Liar(WorkerStream):
    """Spoils one message or one run of bytes, counting those of both sides."""

    def __init__(self, stream, lie):
        super().__init__(stream)
        self._lie = lie

    def send(self, message):
        super().send(self._lie(message, spoilt))

    def send_run(self, chunks, **options):
        super().send_run((self._lie(each, damaged) for each in chunks), **options)


class Syncs:
    """Both sides run here, in threads, which is several times as quick as two workers."""

    def __init__(self, root, dice):
        self._dice = dice
        self.root = root
        self.machine = Machine(root)
        os.environ.update(self.machine.env | {"GIT_CEILING_DIRECTORIES": str(root)})
        self.source, self.copy = self.machine.folder("project", PROJECT), Folder(self.machine, root / "copies" / "copy")
        self.said = []

    def run(self, lie=lambda said, _: said):
        def side(job, stream):
            with stream:
                liar = Liar(stream, lie)
                try:
                    return __main__.work(job, liar)
                finally:
                    stream.shutdown(socket.SHUT_RDWR)

        send = Send(str(self.root / "sender"), str(self.source.path))
        receive = Receive(str(self.root / "receiver"), "apply", os.urandom(8).hex(), True, str(self.copy.path))
        with ThreadPoolExecutor() as threads:
            return list(threads.map(side, (send, receive), socket.socketpair(), timeout=PATIENCE))

    def spoil(self, value, how):
        self.said.append(brief(changed := how(value, self._dice)))
        return changed

    def with_a_wrong_message(self):
        left = iter(range(self._dice.randrange(18), -1000, -1))
        return self.run(lambda said, how: said if next(left) else self.spoil(said, how))

    def with_a_wrong_snapshot(self):
        """Its digest is right, so only the vetting stands in its way."""

        def alter(scan, _):
            section = scan.snapshot[self._dice.choice([name for name, each in scan.snapshot.items() if each])]
            key, value = self._dice.choice([*section.items()])
            entry = [str(each) for each in self.spoil([key, value], _spoilt_entry)]
            section[entry[0]] = entry[1]

        with mock.patch.object(Scan, "note_hidden", alter):
            return self.run()

    def forget(self):
        for name in ("sender", "receiver", "copies"):
            shutil.rmtree(self.root / name, ignore_errors=True)


def _spoilt_entry(entry, dice):
    place = dice.randrange(2)
    near = [f"../{entry[place]}", f"{entry[place]}/z", f".git/{entry[place]}", entry[place][:-1] + "0", "ref: refs/z"]
    entry[place] = dice.choice(near) if dice.chance(0.3) else "".join(map(str, spoilt([entry[place]], dice) or ()))
    return entry


@pytest.mark.parametrize("is_first", [True, False], ids=["landing", "update"])
def test_a_wrong_word_from_either_side_harms_neither(tmp_path, dice, is_first):
    with mock.patch.dict(os.environ, {"PATH": os.environ["PATH"]}, clear=True):
        syncs, faults, before = Syncs(tmp_path / "machine", dice), [], None
        for number in dice.rounds(8, 120):
            if is_first or syncs.copy.files() != before:
                syncs.forget()
                if not is_first:
                    assert all("result" in each for each in syncs.run())
                    syncs.source.sh(CHANGE.format(number))
            before, source = syncs.copy.files(), syncs.source.files(with_git=True)
            sent, received = syncs.with_a_wrong_snapshot() if number % 2 else syncs.with_a_wrong_message()
            errors = [each["error"]["message"] for each in (sent, received) if "error" in each]
            if any("internal error" in each for each in errors):
                faults.append(f"{syncs.said[-1]!a}\n{errors[-1]:.300}")
            assert syncs.source.files(with_git=True) == source
            assert "result" in received or syncs.copy.files() == before, (syncs.said[-1], errors)
            if "result" in received and not number % 2:
                assert syncs.copy.files() | {"a.log": source["a.log"]} == syncs.source.files(), syncs.said[-1:]
            assert {each.name for each in syncs.root.glob("copies/*")} <= {"copy"}
        assert not faults, "\n\n".join(faults)


@pytest.mark.parametrize("wrong", [[], {"version": VERSION}, {"version": VERSION, "id": "0" * 32, "name": "\ud800"}])
def test_a_misshapen_message_is_refused_by_name(tmp_path, wrong):
    near, far = socket.socketpair()
    with near, far:
        WorkerStream(near).send(wrong)
        near.shutdown(socket.SHUT_WR)
        job = Receive(str(tmp_path / "state"), "apply", "t", True, str(tmp_path / "copy"))
        assert __main__.work(job, WorkerStream(far))["error"]["data"]["reason"] == "sync.refused"
