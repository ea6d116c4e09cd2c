"""Turning an agent's launch into one inside a sandbox, or saying why that cannot be done here."""

from __future__ import annotations

import asyncio
import os
import pwd
import shlex
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from acpmux.agents import direct
from acpmux.agents.carriers.carrier import to_the_end
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.agents.opening import DOWNLOAD_SECONDS
from acpmux.agents.sandbox import entry, repository, variables
from acpmux.agents.sandbox.git import strays
from acpmux.agents.sandbox.git.repositories import Repositories, disarm_new, inner_repositories
from acpmux.agents.sandbox.repository import GitFolders
from acpmux.agents.sandbox.view import View
from acpmux.git_runner import GitError
from acpmux.store.config import SandboxConfig
from acpmux.wire.errors import AcpmuxError, advised
from acpmux.wire.home import Home

# It dies with its keeper, since the daemon would take a killed keeper's orphans for the person. There is no
# --new-session: a keeper gives it one with no terminal, and by that session its helpers are told from its jobs.
_ISOLATION = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent"]
_DEVICES = ["--dev", "/dev", "--proc", "/proc"]
_ROOT_INSIDE = 1000
"""Without its capabilities, uid 0 cannot make the namespace that an agent's own sandbox needs."""
_TRIAL_SECONDS = 60
_GIT_SECONDS = 600


def _unavailable(why: str, advice: str | None = None) -> AcpmuxError:
    return advised("sandbox.unavailable", why, advice)


def _program(env: dict[str, str]) -> str:
    if sys.platform != "linux":
        raise _unavailable("A sandbox needs Linux.", "Start the chat on a Linux machine, with --machine.")
    path = os.pathsep.join(filter(os.path.isabs, env["PATH"].split(os.pathsep)))
    if not (found := shutil.which("bwrap", path=path)):
        raise _unavailable("A sandbox needs bubblewrap.", "Install it, for example with `sudo apt install bubblewrap`.")
    return found


