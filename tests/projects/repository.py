"""A repository with a project file, in the daemon's folder."""

import json
import subprocess

GIT = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com"]


def shell(script):
    """A command of the project file or the config, which runs a shell script."""
    return json.dumps(["sh", "-c", script])


class Repository:
    def __init__(self, mux):
        self._mux = mux
        self.file = mux.folder / ".acpmux.toml"
        subprocess.run([*GIT, "init", "-q", "-b", "main"], cwd=mux.folder, check=True)
        self.commit()

    def commit(self):
        subprocess.run([*GIT, "add", "-A"], cwd=self._mux.folder, check=True)
        subprocess.run([*GIT, "commit", "-qm", "Work", "--allow-empty"], cwd=self._mux.folder, check=True)

    def trust(self, text):
        self.file.write_text(text)
        self._mux.client.trust(text, self._mux.folder)
