"""Rules and reasons, in the browser."""

from playwright.sync_api import expect


def test_a_pattern_is_edited_a_reason_given_and_a_rule_removed(mux, visit):
    mux.client.submit(mux.new(), "@@shell touch one@@@@shell mkdir two@@")
    app = visit().open("a")
    app.press("Always allow Always")
    pattern = app.page.get_by_role("dialog").get_by_role("textbox")
    expect(pattern).to_have_value("touch *")
    pattern.fill("touch one")
    app.press("Save", app.page)
    expect(app.log.locator(".request .outcome").first).to_have_text("Allowed by a rule")

    app.press("Say why not…")
    app.page.get_by_role("dialog").get_by_role("textbox").fill("too early")
    app.press("Save", app.page)
    expect(app.log.locator(".reply").last).to_contain_text("The person says: too early")

    app.from_palette("List or remove its rules")
    app.page.get_by_role("option", name="allow touch one").click()
    app.press("List or remove its rules", app.page.get_by_role("dialog"))
    expect(app.page.get_by_text("Removed the rule")).to_be_visible()
    assert mux.client.rules() == []
