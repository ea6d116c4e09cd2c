"""Rules and reasons, by key."""

from tests.tui.person import in_loop, person


@in_loop
async def test_a_pattern_is_edited_a_reason_given_and_rules_added_and_removed(mux):
    async with person(mux, mux.new()) as me:
        await me.says("@@shell touch one@@@@shell mkdir two@@")
        await me.sees("$ touch one")
        await me.answers(2)
        await me.sees("match this pattern", "touch *")
        await me.presses("backspace")
        await me.says("one")
        await me.sees("$ mkdir two", "by a rule", "allow `touch one`")
        await me.answers(4)
        await me.sees("Why not?")
        await me.says("too early")
        await me.sees("The person says: too early")

        await me.runs("Add a rule")
        await me.picks("Deny")
        await me.sees("A pattern")
        await me.says("rm *")
        await me.picks("Everywhere")
        await me.sees("deny `rm *`")
        await me.runs("List or remove")
        await me.picks("allow touch one")
        await me.picks("List or remove")
        await me.sees("Removed the rule")
    assert [rule["pattern"] for rule in mux.client.rules()] == ["rm *"]
