"""What one sandboxed agent sees and may write. Everything here blocks."""

from __future__ import annotations

import os
import pwd
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import acpmux
from acpmux.agents import catalog, code_files, memory
from acpmux.agents.catalog import Spec
from acpmux.agents.launch import Launch
from acpmux.agents.sandbox import named_scripts, places, repository
from acpmux.agents.sandbox.mounts import Mounts
from acpmux.agents.sandbox.repository import GitFolders
from acpmux.store.config import Config, SandboxConfig
from acpmux.wire.errors import AcpmuxError
from acpmux.wire.home import Home

_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
_PLACEHOLDERS = {".json": "{}\n", ".md": "", ".toml": ""}


def _real(paths: Iterable[str | Path]) -> list[Path]:
    return [Path(os.path.realpath(path)) for path in paths]


def _sockets_named_in(env: dict[str, str]) -> list[str]:
    buses = re.findall(r"unix:path=([^,;]+)", env.get("DBUS_SESSION_BUS_ADDRESS", ""))
    return list(filter(os.path.isabs, [env.get("SSH_AUTH_SOCK", ""), env.get("TMUX", "").rsplit(",", 2)[0], *buses]))


def _make_placeholder(path: Path, *, is_folder: bool, text: str | None = None) -> None:
    """Only what exists can be mounted, and the agent could otherwise make it."""
    with suppress(FileExistsError):
        if is_folder:
            path.mkdir(mode=0o700)
        elif path.suffix in _PLACEHOLDERS:
            with path.open("x") as file:
                file.write(text or _PLACEHOLDERS[path.suffix])


