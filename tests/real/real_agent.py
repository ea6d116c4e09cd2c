"""One real agent, found on PATH through its built-in catalog entry, and driven through the `acpmux` command."""

import os
from pathlib import Path

import pytest

from tests.real.directives import BEFORE
from tests.real.install import ALL_AGENTS, NODE_BIN, bin_of
from tests.real.setups import SETUPS

CHAT = "a"
ASKING_MODES = {"claude": "default", "codex": "read-only", "gemini": "default", "opencode": "build"}


def only(*names):
    """Limits a test that takes the `agent` fixture to these agents."""
    return pytest.mark.parametrize("agent", names, indirect=True)


def thorough(*names):
    """For `only`: these agents run in `make test-agents-all`, and not in CI."""
    return [pytest.param(name, marks=pytest.mark.thorough) for name in names]


two_in_ci = only("claude", "codex", *thorough("gemini", "opencode"))
"""The other two take several times as long to start, so `make test-agents-all` has their turn."""
all_nine = only("claude", "codex", *thorough(*ALL_AGENTS[2:]))
"""CI runs the first two, and `make test-agents-all` the rest."""


class RealAgent:
    def __init__(self, name, mux, model):
        self.name = name
        self.entry = name.removesuffix("2").removesuffix("-earlier")
        """Its name in the catalog, where OpenCode 1 and 2 are one."""
        self.mux = mux
        self.model = model
        self.home = Path(mux.env["HOME"])
        self.folder = mux.folder
        (self.home / "tmp").mkdir()
        self.set_env(PATH=f"{bin_of(name)}:{NODE_BIN}:{mux.env['PATH']}", TMPDIR=f"{self.home}/tmp", NO_BROWSER="1")
        self.set_env(SHELL="/bin/bash")  # OpenCode runs its commands with it
        self.configure("")

    def set_env(self, **env):
        # A command or the client may start the daemon. The `mux` fixture restores os.environ.
        self.mux.env |= env
        os.environ.update(env)

    def configure(self, text):
        (self.mux.home / "config.toml").write_text(text)

    def allow_unasked_edits(self):
        """Kimi Code cannot be made to ask, so no chat of it starts, or is adopted, under the usual default."""
        self.configure('[agents.kimi]\ndefault_policy = "approve-all"')

    def log_in(self):
        self.set_env(**SETUPS[self.name](self.home, self.model.url))

    def start(self, *options, model=None):
        self.log_in()
        return self.mux.json("new", "-n", CHAT, "-m", f"{self.entry}/{model}" if model else self.entry, *options)

    def command(self, verb, *args, **options):
        return self.mux.json(verb, CHAT, *args, **options)

    def say(self, prompt, *options):
        return self.command("send", prompt, *options)["reply"]

    def submit(self, prompt):
        self.command("send", prompt, "--no-wait")

    def hold(self):
        """Begin a turn, and return when the first of its reply is stored. The rest waits for the model's gate."""
        self.submit("@@hold on@@")
        self.mux.until(CHAT, "agent_message_chunk", BEFORE.split()[-1])

    def request_for(self, prompt):
        """Begin a turn, and return the request at which it stops."""
        self.submit(prompt)
        self.mux.run("wait", CHAT, code=5)
        [request] = self.command("pending")["requests"]
        return request

    def turns(self):
        """Every turn, once all have ended."""
        self.mux.run("wait", CHAT)
        return self.command("history")["turns"]

    def write(self, name):
        return f"@@write {self.folder / name} hello@@"
