"""The client's methods for the web app's sign-ins."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from acpmux.client.calls import Calls

if TYPE_CHECKING:
    from acpmux.wire.methods import web as web_methods


class WebCalls(Calls):
    def web_link(self, *, chat: str | None = None, machine: str | None = None) -> web_methods.SignInLink:
        """Serve the web app, and make a link that signs one browser in: for everything, or for `chat`'s family."""
        if chat is not None and machine is not None:  # its name here may not be its name there
            chat = self._repeat("info", sessionId=chat)["sessionId"]
        return cast("web_methods.SignInLink", self._repeat("web_link", chat=chat, machine=machine))

    def sign_ins(self, machine: str | None = None) -> list[web_methods.SignIn]:
        """The browsers that are signed in, oldest first."""
        return cast("list[web_methods.SignIn]", self._repeat("sign_ins", machine=machine)["signIns"])

    def revoke_sign_in(self, sign_in_id: str, machine: str | None = None) -> list[web_methods.SignIn]:
        """Sign that browser out at once, or with "all" every one."""
        return cast("list[web_methods.SignIn]", self._once("sign_in_revoke", id=sign_in_id, machine=machine)["signIns"])
