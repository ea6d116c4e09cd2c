"""The keeper: a small process that owns one agent's pipes and process tree, and outlives any daemon.

It is run as a script, `python -I -S keeper.py FOLDER LOCK`, with a listening socket as its stdin. It imports as
little as it can, since there is one for each live chat.

Protocol 1. A newer daemon must be able to reattach to a keeper that speaks it.

    daemon to keeper    start HEX             run the command, whose words are joined by NUL
                        close                 close the agent's stdin
                        NUMBER FRAME          write FRAME to the agent, unless NUMBER was seen; 0 is always written
    keeper to daemon    TAKEN PID EXIT HELD   there is news: the last NUMBER seen, the agent, its status or "-",
                                              and how many bytes of output wait for disk space

    FOLDER/keeper       the protocol and the keeper's pid, written by the daemon
    FOLDER/out.N        the agent's stdout, in segments of SEGMENT bytes
    FOLDER/err, err.1   the end of its stderr
    FOLDER/exit         its exit status, written once its output is spooled
"""

import _signal  # type: ignore[import-not-found]  # `signal` and `socket` import enum, at 0.7 MiB a chat
import _socket
import os
import select
import sys

PROTOCOL = 1
SEGMENT = 4 << 20
_STDERR_BYTES = 128 << 10
_READ = 1 << 18
_PR_SET_CHILD_SUBREAPER = 36


