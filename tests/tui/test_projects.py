"""Trusting a project's file, and going on after its set-up has failed."""

from tests.projects.repository import Repository, shell
from tests.tui.person import in_loop, person


@in_loop
async def test_the_file_is_shown_and_trusted_and_a_failed_set_up_has_a_way_on(mux, far):
    Repository(mux).file.write_text(f"setup = {shell('echo lacks-$((6 * 7)); false')}")
    async with person(mux, mux.new("job")) as me:
        await me.sees("is not trusted")
        await me.clicks("[Show it]")
        await me.sees('setup = ["sh"')
        await me.presses("escape")
        await me.picks("Trust it")
        await me.sees_no("is not trusted")
        await me.runs("Move to Cloud")
        await me.sees("✗ job is now on far, but its set-up failed", "lacks-42", "[Run it again]")
        await me.clicks("[Go on without]")
        await me.sees_no("[Run it again]")
        await me.says("hello")
        await me.sees("You said: hello")
