"""The layers that conda, mise and npm put on a project's shell stay out of the daemon and of other projects' chats."""

import base64
import json
import zlib

import msgspec

from tests.test_environments import env_of


def packed(value):
    """As mise 2026.4 writes its state into a variable."""
    return base64.b64encode(zlib.compress(msgspec.msgpack.encode(value))).decode().rstrip("=")


def test_only_the_projects_own_chat_gets_them(mux):
    project, conda, other = mux.folder, mux.root / "envs/shop", mux.root / "other"
    other.mkdir()
    (conda / "conda-meta").mkdir(parents=True)
    (conda / "conda-meta/state").write_text(json.dumps({"env_vars": {"FROM_CONDA": "shop"}}))
    layered = [f"{project}/node_modules/.bin", f"{project}/scripts", f"{conda}/bin"]
    own = [f"{mux.root}/mise/installs/node/bin", f"{mux.root}/agents/node_modules/.bin"]
    diff = {"old": {"LEVEL": "mine"}, "new": {"LEVEL": "shop", "FROM_MISE": "shop"}, "path": [layered[1], own[0]]}
    shell = {
        "PWD": str(project),
        "PATH": ":".join([*layered, *own, mux.env["PATH"]]),
        "CONDA_PREFIX": str(conda),
        "CONDA_DEFAULT_ENV": "shop",
        "FROM_CONDA": "shop",
        "__MISE_DIFF": packed(diff),
        "__MISE_SESSION": packed({"dir": str(project), "loaded_configs": [f"{project}/mise.toml"]}),
        **diff["new"],
    }
    mux.run("daemon", "start", env=shell)
    mux.run("new", "-n", "inside", env=shell)
    mux.run("new", "-n", "elsewhere", "--cwd", other, env=shell)
    mux.new_without_shell("editor", other)

    def seen(chat):
        env = env_of(mux, chat)
        folders = [folder for folder in env["PATH"].split(":") if folder in layered + own]
        return folders, [env.get(name) for name in ("CONDA_DEFAULT_ENV", "FROM_CONDA", "FROM_MISE", "LEVEL")]

    assert seen("inside") == (layered + own, ["shop"] * 4)
    assert seen("elsewhere") == seen("editor") == (own, [None, None, None, "mine"])