def _try(command: list[str], env: dict[str, str]) -> None:
    try:
        done = subprocess.run(
            command, env=env, input=b"", capture_output=True, start_new_session=True, timeout=_TRIAL_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _unavailable(f"{command[0]} does not run: {getattr(error, 'strerror', 'it hangs')}.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-500:].rstrip(".") or f"exit status {done.returncode}"
        advice = (
            "Allow bubblewrap to make user namespaces: on Ubuntu with its AppArmor profile, and in a container with"
            " the container's security options."
            if any(word in said for word in ("namespace", "uid map", "not permitted"))
            else ""
        )
        raise _unavailable(f"The sandbox cannot be set up: {said}.", advice)


async def check(env: dict[str, str]) -> str:
    """Raises unless bubblewrap works on this machine. Gives its path."""
    command = [program := _program(env), *_ISOLATION, "--ro-bind", "/", "/", *_DEVICES, "/bin/sh", "-c", ":"]
    await asyncio.to_thread(_try, command, env)
    return program


def _kernel_settings() -> list[Path]:
    """What root may write in /proc with no capability at all. bubblewrap leaves /proc/sys open."""
    if os.stat("/proc/sys").st_uid != os.getuid():
        return []
    entries = (each for each in Path("/proc").iterdir() if not each.name.isdigit() and not each.is_symlink())
    return [each for each in entries if each.is_dir() or each.stat().st_mode & stat.S_IWUSR]


def _check_nesting(spec: Spec, launch: Launch) -> None:
    """Once a part of /proc is covered, no sandbox inside may mount its own, and every command would fail."""
    if _kernel_settings() and spec.scrubs and spec.scrub_variable in launch.env:
        raise _unavailable(
            f"As root, {spec.name} cannot hide its key from its commands inside a sandbox. Use an ordinary account, or "
            f'turn that off in config.toml there: env = {{ {spec.scrub_variable} = "0" }} under [agents.{spec.name}].'
        )


def _doorway(home: Home) -> Path:
    """The folder that a sandbox sees in place of the one with every socket."""
    return Path(home.sockets, "sandbox")


def share_socket(home: Home) -> None:
    """Give sandboxes this daemon's socket. A mount of the socket itself would keep that of a daemon long gone."""
    link = _doorway(home) / os.path.basename(home.socket)
    with suppress(FileNotFoundError):  # there has been no sandbox, or this daemon is leaving
        if not (link.exists() and link.samefile(home.socket)):
            link.unlink(missing_ok=True)
            os.link(home.socket, link)


async def _downloaded(spec: Spec, launch: Launch) -> Launch:
    """npx runs outside. Inside it would fetch the agent at every start, or write a cache that others run from."""
    npx, _, package = launch.program
    command = [npx, "--yes", "--package", package, "--call", f"command -v {shlex.quote(spec.command[0])}"]
    with tempfile.TemporaryFile() as output:
        async with direct.running(spec.name, command, launch.env, launch.env.get("HOME"), output=output) as run:
            with suppress(TimeoutError):
                await asyncio.wait_for(run.process.wait(), DOWNLOAD_SECONDS)
            output.seek(0)
            if not os.path.isfile(program := os.fsdecode(output.read()).strip().rpartition("\n")[2]):
                raise run.fault("agent.not_installed", f"could not be fetched. Try `npm install -g {package}`.")
    return replace(launch, program=[program])


def _git_jail(home: Home, env: dict[str, str]) -> list[str]:
    """The start of a command that runs git with no network and none of the person's files, for a limited time."""
    view = View(home, env)
    view.add_system()
    view.add_git()
    view.hide_secrets()
    isolation = [*_ISOLATION, "--unshare-net", "--new-session", "--dev", "/dev", "--clearenv"]
    isolation += ["--setenv", "PATH", env["PATH"], "--setenv", "LC_ALL", "C"]
    return ["timeout", str(_GIT_SECONDS), _program(env), *isolation, *view.mounts.flags()]


def repositories(home: Home, folder: Path, env: dict[str, str]) -> Repositories:
    """The repositories of the sandboxes that write `folder`. bubblewrap and git are looked for on the PATH in `env`."""
    return Repositories(home.state, folder, partial(_git_jail, home, env))


@dataclass(frozen=True)
class Sandbox:
    home: Home
    config: SandboxConfig
    chat_id: str | None = None
    """The chat whose agent is to commit in it, and must later `leave` its `repositories`. Otherwise git only reads."""
    notes: list[str] = field(default_factory=list)
    """What the person should be told about the repositories."""

    async def around(self, spec: Spec, launch: Launch, cwd: str, folder: str, *, reads: str | None = None) -> Launch:
        """The launch, able to write `folder`, which is a real path that holds `cwd`. It has been tried."""
        program = _program(launch.env)
        if os.path.realpath(folder) != folder or not Path(os.path.realpath(cwd)).is_relative_to(folder):
            message = f"{cwd} now leads out of the chat's sandbox, by a link."
            message += f" Put the folder back in {folder}, or give its real path to `acpmux set CHAT cwd=DIR`."
            raise AcpmuxError("sandbox.folder_refused", message)
        _check_nesting(spec, launch)
        if launch.downloads:
            launch = await _downloaded(spec, launch)
        try:
            _doorway(self.home).mkdir(mode=0o700, exist_ok=True)
            share_socket(self.home)
            flags = await asyncio.to_thread(self._flags, spec, launch, Path(cwd), Path(folder), reads)
        except OSError as error:
            raise _unavailable(f"The sandbox cannot be set up: {error.strerror}: {error.filename}") from None
        except GitError as error:
            raise _unavailable(f"The sandbox cannot be set up, since git cannot read {folder}: {error}.") from None
        env = variables.inside(launch.env, [*self.config.env, *spec.env])
        await asyncio.to_thread(_try, [program, *flags], env)
        return replace(launch, env=env, wrapper=[program, *flags])

    @asynccontextmanager
    async def briefly(self, spec: Spec, launch: Launch, cwd: str, folder: str, *, reads: str) -> AsyncIterator[Launch]:
        """Like `around`, for an agent that ends within the block. The repositories that it made are then disarmed."""
        confined = await self.around(spec, launch, cwd, folder, reads=reads)
        known = await asyncio.to_thread(strays.find, Path(folder))
        try:
            yield confined
        finally:
            await to_the_end(partial(disarm_new, Path(folder), known, self.notes))

    def _flags(self, spec: Spec, launch: Launch, cwd: Path, folder: Path, reads: str | None) -> list[str]:
        view, uid, gid = View(self.home, launch.env), os.getuid() or _ROOT_INSIDE, os.getgid() or _ROOT_INSIDE
        view.add_system()
        git = view.add_folder(folder, cwd, self.config)
        view.add_store(spec, self.config)
        view.add_programs(launch.command, self.config.read)
        view.add_settings(spec)
        view.protect_other_projects(spec, launch, cwd)
        view.protect_scripts(folder, cwd)
        view.hide_secrets()
        self._add_repositories(view, git, folder, launch.env)
        for path in _kernel_settings():
            view.mounts.read(path)
        view.mounts.put(_doorway(self.home), Path(os.path.realpath(self.home.sockets)))
        view.mounts.put(self._accounts(uid, gid), Path(os.path.realpath("/etc/passwd")))
        # The file and not its folder: after an update, the new one names a Python that is not in here.
        for own in filter(None, (os.path.join(self.home.bin, "acpmux"), reads)):
            view.mounts.put(own, Path(own))
        scope = "needed" if "abstract=" in launch.env.get("DBUS_SESSION_BUS_ADDRESS", "") else "wanted"
        return [
            *(*_ISOLATION, "--uid", str(uid), "--gid", str(gid), *_DEVICES, *view.mounts.flags()),
            *("--remount-ro", "/", "--chdir", str(cwd), sys.executable, "-I", "-S", entry.__file__, scope),
            *(*(str(path) for copy in view.copies for path in copy), "--"),
        ]

    def _add_repositories(self, view: View, outer: GitFolders | None, folder: Path, env: dict[str, str]) -> None:
        if not self.chat_id:
            if outer:
                view.protect_repository(outer, folder)
                view.mounts.read(outer.shared)
            known = strays.find(folder)
            view.protect_git_folders(map(Path, known))
            for inner in filter(repository.is_readable, inner_repositories(folder, known)):
                view.protect_repository(inner, folder)
            return
        private, real = repositories(self.home, folder, env).enter(self.chat_id, outer, self.notes)
        view.protect_git_folders(real)
        for git_folder in private:
            view.protect_repository(git_folder.real, folder)
        for git_folder in private:  # last, since a protected path may lie in the .git that this replaces
            git_folder.show(view.mounts)

    def _accounts(self, uid: int, gid: int) -> Path:
        """A passwd with this user first. Node fails without, and neither LDAP nor root's uid is the same inside."""
        lines = Path("/etc/passwd").read_bytes()
        with suppress(KeyError):
            me = pwd.getpwuid(os.getuid())
            lines = os.fsencode(f"{me.pw_name}:x:{uid}:{gid}:{me.pw_gecos}:{me.pw_dir}:{me.pw_shell}\n") + lines
        file = Path(self.home.state, "sandbox-passwd")
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as accounts:  # in place: others have it mounted
            accounts.write(lines)
            accounts.truncate()
        return file
