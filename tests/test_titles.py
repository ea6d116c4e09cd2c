"""A chat's title is never a text that acpmux put before the prompt."""

import json

from acpmux.chats.prompts import prefaces


def test_a_title_that_an_agent_took_from_any_preface_gives_way_to_the_prompt(mux):
    mux.client.new(name="a", cwd=mux.folder)

    def title_after_offering(text):
        update = json.dumps({"sessionUpdate": "session_info_update", "title": text[:40]})
        mux.client.send("a", f"Fix the cart @@update {update}@@")
        return mux.client.info("a")["title"]

    texts = [text for name, text in vars(prefaces).items() if name.isupper() and not name.startswith("_")]
    assert prefaces.RELOCATED in texts
    for text in texts:
        assert title_after_offering(text).startswith("Fix the cart"), text
    assert title_after_offering("[Bug] Empty cart") == "[Bug] Empty cart"
