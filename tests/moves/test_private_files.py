"""What a person sees of private files, between real daemons."""

import stat
from pathlib import Path


def test_a_move_names_secrets_and_hooks_and_an_include_comes_home(mux, far, project):
    (project / "server.pem").write_text("key")
    (project / ".git/hooks").mkdir(exist_ok=True)
    (project / ".git/hooks/pre-commit").write_text("exit")
    (project / ".env").chmod(0o600)
    receipt = mux.run("move", mux.new(), "--include", ".env")
    said = receipt.stdout + receipt.stderr
    assert "server.pem" in said and ".git/hooks/pre-commit" in said
    there = Path(mux.json("sync", "push")["path"], ".env")
    assert stat.S_IMODE(there.stat().st_mode) == 0o600
    there.write_text("edited")
    mux.run("bring-back", "a")
    assert (project / ".env").read_text() == "edited"
