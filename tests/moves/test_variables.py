"""A shell's variables stay on its machine."""

SECRET = "a-value-of-one-shell"


def test_variables_never_travel_and_a_chat_that_comes_home_has_its_own_again(mux, far, project):
    shell = {"OWN": SECRET}
    mux.run("new", "-n", "a", env=shell)
    mux.say("a", "hello")
    mux.run("new", "-n", "there", "--machine", "far", "--cwd", far.folder, env=shell)
    mux.run("move", "a", "--machine", "far", env=shell)
    assert (
        "`acpmux shell a`, and in that shell `acpmux env a`" in mux.error("env", "a", code=None, env=shell)["message"]
    )
    assert not any(SECRET.encode() in file.read_bytes() for file in far.root.rglob("*") if file.is_file())
    assert ["OWN" in mux.report(chat)["env"] for chat in ("a", "there")] == [False, False]
    mux.run("bring-back", "a")
    assert mux.report("a")["env"]["OWN"] == SECRET
    mux.run("move", "a", "--machine", "far")
    mux.run("rm", "a")
    assert list((mux.home / "variables").iterdir()) == []