def peer_pid(connection: _socket.socket) -> int:
    """The process at the other end of a Unix socket, or 0 for one that is not this user's."""
    if sys.platform == "darwin":
        uid = memoryview(connection.getsockopt(0, 1, 76)).cast("I")[1]  # LOCAL_PEERCRED
        pid = connection.getsockopt(0, 2)  # LOCAL_PEERPID
    else:
        pid, uid, _ = memoryview(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return pid if uid == os.getuid() else 0


class Spool:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._size = 0
        self._file = -1
        self.unwritten = b""
        """Output that a full disk refused. The agent is not read until this is written."""

    def append(self, data: bytes) -> None:
        self.unwritten += data
        try:
            while self.unwritten:
                segment, used = divmod(self._size, SEGMENT)
                if self._file < 0:
                    self._file = os.open(f"{self._folder}/out.{segment}", os.O_WRONLY | os.O_CREAT, 0o600)
                written = os.write(self._file, self.unwritten[: SEGMENT - used])
                self.unwritten = self.unwritten[written:]
                self._size += written
                if used + written == SEGMENT:
                    os.close(self._file)
                    self._file = -1
        except OSError:
            return


class Keeper:
    def __init__(self, folder: str, lock: str) -> None:
        self._folder = folder
        self._lock = lock
        self._listener = _socket.socket(fileno=0)
        self._daemon: _socket.socket | None = None
        self._received = bytearray()
        self._unsent = b""
        self._news = False
        self._spool = Spool(folder)
        self._agent = 0
        self._stdin = self._stdout = self._stderr = -1
        self._input = bytearray()
        self._closing = False
        self._taken = 0
        self._status: int | None = None
        self._reported = False
        self._tree_empty = False
        self._signals, wake = os.pipe()
        os.set_blocking(wake, False)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)

    def run(self) -> None:
        self._accept()
        # A daemon that died before it said "start" leaves nothing to keep.
        while (self._daemon or self._agent) and not (self._tree_empty and self._reported):
            self._step()

    def _step(self) -> None:
        daemon = self._daemon.fileno() if self._daemon else -1
        stalled = bool(self._spool.unwritten)
        readers = {
            self._signals: self._reap,
            -1 if stalled else self._stdout: self._read_stdout,
            self._stderr: self._read_stderr,
            daemon: self._read_daemon,
            self._listener.fileno(): self._accept,
        }
        readers.pop(-1, None)
        writers = [fd for fd, data in ((self._stdin, self._input), (daemon, self._unsent)) if data and fd >= 0]
        readable, _, _ = select.select(readers, writers, [], 0.5 if stalled else None)
        for fd, read in readers.items():
            if fd in readable:
                read()
        if stalled:
            self._spool.append(b"")
            self._news = True
        self._write_stdin()
        if self._status is not None and not self._reported:
            self._report_exit()
        self._tell_daemon()

    def _accept(self) -> None:
        connection = _socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
        try:
            with open(self._lock, "rb") as lock:
                # Only the daemon, or an agent could answer its own permission request here.
                trusted = peer_pid(connection) == int(lock.read()) != 0
        except (OSError, ValueError):
            trusted = False
        if not trusted:
            connection.close()
            return
        self._hang_up()
        connection.setblocking(False)
        self._daemon = connection
        self._news = True

    def _hang_up(self) -> None:
        if self._daemon:
            self._daemon.close()
        self._daemon, self._received, self._unsent = None, bytearray(), b""

    def _read_daemon(self) -> None:
        assert self._daemon
        try:
            data = self._daemon.recv(_READ)
        except OSError:
            data = b""
        if not data:
            self._hang_up()
            return
        self._received += data
        if b"\n" in data:
            *lines, self._received = self._received.split(b"\n")
            for line in lines:
                self._obey(line)

    def _obey(self, line: bytearray) -> None:
        word, _, rest = line.partition(b" ")
        if word == b"start":
            self._start(bytes.fromhex(rest.decode()).split(b"\0"))
        elif word == b"close":
            self._closing = True
        elif (number := int(word)) == 0 or number > self._taken:
            self._taken = number or self._taken
            if self._stdin >= 0:
                self._input += rest + b"\n"

    def _start(self, command: list[bytes]) -> None:
        (stdin, self._stdin), (self._stdout, stdout), (self._stderr, stderr) = os.pipe(), os.pipe(), os.pipe()
        self._agent = os.fork()
        if not self._agent:
            try:
                os.setsid()
                for target, fd in enumerate((stdin, stdout, stderr)):
                    os.dup2(fd, target)
                for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
                    _signal.signal(ignored, _signal.SIG_DFL)
                os.execv(command[0], command)
            except OSError as error:
                os.write(2, command[0] + f": {error.strerror}\n".encode())
            finally:
                os._exit(127)
        for fd in (stdin, stdout, stderr):
            os.close(fd)
        for fd in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(fd, False)
        os.chdir("/")
        self._news = True

    def _write_stdin(self) -> None:
        try:
            if self._input:
                del self._input[: os.write(self._stdin, self._input)]
        except BlockingIOError:
            return
        except OSError:
            self._input.clear()
            self._closing = True
        if self._closing and not self._input and self._stdin >= 0:
            os.close(self._stdin)
            self._stdin = -1

    def _read_stdout(self) -> None:
        if data := os.read(self._stdout, _READ):
            self._spool.append(data)
            self._news = True
        else:
            os.close(self._stdout)
            self._stdout = -1
            self._closing = True  # it can say no more, and the end of its input tells it to exit

    def _read_stderr(self) -> None:
        if not (data := os.read(self._stderr, _READ)):
            os.close(self._stderr)
            self._stderr = -1
        elif self._keep("err", data) > _STDERR_BYTES:
            try:
                os.replace(f"{self._folder}/err", f"{self._folder}/err.1")
            except OSError:
                return

    def _keep(self, name: str, data: bytes) -> int:
        """Append to a file if there is room, and return its size. The agent never waits for these."""
        try:
            with open(f"{self._folder}/{name}", "ab", buffering=0) as file:
                file.write(data)
                return file.tell()
        except OSError:
            return 0

    def _reap(self) -> None:
        os.read(self._signals, _READ)
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == self._agent:
                    self._status = os.waitstatus_to_exitcode(child[1])
        except ChildProcessError:
            self._tree_empty = True

    def _report_exit(self) -> None:
        if self._spool.unwritten:
            return
        # One read takes all that the agent left in a pipe. Waiting for its end would wait for its orphans.
        for fd, read in ((self._stdout, self._read_stdout), (self._stderr, self._read_stderr)):
            if fd >= 0 and select.select([fd], [], [], 0)[0]:
                read()
        if not self._spool.unwritten:
            self._keep("exit", b"%d" % (self._status or 0))
            self._reported = self._news = True

    def _tell_daemon(self) -> None:
        while self._daemon and (self._unsent or self._news):
            if not self._unsent:
                status = self._status if self._reported else "-"
                self._unsent = f"{self._taken} {self._agent} {status} {len(self._spool.unwritten)}\n".encode()
                self._news = False
            try:
                self._unsent = self._unsent[self._daemon.send(self._unsent) :]
            except BlockingIOError:
                return
            except OSError:
                self._hang_up()


def main() -> None:
    if sys.platform == "linux" and sys.argv[-1] != "reaping":
        import ctypes

        # Orphans then come to us, so the agent's tree stays whole. The flag survives exec, and ctypes' memory
        # does not.
        if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            sys.exit("The keeper cannot become a subreaper.")
        os.execv(sys.executable, [*sys.orig_argv, "reaping"])
    Keeper(sys.argv[1], sys.argv[2]).run()


if __name__ == "__main__":
    main()
