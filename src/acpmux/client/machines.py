"""The client's methods for machines, moves and syncs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, cast

from acpmux.client.calls import Calls, Path, Progress, absolute
from acpmux.wire.framing import Json

if TYPE_CHECKING:
    from acpmux.wire import results
    from acpmux.wire.methods import moves as move_methods


class MachineCalls(Calls):
    def machines(self) -> list[results.Machine]:
        """The machines that this one dials, in the order in which they were added."""
        return cast("list[results.Machine]", self._repeat("machines")["machines"])

    def add_machine(
        self,
        name: str,
        destination: str | None = None,
        *,
        command: Sequence[str] = (),
        install: bool = False,
        on_progress: Progress = None,
    ) -> results.Added:
        """Add a machine by its ssh destination, which defaults to its name, or by a command that reaches it."""
        params = {"name": name, "destination": destination, "command": command, "install": install}
        return cast("results.Added", self.call("_acpmux/machine_add", params, on_progress=on_progress))

    def update_machine(self, name: str, *, on_progress: Progress = None) -> results.Machine:
        """Put this build on a machine, and restart its daemon. Turns go on."""
        return cast("results.Machine", self.call("_acpmux/machine_update", {"name": name}, on_progress=on_progress))

    def create_machine(self, name: str, provider: str | None = None, *, on_progress: Progress = None) -> results.Added:
        """Have a provider make a machine, and install this build on it."""
        params = {"name": name, "provider": provider}
        return cast("results.Added", self.call("_acpmux/machine_create", params, on_progress=on_progress))

    def remove_machine(self, name: str, *, force: bool = False) -> None:
        """Forget a machine. Unless forced, one that holds chats or unsaved work is refused."""
        self._once("machine_remove", name=name, force=force)

    def destroy_machine(self, name: str, *, force: bool = False, on_progress: Progress = None) -> None:
        """Have its provider delete a machine, with the same refusal."""
        self.call("_acpmux/machine_destroy", {"name": name, "force": force}, on_progress=on_progress)

    def move(
        self,
        *chats: str,
        machine: str | None = None,
        path: Path | None = None,
        when: move_methods.When = "refuse",
        includes: Sequence[str] = (),
        back: bool = False,
        worktree: bool = False,
        dry_run: bool = False,
        wait: bool = True,
        create: bool = False,
        with_children: bool = False,
        on_progress: Progress = None,
    ) -> move_methods.Moves:
        """Move chats, or with none named all, to a machine. With `back` they come to this one, from `machine`.

        A chat that does not get there is in `stops`, with its error. `create` lets a provider make a first machine.
        """
        params = {"sessionIds": chats, "all": not chats, "target": machine, "path": path and absolute(path)}
        params |= {"when": when, "includes": includes, "back": back, "worktree": worktree}
        params |= {"dryRun": dry_run, "wait": wait, "create": create, "withChildren": with_children}
        return cast("move_methods.Moves", self.call("_acpmux/move", params, repeatable=True, on_progress=on_progress))

    def abandon_move(self, chat: str) -> move_methods.Abandoned:
        """Go on here as a new chat, when the machine that a chat went to is gone for good."""
        return cast("move_methods.Abandoned", self._once("move_abandon", chat=chat))

    def sync(
        self,
        action: Literal["push", "pull", "undo"],
        path: Path = ".",
        *,
        machine: str | None = None,
        includes: Sequence[str] = (),
        worktree: str | None = None,
        dry_run: bool = False,
        for_chat: bool = False,
        copy: str | None = None,
        into: Path | None = None,
        on_progress: Progress = None,
    ) -> move_methods.Synced:
        """Send the working copy around `path` to a machine, take its changes, or undo the last of those.

        A push `for_chat` lands in a copy of its own if the one there has other work. `copy` names the copy to pull.
        A pull lands in the folder `into` instead, if that is given.
        """
        params: Json = {"action": action, "path": absolute(path), "target": machine, "includes": includes}
        params |= {"worktree": worktree, "dryRun": dry_run, "forChat": for_chat, "copy": copy}
        params |= {"into": into and absolute(into)}
        return cast("move_methods.Synced", self.call("_acpmux/sync", params, on_progress=on_progress))
