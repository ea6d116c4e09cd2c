"""The terminal UI is a shell's too."""

import os

from tests.tui.person import in_loop, person


@in_loop
async def test_the_palette_gives_a_chat_the_variables_of_the_terminal_ui(mux):
    mux.new()
    os.environ["STAGE"] = "2"
    async with person(mux, "a") as me:
        await me.runs("Give it this shell's variables")
        await me.sees("a has this shell's variables.")
    assert mux.report("a")["env"]["STAGE"] == "2"
