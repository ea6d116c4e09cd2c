"""Trusting a project's file, and going on after its set-up has failed."""

from playwright.sync_api import expect

from tests.projects.repository import Repository, shell


def test_the_file_is_shown_and_trusted_and_a_failed_set_up_has_a_way_on(mux, machine, visit):
    Repository(mux).file.write_text(f"# <b>\nsetup = {shell(f'echo lacks-$((6 * 7)); test -e {mux.root}/mended')}")
    machine("one")
    mux.run("move", mux.new())
    app = visit().open("a")
    app.press("Show and trust the project file")
    expect(app.dialog).to_contain_text('# <b>\nsetup = ["sh"')
    app.press("Trust this file", app.dialog)
    banners = app.page.locator(".banners")
    expect(banners).to_contain_text("lacks-42")
    assert mux.client.project_file(mux.folder)["state"] == "trusted"
    (mux.root / "mended").touch()
    app.press("Run the set-up again")
    expect(banners).to_be_empty()
