"""Each real agent goes to one ssh host, on to another, and back, and remembers."""

import pytest

from tests.moves.working_copy import make_dirty
from tests.real.real_agent import CHAT, only, thorough
from tests.real.ssh_agent import add_host
from tests.ssh_host import HOME, Hosts


# In CI, the contract moves the other two.
@only("gemini", "opencode", *thorough("claude", "codex"))
@pytest.mark.timeout(280)
def test_it_remembers_the_first_turn_after_each_move_and_works_only_where_it_is(agent):
    mux = agent.mux
    make_dirty(agent.folder)
    agent.log_in()
    with Hosts(mux) as hosts:
        first, second = (add_host(agent, hosts, name)[0] for name in ("first", "second"))
        agent.start("--policy", "approve-all")
        reply = agent.say("@@say plum@@")
        agent.hold()
        moves = [
            (["move", "--machine", "first", "--interrupt"], first.home),
            (["move", "--machine", "second"], second.home),
            (["bring-back"], None),
        ]
        for number, ((verb, *options), home) in enumerate(moves):
            receipt = agent.command(verb, *options)
            agent.model.gate.set()
            mux.run("wait", CHAT)
            agent.say(f"@@shell touch made-{number}@@")
            folder = home / receipt["cwd"].removeprefix(f"{HOME}/") if home else agent.folder
            assert receipt["memory"] == agent.command("info")["memory"] == "native"
            assert [agent.model.requests[-1].count(words) for words in ("@@say plum@@", reply)] == [1, 1]
            assert sorted(file.name for file in folder.glob("made-*")) == [f"made-{n}" for n in range(number + 1)]
            assert bool(list(agent.folder.glob("made-*"))) == (home is None)