class View:
    """Its methods are called in their order here, since what is writable decides which links are followed."""

    def __init__(self, home: Home, env: dict[str, str]) -> None:
        self.mounts = Mounts()
        self.copies: list[tuple[Path, Path]] = []
        """Each file to copy inside: where it is shown, and where it belongs."""
        self._env = env
        self._known = places.known()
        self._own = _real([home.state, home.sockets, home.config])
        self._shared = _real(self._paths(self._known.shared))
        secrets = self._paths(self._known.secrets)
        with suppress(KeyError):
            secrets.append(Path(pwd.getpwuid(os.getuid()).pw_dir, ".ssh"))  # ssh ignores HOME
        self._secrets = [*self._own, *_real(secrets)]
        self._folders: list[Path] = []
        self._commands: list[str] = []
        """The commands in the settings that have been protected so far."""

    def _paths(self, texts: Iterable[str]) -> list[Path]:
        return places.paths(texts, self._env)

    def _too_much(self, real: Path) -> Path | None:
        return next((each for each in self._shared if each.is_relative_to(real)), None)

    def _forbidden(self, real: Path) -> Path | None:
        clashing = (each for each in self._secrets if each.is_relative_to(real) or real.is_relative_to(each))
        return self._too_much(real) or next(clashing, None)

    def _write(self, path: Path, way_out: str, *, make: bool = False) -> Path | None:
        if not (real := self.mounts.follow(path)):
            return None
        if opened := self._forbidden(real):
            what = "" if opened == real else f", since that would open {opened}"
            raise AcpmuxError("sandbox.folder_refused", f"A sandbox may not write {real}{what}. {way_out}")
        if make and not real.exists():
            real.mkdir(mode=0o700, parents=True)
        self.mounts.write(real)
        return real

    def _read(self, path: Path) -> None:
        real = self.mounts.follow(path)
        if real and not self._too_much(real) and not any(map(real.is_relative_to, self._folders)):
            self.mounts.read(real)

    def _protect(self, paths: Iterable[Path]) -> None:
        for real in _real(paths):
            self.mounts.protect(real)

    def add_system(self) -> None:
        for path in self._paths(self._known.system):
            if real := self.mounts.follow(path):
                self.mounts.read(real)
        for path in self._paths(["/tmp", "/var/tmp", "~"]):
            if (real := self.mounts.follow(path)) and real != Path("/"):
                self.mounts.empty(real)

    def add_folder(self, folder: Path, cwd: Path, config: SandboxConfig) -> GitFolders | None:
        """`folder` is a real path, and holds `cwd`. Gives the repository around it."""
        self.mounts.follow(cwd)
        git = repository.around(folder)
        if git and (self._too_much(git.top) or self._forbidden(git.shared)):  # such as one for the home's dot files
            git = None
        if git:
            self.mounts.read(git.top)
        self._write(folder, "Start the chat in a project's own folder.")
        self._folders.append(folder)
        for path in self._paths(config.write):
            self._folders += filter(None, [self._write(path, "Mend sandbox.write in config.toml.", make=True)])
        settings = [*code_files.existing(folder), *code_files.existing(cwd)]
        self._protect(settings)
        self._commands += [command for path in settings for command in named_scripts.commands_in(path)]
        return git

    def add_store(self, spec: Spec, config: SandboxConfig) -> None:
        own, given = spec.sandbox, config.stores.get(spec.name)
        key = f'stores.{spec.name} = ["~/.{spec.name}"] under [sandbox] in config.toml'
        if given is None and not own and not spec.memory:
            message = f"A sandbox would lose {spec.name}'s memory and login, unless it knows their folder: write {key}."
            raise AcpmuxError("sandbox.store_unknown", message)
        if given is None:
            given = [re.split(r"/[^/]*[{*]", glob)[0] for glob in spec.memory if re.match(r"~?/.*[{*]", glob)]
        for path in self._paths([*([own.store] if own else []), *given]):
            self._write(path, f"Give the agent a folder of its own, and name it as {key}.", make=True)

    def add_programs(self, command: list[str], reads: Iterable[str]) -> None:
        for path in self._paths(reads):
            if opened := self._too_much(_real([path])[0]):
                message = f"sandbox.read in config.toml would open all of {opened}. Name the folders in it that count."
                raise AcpmuxError("config.invalid", message)
            self._read(path)
        for path in self._paths([*self._known.tools, *sys.path, *acpmux.__path__]):
            self._read(path)
        on_path = [Path(each) for each in self._env["PATH"].split(os.pathsep) if os.path.isabs(each)]
        for folder in (*on_path, Path(sys.prefix, "bin"), Path(sys.base_prefix, "bin")):
            if not any(map(folder.is_relative_to, self._own)):
                self._read_with_libraries(folder)
        for file in map(Path, [sys.executable, *command]):
            if file.is_absolute() and os.path.isfile(file) and (real := self.mounts.follow(file)):
                self._read_with_libraries(real.parent if real.parent.name == "bin" else real)

    def add_git(self) -> None:
        """Show only the git on PATH, for a sandbox that runs nothing else."""
        program = shutil.which("git", path=self._env["PATH"])
        real = program and self.mounts.follow(Path(program))
        if real:
            self._read_with_libraries(real.parent if real.parent.name == "bin" else real)

    def _read_with_libraries(self, path: Path) -> None:
        if "node_modules" in path.parts:
            self._read(Path(*path.parts[: path.parts.index("node_modules") + 1]))
        for each in (path, *(path.with_name(name) for name in _BESIDE_BIN if path.name == "bin")):
            self._read(each)

    def add_settings(self, spec: Spec) -> None:
        if not (own := spec.sandbox):
            return
        for path in self._paths(own.reads):
            for each in path.parent.glob("*") if path.name == "*" else [path]:
                self._read(each)
        for store in _real(self._paths([own.store])):
            for name in own.settings:
                _make_placeholder(store / name, is_folder=name.endswith("/"), text=own.placeholders.get(name))
                self._protect_setting(store / name)
                self._commands += named_scripts.commands_in(store / name)
            for name in own.private:
                _make_placeholder(store / name, is_folder=True)
                if not (store / name).is_symlink():
                    self.mounts.empty(store / name)
        for path in self._paths([*own.copies, *(text.removesuffix("/*") for text in own.reads)]):
            self._commands += named_scripts.commands_in(path)
        for path in self._paths(own.copies):
            if self.mounts.is_agents(_real([path.parent])[0]):  # a copy would overwrite it
                _make_placeholder(path, is_folder=False)
                self._protect_setting(path)
            elif path.is_file() and (real := self.mounts.follow(path.parent)):
                self.mounts.put(path, shown := Path("/run/acpmux", path.name))
                self.copies.append((shown, real / path.name))

    def _protect_setting(self, path: Path) -> None:
        [real] = _real([path])
        if real.exists() and not self.mounts.shows(real):
            way_out = "If you made that link, add its target to `read` under [sandbox] in config.toml."
            raise AcpmuxError("sandbox.setting_hidden", f"{path} links to {real}, which a sandbox hides. {way_out}")
        self.mounts.protect(real)

    def protect_other_projects(self, spec: Spec, launch: Launch, cwd: Path) -> None:
        """Where the agent files its memory by project, let it write only that of `cwd`."""
        found = memory.project_folder(spec, launch, str(cwd))
        projects = found and self.mounts.follow(found.parent)
        if not found or not projects or not self.mounts.is_agents(projects):
            return
        own = projects / found.name
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.mounts.protect(projects)
        if not own.is_symlink():
            self.mounts.write(own)

    def protect_scripts(self, *folders: Path) -> None:
        """Protect the scripts that any agent's settings name, in these folders or anywhere else that is writable."""
        for spec in catalog.specs(Config()).values():
            for name in spec.settings_files:
                self._commands += named_scripts.commands_in(Path(spec.own_folder(self._env), name))
        for folder in set(folders):
            self._protect(named_scripts.named_by(self._commands, folder, self._env))

    def protect_git_folders(self, paths: Iterable[Path]) -> None:
        """Protect real git folders, and the .git files that lead to them. A link cannot be protected."""
        for path in paths:
            if not path.is_symlink():
                self.mounts.protect(path)

    def protect_repository(self, git: GitFolders, folder: Path) -> None:
        """Protect the real git folder, and all in the work tree that decides what git runs."""
        git.make_missing(folder)
        self._protect([git.shared, *git.steering()])
        self._protect(named_scripts.named_by(git.commands(), git.top, self._env))
        # The person's `git status` would look into a repository that the agent made in an empty submodule.
        self._protect(path for path in git.submodule_folders() if not os.path.lexists(path / ".git"))

    def hide_secrets(self) -> None:
        # The daemon's too, since the chat's shell may name another ssh agent or tmux, or none.
        sockets = [*_sockets_named_in(self._env), *_sockets_named_in(dict(os.environ))]
        for real in (*self._secrets, *_real(sockets)):
            self.mounts.hide(real)
