"""Makes Pi ask. It has no permissions of its own, but an extension may pause a tool call with a dialog.

Its adapter passes such a dialog on as a permission request that names no tool call. So the dialog's message is the
tool call in ACP's terms, which `tool_call_in` takes out again.
"""

from __future__ import annotations

import json
import shlex
from dataclasses import replace

from acpmux.agents.asking.overrides import Overrides
from acpmux.agents.launch import Launch
from acpmux.wire.framing import Json, dig

_COMMAND = "PI_ACP_PI_COMMAND"
_TITLE = "acpmux: allow this tool call?"
_EXTENSION = """
import { relative, resolve } from "node:path";

const KINDS = {
  read: "read", ls: "read", grep: "search", find: "search", edit: "edit", write: "edit", bash: "execute",
};

// Pi gives a meaning of its own to a path such as "~/a", "@a" or "file:///a". The policy is left to ask for those.
const isPlain = (path) => typeof path === "string" && !/^([~@]|file:)|[^\\S ]/.test(path);
const isInside = (folder, path) => isPlain(path) && !relative(folder, resolve(folder, path)).startsWith("..");

export default function (pi) {
  pi.on("tool_call", async ({ toolCallId, toolName, input }, context) => {
    let kind = KINDS[toolName] ?? "other";
    if ((kind === "read" || kind === "search") && isInside(context.cwd, input.path ?? ".")) return;
    if (kind === "edit" && !isPlain(input.path)) kind = "other";
    const call = JSON.stringify({ toolCallId, kind, rawInput: input });
    if (!(await context.ui.confirm(TITLE, call))) return { block: true, reason: "The user denied this tool call." };
  });
}
""".replace("TITLE", json.dumps(_TITLE))


class Pi(Overrides):
    """An extension that asks. Under `deny-all` no other is loaded, since extensions are Pi's hooks."""

    def given_to(self, launch: Launch) -> Launch:
        """The adapter passes no arguments on to Pi, but lets another program stand in for it."""
        extension = self.write(".js", _EXTENSION)
        command = [self.env.get(_COMMAND) or "pi", "--extension", extension]
        if self.denies_all:
            command.append("--no-extensions")
        script = self.write(".sh", f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        return replace(launch, env=launch.env | {_COMMAND: script})


def tool_call_in(dialog: Json) -> Json | None:
    """The tool call that a request is about, if the request is the dialog of this extension."""
    if dialog.get("title") != _TITLE:
        return None
    try:
        call = json.loads(str(dig(dialog, "rawInput", "message")))
    except ValueError:
        return None
    return call if isinstance(call, dict) else None
